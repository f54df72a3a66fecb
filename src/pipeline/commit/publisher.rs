//! Puts each record, dead letter, event and history entry on its topic and partition.

use std::fmt::Display;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::records::{DataRecords, DeadLetterRecords};
use crate::kafka::{Error, Guarantee, Producer, Records, Run, Topic, room_within};
use crate::pipeline::{Order, Pipeline, TopicSet};
use crate::progress::{HistoryEntry, Position, ProgressRecord};
use crate::reader::ThreadPool;
use crate::record::{Batch, ColumnChange, Destination, Message};

/// A record's length, offset and other fields take about this much.
const FRAMING_BYTES: usize = 10;
/// Few enough for a slow link to carry them within a transaction's timeout.
const POSITIONS_PER_TRANSACTION: usize = 250;

/// A producer together with the topics of its pipeline.
pub struct Publisher {
    pub(super) producer: Producer,
    topics: TopicSet<Topic>,
    pipeline: Arc<Pipeline>,
    /// The partition for the progress records that a lane writes all the time.
    pub progress_partition: u32,
    /// Counts up, so that the records for which any partition will do go to each in turn.
    turn: u32,
}

impl Publisher {
    /// Fences whoever had the transactional `id`. `pool` compresses the batches.
    pub fn own(
        pipeline: &Arc<Pipeline>,
        topics: TopicSet<Topic>,
        id: &str,
        pool: Arc<ThreadPool>,
    ) -> Result<Self, Error> {
        let guarantee = Guarantee::of(&pipeline.kafka, id);
        let producer = Producer::connect(
            &pipeline.kafka,
            guarantee,
            &Vec::from_iter(topics.iter()),
            Some(pool),
        )?;
        Ok(Self::new(pipeline, topics, producer))
    }

    pub(super) fn new(
        pipeline: &Arc<Pipeline>,
        topics: TopicSet<Topic>,
        producer: Producer,
    ) -> Self {
        Self {
            producer,
            topics,
            pipeline: pipeline.clone(),
            progress_partition: 0,
            turn: fastrand::u32(..),
        }
    }

    pub fn topics(&self) -> &TopicSet<Topic> {
        &self.topics
    }

    pub(super) fn topic_bytes(&self) -> usize {
        self.topics.iter().map(|topic| topic.max_bytes).sum()
    }

    pub fn commit(&mut self, records: Vec<ProgressRecord>) -> Result<(), Error> {
        let place = |record: ProgressRecord| match self.progress_partition {
            own if own > 0 && record.is_frequent() => (own, record),
            _ => (0, record),
        };
        self.producer.commit(&self.topics.progress, records.into_iter().map(place).collect())
    }

    /// Stores changes of positions in as many transactions as they need, and returns their number.
    /// The records of one change stay together.
    pub fn commit_in_parts(
        &mut self,
        changes: impl Iterator<Item = Vec<ProgressRecord>>,
    ) -> Result<u64, Error> {
        let mut count = 0;
        for part in &changes.chunks(POSITIONS_PER_TRANSACTION) {
            self.commit(part.inspect(|_| count += 1).flatten().collect())?;
        }
        Ok(count)
    }

    /// Sends the records and the dead letters. `file_partition` is the same for all of a file.
    pub fn send(&mut self, batch: &Arc<Batch>, file_partition: u32) -> Result<(), Error> {
        self.turn = self.turn.wrapping_add(1);
        let data = DataRecords { batch: batch.clone(), pipeline: self.pipeline.clone() };
        let header_bytes = data.header_bytes();
        self.send_messages(batch, &batch.messages, Arc::new(data), header_bytes, file_partition)?;
        let letters = Vec::from_iter(batch.dead_letters.iter().map(|letter| letter.message));
        let records = Arc::new(DeadLetterRecords(batch.clone()));
        self.send_messages(
            batch,
            &letters,
            records,
            DeadLetterRecords::HEADER_BYTES,
            file_partition,
        )
    }

    /// `records` writes each of `messages` by its index.
    fn send_messages(
        &mut self,
        batch: &Batch,
        messages: &[Message],
        records: Arc<dyn Records>,
        header_bytes: usize,
        file_partition: u32,
    ) -> Result<(), Error> {
        let run = |indexes: Vec<u32>| {
            let bytes = indexes.iter().map(|&index| messages[index as usize].size()).sum::<usize>();
            Run { bytes: bytes + indexes.len() * (FRAMING_BYTES + header_bytes), indexes }
        };
        let topics = Vec::from_iter(self.topics.for_records().chain([&self.topics.dead_letters]));
        let mut by_topic = vec![Vec::new(); topics.len()];
        for (index, message) in (0..).zip(messages) {
            let topic = match message.destination {
                Destination::Data(topic) => topic.into(),
                Destination::DeadLetters => topics.len() - 1,
            };
            by_topic[topic].push(index);
        }
        for (topic, indexes) in topics.into_iter().zip(by_topic) {
            let Some(&first) = indexes.first() else { continue };
            let has_keys = messages[first as usize].destination == Destination::DeadLetters
                || !self.pipeline.conversion.output.key.is_empty();
            let (count, partitioner) =
                (self.producer.partitions(topic), self.producer.partitioner());
            let runs = if has_keys && count > 1 {
                let mut by_partition = vec![Vec::new(); count as usize];
                for index in indexes {
                    let partition =
                        partitioner.partition(batch.key(&messages[index as usize]), count);
                    by_partition[partition.unwrap_or(self.turn % count) as usize].push(index);
                }
                Vec::from_iter((0..).zip(by_partition.into_iter().map(run)))
            } else if self.pipeline.order == Order::None {
                let shares = indexes.chunks(indexes.len().div_ceil(count as usize));
                let partitions = (self.turn % count..).map(|partition| partition % count);
                partitions.zip(shares.map(|share| run(share.into()))).collect()
            } else {
                // A file keeps its partition when partitions are added under a running lane.
                vec![(file_partition % topic.partitions, run(indexes))]
            };
            self.producer.send(topic, records.clone(), runs)?;
        }
        Ok(())
    }

    pub fn send_history(&mut self, entries: &[HistoryEntry]) -> Result<(), Error> {
        let Some(topic) = self.topics.history.as_ref().filter(|_| !entries.is_empty()) else {
            return Ok(());
        };
        self.producer.send_pairs(topic, 0, entries.iter().map(HistoryEntry::to_record).collect())
    }

    /// Publishes that a file has ended in the state that `position` has.
    pub fn send_file_event(&mut self, position: &Position) -> Result<(), Error> {
        let (counts, content) = (position.bookmark.counts, position.content());
        self.send_event(format_args!("file_{}", position.state), position, || {
            json!({
                "replaces": position.replaces,
                "bytes": content.length,
                "checksum": format!("{:016x}", content.checksum),
                "read": counts.read(),
                "published": counts.published,
                "dead_lettered": counts.dead_lettered,
                "dropped": counts.dropped,
                "filtered": counts.filtered,
                "error": position.failure.as_ref().map(|failure| &failure.reason),
            })
        })
    }

    pub fn send_schema_event(
        &mut self,
        position: &Position,
        change: &ColumnChange,
    ) -> Result<(), Error> {
        /// The members that all events have, apart from the names and the path.
        const OTHER_BYTES: usize = 200;
        let Some(topic) = &self.topics.events else { return Ok(()) };
        // The path is the key too.
        let names = json!([self.pipeline.name, self.pipeline.node, position.path, position.path]);
        let room =
            room_within(topic.max_bytes).saturating_sub(names.to_string().len() + OTHER_BYTES);
        self.send_event("schema_changed", position, || change.shortened(room))
    }

    /// `details` gives the members that follow those which all events have.
    fn send_event<T: Serialize>(
        &mut self,
        name: impl Display,
        position: &Position,
        details: impl FnOnce() -> T,
    ) -> Result<(), Error> {
        let Some(topic) = &self.topics.events else { return Ok(()) };
        let mut value = json!({
            "event": name.to_string(),
            "pipeline": self.pipeline.name,
            "node": self.pipeline.node,
            "time": crate::text::now(),
            "file": position.id,
            "path": position.path,
        });
        if let (Value::Object(members), Value::Object(details)) = (&mut value, json!(details())) {
            members.extend(details);
        }
        let (key, count) = (position.path.to_string(), self.producer.partitions(topic));
        let partition = self.producer.partitioner().partition(Some(key.as_bytes()), count);
        let event = ProgressRecord { key, value: Some(value.to_string().into_bytes()) };
        self.producer.send_pairs(topic, partition.unwrap_or(self.turn % count), vec![event])
    }
}
