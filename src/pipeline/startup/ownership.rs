//! Becoming a lane's only writer, and learning where the last one stopped.
//!
//! Safety rests on one order: fence the last owner, which also ends its open transaction, and only
//! then read the progress topic to its true end. What is read before that only decides whether to
//! fence at all: a first run has checks to pass, and two processes must not fence each other for
//! ever.

use std::ops::Range;

use jiff::Timestamp;

use super::{first_run, relocation};
use crate::kafka::{Delivery, Error, Producer, ProgressLog, ReadUntil, TopicReader};
use crate::pipeline::commit::TakeoverCheck;
use crate::pipeline::context::Lane;
use crate::pipeline::{Destinations, LaneError, Pipeline, Publisher, Start};
use crate::progress::{Claim, FirstRun, Owner, ProgressRecord, ProgressState};
use crate::tracker::Skipping;

/// What a lane remembers from one attempt to the next.
#[derive(Default)]
pub struct Tenure {
    has_claimed: bool,
    has_started: bool,
    /// What was read to choose the lane's scope. The first attempt goes on from there.
    head_start: Option<Progress>,
}

/// The progress topic, as far as it has been read.
pub struct Progress {
    pub ledger: ProgressState,
    /// At the ledger's end.
    pub journal: ProgressLog,
    log: TopicReader,
}

pub struct Ownership {
    pub publisher: Publisher,
    pub ledger: ProgressState,
    /// At the ledger's end.
    pub journal: ProgressLog,
    pub lookout: Option<TakeoverCheck>,
    /// A first run that is not yet on record as complete.
    pub beginning: Option<FirstRun>,
    pub skipping: Skipping,
}

impl Progress {
    pub fn open(pipeline: &Pipeline, ledger: ProgressState) -> Result<Self, Error> {
        let journal = pipeline.journal();
        let log = journal.open()?;
        // This waits for a connection. Asked for offsets before it has one, librdkafka pauses 0.7 s.
        log.partitions()?;
        Ok(Self { ledger, journal, log })
    }

    pub fn read(&mut self, reach: ReadUntil) -> Result<(), Error> {
        self.journal.read_through(&self.log, &mut self.ledger, reach)
    }

    /// For a reading before fencing, which the last owner's open transaction would hold up. It goes
    /// on to the true end only if what is visible is not enough.
    pub fn read_unfenced(
        &mut self,
        is_enough: impl Fn(&ProgressState) -> bool,
    ) -> Result<(), Error> {
        self.read(ReadUntil::Visible)?;
        if is_enough(&self.ledger) { Ok(()) } else { self.read(ReadUntil::Everything) }
    }
}

impl Tenure {
    pub fn new(head_start: Option<Progress>) -> Self {
        Self { head_start, ..Self::default() }
    }

    pub fn take(&mut self, lane: &Lane, topics: Destinations) -> Result<Ownership, LaneError> {
        let mut progress = match self.head_start.take() {
            Some(progress) => progress,
            None => Progress::open(&lane.pipeline, lane.empty_ledger())?,
        };
        let has_started = |ledger: &ProgressState| ledger.started.contains(&lane.scope);
        progress.read_unfenced(has_started)?;
        if !has_started(&progress.ledger) {
            if self.has_started {
                return Err(first_run::lost_positions(&lane.pipeline));
            }
            first_run::begin(lane, &topics.topics.data, &mut progress)?;
        }
        self.has_started = true;
        relocation::await_move(lane, &progress.ledger)?;
        if self.has_claimed {
            lane.check_claim(&progress.ledger)?;
        } else if lane.claims() {
            let claim = Claim { instance: lane.host.instance };
            progress.journal.append(&[ProgressRecord::claim(&lane.scope, claim)])?;
            self.has_claimed = true;
        }
        let publisher = Publisher::own(
            &lane.pipeline,
            topics,
            &lane.transactional_id(lane.number, lane.pipeline.lanes),
        )?;

        progress.read(ReadUntil::Everything)?;
        lane.check_claim(&progress.ledger)?;
        while lane.scope.owner == Owner::Shared && lane.advance_lane_count(&progress)? {
            progress.read(ReadUntil::Everything)?;
        }
        relocation::await_move(lane, &progress.ledger)?;
        if relocation::follow_source(lane, &progress.ledger, &publisher)? {
            progress.read(ReadUntil::Everything)?;
        }

        let Progress { mut ledger, journal, log } = progress;
        ledger.files.retain(|scope, _| *scope == lane.scope);
        let (beginning, skipping) = lane.beginning(&ledger);
        let cannot_fence = lane.pipeline.kafka.delivery == Delivery::AtLeastOnce;
        let lookout = cannot_fence.then(|| TakeoverCheck::new(lane, log, journal.clone()));
        Ok(Ownership { publisher, ledger, journal, lookout, beginning, skipping })
    }
}

impl Lane {
    /// It takes only this lane's positions.
    fn empty_ledger(&self) -> ProgressState {
        let (scope, lanes, number) = (self.scope.clone(), self.pipeline.lanes, self.number);
        ProgressState::new(scope.pipeline.clone(), move |of, id| {
            *of == scope && id.lane(lanes) == number
        })
    }

    pub fn transactional_id(&self, number: u16, lanes: u16) -> String {
        self.pipeline.transactional_id(&self.scope.owner, number, lanes)
    }

    /// Fences the lanes with these `numbers`, out of `lanes`.
    pub fn fence_lanes(&self, numbers: Range<u16>, lanes: u16) -> Result<(), Error> {
        for number in numbers {
            match Producer::fence(&self.pipeline.kafka, &self.transactional_id(number, lanes)) {
                // Another lane has just done the same.
                Ok(()) | Err(Error::Fenced) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Of the daemons for one node, the last to start stays. A group decides for a shared source.
    fn claims(&self) -> bool {
        self.scope.owner != Owner::Shared && !self.host.once
    }

    fn check_claim(&self, ledger: &ProgressState) -> Result<(), LaneError> {
        let is_taken_over = self.claims() && self.is_claimed_by_another(ledger);
        if is_taken_over { Err(LaneError::TakenOver) } else { Ok(()) }
    }

    pub fn is_claimed_by_another(&self, ledger: &ProgressState) -> bool {
        ledger.claims.get(&self.scope).is_some_and(|claim| claim.instance != self.host.instance)
    }

    /// Takes the next step towards this number of lanes being the only one that can write, and says
    /// whether there was one. Files move between lanes, so none is read until no step is left.
    ///
    /// The number is stored before the lanes of a smaller one are fenced. Their owners are thus
    /// either fenced, or find the greater number when they next start, and stop.
    fn advance_lane_count(
        &self,
        Progress { ledger, journal, .. }: &Progress,
    ) -> Result<bool, LaneError> {
        let (lanes, stored) = (self.pipeline.lanes, ledger.lanes());
        if stored > lanes {
            return Err(LaneError::Halted(format!(
                "lanes is {lanes}, but this pipeline has run with {stored}; it can only be raised"
            )));
        }
        let note = match ledger.lane_counts.range(..lanes).find(|(_, is_retired)| !**is_retired) {
            _ if !ledger.lane_counts.contains_key(&lanes) => {
                ProgressRecord::lanes(&self.pipeline.name, lanes, false)
            }
            Some((&count, _)) => {
                self.fence_lanes(0..count, count)?;
                ProgressRecord::lanes(&self.pipeline.name, count, true)
            }
            None => return Ok(false),
        };
        journal.append(&[note])?;
        Ok(true)
    }

    fn beginning(&self, ledger: &ProgressState) -> (Option<FirstRun>, Skipping) {
        match ledger.first_runs.get(&(self.scope.clone(), self.number)) {
            Some(own) if own.skipping => return (Some(own.clone()), Skipping::Before(own.time)),
            Some(_) => return (None, Skipping::Nothing),
            None => {}
        }
        let earliest = ledger.first_runs_of(&self.scope).map(|other_lane| other_lane.time).min();
        let skipping = match self.pipeline.start {
            Some(Start::End | Start::ForceEnd) => {
                earliest.map_or(Skipping::AllListed, Skipping::Before)
            }
            Some(Start::Beginning) | None => Skipping::Nothing,
        };
        let beginning = FirstRun {
            topic: self.pipeline.topics.data.to_string(),
            time: earliest.unwrap_or_else(Timestamp::now),
            skipping: skipping != Skipping::Nothing,
            root: relocation::known_root(&*self.source),
            former_roots: Vec::new(),
        };
        (Some(beginning), skipping)
    }
}
