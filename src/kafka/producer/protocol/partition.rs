//! The unacknowledged batches of one partition.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::timing::{Backoff, Clock};
use crate::kafka::producer::network::{Address, ProducerId};
use crate::kafka::producer::record_batch::{RecordBatch, Sequencing};

/// A broker recognises a repeat among this many of a producer's last batches on a partition.
const MAX_IN_FLIGHT: usize = 5;
/// A leader forgets an idle producer id: after a day by default, or when its records are deleted.
const KNOWN_FOR: Duration = Duration::from_secs(60);

/// A partition's queue. The batches at its front may be in flight.
#[derive(Default)]
pub struct PartitionQueue {
    batches: VecDeque<QueuedBatch>,
    in_flight: usize,
    /// The leader that the batches in flight were sent to.
    leader: Option<Address>,
    /// The number of times that sending has started again from the front.
    attempt: u64,
    /// The identity that `next_sequence` counts for.
    producer: Option<ProducerId>,
    next_sequence: i32,
    /// When the leader last acknowledged a batch of this producer id, if nothing has failed since.
    ///
    /// A leader that does not know the id accepts any sequence number, so without this a second
    /// batch could overtake a first one that is refused.
    acknowledged: Option<Instant>,
    backoff: Backoff,
    /// The time since which the front batch has waited for its acknowledgement.
    pub waiting_since: Option<Instant>,
}

/// A batch in its final form.
pub struct QueuedBatch {
    pub bytes: Bytes,
    pub records: u32,
    /// The amount that it counts for in the producer's queue.
    pub queue_bytes: usize,
}

impl PartitionQueue {
    /// Without a `producer`, the batch has no sequence number.
    pub fn push(
        &mut self,
        batch: RecordBatch,
        queue_bytes: usize,
        producer: Option<ProducerId>,
        is_transactional: bool,
    ) {
        if self.producer != producer {
            assert!(self.batches.is_empty(), "the epoch changes only between transactions");
            if self.producer.map(|old| old.id) != producer.map(|new| new.id) {
                self.acknowledged = None;
            }
            self.producer = producer;
            self.next_sequence = 0;
        }
        let first_sequence = producer.map_or(-1, |_| self.next_sequence);
        let producer = producer.unwrap_or(ProducerId { id: -1, epoch: -1 });
        let records = batch.records;
        // After its greatest value, the sequence goes on at 0.
        self.next_sequence = self.next_sequence.wrapping_add_unsigned(records) & i32::MAX;
        let bytes = batch.finish(Sequencing { producer, first_sequence, is_transactional });
        self.batches.push_back(QueuedBatch { bytes, records, queue_bytes });
    }

    pub fn front(&self) -> Option<&QueuedBatch> {
        self.batches.front()
    }

    pub fn has_unsent_batches(&self) -> bool {
        self.in_flight < self.batches.len()
    }

    /// Starts again if the batches in flight went to another broker than `leader`.
    pub fn follow(&mut self, leader: &Address) {
        if self.leader.as_ref() != Some(leader) {
            self.leader = Some(leader.clone());
            self.restart();
            self.backoff = Backoff::default();
        }
    }

    /// The next batch that may be sent, with the number of its attempt.
    pub fn send_next(&mut self, clock: &mut Clock) -> Option<(Bytes, u64)> {
        let is_known_to_leader = self.acknowledged.is_some_and(|time| clock.now < time + KNOWN_FOR);
        let can_pipeline = is_known_to_leader && self.producer.is_some();
        let limit = if can_pipeline { MAX_IN_FLIGHT } else { 1 };
        let batch = self.batches.get(self.in_flight)?;
        if self.in_flight >= limit || !self.backoff.is_over(clock) {
            return None;
        }
        self.in_flight += 1;
        Some((batch.bytes.clone(), self.attempt))
    }

    /// Whether an answer for `attempt` is about the front batch. Any other answer is ignored.
    pub fn is_current(&self, attempt: u64) -> bool {
        attempt == self.attempt
    }

    /// Returns the front batch, which the broker has stored.
    pub fn acknowledge(&mut self, now: Instant) -> QueuedBatch {
        self.in_flight -= 1;
        self.acknowledged = Some(now);
        self.backoff = Backoff::default();
        self.waiting_since = None;
        self.batches.pop_front().expect("a batch of the current attempt is in flight")
    }

    /// The front batch may or may not have been stored.
    pub fn retry(&mut self, now: Instant) {
        self.restart();
        self.backoff.fail(now);
    }

    fn restart(&mut self) {
        self.attempt += 1;
        self.in_flight = 0;
        self.acknowledged = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::producer::record_batch::{BatchCompression, Codec, Headers};

    #[test]
    fn the_sequence_goes_on_at_zero_after_its_greatest_value() {
        let producer = Some(ProducerId { id: 1, epoch: 0 });
        let mut queue =
            PartitionQueue { producer, next_sequence: i32::MAX - 1, ..PartitionQueue::default() };
        let batch =
            RecordBatch::build(BatchCompression { codec: Codec::None, level: None }, 0, |writer| {
                (0..3).for_each(|_| writer.write(None, None, &Headers::default(), None));
            });
        queue.push(batch, 0, producer, false);
        assert_eq!(queue.next_sequence, 1);
    }
}
