//! Makes this process a lane's only writer, and finds out where the last one stopped.
//!
//! Safety rests on one order: fence the last owner, which also ends its open transaction, and only
//! then read the progress topic to its true end. What is read before that only decides whether to
//! fence at all: a first run has checks to pass, and two processes must not fence each other for
//! ever.

use jiff::Timestamp;

use super::{first_run, partition, relocation};
use crate::kafka::{Delivery, ProgressLog, ProgressReader, ReadUntil};
use crate::pipeline::commit::TakeoverCheck;
use crate::pipeline::{Destinations, Lane, LaneError, LaneResult, Publisher, Start};
use crate::progress::{Claim, FirstRun, Owner, ProgressRecord, ProgressState};
use crate::reader::ConversionSettings;
use crate::tracker::Skipping;

/// What was read to choose a lane's scope, and how far.
pub type EarlierRead = (ProgressLog, ProgressState);

/// What a lane's start-up remembers from one attempt to the next.
pub struct Startup {
    has_claimed: bool,
    has_started: bool,
    /// The first attempt goes on from there.
    earlier_read: Option<EarlierRead>,
    /// Later attempts look again, since a topic's limit or its partitions may be why one failed.
    fresh_topics: Option<Destinations>,
}

/// All that an attempt starts with, once it is the only writer of its lane.
pub struct Ownership {
    pub publisher: Publisher,
    pub conversion: ConversionSettings,
    pub state: ProgressState,
    /// It has been read as far as `state` goes.
    pub log: ProgressLog,
    pub takeover_check: Option<TakeoverCheck>,
    /// A first run that is not yet stored as complete.
    pub first_run: Option<FirstRun>,
    pub skipping: Skipping,
}

impl Startup {
    pub fn new(earlier_read: Option<EarlierRead>, fresh_topics: Option<Destinations>) -> Self {
        Self { has_claimed: false, has_started: false, earlier_read, fresh_topics }
    }

    pub fn own(&mut self, lane: &Lane) -> LaneResult<Ownership> {
        let find = || Destinations::find(&lane.pipeline, false);
        let Destinations { topics, conversion, .. } =
            self.fresh_topics.take().map_or_else(find, Ok)?;
        let unread = || (lane.pipeline.progress_log(), empty_state(lane));
        let (log, state) = self.earlier_read.take().unwrap_or_else(unread);
        let mut progress = ProgressReader::open(log, state)?;
        let has_started = |state: &ProgressState| state.started.contains(&lane.scope);
        progress.read_unfenced(has_started)?;
        if !has_started(&progress.state) {
            if self.has_started {
                return Err(first_run::lost_positions(&lane.pipeline));
            }
            first_run::begin(lane, &topics, &mut progress)?;
        }
        self.has_started = true;
        relocation::await_move(lane, &progress.state)?;
        if self.has_claimed {
            check_claim(lane, &progress.state)?;
        } else if lane.claims_node() {
            let claim = Claim { instance: lane.process.instance };
            progress.log.append(&[ProgressRecord::claim(&lane.scope, claim)])?;
            self.has_claimed = true;
        }
        let (id, parsers) = (lane.transactional_id(), lane.process.parsers.clone());
        let mut publisher = Publisher::own(&lane.pipeline, topics, &id, parsers)?;

        progress.read(ReadUntil::Everything)?;
        check_claim(lane, &progress.state)?;
        while lane.scope.owner == Owner::Shared && advance_lane_count(lane, &progress)? {
            progress.read(ReadUntil::Everything)?;
        }
        relocation::await_move(lane, &progress.state)?;
        publisher.progress_partition = progress.state.partition_of(&lane.scope);
        if relocation::follow_source(lane, &progress.state, &mut publisher)? {
            progress.read(ReadUntil::Everything)?;
        }

        let (mut first_run, skipping) = first_run_of(lane, &progress.state);
        let stored = progress.state.first_runs.get(&(lane.scope.clone(), lane.number));
        let own = first_run.as_ref().or(stored).expect("a first run is new or stored");
        let partition = partition::move_if_needed(lane, &progress, own, &mut publisher)?;
        first_run.iter_mut().for_each(|first_run| first_run.partition = partition);

        let ProgressReader { mut state, log, .. } = progress;
        state.files.retain(|scope, _| *scope == lane.scope);
        let cannot_fence = lane.pipeline.kafka.delivery == Delivery::AtLeastOnce;
        let takeover_check = cannot_fence.then(|| TakeoverCheck::new(lane, log.clone()));
        Ok(Ownership { publisher, conversion, state, log, takeover_check, first_run, skipping })
    }
}

/// A state that takes only this lane's positions.
fn empty_state(lane: &Lane) -> ProgressState {
    let (scope, lanes, number) = (lane.scope.clone(), lane.pipeline.lanes, lane.number);
    let state = ProgressState::new(scope.pipeline.clone(), move |of| *of == scope);
    state.only_files(move |id| id.lane(lanes) == number)
}

fn check_claim(lane: &Lane, state: &ProgressState) -> LaneResult {
    let is_taken_over = lane.claims_node() && lane.is_claimed_by_another(state);
    if is_taken_over { Err(LaneError::TakenOver) } else { Ok(()) }
}

/// Takes the next step towards this number of lanes being the only one that can write, and says
/// whether there was one. Files move between lanes, so none is read until no step is left.
///
/// The number is stored before the lanes of a smaller one are fenced. Their owners are thus
/// either fenced, or find the greater number when they next start, and stop.
fn advance_lane_count(lane: &Lane, progress: &ProgressReader) -> LaneResult<bool> {
    let state = &progress.state;
    let (lanes, stored) = (lane.pipeline.lanes, state.lanes());
    if stored > lanes {
        return Err(LaneError::Halted(format!(
            "lanes is {lanes}, but this pipeline has run with {stored}; lanes can only be raised"
        )));
    }
    let record = match state.lane_counts.range(..lanes).find(|(_, is_retired)| !**is_retired) {
        _ if !state.lane_counts.contains_key(&lanes) => {
            ProgressRecord::lanes(&lane.pipeline.name, lanes, false)
        }
        Some((&count, _)) => {
            lane.fence_lanes(0..count, count)?;
            ProgressRecord::lanes(&lane.pipeline.name, count, true)
        }
        None => return Ok(false),
    };
    progress.log.append(&[record])?;
    Ok(true)
}

fn first_run_of(lane: &Lane, state: &ProgressState) -> (Option<FirstRun>, Skipping) {
    match state.first_runs.get(&(lane.scope.clone(), lane.number)) {
        Some(own) if own.skipping => return (Some(own.clone()), Skipping::Before(own.time)),
        Some(_) => return (None, Skipping::Nothing),
        None => {}
    }
    let earliest = state.first_runs_of(&lane.scope).map(|other_lane| other_lane.time).min();
    let skipping = match lane.pipeline.start {
        Some(Start::End | Start::ForceEnd) => {
            earliest.map_or(Skipping::AllListed, Skipping::Before)
        }
        Some(Start::Beginning) | None => Skipping::Nothing,
    };
    let first_run = FirstRun {
        topic: lane.pipeline.topics.data.to_string(),
        time: earliest.unwrap_or_else(Timestamp::now),
        skipping: skipping != Skipping::Nothing,
        root: relocation::known_root(&*lane.source),
        former_roots: Vec::new(),
        partition: 0,
    };
    (Some(first_run), skipping)
}
