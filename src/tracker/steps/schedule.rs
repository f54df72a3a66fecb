//! When a track needs a read or a removal, and its place in the queue.

use std::sync::Arc;

use jiff::Timestamp;

use crate::progress::FileState;
use crate::record::FileId;
use crate::source::Entry;
use crate::source::rotation::{ancestry, is_archive};
use crate::tracker::completeness::with_first_sighting;
use crate::tracker::files::{Attachment, Phase, ReadState, Step, Track};
use crate::tracker::queues::{Round, SortedRead, Wake, kind_for};
use crate::tracker::state::TrackerState;
use crate::tracker::{FileOrder, JobKind};

/// Stores what an attached track's file looks like now, and reads it if there is a reason.
pub fn refresh(tracker: &mut TrackerState, id: FileId, entry: Entry) {
    tracker.tracks[id].attachment = Attachment::Attached { listing: tracker.listing.number };
    if tracker.is_up_to_date(&tracker.tracks[id], &entry) {
        return;
    }
    let track = &mut tracker.tracks[id];
    track.needs_read = false;
    if track.read_state().is_none() {
        let mut state = ReadState::new(entry.clone(), tracker.now);
        let is_finished = track.position.state == FileState::Finished;
        // A rewritten file waits for a search of its folder. Found out before their turns, many
        // such files share one search.
        if tracker.settings.is_strict_order && track.position.has_inode() && is_finished {
            state.expects_no_record = true;
            tracker.strict_order.checks.insert(id);
        }
        track.phase = Phase::Following(Step::Waiting, state);
    }
    let Phase::Following(step, state) = &mut track.phase else { return };
    if state.holds_order_until.take().is_some() && tracker.queue.remove_sorted(id).is_some() {
        *step = Step::Waiting;
    }
    if state.entry.inode != entry.inode {
        state.open_file = None;
        state.verified = None;
        state.skip = None;
        state.holes = Default::default();
    } else if entry.inode == track.position.inode && !state.is_short {
        state.known_size = state.known_size.max(entry.meta.size);
    }
    state.entry = with_first_sighting(entry, &state.entry);
    let time = state.not_before;
    if track.lacks_marker() {
        tracker.strict_order.checks.remove(&id);
    } else {
        read_at(tracker, id, time);
    }
}

pub fn read_at(tracker: &mut TrackerState, id: FileId, time: Timestamp) {
    if time <= tracker.now {
        enqueue_read(tracker, id);
    } else {
        tracker.timers.set(Wake::Track(id), time);
    }
}

pub fn enqueue_read(tracker: &mut TrackerState, id: FileId) {
    let track = &tracker.tracks[id];
    let (position, Phase::Following(step, state)) = (&track.position, &track.phase) else {
        return;
    };
    // A file that waits keeps its place however often it is written, unless it is all new.
    let may_move = !position.has_records() && tracker.queue.sorted_read(id).is_some();
    if *step == Step::Running || *step == Step::Queued && !may_move {
        return;
    }
    let (bytes, meta) = (bytes_to_read(track, state), state.entry.meta);
    let is_append = matches!(position.state, FileState::Tailing | FileState::Finished)
        && meta.version != position.version;
    let is_strict = tracker.settings.is_strict_order;
    let needs_no_place = match is_strict {
        true => state.expects_no_record || state.skip.is_some(),
        false => is_append && kind_for(bytes) == JobKind::Small,
    };
    if needs_no_place && !may_move {
        tracker.queue.push_unsorted(id, bytes);
    } else {
        let has_had_turn = state.verified.is_some() && position.has_records();
        let round = match tracker.settings.order {
            _ if is_strict && position.state == FileState::Reading => Round::First,
            // A write moves the modification time on, which is enough to let others go first.
            FileOrder::Modified if is_strict => Round::Current,
            // The file that has taken its path waits for this read.
            _ if is_strict && !track.is_attached() => Round::Current,
            _ if has_had_turn && (is_append || !is_strict) => Round::Next,
            _ => Round::Current,
        };
        let modified = tracker.settings.approvals.modified(position).unwrap_or(meta.modified);
        let key = tracker.settings.order.key(&position.path, modified, tracker.now);
        let log = is_strict.then(|| live_log_of(track)).flatten();
        let generation_of = log.map(|log| (log, meta.modified));
        let ticket = tracker.inspections.next_ticket();
        tracker.queue.push_sorted(id, round, SortedRead { key, bytes, ticket, generation_of });
    }
    tracker.timers.cancel(&Wake::Track(id));
    tracker.tracks[id].set_step(Step::Queued);
}

/// Takes a track that has nothing more to read on to `after`, or out of memory.
pub fn advance(tracker: &mut TrackerState, id: FileId) {
    consider_removal(tracker, id);
    consider_packing(tracker, id);
}

fn consider_removal(tracker: &mut TrackerState, id: FileId) {
    let Some(track) = tracker.tracks.get(id) else { return };
    let position = &track.position;
    let is_due = position.leaving
        || track.is_attached()
            && !track.needs_read
            && tracker.settings.removes(position)
            && track.complete.is_some_and(|proof| proof.covers(position.version));
    if is_due && matches!(track.phase, Phase::Idle) && track.is_committed_to_its_end() {
        enqueue_removal(tracker, id);
    }
}

/// Packs an object's track if nothing is left to do for it.
pub fn consider_packing(tracker: &mut TrackerState, id: FileId) {
    let Some(track) = tracker.tracks.get(id).filter(|track| !track.position.has_inode()) else {
        return;
    };
    let position = &*track.position;
    let listing = match track.attachment {
        Attachment::Attached { listing } => listing,
        Attachment::Detached { .. } if position.gone.is_some() => 0,
        Attachment::Detached { .. } => return,
    };
    let is_done = matches!(track.phase, Phase::Idle)
        && position.state == FileState::Finished
        && track.is_committed_to_its_end()
        && !(track.needs_read && track.is_attached())
        && !position.superseded
        && !position.leaving;
    if is_done && tracker.finished_objects.put(position, listing) {
        tracker.tracks.remove(id);
    }
}

pub fn enqueue_removal(tracker: &mut TrackerState, id: FileId) {
    let track = &mut tracker.tracks[id];
    track.phase = Phase::Removing(Step::Queued);
    tracker.timers.cancel(&Wake::Track(id));
    tracker.queue.push_removal(id, track.position.size);
}

/// A track's timer has run out.
pub fn wake(tracker: &mut TrackerState, id: FileId) {
    let Some(track) = tracker.tracks.get_mut(id) else { return };
    if let Phase::Removing(Step::Waiting) = track.phase {
        track.phase = Phase::Idle;
        tracker.release_waiters(id);
        advance(tracker, id);
    } else {
        enqueue_read(tracker, id);
    }
}

/// About how many bytes the next read has to go through.
fn bytes_to_read(Track { position, .. }: &Track, state: &ReadState) -> u64 {
    let size = state.entry.meta.size;
    let has_only_grown = state.verified.is_some()
        && state.entry.inode == position.inode
        && size >= position.size
        && !position.compressed
        && !state.expects_no_record;
    match state.skip {
        Some(_) if state.entry.capabilities.appears_whole => 0,
        _ if has_only_grown => position.unread_of(size),
        // Any other file is read from its start to see what it is. An archive is larger inside.
        _ if is_archive(&position.path) => size.max(position.offset()),
        _ => size,
    }
}

/// The path of the log that a file was rotated from.
fn live_log_of(track: &Track) -> Option<Arc<str>> {
    let position = &track.position;
    let by_name = || Some(ancestry(&position.path)?.live_log()?.into());
    let by_history = || {
        let has_left = position.former.is_some() || !track.is_attached();
        has_left.then(|| position.first_path().clone())
    };
    by_name().or_else(by_history)
}
