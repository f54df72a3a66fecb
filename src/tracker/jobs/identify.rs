//! The one rule for "have I seen it?": a position continues in one file that begins with all the
//! bytes that were read.
//!
//! The same inode is tried first, then a rotation name, then an archive's name. If none fits, the
//! tracker goes by the path. When in doubt a file is read again, never skipped.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use super::JobContext;
use super::probe::{ContentProbe, CopyMatch};
use super::read::{depth_for, may_be_partial_copy};
use crate::progress::Position;
use crate::reader::{CompareDepth, Comparison, ReadError};
use crate::record::{FileId, RestartPoint};
use crate::source::{Admission, Entry, Inodes, Writers};
use crate::tracker::completeness::{self, Complete, Incomplete, with_first_sighting};
use crate::tracker::files::{Original, Relative, Relatives, is_rotation_of};

/// The time that may pass between two steps of a rotation, such as the copy and the truncation.
const ROTATION_LAG: Duration = Duration::from_secs(1);

/// The relation of a file to one of its relatives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    /// The file continues this position, from this restart.
    Continues(FileId, RestartPoint),
    /// It holds only bytes that have been read from another file.
    SpareCopy,
    /// It is another name of a track's file.
    Alias,
    /// It cannot be told until this track's job or search has ended.
    After(FileId),
    /// This track's file has left its path, and must be read to its end or searched for first.
    Departed(FileId),
    /// It cannot be told until the file is complete, or its original has gone. The time is when
    /// waiting alone may decide it.
    Unclear(Option<Timestamp>),
}

type IdentifyResult = Result<Option<Identity>, ReadError>;

/// Also brings `entry` up to date, since it may have waited.
pub fn run(context: &JobContext, entry: &mut Entry, relatives: &Relatives) -> IdentifyResult {
    let is_same = |found: &Entry| (found.inode, found.admission) == (entry.inode, entry.admission);
    let found = context.source.stat(&entry.path)?.filter(is_same).ok_or(ReadError::Changed)?;
    *entry = with_first_sighting(found, entry);
    let probe = ContentProbe(context);
    Identifier { context, probe, entry, relatives, now: (context.clock)() }.identify()
}

struct Identifier<'a> {
    context: &'a JobContext,
    probe: ContentProbe<'a>,
    entry: &'a Entry,
    relatives: &'a Relatives,
    now: Timestamp,
}

impl Identifier<'_> {
    fn identify(&self) -> IdentifyResult {
        // Rotation comes after copies: once an original is seen not to hold one, it never will
        // again.
        let checks: [fn(&Self) -> IdentifyResult; 4] = match self.entry.capabilities.inodes {
            // A copy can be given an inode that its content had earlier.
            Inodes::Reused => [Self::departure, Self::as_copy, Self::by_inode, Self::by_rotation],
            _ => [Self::departure, Self::by_inode, Self::as_copy, Self::by_rotation],
        };
        checks.into_iter().find_map(|check| check(self).transpose()).transpose()
    }

    /// A relative that was replaced while we held it open must be read before its copy is judged.
    fn departure(&self) -> IdentifyResult {
        for track in &self.relatives.generations {
            let is_held = track.is_attached && track.handle.is_some() && !track.is_busy;
            if is_held && self.file_of(track)?.is_none() {
                return Ok(Some(Identity::Departed(track.position.id)));
            }
        }
        Ok(None)
    }

    fn by_inode(&self) -> IdentifyResult {
        let entry = self.entry;
        for track @ Relative { position, .. } in &self.relatives.other_names {
            if track.is_busy {
                return Ok(Some(Identity::After(position.id)));
            }
            let has_ended = track.is_attached && position.state.has_ended();
            if has_ended && self.probe.is_set_aside(&position.path, position.id) {
                return Ok(Some(Identity::Unclear(None)));
            }
            // Of two names that have both lost their file, one must get it back.
            let is_first =
                track.is_attached || position.has_records() || !self.relatives.has_predecessor;
            let has_it = |other: Entry| other.inode == entry.inode;
            if is_first && self.context.source.stat(&position.path)?.is_some_and(has_it) {
                return Ok(Some(Identity::Alias));
            }
        }
        for Relative { position, is_verified, .. } in &self.relatives.owners {
            let depth = if position.path == entry.path {
                // A read may just have found this file to differ, so this look must be as deep.
                depth_for(position, false, entry.meta.version == position.version)
            } else {
                let is_plain_change =
                    entry.meta.size > position.size || entry.meta.modified == position.modified;
                depth_for(position, *is_verified, is_plain_change)
            };
            if let Comparison::Continues(from) =
                self.probe.compare(entry, &position.bookmark, depth)?
                && !self.is_replaced_by_copy(position)?
            {
                return Ok(Some(Identity::Continues(position.id, from.restart)));
            }
        }
        Ok(None)
    }

    /// Then the next copy may have been given the inode, and the position stays with the path.
    fn is_replaced_by_copy(&self, position: &Position) -> Result<bool, ReadError> {
        let is_reused = self.entry.capabilities.inodes == Inodes::Reused;
        if !is_reused || position.superseded || !position.has_records() {
            return Ok(false);
        }
        let Some(successor) = self.context.source.stat(&position.path)? else { return Ok(false) };
        self.probe.continues(&successor, &position.bookmark)
    }

    fn as_copy(&self) -> IdentifyResult {
        let originals = self.relatives.originals.iter();
        originals.map(|original| self.as_copy_of(original)).find_map(Result::transpose).transpose()
    }

    /// logrotate copies before it truncates, and compresses before it deletes. Until it is done,
    /// the copy waits.
    fn as_copy_of(&self, original: &Original) -> IdentifyResult {
        let is_followed = |found: &Entry| {
            let is_generation = found.admission == Admission::Outside
                && original.generation_since.is_some_and(|since| found.meta.modified >= since);
            original.track.is_some()
                || original.is_undecided
                || found.admission.is_wanted()
                || is_generation
                || self.relatives.all().any(|track| track.position.inode == found.inode)
        };
        let found = self.context.source.stat(&original.path)?;
        let Some(found) =
            found.filter(|found| found.inode != self.entry.inode && is_followed(found))
        else {
            return Ok(None);
        };
        let is_doubtful = self.relatives.ancestry.as_ref().is_some_and(|names| names.is_doubtful);
        Ok(match (self.probe.match_copy(self.entry, &found)?, &original.track) {
            (CopyMatch::Other, _) => None,
            (CopyMatch::Copy(_), _) if is_doubtful && self.is_left_alone()? => None,
            (_, Some(track)) if track.is_busy || track.is_queued => {
                Some(Identity::After(track.position.id))
            }
            (CopyMatch::Copy(length), Some(track))
                if length <= track.position.offset()
                    && self.is_left_alone()?
                    && self.has_its_file(track)? =>
            {
                Some(Identity::SpareCopy)
            }
            _ => Some(self.unclear()?),
        })
    }

    /// Tries the positions that have lost their file.
    fn by_rotation(&self) -> IdentifyResult {
        let Relatives { generations, same_stem, ancestry, is_held_open, .. } = self.relatives;
        let Some(ancestry) = ancestry else { return Ok(None) };
        let mut lost = Vec::new();
        for track @ Relative { position, .. } in generations {
            if track.is_busy || track.is_draining {
                return Ok(Some(Identity::After(position.id)));
            }
            // So little is known of it that its own file must have the first chance.
            if !position.has_records()
                && self.file_of(track)?.is_none()
                && let Some(wait) = wait_for_departed(track)
            {
                return Ok(Some(wait));
            }
            if (position.has_records() || !is_held_open) && self.has_lost_file(track)? {
                lost.push((&**position, !ancestry.is_doubtful));
            }
        }
        let mut fallback = None;
        for track in same_stem {
            match self.wait_for_same_stem(track)? {
                Some(wait) => fallback = fallback.or(Some(wait)),
                None if self.has_lost_file(track)? => {
                    lost.push((&*track.position, is_rotation_of(ancestry, &track.position)));
                }
                None => {}
            }
        }
        lost.sort_by_key(|(position, _)| Reverse(position.offset()));
        for (position, is_surely_rotated) in lost {
            match self.probe.compare(self.entry, &position.bookmark, CompareDepth::Full)? {
                Comparison::Continues(from) => {
                    return Ok(Some(Identity::Continues(position.id, from.restart)));
                }
                Comparison::Unfinished | Comparison::Shorter if self.may_be_partial_copy()? => {
                    fallback = Some(self.unclear()?);
                }
                // Its end cannot be compared, but a later generation would have been written later.
                Comparison::Shorter
                    if is_surely_rotated
                        && (position.since - ROTATION_LAG..=position.modified + ROTATION_LAG)
                            .contains(&self.entry.meta.modified)
                        && self.probe.writers(self.entry)? != Writers::Some =>
                {
                    fallback = fallback.or(Some(Identity::SpareCopy));
                }
                _ => {}
            }
        }
        Ok(fallback)
    }

    /// A file of another name or folder is an original only once it has vanished. The archive waits
    /// while that may still happen.
    fn wait_for_same_stem(&self, track: &Relative) -> IdentifyResult {
        let Some(plain) = self.file_of(track)? else { return Ok(wait_for_departed(track)) };
        let is_rewritten = track.position.has_records() && !self.has_its_file(track)?;
        if is_rewritten && (track.is_busy || track.is_queued) {
            return Ok(Some(Identity::After(track.position.id)));
        }
        let may_vanish = self.relatives.would_be_read
            && plain.inode != self.entry.inode
            && (is_rewritten || self.starts_alike(track, &plain)?)
            && !self.is_left_alone()?;
        may_vanish.then(|| self.unclear()).transpose()
    }

    /// The archive may be unfinished, or be ahead of a plain file that has given a record.
    fn starts_alike(&self, track: &Relative, plain: &Entry) -> Result<bool, ReadError> {
        let (own, other) = (self.probe.head(self.entry)?, self.probe.head(plain)?);
        Ok(other.starts_with(&own) || track.position.has_records() && own.starts_with(&other))
    }

    /// The file that an attached track is in, if it is still at the track's path.
    fn file_of(&self, track: &Relative) -> Result<Option<Entry>, ReadError> {
        if !track.is_attached {
            return Ok(None);
        }
        let found = self.context.source.stat(&track.position.path)?;
        Ok(found.filter(|found| found.inode == track.inode))
    }

    /// Whether a track has lost its file, and has something to recognise a copy by.
    fn has_lost_file(&self, track: &Relative) -> Result<bool, ReadError> {
        match &track.handle {
            _ if track.position.has_records() => Ok(!self.has_its_file(track)?),
            Some(held)
                if !track.is_attached
                    && held.meta()?.size > track.position.offset()
                    && held.writers() != Writers::Some =>
            {
                self.probe.begins_with(self.entry, held)
            }
            _ => Ok(false),
        }
    }

    /// Whether the file at a track's path still continues it.
    fn has_its_file(&self, track: &Relative) -> Result<bool, ReadError> {
        let position = &track.position;
        let found = self.context.source.stat(&position.path)?;
        Ok(match found.filter(|found| track.is_attached && found.inode == position.inode) {
            Some(found) if found.meta.version == position.version => true,
            Some(found) => {
                let depth = depth_for(position, true, true);
                self.probe.compare(&found, &position.bookmark, depth)?.continues()
            }
            None => false,
        })
    }

    fn completeness(&self) -> Result<Result<Complete, Incomplete>, ReadError> {
        let file = self.context.source.open(self.entry)?;
        Ok(completeness::check(&self.context.settings, self.entry, self.now, || file.writers()))
    }

    /// Whether whoever made the file has had the time to remove its original too.
    fn is_left_alone(&self) -> Result<bool, ReadError> {
        Ok(self.now >= self.entry.meta.changed + ROTATION_LAG && self.completeness()?.is_ok())
    }

    fn may_be_partial_copy(&self) -> Result<bool, ReadError> {
        Ok(self.completeness()?.is_err()
            && may_be_partial_copy(&self.context.settings, self.entry, self.now))
    }

    fn unclear(&self) -> Result<Identity, ReadError> {
        let lag_ends = self.entry.meta.changed + ROTATION_LAG;
        let time = match self.completeness()? {
            Err(Incomplete::Until(time)) => time.max(lag_ends),
            Ok(_) | Err(Incomplete::HasWriter) => lag_ends,
        };
        Ok(Identity::Unclear((time > self.now).then_some(time)))
    }
}

/// What has yet to happen to a track whose file is not at its path.
fn wait_for_departed(track: &Relative) -> Option<Identity> {
    let id = track.position.id;
    match track {
        Relative { is_busy: true, .. } => Some(Identity::After(id)),
        Relative { is_attached: true, .. } => Some(Identity::Departed(id)),
        _ => (track.is_draining || track.is_searched_for).then_some(Identity::After(id)),
    }
}
