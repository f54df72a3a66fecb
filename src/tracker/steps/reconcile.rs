//! Ties tracks to files and parts them again, as the source and the identifications report.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::find_relatives::find_relatives;
use super::schedule::{enqueue_read, enqueue_removal, refresh};
use crate::progress::{FormerPath, Position};
use crate::reader::ReadError;
use crate::record::{FileId, Fingerprint, RestartPoint};
use crate::source::rotation::{ancestry, is_archive};
use crate::source::{Admission, Entry, Inodes, split_path};
use crate::tracker::completeness::with_first_sighting;
use crate::tracker::files::{
    Attachment, CommittedPart, Phase, ReadState, Relative, Relatives, Skip, Step, Track,
    UntrackedFile,
};
use crate::tracker::jobs::{FolderEntry, Identity, StatAnswer, has_moved};
use crate::tracker::queues::{Priority, Wake};
use crate::tracker::state::{Action, TrackerState};

/// How often a file that has not shown what it is gets another look.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The delay before a file is tried again after an I/O error.
pub const RETRY_DELAY: Duration = Duration::from_secs(2);

pub fn stat_ended(tracker: &mut TrackerState, mut answers: Vec<StatAnswer>) {
    // A file that is written without pause is busy again at once, so the paths that waited for
    // it come first. An archive comes after the plain file that it may be made from.
    answers.sort_by_cached_key(|StatAnswer { path, .. }| {
        (tracker.tracks.attached_at(path).is_some(), is_archive(path))
    });
    for StatAnswer { path, entry, is_set_aside, head } in answers {
        match entry {
            _ if !tracker.inspections.accept_stat(&path) => {}
            Ok(entry) => {
                tracker.listing.confirm_path(&path, entry.is_some());
                reconcile(tracker, &path, entry, is_set_aside, head);
            }
            Err(error) => cannot_see(tracker, path, &error),
        }
    }
    tracker.inspections.stat_ended();
}

pub fn folder_listed(tracker: &mut TrackerState, folder: &str, entries: Vec<FolderEntry>) {
    let names = entries.len();
    let may_have_moved = |entry: &FolderEntry| {
        if split_path(&entry.path).0 == folder {
            return entry.has_rotation_name || tracker.tracks.attached_at(&entry.path).is_none();
        }
        let is_sought = |track: &Track| tracker.searches.is_looking_for(&track.position);
        entry.has_rotation_name && tracker.tracks.with_stem_of(&entry.path).any(is_sought)
    };
    let paths = Vec::from_iter(entries.into_iter().filter(may_have_moved).map(|entry| entry.path));
    paths.iter().for_each(|path| tracker.inspections.stat(path.clone(), Priority::Listed));
    tracker.searches.listed(folder, paths, names, tracker.now);
}

pub fn cannot_see(tracker: &mut TrackerState, path: Arc<str>, error: &io::Error) {
    tracker.listing.has_errors = true;
    tracker.actions.push(Action::Error(path, error.to_string()));
}

/// Brings the tracks in line with what is at `path`.
pub fn reconcile(
    tracker: &mut TrackerState,
    path: &Arc<str>,
    entry: Option<Entry>,
    is_set_aside: bool,
    head: Fingerprint,
) {
    tracker.unpack_object(path);
    let earlier = tracker.untracked.remove(path);
    if earlier.is_some() {
        tracker.timers.cancel(&Wake::Path(path.clone()));
    }
    if let Some(track) = tracker.tracks.attached_at(path) {
        let id = track.position.id;
        match entry.as_ref().filter(|entry| entry.inode == track.inode()) {
            _ if track.is_busy() => return wait_at_path(tracker, id, entry.as_ref()),
            Some(entry) if is_provisional(tracker, track, entry) => release(tracker, id),
            Some(entry) => return refresh(tracker, id, entry.clone()),
            None if is_set_aside => return resume_removal(tracker, id, entry.as_ref()),
            None => detach(tracker, id),
        }
    }
    let Some(entry) = entry else {
        if let Some(last) = tracker.tracks.last_at(path).map(|track| track.position.id) {
            tracker.tracks[last].confirm_departure(tracker.now);
        }
        return;
    };
    let mut file = UntrackedFile { entry, first_seen: tracker.now, head };
    if let Some(earlier) = earlier.filter(|earlier| earlier.entry.inode == file.entry.inode) {
        file.entry = with_first_sighting(file.entry, &earlier.entry);
        file.first_seen = earlier.first_seen;
    }
    classify(tracker, file);
}

/// A file that has given no record may yet turn out to be a copy, if it has a rotation name.
/// Without birth times, it may also have got a track under each of its hard links.
fn is_provisional(tracker: &TrackerState, track: &Track, entry: &Entry) -> bool {
    let position = &track.position;
    if position.has_records() || position.incomplete || !position.has_inode() {
        return false;
    }
    let may_be_copy =
        position.failure.is_none() && track.differs_from(entry) && ancestry(&entry.path).is_some();
    let is_other = |other: &Track| {
        other.is_attached() && other.inode() == entry.inode && other.position.id != position.id
    };
    may_be_copy
        || entry.capabilities.inodes == Inodes::Reused
            && tracker.tracks.with_inode(entry.inode).any(is_other)
}

/// Looks at a track's path again when its job has ended. `entry` is what the path has now.
fn wait_at_path(tracker: &mut TrackerState, id: FileId, entry: Option<&Entry>) {
    let track = &tracker.tracks[id];
    if entry.is_some_and(|entry| track.differs_from(entry)) && !track.has_failed_removal {
        tracker.inspections.mark_changed(id);
    }
    tracker.inspections.add_waiter(id, track.position.path.clone());
}

/// A step of `after` that failed or was cut short has left the file under its hidden name.
fn resume_removal(tracker: &mut TrackerState, id: FileId, entry: Option<&Entry>) {
    wait_at_path(tracker, id, entry);
    if matches!(tracker.tracks[id].phase, Phase::Idle | Phase::Following(Step::Waiting, _)) {
        enqueue_removal(tracker, id);
    }
}

fn classify(tracker: &mut TrackerState, file: UntrackedFile) {
    let relatives = find_relatives(tracker, &file);
    if relatives.is_empty() {
        return classify_by_path(tracker, file, relatives.would_be_read);
    }
    // Comparing a large archive takes seconds, which other files need not wait for if it was
    // made from a file that has been sent.
    let path = file.entry.path.clone();
    let is_likely_sent = file.head.length == Fingerprint::HEAD_BYTES
        && relatives.all().any(|track| {
            track.is_exhausted && track.position.bookmark.fingerprint.shares_head(&file.head)
        });
    let is_urgent = relatives.all().next().is_some();
    tracker.inspections.identify(path, is_urgent, !is_likely_sent);
    tracker.untracked.insert(file);
}

pub fn identified(
    tracker: &mut TrackerState,
    entry: Entry,
    snapshot: &Relatives,
    identity: Result<Option<Identity>, ReadError>,
) {
    let path = entry.path.clone();
    tracker.inspections.identify_ended(&path);
    tracker.inspections.invalidate(&path);
    let file = tracker.untracked.remove(&path).expect("the file stays while it is identified");
    let file = UntrackedFile { entry, ..file };
    let identity = match identity {
        Ok(identity) => identity,
        Err(error) if has_moved(&error) => return look_again(tracker, file),
        Err(error) => {
            tracker.actions.push(Action::Error(path, error.to_string()));
            return wait(tracker, file, RETRY_DELAY, None);
        }
    };
    let relatives = find_relatives(tracker, &file);
    if !snapshot.still_holds(&relatives) {
        return look_again(tracker, file);
    }
    match (identity, relatives.unreported()) {
        (Some(Identity::After(id)), _) => wait_for(tracker, id, file),
        (Some(Identity::Unclear(decisive)), _) => wait(tracker, file, POLL_INTERVAL, decisive),
        (Some(Identity::Continues(id, _) | Identity::Departed(id)), _)
            if tracker.tracks[id].is_busy() =>
        {
            wait_for(tracker, id, file);
        }
        (Some(Identity::Departed(id)), _) => {
            tracker.notice(tracker.tracks[id].position.path.clone());
            detach(tracker, id);
            look_again(tracker, file);
        }
        (Some(Identity::Continues(id, restart)), _) => {
            let bookmark = tracker.tracks[id].position.bookmark;
            match snapshot.find(id).filter(|compared| compared.position.bookmark == bookmark) {
                Some(compared) => relocate(tracker, compared, file.entry, restart),
                None => look_again(tracker, file),
            }
        }
        (Some(Identity::Alias), _) => add_alias(tracker, file.entry),
        (Some(Identity::SpareCopy) | None, Some(id)) => wait_for(tracker, id, file),
        (Some(Identity::SpareCopy), None) => begin(tracker, file.entry, Some(Skip::Copy)),
        (None, None) => classify_by_path(tracker, file, relatives.would_be_read),
    }
}

/// For a file that continues no position of another path.
fn classify_by_path(tracker: &mut TrackerState, file: UntrackedFile, would_be_read: bool) {
    let entry = &file.entry;
    if entry.admission == Admission::Unmarked {
        tracker.untracked.insert(file);
        return;
    }
    let has_read_it = |track: &Track| track.position.earlier_versions.contains(&entry.meta.version);
    if would_be_read && tracker.tracks.detached_at(&entry.path).any(has_read_it) {
        return begin(tracker, file.entry, Some(Skip::Copy));
    }
    if let Some(last) = tracker.tracks.last_at(&entry.path) {
        let (id, is_same_inode) = (last.position.id, last.inode() == entry.inode);
        if last.is_busy() || last.is_draining() {
            return wait_for(tracker, id, file);
        }
        // The file that this one replaced is still open, and is read to its end first.
        if last.has_handle()
            && !is_same_inode
            && let Some(state) = tracker.tracks[id].read_state_mut()
            && std::mem::replace(&mut state.drained_for, entry.inode) != entry.inode
        {
            enqueue_read(tracker, id);
            return wait_for(tracker, id, file);
        }
        let position = &tracker.tracks[id].position;
        if tracker.searches.is_looking_for(position) {
            return wait_for(tracker, id, file);
        }
        // Any file would continue a position without records, whose own may yet be found.
        // A copy of a refused file, as in a source that has moved, keeps its size and time.
        let is_refused_copy = position.failure.is_some()
            && (position.size, position.modified) == (entry.meta.size, entry.meta.modified);
        if is_same_inode || would_be_read && (position.has_records() || is_refused_copy) {
            return try_by_path(tracker, id, file.entry);
        }
    }
    if would_be_read {
        let skip = tracker.listing.skips(entry).then_some(Skip::Existing(entry.meta.size));
        // An old file needs its skip stored too, or an append would have all of it read.
        if skip.is_some() || !tracker.settings.ignores(entry, tracker.now) {
            begin(tracker, file.entry, skip);
        }
    }
}

fn look_again(tracker: &mut TrackerState, file: UntrackedFile) {
    tracker.notice(file.entry.path.clone());
    tracker.untracked.insert(file);
}

/// Looks again when a track's job or search has ended, which may be now.
fn wait_for(tracker: &mut TrackerState, id: FileId, file: UntrackedFile) {
    let track = &tracker.tracks[id];
    if track.is_busy() || track.is_queued() || tracker.searches.is_looking_for(&track.position) {
        if track.position.path == file.entry.path && !track.has_failed_removal {
            tracker.inspections.mark_changed(id);
        }
        tracker.inspections.add_waiter(id, file.entry.path.clone());
        tracker.untracked.insert(file);
    } else {
        look_again(tracker, file);
    }
}

fn wait(tracker: &mut TrackerState, file: UntrackedFile, min: Duration, until: Option<Timestamp>) {
    // The longer a file has stayed unclear, the less often it is compared.
    let age = tracker.now.duration_since(file.entry.meta.changed).unsigned_abs();
    let poll = tracker.now + age.clamp(min, 20 * min);
    let time = match until {
        Some(time) if tracker.settings.waits_until(time, file.first_seen) => Some(time.min(poll)),
        _ => tracker.settings.policy.follows_files.then_some(poll),
    };
    if let Some(time) = time {
        tracker.timers.set(Wake::Path(file.entry.path.clone()), time);
    }
    tracker.untracked.insert(file);
}

fn add_alias(tracker: &mut TrackerState, entry: Entry) {
    let is_second_track = |track: &&Track| {
        track.position.inode == entry.inode && !track.position.has_records() && !track.is_busy()
    };
    if let Some(second) = tracker.tracks.last_at(&entry.path).filter(is_second_track) {
        tracker.forget(second.position.id);
    }
    tracker.untracked.insert_alias(entry);
}

/// Attaches a track to a file at its own path. The read will compare them.
fn try_by_path(tracker: &mut TrackerState, id: FileId, entry: Entry) {
    tracker.tracks.reindex(id, |track| {
        track.attachment = Attachment::Attached { listing: 0 };
        track.needs_read = true;
        track.tried_inode = entry.inode;
    });
    refresh(tracker, id, entry);
}

/// Attaches a track to a file that is known to continue it.
fn relocate(tracker: &mut TrackerState, compared: &Relative, entry: Entry, restart: RestartPoint) {
    let id = compared.position.id;
    let track = &tracker.tracks[id];
    let old_path = track.position.path.clone();
    let is_new_archive = is_archive(&entry.path) && track.position.inode != entry.inode;
    if track.is_attached() {
        tracker.searches.request(&track.position);
    }
    tracker.tracks.reindex(id, |Track { position, attachment, needs_read, .. }| {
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
    close_path(tracker, &entry.path);
    tracker.store(id);
    tracker.release_waiters(id);
    tracker.inspections.invalidate(&old_path);
    tracker.notice(old_path);

    // Its place in the queue depends on its name.
    let track = &mut tracker.tracks[id];
    if let Phase::Following(step, _) = &mut track.phase
        && tracker.queue.remove_sorted(id).is_some()
    {
        *step = Step::Waiting;
    }
    if track.read_state().is_none() {
        track.phase = Phase::Following(Step::Waiting, ReadState::new(entry.clone(), tracker.now));
    }
    if let Some(state) = track.read_state_mut() {
        state.expects_no_record = is_new_archive && compared.is_exhausted;
    }
    let version = entry.meta.version;
    refresh(tracker, id, entry);
    if let Some(state) = tracker.tracks[id].read_state_mut() {
        state.verified = Some(version);
    }
}

fn begin(tracker: &mut TrackerState, entry: Entry, skip: Option<Skip>) {
    let path = entry.path.clone();
    let lineage = tracker.tracks.lineage(&path).map(|track| &*track.position);
    let before = lineage.max_by_key(|position| position.since);
    let was_truncated = |before: &&Position| {
        let inode = before.former.as_ref().map_or(before.inode, |former| former.inode);
        before.has_inode() && inode == entry.inode
    };
    let predecessor = before
        .filter(was_truncated)
        .and_then(|before| before.layout.clone().or(before.predecessor.clone()));
    // A log keeps its partition through rotations. Other files take turns.
    let partition = before.map_or(tracker.next_partition, |before| before.partition);
    if before.is_none() {
        tracker.next_partition = (tracker.next_partition + 1) % tracker.settings.partitions;
    }
    let replaced = tracker.tracks.detached_at(&path).map(|track| &*track.position);
    let replaced = replaced.filter(|position| position.has_records());
    let replaces = replaced
        .max_by_key(|position| (position.arrived, position.since))
        .map(|position| position.id);
    let id = FileId::new(tracker.random.u64(..), &path);
    close_path(tracker, &path);
    cancel_losses(tracker, &entry);
    let position = Position {
        id,
        path,
        inode: entry.inode,
        size: entry.meta.size,
        since: entry.meta.modified,
        modified: entry.meta.modified,
        arrived: Some(entry.meta.changed),
        replaces,
        predecessor,
        partition,
        ..Position::default()
    };
    let mut state = ReadState::new(entry.clone(), tracker.now);
    state.skip = skip;
    tracker.tracks.insert(Track {
        committed: CommittedPart::default(),
        phase: Phase::Following(Step::Waiting, state),
        ..Track::new(Box::new(position), Attachment::Attached { listing: 0 })
    });
    refresh(tracker, id, entry);
}

/// A new file may be an unread one under another name, which then has lost no bytes.
fn cancel_losses(tracker: &mut TrackerState, entry: &Entry) {
    let ancestry = ancestry(&entry.path).unwrap_or_default();
    let by_name = ancestry.paths().chain([&*entry.path]).flat_map(|path| tracker.tracks.at(path));
    let is_unread =
        |track: &&Track| !track.position.has_records() && !track.is_busy() && track.unread() > 0;
    let tracks = by_name.chain(tracker.tracks.with_inode(entry.inode));
    for id in Vec::from_iter(tracks.filter(is_unread).map(|track| track.position.id)) {
        let track = &mut tracker.tracks[id];
        if let Some(state) = track.read_state_mut() {
            state.known_size = 0;
        }
        track.position.size = 0;
        track.needs_read = true;
        if track.skip().is_none() {
            tracker.store(id);
        }
    }
}

/// Another file has `path` now, so the tracks that had it cannot come back by name.
fn close_path(tracker: &mut TrackerState, path: &str) {
    let open = tracker.tracks.detached_at(path).filter(|track| !track.position.superseded);
    for id in Vec::from_iter(open.map(|track| track.position.id)) {
        tracker.tracks[id].position.superseded = true;
        tracker.tracks[id].confirm_departure(tracker.now);
        if !tracker.tracks[id].is_busy() {
            tracker.store(id);
        }
    }
}

/// Has a track's file identified anew.
fn release(tracker: &mut TrackerState, id: FileId) {
    if let Some(state) = tracker.tracks[id].read_state_mut() {
        state.open_file = None;
    }
    leave_path(tracker, id);
}

/// A track's file has left its path.
fn detach(tracker: &mut TrackerState, id: FileId) {
    tracker.searches.request(&tracker.tracks[id].position);
    leave_path(tracker, id);
    if tracker.tracks.get(id).is_some_and(Track::has_handle) {
        // It may have a place behind the files that come after its successor.
        if tracker.settings.is_strict_order && tracker.queue.remove_sorted(id).is_some() {
            tracker.tracks[id].set_step(Step::Waiting);
        }
        enqueue_read(tracker, id);
    }
}

/// A copy that was only going to be passed over keeps no position.
fn leave_path(tracker: &mut TrackerState, id: FileId) {
    if tracker.tracks[id].skip() == Some(Skip::Copy) {
        return tracker.forget(id);
    }
    let attachment = Attachment::Detached { since: None, absences: 0 };
    tracker.tracks.reindex(id, |track| track.attachment = attachment);
    if let Some(state) = tracker.tracks[id].read_state_mut() {
        state.holds_order_until = None;
    }
}

/// The file at a track's path has other content.
pub fn supersede(tracker: &mut TrackerState, id: FileId) {
    tracker.tracks.reindex(id, |track| {
        if track.is_attached() {
            track.attachment = Attachment::Detached { since: Some(tracker.now), absences: 0 };
        }
        track.position.superseded = true;
        if let Some(state) = track.read_state_mut() {
            state.open_file = None;
            // A size that the new content has reached says nothing about the old.
            if state.known_size <= state.entry.meta.size {
                state.known_size = 0;
            }
        }
    });
    tracker.store(id);
    tracker.searches.request(&tracker.tracks[id].position);
    tracker.notice(tracker.tracks[id].position.path.clone());
}
