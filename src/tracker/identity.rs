//! Decides which position, if any, continues in a file.
//!
//! The same inode comes first, then a rotation name, then the same path. Any other file is new.
//! When in doubt a file is read again, never skipped.

use std::cmp::Reverse;
use std::time::Duration;

use super::Tracker;
use super::probe::Likeness;
use super::tracks::{Activity, Track};
use super::visit::depth_for;
use crate::progress::Position;
use crate::reader::{Comparison, Depth, ReadError};
use crate::record::{FileId, Fingerprint, Restart};
use crate::source::rotation::{Ancestry, ancestry};
use crate::source::{Admission, Entry, Writers};

/// How far a copy's modification time may lie outside the time in which its original was seen to
/// grow.
const COPY_LAG: Duration = Duration::from_secs(1);
/// Each rewrite of a file leaves a position with its inode. Only the latest are tried.
const MOST_OWNERS: usize = 4;

pub enum Identity {
    /// The file continues this position, from this restart.
    Continues(FileId, Restart),
    /// It holds only bytes that have been read from another file.
    SpareCopy,
    /// It has this position's path. The visit will compare.
    MayContinue(FileId),
    Alias(FileId),
    New,
    /// It cannot be told until this track's job is done.
    After(FileId),
    /// It has taken the path of a file that we hold open, which is read to its end first.
    Replaces(FileId),
    /// It cannot be told until the folder has been searched.
    AfterSearch,
    Unclear,
    Unmarked,
    NotOurs,
}

type Finding = Result<Option<Identity>, ReadError>;

impl Tracker {
    pub(super) fn identify(
        &self,
        entry: &Entry,
        ancestry: Option<Ancestry>,
    ) -> Result<Identity, ReadError> {
        let is_wanted = entry.admission.is_wanted();
        let ancestry = ancestry.filter(|ancestry| is_wanted || self.has_lineage(ancestry));
        let is_unseen_generation =
            ancestry.as_ref().is_some_and(|ancestry| self.is_newer_than_lineage(entry, ancestry));
        let would_be_read = is_wanted || is_unseen_generation;
        let orphan = self.tracks.orphans_at(&entry.path).find(|track| !track.position.superseded);
        let is_back =
            |orphan: &Track| orphan.position.inode == entry.inode && orphan.position.has_records();
        if !orphan.is_some_and(is_back) {
            let by_inode = || self.by_inode(entry);
            let as_copy = || {
                ancestry
                    .as_ref()
                    .filter(|_| would_be_read)
                    .map_or(Ok(None), |ancestry| self.as_copy(entry, ancestry))
            };
            let by_rotation =
                || ancestry.as_ref().map_or(Ok(None), |ancestry| self.by_rotation(entry, ancestry));
            // Rotation comes last: once the original is seen not to hold a copy, it never will
            // again.
            let ways: [&dyn Fn() -> Finding; 3] = match self.source.reuses_inodes() {
                false => [&by_inode, &as_copy, &by_rotation],
                // A copy can be given an inode that its content had earlier.
                true => [&as_copy, &by_inode, &by_rotation],
            };
            if let Some(found) = ways.into_iter().find_map(|way| way().transpose()) {
                return found;
            }
        }
        Ok(match orphan {
            _ if entry.admission == Admission::Unmarked => Identity::Unmarked,
            Some(orphan) => self.by_path(entry, orphan, would_be_read),
            None if would_be_read => Identity::New,
            None => Identity::NotOurs,
        })
    }

    fn by_path(&self, entry: &Entry, orphan: &Track, would_be_read: bool) -> Identity {
        let (id, is_same_inode) = (orphan.position.id, orphan.inode() == entry.inode);
        if orphan.is_busy() || orphan.is_draining() {
            Identity::After(id)
        } else if orphan.has_handle() && !is_same_inode && orphan.drained_for != entry.inode {
            Identity::Replaces(id)
        } else if self.is_unsearched(&entry.path) {
            Identity::AfterSearch
        } else if is_same_inode || would_be_read && orphan.position.has_records() {
            Identity::MayContinue(id)
        } else if would_be_read {
            // Any file would continue a position without records, whose own may yet be found.
            Identity::New
        } else {
            Identity::NotOurs
        }
    }

    fn by_inode(&self, entry: &Entry) -> Finding {
        let elsewhere = |track: &&Track| track.position.path != entry.path;
        let has_own_orphan =
            self.tracks.orphans_at(&entry.path).any(|track| !track.position.superseded);
        let mut owners: Vec<_> = self.tracks.with_inode(entry.inode).filter(elsewhere).collect();
        owners.sort_by_key(|Track { position, .. }| {
            Reverse((position.has_records(), position.since))
        });
        for track @ Track { position, .. } in &owners {
            if track.is_busy() || self.is_set_aside(track) {
                return Ok(Some(Identity::After(position.id)));
            }
            // Of two names that have both lost their file, one must get it back.
            let is_first = track.is_attached
                || !position.superseded && (position.has_records() || !has_own_orphan);
            if is_first
                && self.source.stat(&position.path)?.is_some_and(|other| other.inode == entry.inode)
            {
                return Ok(Some(Identity::Alias(position.id)));
            }
        }
        // Without a record, nothing shows that the file is ours and not the inode's next owner.
        let is_telling = |track: &&Track| {
            track.position.has_records()
                || !self.source.reuses_inodes()
                || track.has_handle() && track.inode() == entry.inode
        };
        for Track { position, live, .. } in owners.into_iter().filter(is_telling).take(MOST_OWNERS)
        {
            let is_verified = live.as_ref().is_some_and(|live| live.verified.is_some());
            let is_plain_change =
                entry.stamp.size > position.size || entry.stamp.modified == position.modified;
            let depth = depth_for(position, is_verified, is_plain_change);
            if let Comparison::Continues(crate::record::Bookmark { restart, .. }) =
                self.probe.compare(entry, position, depth)?
                && !self.is_replaced_by_copy(position)?
            {
                return Ok(Some(Identity::Continues(position.id, restart)));
            }
        }
        Ok(None)
    }

    /// Then the next copy may have been given the inode, and the position stays with the path.
    fn is_replaced_by_copy(&self, position: &Position) -> Result<bool, ReadError> {
        if !self.source.reuses_inodes() || position.superseded || !position.has_records() {
            return Ok(false);
        }
        let Some(successor) = self.source.stat(&position.path)? else { return Ok(false) };
        self.probe.continues(&successor, &position.bookmark)
    }

    fn has_lineage(&self, ancestry: &Ancestry) -> bool {
        ancestry.paths().any(|path| self.tracks.lineage(path).next().is_some())
    }

    /// Whether a rotated file was written after its log was first seen, and so belongs to the
    /// source.
    fn is_newer_than_lineage(&self, entry: &Entry, ancestry: &Ancestry) -> bool {
        let mut lineage = ancestry.originals.iter().flat_map(|path| self.tracks.lineage(path));
        // An export that is named like a rotation is taken for one only after the live file has
        // been replaced.
        let has_rotated = |track: &Track| {
            !ancestry.is_doubtful || track.position.former.is_some() || !track.is_attached
        };
        entry.admission == Admission::Outside
            && lineage
                .any(|track| entry.stamp.modified >= track.position.since && has_rotated(track))
    }

    fn as_copy(&self, entry: &Entry, ancestry: &Ancestry) -> Finding {
        let as_copy_of =
            |original: &String| self.as_copy_of(entry, original, ancestry.is_doubtful).transpose();
        ancestry.originals.iter().find_map(as_copy_of).transpose()
    }

    fn by_rotation(&self, entry: &Entry, ancestry: &Ancestry) -> Finding {
        let mut bereft = Vec::new();
        let is_held = self.tracks.with_inode(entry.inode).any(Track::has_handle);
        let is_old_enough = |track: &&Track| {
            track.is_attached
                || track.has_handle()
                || track.position.gone.is_none_or(|gone| entry.stamp.modified <= gone)
        };
        for path in ancestry.paths() {
            for track in self.tracks.at(path).filter(is_old_enough) {
                if track.is_busy() || track.is_draining() {
                    return Ok(Some(Identity::After(track.position.id)));
                }
                if (track.position.has_records() || !is_held) && self.is_bereft(track, entry)? {
                    // So little is known of it that its own file must have the first chance.
                    if !track.position.has_records() && self.is_unsearched(path) {
                        return Ok(Some(Identity::AfterSearch));
                    }
                    bereft.push(&*track.position);
                }
            }
        }
        bereft.sort_by_key(|position| Reverse(position.offset()));
        let mut fallback = None;
        for position in bereft {
            match self.probe.compare(entry, position, Depth::Full)? {
                Comparison::Continues(crate::record::Bookmark { restart, .. }) => {
                    return Ok(Some(Identity::Continues(position.id, restart)));
                }
                Comparison::Unfinished | Comparison::Shorter if !self.is_complete(entry)? => {
                    fallback = Some(Identity::Unclear)
                }
                // Its end cannot be compared, but a later generation would have been written later.
                Comparison::Shorter
                    if (position.since - COPY_LAG..=position.modified + COPY_LAG)
                        .contains(&entry.stamp.modified)
                        && !ancestry.is_doubtful
                        && self.probe.writers(entry)? != Writers::Some =>
                {
                    fallback = fallback.or(Some(Identity::SpareCopy));
                }
                _ => {}
            }
        }
        Ok(fallback)
    }

    /// logrotate copies before it truncates, and compresses before it deletes. Until it is done,
    /// the copy waits.
    fn as_copy_of(&self, entry: &Entry, original: &str, is_doubtful: bool) -> Finding {
        let track = self.tracks.attached_at(original).map(|id| &self.tracks[id]);
        let is_followed = |found: &Entry| {
            track.is_some()
                || found.admission.is_wanted()
                || self.waiting.contains_key(original)
                || ancestry(original)
                    .is_some_and(|ancestry| self.is_newer_than_lineage(found, &ancestry))
                || self.tracks.with_inode(found.inode).next().is_some()
        };
        let Some(found) = self
            .source
            .stat(original)?
            .filter(|found| found.inode != entry.inode && is_followed(found))
        else {
            return Ok(None);
        };
        Ok(match (self.probe.likeness(entry, &found)?, track) {
            (Likeness::Other, _) => None,
            (Likeness::Copy(_), _) if is_doubtful && self.has_rested(entry) => None,
            (_, Some(track)) if track.is_busy() || track.activity == Activity::Queued => {
                Some(Identity::After(track.position.id))
            }
            (Likeness::Copy(length), Some(track))
                if self.has_rested(entry)
                    && length <= track.position.offset()
                    && self.has_its_file(track)? =>
            {
                Some(Identity::SpareCopy)
            }
            _ => Some(Identity::Unclear),
        })
    }

    /// Whether a track has lost its file, and has something to know `entry` for a copy by.
    fn is_bereft(&self, track: &Track, entry: &Entry) -> Result<bool, ReadError> {
        match track.handle() {
            _ if track.position.has_records() => Ok(!self.has_its_file(track)?),
            Some(held)
                if !track.is_attached
                    && held.writers() != Writers::Some
                    && held.stamp()?.size > track.position.offset() =>
            {
                self.probe.begins_with(entry, held)
            }
            _ => Ok(false),
        }
    }

    /// Whether the file at a track's path still continues it.
    fn has_its_file(&self, track: &Track) -> Result<bool, ReadError> {
        let position = &track.position;
        Ok(
            match self
                .source
                .stat(&position.path)?
                .filter(|entry| track.is_attached && entry.inode == position.inode)
            {
                Some(entry) if entry.stamp.version == position.version => true,
                Some(entry) => self
                    .probe
                    .compare(&entry, position, depth_for(position, true, true))?
                    .continues(),
                None => false,
            },
        )
    }

    pub(super) fn has_rested(&self, entry: &Entry) -> bool {
        self.rules.has_rested(entry, self.rules.settle, self.now)
    }

    fn is_complete(&self, entry: &Entry) -> Result<bool, ReadError> {
        Ok(match self.probe.writers(entry)? {
            Writers::None => entry.stamp.size > 0 || self.has_rested(entry),
            // A short file cannot be a stalled copy of much, and its writer may hold it open for
            // ever.
            Writers::Some => {
                entry.stamp.size < Fingerprint::HEAD_BYTES
                    && !self.rules.once
                    && self.has_rested(entry)
            }
            Writers::Unknown => self.has_rested(entry),
        })
    }
}
