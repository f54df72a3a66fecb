//! Reads the progress topic into a `ProgressState`, and appends to it outside transactions.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{
    Error, Guarantee, KafkaSettings, LogItem, Producer, ReadUntil, Result, Topic, TopicReader,
};
use crate::progress::{ProgressRecord, ProgressState};

/// The progress topic, and the offsets up to which it has been read. It holds no connection, so it
/// is cheap to keep.
#[derive(Clone)]
pub struct ProgressLog {
    settings: Arc<KafkaSettings>,
    topic: Arc<str>,
    next_offsets: BTreeMap<u32, i64>,
    /// How many scopes were wanted in each partition besides 0, at the last read.
    scopes: BTreeMap<u32, usize>,
}

impl ProgressLog {
    /// Starts at the topic's beginning.
    pub fn new(settings: &Arc<KafkaSettings>, topic: &Arc<str>) -> Self {
        let (settings, topic) = (settings.clone(), topic.clone());
        Self { settings, topic, next_offsets: BTreeMap::new(), scopes: BTreeMap::new() }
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
        let (topic, state) = (self.topic.clone(), RefCell::new(state));
        let apply = |partition, item: LogItem| {
            state.borrow_mut().apply_from(partition, item.key, item.value).map_err(|error| {
                Error::Refused(format!("cannot use the progress topic {topic}: {error}"))
            })
        };
        self.visit(reader, until, apply, || state.borrow().wanted_partitions())
    }

    /// Gives `apply` the new records of partition 0, and then those of the partitions that are
    /// `wanted` after that, once for each scope. After an error, the next call goes on with the record that failed.
    pub fn visit<E: From<Error>>(
        &mut self,
        reader: &TopicReader,
        until: ReadUntil,
        mut apply: impl FnMut(u32, LogItem) -> Result<(), E>,
        wanted: impl FnOnce() -> Vec<u32>,
    ) -> Result<(), E> {
        self.visit_partition(reader, 0, until, &mut apply)?;
        let wanted = BTreeMap::from_iter(wanted().into_iter().counts());
        let has_new_scope = |number: &u32| wanted.get(number) > self.scopes.get(number);
        if wanted.keys().any(has_new_scope) {
            // That scope's records there were skipped so far.
            self.next_offsets.retain(|number, _| !has_new_scope(number));
            // The reader may not know its partition yet.
            reader.partitions()?;
        }
        self.scopes.clone_from(&wanted);
        wanted
            .into_keys()
            .try_for_each(|number| self.visit_partition(reader, number, until, &mut apply))
    }

    fn visit_partition<E: From<Error>>(
        &mut self,
        reader: &TopicReader,
        partition: u32,
        until: ReadUntil,
        mut apply: impl FnMut(u32, LogItem) -> Result<(), E>,
    ) -> Result<(), E> {
        let next = self.next_offsets.entry(partition).or_default();
        *next = reader.read(partition.cast_signed(), *next, until, |item| {
            apply(partition, item).map(|()| *next = item.offset + 1)
        })?;
        Ok(())
    }

    /// Stores records of partition 0 that are true whatever becomes of any transaction.
    pub fn append(&self, records: &[ProgressRecord]) -> Result {
        self.append_to(records.iter().map(|record| (0, record.clone())).collect())
    }

    /// Like `append`, with a partition for each record.
    pub fn append_to(&self, records: Vec<(u32, ProgressRecord)>) -> Result {
        let topic = Topic::assumed(&self.topic);
        let mut producer = Producer::connect(&self.settings, Guarantee::None, &[&topic], None)?;
        producer.commit(&topic, records)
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
