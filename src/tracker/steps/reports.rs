//! What a job's report does to its track.

use std::io;
use std::sync::Arc;

use jiff::Timestamp;

use super::reconcile::{RETRY_DELAY, cannot_see, folder_listed, identified, stat_ended, supersede};
use super::schedule::{advance, read_at};
use crate::progress::{FileState, Position};
use crate::record::FileId;
use crate::tracker::files::{OpenFile, Phase, ReadState, Step};
use crate::tracker::jobs::{JobReport, ReadOutcome, RemoveOutcome, TaskResult};
use crate::tracker::queues::Wake;
use crate::tracker::state::{Action, TrackerState};

pub fn finish(tracker: &mut TrackerState, JobReport(result): JobReport) {
    tracker.running_jobs -= 1;
    match result {
        TaskResult::Stat(answers) => stat_ended(tracker, answers),
        TaskResult::ListFolder(folder, Ok(entries)) => folder_listed(tracker, &folder, entries),
        TaskResult::ListFolder(folder, Err(error)) => {
            cannot_see(tracker, folder.as_str().into(), &error);
            folder_listed(tracker, &folder, Vec::new());
        }
        TaskResult::Identify(entry, relatives, identity) => {
            identified(tracker, entry, &relatives, identity);
        }
        TaskResult::Read { position, state, outcome, passed_turn } => {
            let id = position.id;
            if state.entry.capabilities.must_settle && state.verified.is_none() {
                // Nothing was read, so the first read may be yet to come.
                tracker.first_read_until.take_if(|until| *until != Timestamp::MIN);
            } else {
                tracker.first_read_until = tracker.first_read_until.map(|_| Timestamp::MIN);
            }
            if tracker.strict_order.end(&tracker.tracks[id].position, &position, passed_turn) {
                tracker.actions.push(Action::Late(position.path.clone()));
            }
            let state = limit_open_files(tracker, state);
            take_back(tracker, position, Phase::Following(Step::Waiting, state));
            read_ended(tracker, id, outcome);
            advance(tracker, id);
        }
        TaskResult::Remove(position, outcome) => {
            let id = position.id;
            tracker.inspections.invalidate(&position.path);
            take_back(tracker, position, Phase::Idle);
            removal_ended(tracker, id, outcome);
            advance(tracker, id);
        }
        TaskResult::PutBack(position, Ok(())) => {
            tracker.actions.push(Action::Forget(position.id));
            tracker.notice(position.path);
        }
        // The position stays stored, so the next start tries again.
        TaskResult::PutBack(position, Err(error)) => {
            let reason = format!("cannot give the file its name back: {error}");
            tracker.actions.push(Action::Error(position.path, reason));
        }
    }
    tracker.end_searches();
}

fn limit_open_files(tracker: &TrackerState, mut state: Box<ReadState>) -> Box<ReadState> {
    let open_files = &tracker.settings.open_files;
    if let Some(OpenFile { permit: permit @ None, .. }) = &mut state.open_file {
        *permit = Some(open_files.clone());
        let is_over_limit = Arc::strong_count(open_files) > tracker.settings.max_open_files;
        state.open_file.take_if(|_| is_over_limit);
    }
    state
}

fn take_back(tracker: &mut TrackerState, mut position: Box<Position>, phase: Phase) {
    let id = position.id;
    let track = &mut tracker.tracks[id];
    let was_superseded_meanwhile = track.position.superseded && !position.superseded;
    position.superseded |= was_superseded_meanwhile;
    track.phase = phase;
    tracker.tracks.set_position(position);
    if was_superseded_meanwhile {
        tracker.store(id);
    }
    tracker.release_waiters(id);
}

fn read_ended(tracker: &mut TrackerState, id: FileId, outcome: ReadOutcome) {
    let (track, retry) = (&mut tracker.tracks[id], tracker.now + RETRY_DELAY);
    let (path, is_attached) = (track.position.path.clone(), track.is_attached());
    let Phase::Following(_, state) = &mut track.phase else { return };
    state.expects_no_record = false;
    state.holds_order_until = None;
    let next_read = match outcome {
        ReadOutcome::Done(complete) => {
            track.phase = Phase::Idle;
            track.complete = complete;
            None
        }
        ReadOutcome::Unfinished(time) => time,
        ReadOutcome::HoldsOrder(time) => {
            state.holds_order_until = Some(time);
            Some(tracker.now)
        }
        ReadOutcome::Shorter(time) => {
            if !std::mem::replace(&mut state.is_short, true) {
                tracker.searches.request(&track.position);
            }
            time
        }
        ReadOutcome::Differs => return supersede(tracker, id),
        ReadOutcome::Moved => {
            track.needs_read = true;
            tracker.notice(path);
            // No event will come for a file that has no name.
            (!is_attached && tracker.settings.policy.retries).then_some(retry)
        }
        ReadOutcome::OutOfTurn => Some(tracker.now),
        ReadOutcome::Error { reason, keeps_place } => {
            tracker.actions.push(Action::Error(path, reason));
            if keeps_place {
                tracker.strict_order.paused_until = retry;
                Some(tracker.now)
            } else {
                state.not_before = retry;
                tracker.settings.policy.retries.then_some(retry)
            }
        }
        ReadOutcome::Halted(reason) => return tracker.actions.push(Action::Halt(reason)),
    };
    if let Some(time) = next_read {
        read_at(tracker, id, time);
    }
}

fn removal_ended(tracker: &mut TrackerState, id: FileId, outcome: io::Result<RemoveOutcome>) {
    let track = &mut tracker.tracks[id];
    let path = track.position.path.clone();
    track.has_failed_removal = outcome.is_err();
    match outcome {
        Ok(RemoveOutcome::SetAside) => {}
        Ok(RemoveOutcome::PutBack) => {
            track.needs_read = true;
            tracker.notice(path);
        }
        Ok(RemoveOutcome::Removed) => {
            // Under another hard link, the same bytes are still there and must not be read again.
            if let Some(other_name) = tracker.untracked.other_name_of(&track.position).cloned() {
                track.position.leaving = false;
                track.complete = None;
                return tracker.notice(other_name);
            }
            if tracker.settings.trusts_listings {
                tracker.listing.removed.insert(path.clone());
            }
            if track.position.state == FileState::Finished || !track.position.has_records() {
                return tracker.forget(id);
            }
            // The repaired file will begin with the records that were sent before the failure.
            track.position.leaving = false;
            track.complete = None;
            tracker.store(id);
            tracker.notice(path);
        }
        Err(error) => {
            track.phase = Phase::Removing(Step::Waiting);
            let reason = format!("cannot move or delete the file: {error}");
            tracker.actions.push(Action::Error(path, reason));
            if tracker.settings.policy.retries {
                tracker.timers.set(Wake::Track(id), tracker.now + RETRY_DELAY);
            }
        }
    }
}
