//! Ties tracks to files and parts them again, as `identity` decides.

use std::sync::Arc;
use std::time::Duration;

use super::identity::Identity;
use super::schedule::Wake;
use super::tracks::{Live, Skip, Track};
use super::{Action, RETRY_DELAY, Skipping, Tracker};
use crate::progress::{Position, State};
use crate::reader::ReadError;
use crate::record::FileId;
use crate::source::rotation::{Ancestry, ancestry};
use crate::source::{Admission, Entry, split_path};

/// How often a file that has not shown what it is gets another look.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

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
                Some(entry) if self.is_second_name(track, entry) => self.forget(id),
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

    /// Without birth times, an empty file can get a position under each of its hard links.
    fn is_second_name(&self, Track { position, .. }: &Track, entry: &Entry) -> bool {
        let has_file = |other: &Track| {
            let found = || self.source.stat(&other.position.path).ok().flatten();
            other.is_attached
                && other.position.id != position.id
                && found().is_some_and(|found| found.inode == entry.inode)
        };
        let is_untouched =
            !position.has_records() && !position.incomplete && position.inode == entry.inode;
        self.source.reuses_inodes()
            && is_untouched
            && self.tracks.with_inode(entry.inode).any(has_file)
    }

    /// A file with a rotation name that has given no record may yet turn out to be a copy.
    fn is_provisional(&self, track: &Track, entry: &Entry) -> bool {
        let Track { position, live, .. } = track;
        let version = live.as_ref().map_or(position.version, |live| live.entry.stamp.version);
        let is_untouched =
            !position.has_records() && position.failure.is_none() && !position.incomplete;
        is_untouched
            && version != entry.stamp.version
            && !self.source.is_service()
            && ancestry(&entry.path).is_some()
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
            .filter(|_| !self.source.is_service() && entry.admission != Admission::Excluded);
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
}
