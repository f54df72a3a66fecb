//! What a job's report does to its track.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::jobs::{JobReport, ReadOutcome, RemoveOutcome, TaskResult};
use super::timers::Wake;
use super::track::{OpenFile, Phase, ReadState, Step};
use super::{Action, Tracker};
use crate::progress::Position;
use crate::record::FileId;

/// How long a file rests after an I/O error.
pub const RETRY_DELAY: Duration = Duration::from_secs(2);

impl Tracker {
    pub fn finish(&mut self, JobReport(result): JobReport) {
        self.running_jobs -= 1;
        match result {
            TaskResult::Stat(answers) => self.stat_ended(answers),
            TaskResult::ListFolder(folder, entries) => self.folder_listed(folder, entries),
            TaskResult::Identify(entry, relatives, identity) => {
                self.identified(entry, &relatives, identity);
            }
            TaskResult::Read { position, state, outcome, passed_turn } => {
                let id = position.id;
                self.first_read_until = self.first_read_until.map(|_| Timestamp::MIN);
                if self.strict_order.end(&self.tracks[id].position, &position, passed_turn) {
                    self.actions.push(Action::Late(position.path.clone()));
                }
                self.take_back(
                    position,
                    Phase::Following(Step::Waiting, self.limit_open_files(state)),
                );
                self.read_ended(id, outcome);
                self.advance(id);
            }
            TaskResult::Remove(position, outcome) => {
                let id = position.id;
                self.inspections.invalidate(&position.path);
                self.take_back(position, Phase::Idle);
                self.removal_ended(id, outcome);
                self.advance(id);
            }
            TaskResult::PutBack(position, Ok(())) => {
                self.actions.push(Action::Forget(position.id));
                self.notice(position.path);
            }
            // The position stays stored, so the next start tries again.
            TaskResult::PutBack(position, Err(error)) => {
                self.actions
                    .push(Action::Error(position.path, format!("cannot put it back: {error}")));
            }
        }
        self.end_searches();
    }

    fn limit_open_files(&self, mut state: Box<ReadState>) -> Box<ReadState> {
        let open_files = &self.settings.open_files;
        if let Some(OpenFile { permit: permit @ None, .. }) = &mut state.open_file {
            *permit = Some(open_files.clone());
            state
                .open_file
                .take_if(|_| Arc::strong_count(open_files) > self.settings.max_open_files);
        }
        state
    }

    fn take_back(&mut self, mut position: Box<Position>, phase: Phase) {
        let id = position.id;
        let track = &mut self.tracks[id];
        let was_superseded_meanwhile = track.position.superseded && !position.superseded;
        position.superseded |= was_superseded_meanwhile;
        track.phase = phase;
        self.tracks.set_position(position);
        if was_superseded_meanwhile {
            self.store(id);
        }
        self.release_followers(id);
    }

    fn read_ended(&mut self, id: FileId, outcome: ReadOutcome) {
        let (track, retry) = (&mut self.tracks[id], self.now + RETRY_DELAY);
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
                Some(self.now)
            }
            ReadOutcome::Shorter(time) => {
                if !std::mem::replace(&mut state.is_short, true) {
                    self.searches.request(&track.position);
                }
                time
            }
            ReadOutcome::Differs => return self.supersede(id),
            ReadOutcome::Moved => {
                track.needs_read = true;
                self.notice(path);
                // No event will come for a file that has no name.
                (!is_attached && self.settings.policy.retries).then_some(retry)
            }
            ReadOutcome::OutOfTurn => Some(self.now),
            ReadOutcome::Error { reason, keeps_place } => {
                self.actions.push(Action::Error(path, reason));
                if keeps_place {
                    self.strict_order.pause_until(retry);
                    Some(self.now)
                } else {
                    state.not_before = retry;
                    self.settings.policy.retries.then_some(retry)
                }
            }
            ReadOutcome::Halted(reason) => return self.actions.push(Action::Halt(reason)),
        };
        if let Some(time) = next_read {
            self.read_at(id, time);
        }
    }

    fn removal_ended(&mut self, id: FileId, outcome: io::Result<RemoveOutcome>) {
        let track = &mut self.tracks[id];
        let path = track.position.path.clone();
        match outcome {
            Ok(RemoveOutcome::SetAside) => {}
            Ok(RemoveOutcome::PutBack) => {
                track.needs_read = true;
                self.notice(path);
            }
            Ok(RemoveOutcome::Removed) => {
                // Under another hard link, the same bytes are still there and must not be read again.
                if let Some(other_name) = self.untracked.other_name_of(&track.position).cloned() {
                    track.position.leaving = false;
                    track.complete = None;
                    self.notice(other_name);
                } else {
                    self.listing.note_removal(path, &self.settings);
                    self.forget(id);
                }
            }
            Err(error) => {
                track.phase = Phase::Removing(Step::Waiting);
                self.actions
                    .push(Action::Error(path, format!("cannot move or delete it: {error}")));
                if self.settings.policy.retries {
                    self.timers.set(Wake::Track(id), self.now + RETRY_DELAY);
                }
            }
        }
    }
}
