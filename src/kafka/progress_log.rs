//! The progress topic, read into a ledger and appended to outside transactions.

use std::sync::Arc;

use super::producer::Safeguard;
use super::{Error, KafkaSettings, Producer, ReadUntil, Topic, TopicReader};
use crate::progress::{ProgressRecord, ProgressState};

/// A place in the progress topic. It holds no connection, so it is cheap to keep.
#[derive(Clone)]
pub struct ProgressLog {
    settings: Arc<KafkaSettings>,
    topic: Arc<str>,
    next_offset: i64,
}

impl ProgressLog {
    /// At the topic's beginning.
    pub fn new(settings: &Arc<KafkaSettings>, topic: &Arc<str>) -> Self {
        Self { settings: settings.clone(), topic: topic.clone(), next_offset: 0 }
    }

    pub fn open(&self) -> Result<TopicReader, Error> {
        TopicReader::open(&self.settings, &self.topic)
    }

    /// Applies what has been written since the last reading.
    pub fn read(&mut self, ledger: &mut ProgressState, reach: ReadUntil) -> Result<(), Error> {
        self.read_through(&self.open()?, ledger, reach)
    }

    /// For commands that only look. Before a pipeline's first run there is no topic to read.
    pub fn read_if_present(&mut self, ledger: &mut ProgressState) -> Result<(), Error> {
        let log = self.open()?;
        match log.partitions()? {
            0 => tracing::warn!("the topic {} does not exist, so nothing is stored", self.topic),
            _ => self.read_through(&log, ledger, ReadUntil::Everything)?,
        }
        Ok(())
    }

    /// Like `read`, for a caller that reads often and keeps the log from `open`.
    pub fn read_through(
        &mut self,
        log: &TopicReader,
        ledger: &mut ProgressState,
        reach: ReadUntil,
    ) -> Result<(), Error> {
        let refuse = |error| {
            Error::Refused(format!("cannot use the progress topic {}: {error}", self.topic))
        };
        self.next_offset = log.read(0, self.next_offset, reach, |item| {
            ledger.apply(item.key, item.value).map_err(refuse)
        })?;
        Ok(())
    }

    /// For facts that stand by themselves, whatever becomes of any transaction.
    pub fn append(&self, notes: &[ProgressRecord]) -> Result<(), Error> {
        let topic = Topic::assumed(&self.topic);
        Producer::new(&self.settings, Safeguard::None, &[&topic], 1)?.commit(&self.topic, notes)
    }
}
