//! Which job goes next.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::find_relatives::find_relatives;
use crate::record::FileId;
use crate::source::rotation::ancestry;
use crate::tracker::FileOrder;
use crate::tracker::files::{Phase, Step};
use crate::tracker::jobs::{Job, JobKind, JobTask, StatRequest, Turn};
use crate::tracker::queues::kind_for;
use crate::tracker::state::TrackerState;

/// Appends go first. Still, one job in this many is a removal, and one is a sorted read.
const FAIR_SHARE: u64 = 8;

/// A first file has given its types and header after its first batches.
const MAX_FIRST_READ_WAIT: Duration = Duration::from_secs(1);

pub fn next_job(tracker: &mut TrackerState, has_room: impl Fn(JobKind) -> bool) -> Option<Job> {
    let kinds = [JobKind::Small, JobKind::Large].into_iter().filter(|kind| has_room(*kind));
    let mut queues = [next_unsorted, next_removal, next_sorted];
    if let first @ (1 | 2) = tracker.started_jobs % FAIR_SHARE {
        queues.rotate_left(first as usize);
    }
    let of_file = kinds.into_iter().find_map(|kind| {
        Some(Job { kind, task: queues.iter().find_map(|next| next(tracker, kind))? })
    });
    tracker.started_jobs += u64::from(of_file.is_some());
    let job =
        of_file.or_else(|| Some(Job { kind: JobKind::Inspect, task: next_inspection(tracker)? }));
    tracker.running_jobs += usize::from(job.is_some());
    job
}

/// When a file that is first in the queue can begin, if only time holds it back.
pub fn next_dispatch(tracker: &TrackerState) -> Option<Timestamp> {
    let firsts = [JobKind::Small, JobKind::Large].map(|kind| first_in_order(tracker, kind));
    let starts = firsts.into_iter().flatten().map(|id| earliest_start(tracker, id));
    starts.filter(|time| *time > tracker.now).min()
}

fn next_inspection(tracker: &mut TrackerState) -> Option<JobTask> {
    if let Some(paths) = tracker.inspections.start_stat(tracker.listing.is_receiving) {
        let requests = paths.into_iter().map(|path| stat_request(tracker, path));
        return Some(JobTask::Stat(requests.collect()));
    }
    while let Some(path) = tracker.inspections.start_identify() {
        if let Some(file) = tracker.untracked.get(&path) {
            let relatives = Box::new(find_relatives(tracker, file));
            return Some(JobTask::Identify(file.entry.clone(), relatives));
        }
        tracker.inspections.identify_ended(&path);
    }
    tracker.searches.start(tracker.now).map(JobTask::ListFolder)
}

fn stat_request(tracker: &TrackerState, path: Arc<str>) -> StatRequest {
    let track = tracker.tracks.attached_at(&path);
    let finished = track
        .map(|track| &track.position)
        .filter(|position| position.state.has_ended() && position.has_inode())
        .map(|position| (position.id, position.inode));
    let wants_head = track.is_none()
        && !tracker.settings.trusts_listings
        && ancestry(&path).is_some_and(|names| names.may_be_moved_copy())
        && tracker.tracks.with_stem_of(&path).next().is_some();
    StatRequest { path, finished, wants_head }
}

fn next_unsorted(tracker: &mut TrackerState, kind: JobKind) -> Option<JobTask> {
    if let Some(position) = tracker.rewound.pop_if(|_| kind == JobKind::Small) {
        return Some(JobTask::PutBack(Box::new(position)));
    }
    while let Some(id) = tracker.queue.pop_unsorted(kind) {
        if tracker.tracks.get(id).is_some() && begin_read(tracker, id) {
            let is_strict = tracker.settings.is_strict_order;
            let turn = if is_strict { Turn::cancelled() } else { Turn::granted() };
            return read_task(tracker, id, turn);
        }
    }
    None
}

fn next_removal(tracker: &mut TrackerState, kind: JobKind) -> Option<JobTask> {
    // A path that is yet to be looked at may be a hard link, which must get the position.
    if tracker.listing.has_unsorted_files() && !tracker.settings.trusts_listings {
        return None;
    }
    while let Some(id) = tracker.queue.pop_removal(kind) {
        let Some(track) = tracker.tracks.get_mut(id) else { continue };
        if let Phase::Removing(step @ Step::Queued) = &mut track.phase {
            *step = Step::Running;
            return Some(JobTask::Remove(track.position.clone(), track.complete));
        }
    }
    None
}

fn next_sorted(tracker: &mut TrackerState, kind: JobKind) -> Option<JobTask> {
    let is_strict = tracker.settings.is_strict_order;
    loop {
        if is_strict && may_find_earlier_file(tracker) {
            return None;
        }
        let id = first_in_order(tracker, kind)?;
        let read = tracker.queue.sorted_read(id)?;
        let is_blocked = kind_for(read.bytes) != kind
            || earliest_start(tracker, id) > tracker.now
            || is_strict && !tracker.strict_order.has_room_for(read)
            || is_strict && tracker.inspections.may_find_append_before(read.ticket);
        if is_blocked {
            return None;
        }
        let read = tracker.queue.start_sorted(id)?;
        if begin_read(tracker, id) {
            if tracker.settings.is_new_pipeline {
                tracker.first_read_until.get_or_insert(tracker.now + MAX_FIRST_READ_WAIT);
            }
            let turn =
                if is_strict { tracker.strict_order.begin(id, read) } else { Turn::granted() };
            return read_task(tracker, id, turn);
        }
    }
}

fn may_find_earlier_file(tracker: &TrackerState) -> bool {
    tracker.listing.has_unsorted_files()
        || !tracker.strict_order.checks.is_empty()
        || tracker.inspections.may_find_records()
        || tracker.searches.may_find_records(|id| tracker.inspections.has_waiters(id))
        || tracker.inspections.changed_tracks().any(|id| tracker.tracks[id].is_busy())
}

/// Rotated generations go before their live log, the oldest first, whatever their names are.
fn first_in_order(tracker: &TrackerState, kind: JobKind) -> Option<FileId> {
    let first = tracker.queue.first_sorted(kind)?;
    let log = match &tracker.queue.sorted_read(first)?.generation_of {
        Some((log, _)) if tracker.tracks.attached_at(log).is_some() => log,
        _ => &tracker.tracks[first].position.path,
    };
    Some(tracker.queue.oldest_generation(log).unwrap_or(first))
}

fn earliest_start(tracker: &TrackerState, id: FileId) -> Timestamp {
    let track = &tracker.tracks[id];
    let arrival = track.arrives_at().filter(|_| tracker.settings.policy.follows_files);
    let last_line = track.read_state().and_then(|state| state.holds_order_until);
    let pause = match tracker.settings.order {
        _ if tracker.settings.is_strict_order => Some(tracker.strict_order.paused_until),
        FileOrder::Modified | FileOrder::Name => tracker.listing.sorts_until(),
        FileOrder::Any => None,
    };
    arrival.max(last_line).max(pause).max(tracker.first_read_until).unwrap_or(tracker.now)
}

/// Says whether a queued track still has a file to read.
fn begin_read(tracker: &mut TrackerState, id: FileId) -> bool {
    let track = &tracker.tracks[id];
    if !track.is_queued() {
        return false;
    }
    let is_readable = track.has_handle() || track.is_attached() && !track.lacks_marker();
    tracker.tracks[id].set_step(if is_readable { Step::Running } else { Step::Waiting });
    if !is_readable {
        tracker.strict_order.checks.remove(&id);
        tracker.release_waiters(id);
    }
    is_readable
}

fn read_task(tracker: &TrackerState, id: FileId, turn: Turn) -> Option<JobTask> {
    let track = &tracker.tracks[id];
    Some(JobTask::Read(track.position.clone(), Box::new(track.read_state()?.clone()), turn))
}
