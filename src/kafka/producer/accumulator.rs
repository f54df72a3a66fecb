//! Collects records by partition, and has them built into batches that fit their topic.
//!
//! It only notes which records belong together. The thread that compresses a batch also copies its
//! records, so each byte is handled once. Small files, appends and keyed records share batches.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::network::Partition;
use super::record_batch::{BatchCompression, RecordBatch, RecordWriter};
use super::settings::ProducerSettings;
use crate::kafka::{Topic, room_within};
use crate::reader::{Task, ThreadPool};

/// Handing a smaller batch to another thread would cost more than building it.
const INLINE_BYTES: usize = 64 << 10;
/// A batch aims at this share of the topic's limit, since its compressed size is only an estimate.
const FILL: f64 = 0.9;

/// A list of records that any thread can write.
pub trait Records: Send + Sync {
    fn write(&self, indexes: &[u32], writer: &mut RecordWriter);
    /// The memory that stays in use for as long as any of the records waits.
    fn memory_bytes(&self) -> usize;
}

/// The records of one list that go to one partition, in order.
#[derive(Debug, Clone, Default)]
pub struct Run {
    pub indexes: Vec<u32>,
    /// An estimate of their size before compression.
    pub bytes: usize,
}

/// The batches that were built from one partition's records. They are usually one.
pub struct Built {
    pub partition: Partition,
    pub batches: Vec<RecordBatch>,
    /// The sum of the runs' estimates.
    pub bytes: usize,
}

/// The records that are not yet in a finished batch.
pub struct Accumulator {
    compression: BatchCompression,
    pool: Option<Arc<ThreadPool>>,
    sizes: BTreeMap<Arc<str>, BatchSize>,
    open: BTreeMap<Partition, OpenBatch>,
    /// They leave in this order, which keeps the order of each partition.
    building: VecDeque<Task<Built>>,
    /// The sum of the estimates in `open` and `building`.
    pub bytes: usize,
    /// The sum of `Records::memory_bytes` over all lists so far.
    memory_seen: u64,
    /// An open batch is built once this much memory has come after it, so that it pins no more.
    window_bytes: u64,
    /// No open batch has an older `opened_at`.
    oldest: u64,
}

/// The size that the batches of one topic may have.
#[derive(Clone, Copy)]
struct BatchSize {
    max_compressed: usize,
    max_uncompressed: usize,
    /// The estimated bytes in the last large batch, for each compressed byte.
    ratio: f64,
}

#[derive(Default)]
struct OpenBatch {
    /// Each list, the indexes in it, and their timestamp.
    runs: Vec<(Arc<dyn Records>, Vec<u32>, i64)>,
    bytes: usize,
    /// The accumulator's `memory_seen` at the time.
    opened_at: u64,
}

impl Accumulator {
    /// Without a pool, the calling thread builds the batches.
    pub fn new(
        settings: &ProducerSettings,
        topics: &[&Topic],
        pool: Option<Arc<ThreadPool>>,
    ) -> Self {
        let size = |topic: &Topic| BatchSize {
            max_compressed: topic.max_bytes,
            // The broker's codec may compress less well than ours.
            max_uncompressed: match topic.is_recompressed {
                true => settings.batch_bytes.min(room_within(topic.max_bytes)),
                false => settings.batch_bytes,
            },
            ratio: 1.0,
        };
        Self {
            compression: settings.compression,
            pool,
            sizes: topics.iter().map(|topic| (topic.name.clone(), size(topic))).collect(),
            open: BTreeMap::new(),
            building: VecDeque::new(),
            bytes: 0,
            memory_seen: 0,
            window_bytes: settings.queue_bytes as u64 / 2,
            oldest: 0,
        }
    }

    /// For brokers that accept less than their topics' settings say.
    pub fn limit_batches(&mut self, bytes: usize) {
        for size in self.sizes.values_mut() {
            size.max_compressed = size.max_compressed.min(bytes);
        }
    }

    pub fn add(
        &mut self,
        records: &Arc<dyn Records>,
        runs: impl Iterator<Item = (Partition, Run)>,
    ) {
        // `dlq replay` orders records by their timestamps, so these must not wait for the build.
        let time = jiff::Timestamp::now().as_millisecond();
        for (partition, run) in runs.filter(|(_, run)| !run.indexes.is_empty()) {
            self.add_run(records, &partition, run, time);
        }
        self.memory_seen += records.memory_bytes() as u64;
        if self.memory_seen > self.oldest + self.window_bytes {
            self.close_older_than(self.memory_seen - self.window_bytes);
        }
    }

    fn add_run(&mut self, records: &Arc<dyn Records>, partition: &Partition, run: Run, time: i64) {
        let target = self.sizes[&partition.topic].target();
        let record_bytes = run.bytes.div_ceil(run.indexes.len()).max(1);
        let mut rest = &run.indexes[..];
        while !rest.is_empty() {
            let opened_at = self.memory_seen;
            let batch = self.open.entry(partition.clone());
            let batch = batch.or_insert_with(|| OpenBatch { opened_at, ..OpenBatch::default() });
            let room = target.saturating_sub(batch.bytes) / record_bytes;
            // A record that is larger than the target gets a batch of its own.
            let count = room.max(usize::from(batch.runs.is_empty())).min(rest.len());
            batch.runs.push((records.clone(), rest[..count].into(), time));
            batch.bytes += count * record_bytes;
            self.bytes += count * record_bytes;
            rest = &rest[count..];
            if !rest.is_empty() {
                let (partition, batch) = self.open.remove_entry(partition).expect("it is open");
                self.build(partition, batch);
            }
        }
    }

    /// Starts building all open batches, however small they are.
    pub fn close_all(&mut self) {
        self.close_older_than(u64::MAX);
    }

    fn close_older_than(&mut self, limit: u64) {
        let old = Vec::from_iter(self.open.extract_if(.., |_, batch| batch.opened_at < limit));
        old.into_iter().for_each(|(partition, batch)| self.build(partition, batch));
        let opened = self.open.values().map(|batch| batch.opened_at);
        self.oldest = opened.min().unwrap_or(self.memory_seen);
    }

    fn build(&mut self, partition: Partition, batch: OpenBatch) {
        let (size, compression, bytes) =
            (self.sizes[&partition.topic], self.compression, batch.bytes);
        let job = move || {
            let count = batch.runs.iter().map(|(_, indexes, _)| indexes.len()).sum();
            Built { partition, batches: batch.build(0..count, size, compression), bytes }
        };
        self.building.push_back(match &self.pool {
            Some(pool) if bytes >= INLINE_BYTES => pool.spawn(job),
            _ => Task::Done(job()),
        });
    }

    pub fn is_building(&self) -> bool {
        !self.building.is_empty()
    }

    /// The next batches, if they are finished or `may_wait` is set.
    pub fn take(&mut self, may_wait: bool) -> Option<Built> {
        let built = self.building.pop_front_if(|task| may_wait || task.is_done())?.wait();
        self.bytes -= built.bytes;
        if built.bytes >= INLINE_BYTES {
            let compressed: usize = built.batches.iter().map(RecordBatch::size).sum();
            let size = self.sizes.get_mut(&built.partition.topic).expect("the topic is known");
            size.ratio = built.bytes as f64 / compressed as f64;
        }
        Some(built)
    }
}

impl BatchSize {
    fn target(self) -> usize {
        let limit = (self.max_compressed as f64 * self.ratio).min(self.max_uncompressed as f64);
        (limit * FILL) as usize
    }
}

impl OpenBatch {
    /// Builds the records in `range`, and halves the range until each part fits. A single record
    /// always fits, since the reader has checked its size.
    fn build(
        &self,
        range: Range<usize>,
        size: BatchSize,
        compression: BatchCompression,
    ) -> Vec<RecordBatch> {
        let expected_bytes = (self.bytes as f64 / size.ratio / FILL) as usize;
        let batch =
            RecordBatch::build(compression, expected_bytes.min(size.max_compressed), |writer| {
                let mut start = 0;
                for (records, indexes, time) in &self.runs {
                    let within =
                        |position: usize| position.saturating_sub(start).min(indexes.len());
                    let part = &indexes[within(range.start)..within(range.end)];
                    if !part.is_empty() {
                        writer.set_send_time(*time);
                        records.write(part, writer);
                    }
                    start += indexes.len();
                }
            });
        let fits = batch.size() <= size.max_compressed
            && batch.uncompressed_bytes <= size.max_uncompressed;
        if fits || range.len() == 1 {
            return vec![batch];
        }
        let middle = range.start.midpoint(range.end);
        let halves = [range.start..middle, middle..range.end];
        halves.into_iter().flat_map(|half| self.build(half, size, compression)).collect()
    }
}
