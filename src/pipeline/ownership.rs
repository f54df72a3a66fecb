//! Becoming a lane's only writer, and learning where the last one stopped.
//!
//! Safety rests on one order: fence the last owner, which also ends its open transaction, and only
//! then read the progress topic to its true end. All else here only keeps two processes from
//! fencing each other for ever.

use jiff::Timestamp;

use super::lane::Lane;
use super::lookout::Lookout;
use super::{Destinations, Failure, Publisher, Start, rename_guard};
use crate::kafka::{Delivery, Error, Journal, Producer, Reach};
use crate::progress::{Beginning, Claim, Ledger, Note, Owner};
use crate::tracker::Skipping;

/// What a lane remembers from one attempt to the next.
#[derive(Default)]
pub struct Tenure {
    has_claimed: bool,
    /// Where the last attempt's reading ended.
    journal: Option<Journal>,
}

pub struct Ownership {
    pub publisher: Publisher,
    pub ledger: Ledger,
    /// At the ledger's end.
    pub journal: Journal,
    pub lookout: Option<Lookout>,
    /// A first run that is not yet on record as complete.
    pub beginning: Option<Beginning>,
    pub skipping: Skipping,
}

impl Tenure {
    pub fn take(&mut self, lane: &Lane, topics: Destinations) -> Result<Ownership, Failure> {
        let mut journal = lane.pipeline.journal();
        let log = journal.open()?;
        if let Some(earlier) = &self.journal {
            // Our own open transaction would hold up a reading to the true end.
            let mut news = Ledger::without_files(lane.pipeline.name.clone());
            earlier.clone().read_through(&log, &mut news, Reach::Visible)?;
            lane.check_claim(&news)?;
        }
        if lane.claims() && !self.has_claimed {
            journal.append(&[Note::claim(&lane.scope, Claim { instance: lane.host.instance })])?;
            self.has_claimed = true;
        }
        let publisher = Publisher::own(
            &lane.pipeline,
            topics,
            &lane.transactional_id(lane.number, lane.pipeline.lanes),
        )?;

        let (scope, lanes, number) = (lane.scope.clone(), lane.pipeline.lanes, lane.number);
        let mut ledger = Ledger::new(scope.pipeline.clone(), move |of, id| {
            *of == scope && id.lane(lanes) == number
        });
        journal.read_through(&log, &mut ledger, Reach::Everything)?;
        self.journal = Some(journal.clone());
        lane.check_claim(&ledger)?;
        while lane.scope.owner == Owner::Shared && lane.advance_lane_count(&ledger, &journal)? {
            journal.read_through(&log, &mut ledger, Reach::Everything)?;
        }

        let (beginning, skipping) = lane.beginning(&ledger)?;
        let cannot_fence = lane.pipeline.kafka.delivery == Delivery::AtLeastOnce;
        let lookout = cannot_fence.then(|| Lookout::new(lane, log, journal.clone()));
        Ok(Ownership { publisher, ledger, journal, lookout, beginning, skipping })
    }
}

impl Lane {
    fn transactional_id(&self, number: u16, lanes: u16) -> String {
        self.pipeline.transactional_id(&self.scope.owner, number, lanes)
    }

    /// Of the daemons for one node, the last to start stays. A group decides for a shared source.
    fn claims(&self) -> bool {
        self.scope.owner != Owner::Shared && !self.host.once
    }

    fn check_claim(&self, ledger: &Ledger) -> Result<(), Failure> {
        let is_taken_over = self.claims() && self.is_claimed_by_another(ledger);
        if is_taken_over { Err(Failure::TakenOver) } else { Ok(()) }
    }

    pub fn is_claimed_by_another(&self, ledger: &Ledger) -> bool {
        ledger.claims.get(&self.scope).is_some_and(|claim| claim.instance != self.host.instance)
    }

    /// Takes the next step towards this number of lanes being the only one that can write, and says
    /// whether there was one. Files move between lanes, so none is read until no step is left.
    ///
    /// The number is stored before the lanes of a smaller one are fenced. Their owners are thus
    /// either fenced, or find the greater number when they next start, and stop.
    fn advance_lane_count(&self, ledger: &Ledger, journal: &Journal) -> Result<bool, Failure> {
        let (lanes, stored) = (self.pipeline.lanes, ledger.lanes());
        if stored > lanes {
            return Err(Failure::Halted(format!(
                "lanes is {lanes}, but this pipeline has run with {stored}; it can only be raised"
            )));
        }
        let note = match ledger.lane_counts.range(..lanes).find(|(_, is_retired)| !**is_retired) {
            _ if !ledger.lane_counts.contains_key(&lanes) => {
                Note::lanes(&self.pipeline.name, lanes, false)
            }
            Some((&count, _)) => {
                for number in 0..count {
                    match Producer::fence(
                        &self.pipeline.kafka,
                        &self.transactional_id(number, count),
                    ) {
                        // Another lane has just done the same.
                        Ok(_) | Err(Error::Fenced) => {}
                        Err(error) => return Err(error.into()),
                    }
                }
                Note::lanes(&self.pipeline.name, count, true)
            }
            None => return Ok(false),
        };
        journal.append(&[note])?;
        Ok(true)
    }

    fn beginning(&self, ledger: &Ledger) -> Result<(Option<Beginning>, Skipping), Failure> {
        if let Some(own) = ledger.beginnings.get(&(self.scope.clone(), self.number)) {
            return Ok(if own.skipping {
                (Some(own.clone()), Skipping::Before(own.time))
            } else {
                (None, Skipping::Nothing)
            });
        }
        let of_other_lanes =
            ledger.beginnings.iter().filter(|((scope, _), _)| *scope == self.scope);
        let earliest = of_other_lanes.map(|(_, beginning)| beginning.time).min();
        let skipping = match (self.pipeline.start, earliest) {
            (None, None) => rename_guard::check(self, ledger).map(|()| Skipping::Nothing)?,
            (Some(Start::End), None) => Skipping::AllListed,
            (Some(Start::End), Some(time)) => Skipping::Before(time),
            _ => Skipping::Nothing,
        };
        let (topic, time) =
            (self.pipeline.topics.data.to_string(), earliest.unwrap_or_else(Timestamp::now));
        Ok((Some(Beginning { topic, time, skipping: skipping != Skipping::Nothing }), skipping))
    }
}
