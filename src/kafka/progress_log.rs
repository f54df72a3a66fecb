//! Reads the progress topic into a `ProgressState`, and appends to it outside transactions.

use std::sync::Arc;

use super::{Error, Guarantee, KafkaSettings, Producer, ReadUntil, Result, Topic, TopicReader};
use crate::progress::{ProgressRecord, ProgressState};

/// The progress topic, and the offset up to which it has been read. It holds no connection, so it
/// is cheap to keep.
#[derive(Clone)]
pub struct ProgressLog {
    settings: Arc<KafkaSettings>,
    topic: Arc<str>,
    next_offset: i64,
}

impl ProgressLog {
    /// Starts at the topic's beginning.
    pub fn new(settings: &Arc<KafkaSettings>, topic: &Arc<str>) -> Self {
        Self { settings: settings.clone(), topic: topic.clone(), next_offset: 0 }
    }

    pub fn open(&self) -> Result<TopicReader> {
        TopicReader::open(&self.settings, &self.topic)
    }

    /// Applies what has been written since the last read.
    pub fn read(&mut self, state: &mut ProgressState, until: ReadUntil) -> Result {
        self.read_with(&self.open()?, state, until)
    }

    /// For commands that only look. Before a pipeline's first run there is no topic to read.
    pub fn read_if_present(&mut self, state: &mut ProgressState) -> Result {
        let reader = self.open()?;
        match reader.partitions()? {
            0 => tracing::warn!("the topic {} does not exist, so nothing is stored", self.topic),
            _ => self.read_with(&reader, state, ReadUntil::Everything)?,
        }
        Ok(())
    }

    /// Like `read`, for a caller that reads often and keeps the reader from `open`.
    pub fn read_with(
        &mut self,
        reader: &TopicReader,
        state: &mut ProgressState,
        until: ReadUntil,
    ) -> Result {
        let unreadable = |error| {
            Error::Refused(format!("cannot use the progress topic {}: {error}", self.topic))
        };
        self.next_offset = reader.read(0, self.next_offset, until, |item| {
            state.apply(item.key, item.value).map_err(unreadable)
        })?;
        Ok(())
    }

    /// Stores records that are true whatever becomes of any transaction.
    pub fn append(&self, records: &[ProgressRecord]) -> Result {
        let topic = Topic::assumed(&self.topic);
        let mut producer = Producer::connect(&self.settings, Guarantee::None, &[&topic], None)?;
        producer.commit(&topic, records.into())
    }
}

/// An open connection to the progress topic, with the state that has been read from it so far.
pub struct ProgressReader {
    pub state: ProgressState,
    /// It has been read as far as `state` goes.
    pub log: ProgressLog,
    pub reader: TopicReader,
}

impl ProgressReader {
    pub fn open(log: ProgressLog, state: ProgressState) -> Result<Self> {
        let reader = log.open()?;
        Ok(Self { state, log, reader })
    }

    pub fn read(&mut self, until: ReadUntil) -> Result {
        self.log.read_with(&self.reader, &mut self.state, until)
    }

    /// Reads before fencing, when the last owner may have a transaction open. It waits for that
    /// transaction only if what is visible is not enough.
    pub fn read_unfenced(&mut self, is_enough: impl Fn(&ProgressState) -> bool) -> Result {
        self.read(ReadUntil::Visible)?;
        if is_enough(&self.state) { Ok(()) } else { self.read(ReadUntil::Everything) }
    }
}
