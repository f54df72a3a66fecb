//! One partition's log, after Kafka's `UnifiedLog` and `ProducerAppendInfo`.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::records::Record;

use crate::kafka::network::ProducerId;

const REMEMBERED_BATCHES: usize = 5;
/// The brokers' `producer.id.expiration.ms`. No request is as late as this.
pub const PRODUCER_EXPIRY: Duration = Duration::from_secs(24 * 3600);

/// The replicated state of a partition. A new leader has all of it.
#[derive(Default)]
pub struct Log {
    producers: BTreeMap<i64, ProducerState>,
    /// The batches that the reader has not passed, each with whether it is committed, once known.
    unread: VecDeque<(Vec<Record>, Option<bool>)>,
}

#[derive(Default)]
struct ProducerState {
    epoch: i16,
    /// The first and the last sequence number of the last batches.
    batches: VecDeque<(i32, i32)>,
    is_in_transaction: bool,
    written: Duration,
}

impl Log {
    pub fn has_open_transaction(&self, producer: ProducerId) -> bool {
        let state = self.producers.get(&producer.id);
        state.is_some_and(|state| state.is_in_transaction && state.epoch == producer.epoch)
    }

    pub fn append(&mut self, batch: Vec<Record>, now: Duration) -> Result<(), ResponseError> {
        let Record { producer_id, producer_epoch, sequence, transactional, .. } = batch[0];
        self.producers
            .retain(|_, state| state.is_in_transaction || now < state.written + PRODUCER_EXPIRY);
        if producer_id >= 0 {
            let sequences = (sequence, sequence + batch.len() as i32 - 1);
            // A leader that has no state for an id accepts any sequence number.
            if let Some(state) = self.producers.get(&producer_id) {
                let is_same_epoch = producer_epoch == state.epoch;
                let last = state.batches.back().filter(|_| is_same_epoch);
                if is_same_epoch && state.batches.contains(&sequences) {
                    return Ok(());
                } else if producer_epoch < state.epoch {
                    return Err(InvalidProducerEpoch);
                } else if sequence != last.map_or(0, |(_, last)| last + 1) {
                    return Err(OutOfOrderSequenceNumber);
                } else if state.is_in_transaction && !transactional {
                    return Err(InvalidTxnState);
                }
            }
            let state = self.state(ProducerId { id: producer_id, epoch: producer_epoch }, now);
            state.is_in_transaction = transactional;
            state.batches.push_back(sequences);
            if state.batches.len() > REMEMBERED_BATCHES {
                state.batches.pop_front();
            }
        }
        self.unread.push_back((batch, (!transactional).then_some(true)));
        Ok(())
    }

    /// A marker ends all that is open under its id, of whichever epoch.
    pub fn write_marker(&mut self, producer: ProducerId, is_commit: bool, now: Duration) {
        self.state(producer, now).is_in_transaction = false;
        for (batch, outcome) in &mut self.unread {
            if batch[0].producer_id == producer.id {
                outcome.get_or_insert(is_commit);
            }
        }
    }

    /// The committed records up to the last stable offset.
    pub fn read(&mut self) -> impl Iterator<Item = Record> {
        let stable = std::iter::from_fn(|| self.unread.pop_front_if(|(_, end)| end.is_some()));
        stable.filter(|(_, outcome)| *outcome == Some(true)).flat_map(|(batch, _)| batch)
    }

    fn state(&mut self, producer: ProducerId, now: Duration) -> &mut ProducerState {
        let state = self.producers.entry(producer.id).or_default();
        if producer.epoch > state.epoch {
            state.epoch = producer.epoch;
            state.batches.clear();
        }
        state.written = now;
        state
    }
}
