//! Decides which position, if any, continues in a file.
//!
//! The same inode comes first, then a rotation name, then the same path. Any other file is new.
//! When in doubt a file is read again, never skipped.

use std::sync::Arc;
use std::time::Duration;

use super::probe::Likeness;
use super::schedule::Wake;
use super::tracks::{Activity, Live, Skip, Track};
use super::visit::depth_for;
use super::{Action, RETRY_DELAY, Skipping, Tracker};
use crate::progress::{Position, State};
use crate::reader::{Comparison, Depth, ReadError};
use crate::record::{Bookmark, FileId, Restart};
use crate::source::rotation::{Ancestry, ancestry};
use crate::source::{Admission, Entry, Writers, split_path};

/// How often a file that has not shown what it is gets another look.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A copy's last write comes a little after its last read of the original.
const COPY_LAG: Duration = Duration::from_secs(1);
/// Searches of large folders are spaced by this much for each name in them.
const SEARCH_PAUSE_PER_NAME: Duration = Duration::from_micros(5);

enum Identity {
    /// The file continues this position, from this restart.
    Continues(FileId, Restart),
    /// It holds only bytes that this position has read. If the position has no other file, it takes this one.
    ShortCopy(FileId),
    /// It holds only bytes that have been read from a file that is still there.
    SpareCopy,
    /// It has this position's path. The visit will compare.
    MayContinue(FileId),
    Alias(FileId),
    New,
    /// It cannot be told until this track's job is done.
    After(FileId),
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
                Some(entry) if entry.inode == track.inode() => self.forget(id),
                _ => self.detach(id),
            }
        }
        let Some(mut entry) = entry else { return };
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.stamp.version == entry.stamp.version)
        {
            entry.stamp = earlier.stamp;
        }
        match self.identify(&entry) {
            Ok(identity) => self.adopt(entry, identity),
            Err(error) => {
                if !matches!(&error, ReadError::Changed)
                    && !matches!(&error, ReadError::Io(io) if io.kind() == std::io::ErrorKind::NotFound)
                {
                    self.actions.push(Action::Trouble(path.clone(), error.to_string()));
                }
                self.wait(entry, RETRY_DELAY);
            }
        }
    }

    /// A file with a rotation name that was first seen empty may yet turn out to be a copy.
    fn is_provisional(&self, Track { position, .. }: &Track, entry: &Entry) -> bool {
        let is_untouched = position.offset() == 0
            && position.former.is_none()
            && position.failure.is_none()
            && !position.incomplete;
        is_untouched
            && position.size != entry.stamp.size
            && !self.source.is_immutable()
            && ancestry(&entry.path).is_some()
    }

    fn identify(&self, entry: &Entry) -> Result<Identity, ReadError> {
        let ancestry = ancestry(&entry.path)
            .filter(|_| !self.source.is_immutable() && entry.admission != Admission::Excluded);
        if let Some(identity) = self.by_inode(entry)? {
            return Ok(identity);
        }
        let is_wanted = matches!(entry.admission, Admission::Wanted | Admission::Marked);
        let is_unseen_generation =
            ancestry.as_ref().is_some_and(|ancestry| self.is_newer_than_lineage(entry, ancestry));
        if let Some(ancestry) = ancestry.filter(|ancestry| is_wanted || self.has_lineage(ancestry))
            && let Some(identity) =
                self.by_rotation(entry, &ancestry, is_wanted || is_unseen_generation)?
        {
            return Ok(identity);
        }
        Ok(
            match (
                entry.admission,
                self.tracks.orphans_at(&entry.path).find(|track| !track.position.superseded),
            ) {
                (Admission::Unmarked, _) => Identity::Unmarked,
                // What was written to the old file before it was replaced is read first.
                (_, Some(orphan))
                    if orphan.is_busy()
                        || orphan.activity == Activity::Queued && orphan.has_handle() =>
                {
                    Identity::After(orphan.position.id)
                }
                (_, Some(_)) if self.unsearched.contains_key(split_path(&entry.path).0) => {
                    Identity::AfterSearch
                }
                (_, Some(orphan)) if is_wanted || is_unseen_generation => {
                    Identity::MayContinue(orphan.position.id)
                }
                (_, None) if is_wanted || is_unseen_generation => Identity::New,
                _ => Identity::NotOurs,
            },
        )
    }

    fn by_inode(&self, entry: &Entry) -> Finding {
        let Some(id) = self.tracks.with_inode(entry.inode) else { return Ok(None) };
        let track @ Track { position, .. } = &self.tracks[id];
        if position.path == entry.path {
            return Ok(None);
        }
        if track.is_busy() {
            return Ok(Some(Identity::After(id)));
        }
        if track.is_attached
            && self.source.stat(&position.path)?.is_some_and(|other| other.inode == entry.inode)
        {
            return Ok(Some(Identity::Alias(id)));
        }
        // Nothing was read, so nothing shows that an ignored file is ours and not the inode's next owner.
        if position.offset() == 0 && position.gone.is_some() {
            return Ok(None);
        }
        let verified = track.live.as_ref().and_then(|live| live.verified);
        let depth = depth_for(
            position,
            verified.is_some(),
            entry.stamp.size > position.size || entry.stamp.modified == position.modified,
        );
        Ok(match self.probe.compare(entry, position, depth)? {
            Comparison::Continues(restart) => Some(Identity::Continues(id, restart)),
            _ => None,
        })
    }

    fn has_lineage(&self, ancestry: &Ancestry) -> bool {
        ancestry
            .originals
            .iter()
            .chain(&ancestry.generations)
            .any(|path| self.tracks.lineage(path).next().is_some())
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
                .any(|track| entry.stamp.modified > track.position.since && has_rotated(track))
    }

    fn by_rotation(&self, entry: &Entry, ancestry: &Ancestry, would_be_read: bool) -> Finding {
        // This comes first: once the original is seen not to hold the copy, it never will again.
        for original in ancestry.originals.iter().filter(|_| would_be_read) {
            if let Some(identity) = self.as_copy_of(entry, original, ancestry.is_doubtful)? {
                return Ok(Some(identity));
            }
        }
        let mut bereft = Vec::new();
        for path in ancestry.originals.iter().chain(&ancestry.generations) {
            let attached = self.tracks.attached_at(path).map(|id| &self.tracks[id]);
            for track in self
                .tracks
                .orphans_at(path)
                .filter(|track| track.position.gone.is_none())
                .chain(attached)
            {
                if track.is_busy() {
                    return Ok(Some(Identity::After(track.position.id)));
                }
                if track.position.offset() > 0 && !self.has_its_file(track)? {
                    bereft.push(&*track.position);
                }
            }
        }
        bereft.sort_by_key(|position| std::cmp::Reverse(position.offset()));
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
                    if (position.since..=position.modified + COPY_LAG)
                        .contains(&entry.stamp.modified)
                        && !ancestry.is_doubtful =>
                {
                    fallback = fallback.or(Some(Identity::ShortCopy(position.id)));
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

    fn has_rested(&self, entry: &Entry) -> bool {
        self.rules.once || self.now >= entry.stamp.changed + self.rules.settle
    }

    fn is_complete(&self, entry: &Entry) -> Result<bool, ReadError> {
        Ok(match self.probe.writers(entry)? {
            Writers::None => entry.stamp.size > 0 || self.has_rested(entry),
            Writers::Some => false,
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
            Identity::ShortCopy(id) => {
                self.move_track(id, &entry);
                let Track { position, live, .. } = &mut self.tracks[id];
                position.bookmark =
                    Bookmark { counts: position.bookmark.counts, ..Bookmark::default() };
                (position.layout, position.size) = (None, 0);
                live.iter_mut()
                    .for_each(|live| (live.skip, live.known_size) = (Some(Skip::Copy), 0));
            }
            Identity::MayContinue(id) => {
                self.tracks.reindex(id, |track| {
                    (track.is_attached, track.absences, track.needs_visit) = (true, 0, true)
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

    fn detach(&mut self, id: FileId) {
        self.tracks.reindex(id, |track| track.is_attached = false);
        self.search_for(id);
        if self.tracks[id].has_handle() {
            self.enqueue(id);
        }
    }

    /// The file at a track's path has other content.
    pub(super) fn supersede(&mut self, id: FileId) {
        self.tracks.reindex(id, |track| {
            (track.is_attached, track.position.superseded) = (false, true);
            track.live.iter_mut().for_each(|live| live.handle = None);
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
                    self.tracks.with_inode(entry.inode).is_some() || ancestry(&entry.path).is_some()
                }
            });
            // Pending paths are taken from the end, and the oldest generation must choose first.
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.stamp.modified));
            self.pending.extend(entries.into_iter().map(|entry| entry.path));
            self.look_at_pending();
            self.pending.extend(self.unsearched.remove(&folder).into_iter().flatten());
            self.look_at_pending();
        }
        self.next_search = self.now + SEARCH_PAUSE_PER_NAME * names.get();
    }
}
