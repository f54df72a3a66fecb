//! Puts each record, dead letter and event on its topic and partition.

use std::sync::Arc;

use serde_json::json;
use strum::{EnumCount, VariantArray};

use crate::kafka::{Error, Outgoing, Producer, Topic};
use crate::pipeline::{Order, Pipeline, TopicSet};
use crate::progress::{Position, ProgressRecord};
use crate::record::{Batch, DeadLetterMessage, Message, MetadataField};
use crate::tracker::FileEvent;

/// Dead letters are usually few, so their topic's partitions shrink batches only this far.
const DEAD_LETTER_SPREAD: u32 = 8;

/// A producer together with the topics of its pipeline.
pub struct Publisher {
    pub(super) producer: Producer,
    topics: TopicSet<Topic>,
    pipeline: Arc<Pipeline>,
    /// The partition that `order = "none"` used last.
    last_partition: u32,
}

impl Publisher {
    /// Fences whoever had the transactional `id`.
    pub fn own(pipeline: &Arc<Pipeline>, topics: TopicSet<Topic>, id: &str) -> Result<Self, Error> {
        let is_spread = pipeline.order == Order::None || !pipeline.conversion.output.key.is_empty();
        let data_spread = if is_spread { topics.data.partitions } else { 1 };
        let spread = topics.dead_letters.partitions.min(DEAD_LETTER_SPREAD).max(data_spread);
        let all = Vec::from_iter(topics.iter());
        let producer = Producer::own(&pipeline.kafka, id, &all, spread)?;
        Ok(Self { producer, topics, pipeline: pipeline.clone(), last_partition: fastrand::u32(..) })
    }

    /// The data topic's number of partitions.
    pub fn partitions(&self) -> u32 {
        self.topics.data.partitions
    }

    pub fn begin(&self) -> Result<(), Error> {
        self.producer.begin()
    }

    pub fn commit(&self, records: &[ProgressRecord]) -> Result<(), Error> {
        self.producer.commit(&self.topics.progress.name, records)
    }

    /// `file_partition` is the same for all batches of a file.
    pub fn send_records(&mut self, batch: &Arc<Batch>, file_partition: u32) -> Result<(), Error> {
        let count = self.topics.data.partitions;
        match self.pipeline.order {
            _ if batch.messages.is_empty() => Ok(()),
            _ if !self.pipeline.conversion.output.key.is_empty() => {
                let key = |message| key_of(batch, &message);
                let messages = batch.messages.iter().copied();
                let messages = self.producer.by_partition(&self.topics.data, messages, key)?;
                self.send_to(None, batch, &messages)
            }
            Order::File => self.send_to(Some(file_partition % count), batch, &batch.messages),
            Order::None => {
                let share = batch.messages.len().div_ceil(count as usize);
                batch.messages.chunks(share).try_for_each(|messages| {
                    self.last_partition = (self.last_partition % count + 1) % count;
                    self.send_to(Some(self.last_partition), batch, messages)
                })
            }
        }
    }

    fn send_to(
        &self,
        partition: Option<u32>,
        batch: &Arc<Batch>,
        messages: &[Message],
    ) -> Result<(), Error> {
        let (topic, partition) = (&self.topics.data.name, partition.map(u32::cast_signed));
        if !self.pipeline.conversion.output.headers {
            return self.producer.send_all(topic, partition, batch, messages);
        }
        let mut scratches = <[String; MetadataField::COUNT]>::default();
        messages.iter().try_for_each(|message| {
            let mut headers = [("", ""); MetadataField::COUNT];
            for ((header, field), scratch) in
                headers.iter_mut().zip(MetadataField::VARIANTS).zip(&mut scratches)
            {
                let value = field.value(&batch.origin, message.location, &batch.time, scratch);
                *header = (field.into(), value.text().unwrap_or_default());
            }
            self.producer.send(topic, partition, outgoing(batch, message, &headers))
        })
    }

    pub fn send_dead_letters(&self, batch: &Batch) -> Result<(), Error> {
        if batch.dead_letters.is_empty() {
            return Ok(());
        }
        let topic = &self.topics.dead_letters;
        let key = |letter: &DeadLetterMessage| key_of(batch, &letter.message);
        for letter in self.producer.by_partition(topic, batch.dead_letters.iter(), key)? {
            let headers = [
                ("__connect.errors.connector.name", &*self.pipeline.name),
                ("__connect.errors.exception.class.name", letter.fault.kind.into()),
                ("__connect.errors.exception.message", &letter.fault.message),
            ];
            self.producer.send(&topic.name, None, outgoing(batch, &letter.message, &headers))?;
        }
        Ok(())
    }

    pub fn send_event(&self, event: FileEvent, position: &Position) -> Result<(), Error> {
        let Some(topic) = &self.topics.events else { return Ok(()) };
        let counts = position.bookmark.counts;
        let value = json!({
            "event": event,
            "pipeline": self.pipeline.name,
            "node": self.pipeline.node,
            "time": crate::text::now(),
            "file": position.id,
            "path": position.path,
            "bytes": position.offset(),
            "checksum": format!("{:016x}", position.bookmark.fingerprint.checksum),
            "read": counts.read(),
            "published": counts.published,
            "dead_lettered": counts.dead_lettered,
            "dropped": counts.dropped,
            "error": position.failure.as_ref().map(|failure| &failure.reason),
        });
        let value = value.to_string();
        let (key, value) = (Some(position.path.as_bytes()), Some(value.as_bytes()));
        self.producer.send(&topic.name, None, Outgoing { key, value, headers: &[] })
    }
}

fn outgoing<'a>(batch: &'a Batch, message: &Message, headers: &'a [(&str, &str)]) -> Outgoing<'a> {
    let key = message.key.map(|key| batch.slice(key));
    Outgoing { key, value: Some(batch.slice(message.value)), headers }
}

fn key_of<'a>(batch: &'a Batch, message: &Message) -> &'a [u8] {
    message.key.map(|key| batch.slice(key)).unwrap_or_default()
}
