//! Ties tracks to files and parts them again, as the source and the identifications report.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::inspections::Priority;
use super::jobs::{FolderEntry, Identity, StatAnswer, with_first_sighting};
use super::relatives::Relatives;
use super::reports::RETRY_DELAY;
use super::timers::Wake;
use super::track::{Attachment, Committed, Phase, ReadState, Skip, Step, Track};
use super::{Action, Tracker, Untracked};
use crate::progress::{FormerPath, Position};
use crate::reader::ReadError;
use crate::record::{FileId, Fingerprint, RestartPoint};
use crate::source::rotation::{ancestry, is_archive};
use crate::source::{Admission, Entry, ErrorCause, Inodes, split_path};

/// How often a file that has not shown what it is gets another look.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Tracker {
    pub(super) fn stat_ended(&mut self, mut answers: Vec<StatAnswer>) {
        // A file that is written without pause is busy again at once, so the paths that waited for
        // it come first. An archive comes after the plain file that it may be made from.
        answers.sort_by_cached_key(|StatAnswer { path, .. }| {
            (self.tracks.attached_at(path).is_some(), is_archive(path))
        });
        for StatAnswer { path, entry, is_set_aside, head } in answers {
            match entry {
                _ if !self.inspections.accept_stat(&path) => {}
                Ok(entry) => {
                    self.listing.note_stat(&path, entry.is_some());
                    self.reconcile(&path, entry, is_set_aside, head);
                }
                Err(error) => self.cannot_see(path, &error),
            }
        }
        self.inspections.stat_ended();
    }

    pub(super) fn folder_listed(&mut self, folder: String, entries: io::Result<Vec<FolderEntry>>) {
        let entries = entries.unwrap_or_else(|error| {
            self.cannot_see(folder.as_str().into(), &error);
            Vec::new()
        });
        let names = entries.len();
        let may_have_moved = |entry: &FolderEntry| {
            if split_path(&entry.path).0 == folder {
                return entry.has_rotation_name || self.tracks.attached_at(&entry.path).is_none();
            }
            let is_sought = |track: &Track| self.searches.is_looking_for(&track.position);
            entry.has_rotation_name && self.tracks.with_stem_of(&entry.path).any(is_sought)
        };
        let paths =
            Vec::from_iter(entries.into_iter().filter(may_have_moved).map(|entry| entry.path));
        paths.iter().for_each(|path| self.inspections.stat(path.clone(), Priority::Listed));
        self.searches.listed(&folder, paths, names, self.now);
    }

    fn cannot_see(&mut self, path: Arc<str>, error: &io::Error) {
        self.listing.note_error();
        self.actions.push(Action::Error(path, error.to_string()));
    }

    /// Brings the tracks in line with what is at `path`.
    pub(super) fn reconcile(
        &mut self,
        path: &Arc<str>,
        entry: Option<Entry>,
        is_set_aside: bool,
        head: Fingerprint,
    ) {
        self.unpack_object(path);
        let earlier = self.untracked.remove(path);
        if earlier.is_some() {
            self.timers.cancel(&Wake::Path(path.clone()));
        }
        if let Some(track) = self.tracks.attached_at(path) {
            let id = track.position.id;
            match entry.as_ref().filter(|entry| entry.inode == track.inode()) {
                _ if track.is_busy() => return self.inspections.follow(id, path.clone()),
                Some(entry) if self.is_provisional(track, entry) => self.release(id),
                Some(entry) => return self.refresh(id, entry.clone()),
                None if is_set_aside => return self.resume_removal(id),
                None => self.detach(id),
            }
        }
        let Some(entry) = entry else {
            if let Some(last) = self.tracks.last_at(path).map(|track| track.position.id) {
                self.tracks[last].note_vanishing(self.now);
            }
            return;
        };
        self.judge(match earlier.filter(|earlier| earlier.entry.inode == entry.inode) {
            Some(earlier) => {
                Untracked { entry: with_first_sighting(entry, &earlier.entry), head, ..earlier }
            }
            None => Untracked { entry, first_seen: self.now, head },
        });
    }

    /// A file that has given no record may yet turn out to be a copy, if it has a rotation name.
    /// Without birth times, it may also have got a track under each of its hard links.
    fn is_provisional(&self, track: &Track, entry: &Entry) -> bool {
        let position = &track.position;
        if position.has_records() || position.incomplete || !position.has_inode() {
            return false;
        }
        let version =
            track.read_state().map_or(position.version, |state| state.entry.stamp.version);
        let may_be_copy = position.failure.is_none()
            && version != entry.stamp.version
            && ancestry(&entry.path).is_some();
        let is_other = |other: &Track| {
            other.is_attached() && other.inode() == entry.inode && other.position.id != position.id
        };
        may_be_copy
            || entry.capabilities.inodes == Inodes::Reused
                && self.tracks.with_inode(entry.inode).any(is_other)
    }

    /// A step of `after` that failed or was cut short has left the file under its hidden name.
    fn resume_removal(&mut self, id: FileId) {
        let track = &self.tracks[id];
        self.inspections.follow(id, track.position.path.clone());
        if matches!(track.phase, Phase::Idle | Phase::Following(Step::Waiting, _)) {
            self.enqueue_removal(id);
        }
    }

    fn judge(&mut self, file: Untracked) {
        let relatives = self.relatives(&file);
        if relatives.is_empty() {
            return self.judge_by_path(file, relatives.would_be_read);
        }
        // Comparing a large archive takes seconds, which other files need not wait for if it was
        // made from a file that has been sent.
        let path = file.entry.path.clone();
        let is_likely_sent = file.head.length == Fingerprint::HEAD_BYTES
            && relatives.candidates().any(|track| {
                track.is_exhausted && track.position.bookmark.fingerprint.shares_head(&file.head)
            });
        let is_urgent = relatives.candidates().next().is_some();
        self.inspections.identify(path, is_urgent, !is_likely_sent);
        self.untracked.insert(file);
    }

    pub(super) fn identified(
        &mut self,
        entry: Entry,
        snapshot: &Relatives,
        identity: Result<Option<Identity>, ReadError>,
    ) {
        let path = entry.path.clone();
        self.inspections.identify_ended(&path);
        self.inspections.invalidate(&path);
        let file = self.untracked.remove(&path).expect("the file stays while it is identified");
        let file = Untracked { entry, ..file };
        let identity = match identity {
            Ok(identity) => identity,
            Err(ReadError::Changed) => return self.look_again(file),
            Err(ReadError::Io(error)) if ErrorCause::of(&error) == ErrorCause::Gone => {
                return self.look_again(file);
            }
            Err(error) => {
                self.actions.push(Action::Error(path, error.to_string()));
                return self.wait(file, RETRY_DELAY, None);
            }
        };
        let relatives = self.relatives(&file);
        if !snapshot.still_holds(&relatives) {
            return self.look_again(file);
        }
        match (identity, relatives.unreported()) {
            (Some(Identity::After(id)), _) => self.wait_for(id, file),
            (Some(Identity::Unclear(decisive)), _) => self.wait(file, POLL_INTERVAL, decisive),
            (Some(Identity::Continues(id, _) | Identity::Departed(id)), _)
                if self.tracks[id].is_busy() =>
            {
                self.wait_for(id, file);
            }
            (Some(Identity::Departed(id)), _) => {
                self.notice(self.tracks[id].position.path.clone());
                self.detach(id);
                self.look_again(file);
            }
            (Some(Identity::Continues(id, restart)), _) => match snapshot.find(id) {
                Some(compared)
                    if compared.position.bookmark == self.tracks[id].position.bookmark =>
                {
                    self.relocate(id, file.entry, restart, compared.is_exhausted);
                }
                _ => self.look_again(file),
            },
            (Some(Identity::Alias), _) => self.add_alias(file.entry),
            (Some(Identity::SpareCopy) | None, Some(id)) => self.wait_for(id, file),
            (Some(Identity::SpareCopy), None) => self.begin(file.entry, Some(Skip::Copy)),
            (None, None) => self.judge_by_path(file, relatives.would_be_read),
        }
    }

    /// For a file that continues no position of another path.
    fn judge_by_path(&mut self, file: Untracked, would_be_read: bool) {
        let entry = &file.entry;
        if entry.admission == Admission::Unmarked {
            self.untracked.insert(file);
            return;
        }
        let has_read_it =
            |track: &Track| track.position.earlier_versions.contains(&entry.stamp.version);
        if would_be_read && self.tracks.detached_at(&entry.path).any(has_read_it) {
            return self.begin(file.entry, Some(Skip::Copy));
        }
        if let Some(last) = self.tracks.last_at(&entry.path) {
            let (id, is_same_inode) = (last.position.id, last.inode() == entry.inode);
            if last.is_busy() || last.is_draining() {
                return self.wait_for(id, file);
            }
            // The file that this one replaced is still open, and is read to its end first.
            if last.has_handle()
                && !is_same_inode
                && let Some(state) = self.tracks[id].read_state_mut()
                && std::mem::replace(&mut state.drained_for, entry.inode) != entry.inode
            {
                self.enqueue_read(id);
                return self.wait_for(id, file);
            }
            let position = &self.tracks[id].position;
            if self.searches.is_looking_for(position) {
                return self.wait_for(id, file);
            }
            // Any file would continue a position without records, whose own may yet be found.
            if is_same_inode || would_be_read && position.has_records() {
                return self.try_by_path(id, file.entry);
            }
        }
        if would_be_read {
            let skip = self.listing.skips(entry).then_some(Skip::Existing(entry.stamp.size));
            self.begin(file.entry, skip);
        }
    }

    fn look_again(&mut self, file: Untracked) {
        self.notice(file.entry.path.clone());
        self.untracked.insert(file);
    }

    /// Looks again when a track's job or search has ended, which may be now.
    fn wait_for(&mut self, id: FileId, file: Untracked) {
        let track = &self.tracks[id];
        if track.is_busy() || track.is_queued() || self.searches.is_looking_for(&track.position) {
            self.inspections.follow(id, file.entry.path.clone());
            self.untracked.insert(file);
        } else {
            self.look_again(file);
        }
    }

    fn wait(&mut self, file: Untracked, at_least: Duration, decisive: Option<Timestamp>) {
        // The longer a file has stayed unclear, the less often it is compared.
        let age = self.now.duration_since(file.entry.stamp.changed).unsigned_abs();
        let poll = self.now + age.clamp(at_least, 20 * at_least);
        let time = match decisive {
            Some(time) if self.settings.waits_until(time, file.first_seen) => Some(time.min(poll)),
            _ => self.settings.policy.follows_files.then_some(poll),
        };
        if let Some(time) = time {
            self.timers.set(Wake::Path(file.entry.path.clone()), time);
        }
        self.untracked.insert(file);
    }

    fn add_alias(&mut self, entry: Entry) {
        let is_second_track = |track: &&Track| {
            track.position.inode == entry.inode && !track.position.has_records() && !track.is_busy()
        };
        if let Some(second) = self.tracks.last_at(&entry.path).filter(is_second_track) {
            self.forget(second.position.id);
        }
        self.untracked.insert_alias(entry);
    }

    /// Attaches a track to a file at its own path. The read will compare them.
    fn try_by_path(&mut self, id: FileId, entry: Entry) {
        self.tracks.reindex(id, |track| {
            track.attachment = Attachment::Attached { listing: 0 };
            track.needs_read = true;
            track.tried_inode = entry.inode;
        });
        self.refresh(id, entry);
    }

    /// Attaches a track to a file that is known to continue it.
    fn relocate(&mut self, id: FileId, entry: Entry, restart: RestartPoint, is_exhausted: bool) {
        let track = &self.tracks[id];
        let old_path = track.position.path.clone();
        let is_new_archive = is_archive(&entry.path) && track.position.inode != entry.inode;
        if track.is_attached() {
            self.searches.request(&track.position);
        }
        self.tracks.reindex(id, |Track { position, attachment, needs_read, .. }| {
            if position.former.is_none() && position.path != entry.path {
                let former = FormerPath { path: position.path.clone(), inode: position.inode };
                position.former = Some(Box::new(former));
            }
            position.path = entry.path.clone();
            position.inode = entry.inode;
            position.bookmark.restart = restart;
            position.superseded = false;
            position.gone = None;
            *attachment = Attachment::Attached { listing: 0 };
            *needs_read = true;
        });
        self.close_path(&entry.path);
        self.store(id);
        self.release_followers(id);
        self.inspections.invalidate(&old_path);
        self.notice(old_path);

        // Its place in the queue depends on its name.
        let track = &mut self.tracks[id];
        if let Phase::Following(step, _) = &mut track.phase
            && self.queue.remove_sorted(id).is_some()
        {
            *step = Step::Waiting;
        }
        if track.read_state().is_none() {
            track.phase = Phase::Following(Step::Waiting, ReadState::new(entry.clone(), self.now));
        }
        if let Some(state) = track.read_state_mut() {
            state.expects_no_record = is_new_archive && is_exhausted;
        }
        let version = entry.stamp.version;
        self.refresh(id, entry);
        if let Some(state) = self.tracks[id].read_state_mut() {
            state.verified = Some(version);
        }
    }

    fn begin(&mut self, entry: Entry, skip: Option<Skip>) {
        let path = entry.path.clone();
        let lineage = self.tracks.lineage(&path).map(|track| &*track.position);
        let before = lineage.max_by_key(|position| position.since);
        let was_truncated = |before: &&Position| {
            let inode = before.former.as_ref().map_or(before.inode, |former| former.inode);
            before.has_inode() && inode == entry.inode
        };
        let predecessor = before
            .filter(was_truncated)
            .and_then(|before| before.layout.clone().or(before.predecessor.clone()));
        // A log keeps its partition through rotations. Other files take turns.
        let partition = before.map_or(self.next_partition, |before| before.partition);
        if before.is_none() {
            self.next_partition = (self.next_partition + 1) % self.settings.partitions;
        }
        let id = FileId::new(self.random.u64(..), &path);
        self.close_path(&path);
        self.cancel_losses(&entry);
        let position = Position {
            id,
            path,
            inode: entry.inode,
            size: entry.stamp.size,
            since: entry.stamp.modified,
            modified: entry.stamp.modified,
            predecessor,
            partition,
            ..Position::default()
        };
        let mut state = ReadState::new(entry.clone(), self.now);
        state.skip = skip;
        self.tracks.insert(Track {
            committed: Committed::default(),
            phase: Phase::Following(Step::Waiting, state),
            ..Track::new(Box::new(position), Attachment::Attached { listing: 0 })
        });
        self.refresh(id, entry);
    }

    /// A new file may be an unread one under another name, which then has lost no bytes.
    fn cancel_losses(&mut self, entry: &Entry) {
        let ancestry = ancestry(&entry.path).unwrap_or_default();
        let by_name = ancestry.paths().chain([&*entry.path]).flat_map(|path| self.tracks.at(path));
        let is_unread = |track: &&Track| {
            !track.position.has_records() && !track.is_busy() && track.unread() > 0
        };
        let tracks = by_name.chain(self.tracks.with_inode(entry.inode));
        for id in Vec::from_iter(tracks.filter(is_unread).map(|track| track.position.id)) {
            let track = &mut self.tracks[id];
            if let Some(state) = track.read_state_mut() {
                state.known_size = 0;
            }
            track.position.size = 0;
            track.needs_read = true;
            if track.skip().is_none() {
                self.store(id);
            }
        }
    }

    /// Another file has `path` now, so the tracks that had it cannot come back by name.
    fn close_path(&mut self, path: &str) {
        let open = self.tracks.detached_at(path).filter(|track| !track.position.superseded);
        for id in Vec::from_iter(open.map(|track| track.position.id)) {
            self.tracks[id].position.superseded = true;
            self.tracks[id].note_vanishing(self.now);
            if !self.tracks[id].is_busy() {
                self.store(id);
            }
        }
    }

    /// Has a track's file identified anew.
    fn release(&mut self, id: FileId) {
        if let Some(state) = self.tracks[id].read_state_mut() {
            state.open_file = None;
        }
        self.part_from_path(id);
    }

    /// A track's file has left its path.
    fn detach(&mut self, id: FileId) {
        self.searches.request(&self.tracks[id].position);
        self.part_from_path(id);
        if self.tracks.get(id).is_some_and(Track::has_handle) {
            self.enqueue_read(id);
        }
    }

    /// A copy that was only going to be passed over keeps no position.
    fn part_from_path(&mut self, id: FileId) {
        if self.tracks[id].skip() == Some(Skip::Copy) {
            return self.forget(id);
        }
        let attachment = Attachment::Detached { since: None, absences: 0 };
        self.tracks.reindex(id, |track| track.attachment = attachment);
        if let Some(state) = self.tracks[id].read_state_mut() {
            state.holds_order_until = None;
        }
    }

    /// The file at a track's path has other content.
    pub(super) fn supersede(&mut self, id: FileId) {
        self.tracks.reindex(id, |track| {
            if track.is_attached() {
                track.attachment = Attachment::Detached { since: Some(self.now), absences: 0 };
            }
            track.position.superseded = true;
            if let Some(state) = track.read_state_mut() {
                state.open_file = None;
                // A size that the new content has reached says nothing about the old.
                if state.known_size <= state.entry.stamp.size {
                    state.known_size = 0;
                }
            }
        });
        self.store(id);
        self.searches.request(&self.tracks[id].position);
        self.notice(self.tracks[id].position.path.clone());
    }
}
