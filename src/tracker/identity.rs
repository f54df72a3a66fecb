//! Decides which position, if any, continues in a file.
//!
//! The same inode comes first, then a rotation name, then the same path. Any other file is new.
//! When in doubt a file is read again, never skipped.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::probe::Likeness;
use super::schedule::Wake;
use super::tracks::{Activity, Live, Skip, Track};
use super::visit::depth_for;
use super::{Action, RETRY_DELAY, Skipping, Tracker};
use crate::progress::{Position, State};
use crate::reader::{Comparison, Depth, ReadError};
use crate::record::{FileId, Fingerprint, Restart};
use crate::source::rotation::{Ancestry, ancestry};
use crate::source::{Admission, Entry, Writers, split_path};

/// How often a file that has not shown what it is gets another look.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How far a copy's modification time may lie outside the time in which its original was seen to grow.
const COPY_LAG: Duration = Duration::from_secs(1);
/// Searches of large folders are spaced by this much for each name in them.
const SEARCH_PAUSE_PER_NAME: Duration = Duration::from_micros(5);
/// Each rewrite of a file leaves a position with its inode. Only the latest are tried.
const MOST_OWNERS: usize = 4;

enum Identity {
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
    /// Brings the tracks in line with what is at `path`.
    pub(super) fn reconcile(&mut self, path: &Arc<str>, entry: Option<Entry>) {
        self.unshelve(path);
        let earlier = self.waiting.remove(path);
        self.aliases.remove(path);
        if let Some(id) = self.tracks.attached_at(path) {
            let track = &self.tracks[id];
            match &entry {
                _ if track.is_busy() => return self.schedule.follow(id, path.clone()),
                Some(entry)
                    if entry.inode == track.inode() && !self.is_provisional(track, entry) =>
                {
                    return self.refresh(id, entry.clone());
                }
                Some(entry) if entry.inode == track.inode() => {
                    return self.judge_anew(id, entry.clone());
                }
                _ if self.is_set_aside(track) => return self.resume_removal(id),
                _ => self.detach(id),
            }
        }
        let Some(mut entry) = entry else { return };
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.stamp.version == entry.stamp.version)
        {
            entry.stamp = earlier.stamp;
        }
        self.judge(entry);
    }

    /// The track keeps its handle only if it gets the file back.
    fn judge_anew(&mut self, id: FileId, entry: Entry) {
        let handle = self.tracks[id].live.as_mut().and_then(|live| live.handle.take());
        self.release(id);
        self.judge(entry);
        if let Some(Track { is_attached: true, live: Some(live), .. }) = self.tracks.get_mut(id) {
            live.handle = handle;
        }
    }

    fn judge(&mut self, entry: Entry) {
        let ancestry = ancestry(&entry.path)
            .filter(|_| !self.source.is_immutable() && entry.admission != Admission::Excluded);
        match self
            .notice_departures(ancestry.as_ref())
            .and_then(|()| self.identify(&entry, ancestry))
        {
            Ok(identity) => self.adopt(entry, identity),
            Err(error) => {
                if !matches!(&error, ReadError::Changed)
                    && !matches!(&error, ReadError::Io(io) if io.kind() == std::io::ErrorKind::NotFound)
                {
                    self.actions.push(Action::Trouble(entry.path.clone(), error.to_string()));
                }
                self.wait(entry, RETRY_DELAY);
            }
        }
    }

    /// A file with a rotation name that has given no record may yet turn out to be a copy.
    fn is_provisional(&self, track: &Track, entry: &Entry) -> bool {
        let Track { position, live, .. } = track;
        let version = live.as_ref().map_or(position.version, |live| live.entry.stamp.version);
        let is_untouched =
            !position.has_records() && position.failure.is_none() && !position.incomplete;
        is_untouched
            && version != entry.stamp.version
            && !self.source.is_immutable()
            && ancestry(&entry.path).is_some()
    }

    /// A relative that was replaced while we held it open must be read before its copy is judged.
    fn notice_departures(&mut self, ancestry: Option<&Ancestry>) -> Result<(), ReadError> {
        for path in ancestry.into_iter().flat_map(Ancestry::paths) {
            if let Some(id) = self.tracks.attached_at(path)
                && let track = &self.tracks[id]
                && track.has_handle()
                && !track.is_busy()
                && self.source.stat(path)?.is_none_or(|entry| entry.inode != track.inode())
            {
                self.detach(id);
                self.pending.push(path.into());
            }
        }
        Ok(())
    }

    fn identify(&self, entry: &Entry, ancestry: Option<Ancestry>) -> Result<Identity, ReadError> {
        let is_wanted = matches!(entry.admission, Admission::Wanted | Admission::Marked);
        let ancestry = ancestry.filter(|ancestry| is_wanted || self.has_lineage(ancestry));
        let is_unseen_generation =
            ancestry.as_ref().is_some_and(|ancestry| self.is_newer_than_lineage(entry, ancestry));
        let would_be_read = is_wanted || is_unseen_generation;
        let orphan = self.tracks.orphans_at(&entry.path).find(|track| !track.position.superseded);
        let is_back =
            |orphan: &Track| orphan.position.inode == entry.inode && orphan.position.has_records();
        if !orphan.is_some_and(is_back) {
            let found = match (self.by_inode(entry)?, &ancestry) {
                (None, Some(ancestry)) => self.by_rotation(entry, ancestry, would_be_read)?,
                (found, _) => found,
            };
            if let Some(identity) = found {
                return Ok(identity);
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
        } else if self.unsearched.contains_key(split_path(&entry.path).0) {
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
            if let Comparison::Continues(restart) = self.probe.compare(entry, position, depth)?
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

    /// Whether a rotated file was written after its log was first seen, and so belongs to the source.
    fn is_newer_than_lineage(&self, entry: &Entry, ancestry: &Ancestry) -> bool {
        let mut lineage = ancestry.originals.iter().flat_map(|path| self.tracks.lineage(path));
        // An export that is named like a rotation is taken for one only after the live file has been replaced.
        let has_rotated = |track: &Track| {
            !ancestry.is_doubtful || track.position.former.is_some() || !track.is_attached
        };
        entry.admission == Admission::Outside
            && lineage
                .any(|track| entry.stamp.modified >= track.position.since && has_rotated(track))
    }

    fn by_rotation(&self, entry: &Entry, ancestry: &Ancestry, would_be_read: bool) -> Finding {
        // This comes first: once the original is seen not to hold the copy, it never will again.
        for original in ancestry.originals.iter().filter(|_| would_be_read) {
            if let Some(identity) = self.as_copy_of(entry, original, ancestry.is_doubtful)? {
                return Ok(Some(identity));
            }
        }
        let mut bereft = Vec::new();
        let is_old_enough = |track: &&Track| {
            track.is_attached || track.position.gone.is_none_or(|gone| entry.stamp.modified <= gone)
        };
        for path in ancestry.paths() {
            for track in self.tracks.at(path).filter(is_old_enough) {
                if track.is_busy() || track.is_draining() {
                    return Ok(Some(Identity::After(track.position.id)));
                }
                if self.is_bereft(track, entry)? {
                    bereft.push(&*track.position);
                }
            }
        }
        bereft.sort_by_key(|position| Reverse(position.offset()));
        let mut fallback = None;
        for position in bereft {
            match self.probe.compare(entry, position, Depth::Full)? {
                Comparison::Continues(restart) => {
                    return Ok(Some(Identity::Continues(position.id, restart)));
                }
                Comparison::Unfinished | Comparison::Shorter if !self.is_complete(entry)? => {
                    fallback = Some(Identity::Unclear)
                }
                // Its end cannot be compared, but a later generation would have been written later.
                Comparison::Shorter
                    if (position.since - COPY_LAG..=position.modified + COPY_LAG)
                        .contains(&entry.stamp.modified)
                        && !ancestry.is_doubtful =>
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
                || matches!(found.admission, Admission::Wanted | Admission::Marked)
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
            Some(held) if !track.is_attached && held.stamp()?.size > track.position.offset() => {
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
                Some(entry) => matches!(
                    self.probe.compare(&entry, position, depth_for(position, true, true))?,
                    Comparison::Continues(_)
                ),
                None => false,
            },
        )
    }

    pub(super) fn has_rested(&self, entry: &Entry) -> bool {
        self.rules.once || self.now >= entry.stamp.changed + self.rules.settle
    }

    fn is_complete(&self, entry: &Entry) -> Result<bool, ReadError> {
        Ok(match self.probe.writers(entry)? {
            Writers::None => entry.stamp.size > 0 || self.has_rested(entry),
            // A short file cannot be a stalled copy of much, and its writer may hold it open for ever.
            Writers::Some => {
                entry.stamp.size < Fingerprint::HEAD_BYTES
                    && !self.rules.once
                    && self.has_rested(entry)
            }
            Writers::Unknown => self.has_rested(entry),
        })
    }

    fn adopt(&mut self, entry: Entry, identity: Identity) {
        match identity {
            Identity::Continues(id, restart) => {
                self.move_track(id, &entry);
                let track = &mut self.tracks[id];
                track.position.bookmark.restart = restart;
                track.live.iter_mut().for_each(|live| live.verified = Some(entry.stamp.version));
                self.store(id);
            }
            Identity::MayContinue(id) => {
                self.tracks.reindex(id, |track| {
                    (track.is_attached, track.absences, track.needs_visit) = (true, 0, true);
                    track.tried_inode = entry.inode;
                });
                self.refresh(id, entry);
            }
            Identity::SpareCopy => self.begin(entry, Some(Skip::Copy)),
            Identity::New => {
                let is_old = self.skipping == Skipping::AllListed
                    || matches!(self.skipping, Skipping::Before(time) if entry.stamp.changed < time);
                let skip = is_old.then_some(Skip::Existing(entry.stamp.size));
                self.begin(entry, skip);
            }
            Identity::Alias(id) => drop(self.aliases.insert(entry.path, id)),
            Identity::Replaces(id) => {
                self.tracks[id].drained_for = entry.inode;
                self.enqueue(id);
                self.schedule.follow(id, entry.path);
            }
            Identity::After(id) => self.schedule.follow(id, entry.path),
            Identity::AfterSearch => drop(
                self.unsearched
                    .entry(split_path(&entry.path).0.into())
                    .or_default()
                    .insert(entry.path),
            ),
            Identity::Unclear => self.wait(entry, POLL_INTERVAL),
            Identity::Unmarked => drop(self.waiting.insert(entry.path.clone(), entry)),
            Identity::NotOurs => {}
        }
    }

    fn wait(&mut self, entry: Entry, at_least: Duration) {
        // The longer a file has stayed unclear, the less often it is compared.
        let pause = self
            .now
            .duration_since(entry.stamp.changed)
            .unsigned_abs()
            .clamp(at_least, 20 * at_least);
        self.schedule.wake_at(self.now + pause, Wake::Path(entry.path.clone()));
        self.waiting.insert(entry.path.clone(), entry);
    }

    fn move_track(&mut self, id: FileId, entry: &Entry) {
        let track = &mut self.tracks[id];
        track.needs_visit = true;
        if track.is_attached {
            self.pending.push(track.position.path.clone());
            self.unsearched.entry(split_path(&track.position.path).0.into()).or_default();
        }
        self.tracks.relocate(id, entry);
        self.close_path(&entry.path);
        self.refresh(id, entry.clone());
    }

    fn begin(&mut self, entry: Entry, skip: Option<Skip>) {
        let (path, stamp) = (entry.path.clone(), entry.stamp);
        let before = self
            .tracks
            .lineage(&path)
            .map(|track| &*track.position)
            .max_by_key(|position| position.since);
        let was_truncated = |before: &&Position| {
            entry.inode != 0
                && before.former.as_ref().map_or(before.inode, |former| former.inode) == entry.inode
        };
        let predecessor = before
            .filter(was_truncated)
            .and_then(|before| before.layout.clone().or(before.predecessor.clone()));
        // A log keeps its partition through rotations. Other files take turns.
        let partition = before.map_or(self.next_partition, |before| before.partition);
        self.next_partition = self.next_partition.wrapping_add(u32::from(before.is_none()));
        let id = FileId::new(self.random.u64(..), &path);
        self.close_path(&path);
        self.write_off_forerunners(&entry);
        let (inode, size, since) = (entry.inode, stamp.size, stamp.modified);
        let position = Position {
            id,
            path,
            inode,
            size,
            since,
            modified: since,
            predecessor,
            partition,
            state: State::Waiting,
            ..Position::default()
        };
        self.tracks.restore(Box::new(position));
        self.tracks[id].live = Some(Live::new(entry.clone(), self.now));
        self.tracks[id].live.iter_mut().for_each(|live| live.skip = skip);
        self.refresh(id, entry);
    }

    /// A new file may be an unread one under another name, which then has lost no bytes.
    fn write_off_forerunners(&mut self, entry: &Entry) {
        let ancestry = ancestry(&entry.path).unwrap_or_default();
        let by_name = ancestry.paths().chain([&*entry.path]).flat_map(|path| self.tracks.at(path));
        let by_inode = self.tracks.with_inode(entry.inode);
        let is_unread = |track: &&Track| {
            !track.position.has_records() && !track.is_busy() && track.unread() > 0
        };
        let unread = by_name.chain(by_inode).filter(is_unread).map(|track| track.position.id);
        for id in unread.collect::<Vec<_>>() {
            let track = &mut self.tracks[id];
            track.live.iter_mut().for_each(|live| live.known_size = 0);
            (track.position.size, track.needs_visit) = (0, true);
            if !track.is_to_be_skipped() {
                self.store(id);
            }
        }
    }

    /// Another file has `path` now, so the orphans that had it cannot come back by name.
    fn close_path(&mut self, path: &str) {
        let open = self.tracks.orphans_at(path).filter(|track| !track.position.superseded);
        for id in open.map(|track| track.position.id).collect::<Vec<_>>() {
            self.tracks[id].position.superseded = true;
            if !self.tracks[id].is_busy() {
                self.store(id);
            }
        }
    }

    /// Parts a track from its path. What was only going to be passed over is judged anew.
    fn release(&mut self, id: FileId) {
        if self.tracks[id].is_spare_copy() {
            self.pending.extend(self.schedule.take_followers(id));
            self.forget(id);
        } else {
            self.tracks.reindex(id, |track| track.is_attached = false);
        }
    }

    fn detach(&mut self, id: FileId) {
        self.search_for(id);
        if self.tracks[id].has_handle() {
            self.enqueue(id);
        }
        self.release(id);
    }

    /// The file at a track's path has other content.
    pub(super) fn supersede(&mut self, id: FileId) {
        self.tracks.reindex(id, |track| {
            (track.is_attached, track.position.superseded) = (false, true);
            if let Some(live) = &mut track.live {
                live.handle = None;
                // A size that the new content has reached says nothing about the old.
                if live.known_size <= live.entry.stamp.size {
                    live.known_size = 0;
                }
            }
        });
        self.store(id);
        self.search_for(id);
        self.pending.push(self.tracks[id].position.path.clone());
    }

    pub(super) fn search_once_for(&mut self, id: FileId) {
        if self.tracks[id]
            .live
            .as_mut()
            .is_some_and(|live| !std::mem::replace(&mut live.is_short, true))
        {
            self.search_for(id);
        }
    }

    /// A listing does not show files outside the source, and an earlier search may have missed one.
    pub(super) fn search_for_orphans(&mut self) {
        for id in self.tracks.orphan_ids() {
            if self.tracks[id].position.gone.is_none() {
                self.search_for(id);
            }
        }
        self.search_folders();
    }

    fn search_for(&mut self, id: FileId) {
        if !self.source.is_immutable() {
            self.unsearched.entry(split_path(&self.tracks[id].position.path).0.into()).or_default();
        }
    }

    /// Looks for renamed files and copies beside the paths that lost their file.
    pub(super) fn search_folders(&mut self) {
        let names = std::cell::Cell::new(0);
        for folder in self.unsearched.keys().cloned().collect::<Vec<_>>() {
            let may_be_ours = |path: &str| {
                names.set(names.get() + 1);
                self.tracks.attached_at(path).is_none() || ancestry(path).is_some()
            };
            let mut entries =
                self.source.list_folder(&folder, &may_be_ours).unwrap_or_else(|error| {
                    self.actions.push(Action::Trouble(folder.as_str().into(), error.to_string()));
                    Vec::new()
                });
            entries.retain(|entry| match self.tracks.attached_at(&entry.path) {
                Some(id) => {
                    self.tracks[id].inode() != entry.inode
                        || self.tracks[id].position.version != entry.stamp.version
                }
                None => {
                    self.tracks.with_inode(entry.inode).next().is_some()
                        || ancestry(&entry.path).is_some()
                }
            });
            // Pending paths are taken from the end, and the oldest generation must choose first.
            entries.sort_by_key(|entry| Reverse(entry.stamp.modified));
            self.pending.extend(entries.into_iter().map(|entry| entry.path));
            self.look_at_pending();
            self.pending.extend(self.unsearched.remove(&folder).into_iter().flatten());
            self.look_at_pending();
        }
        self.next_search = self.now + SEARCH_PAUSE_PER_NAME * names.get();
    }
}
