//! Messages that are ready for Kafka.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Fault, FileColumns, KindCounts, Origin, RecordLocation, is_default};

/// The number of rows with each outcome. The records read are the sum of the first four, so none
/// can go missing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub published: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dead_lettered: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: u64,
    /// The records for which `skip_when` holds.
    #[serde(skip_serializing_if = "is_default")]
    pub filtered: u64,
    /// Rows that are not records.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: u64,
    /// Those of `published` that have a fault.
    #[serde(skip_serializing_if = "is_default")]
    pub warned: u64,
}

impl Counts {
    pub fn read(&self) -> u64 {
        self.published + self.dead_lettered + self.dropped + self.filtered
    }

    /// The records with a fault, whatever became of them.
    pub fn bad(&self) -> u64 {
        self.dead_lettered + self.dropped + self.warned
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.published += other.published;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
        self.filtered += other.filtered;
        self.skipped += other.skipped;
        self.warned += other.warned;
    }
}

/// A range of a buffer that is smaller than 4 GiB.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The topic that a message is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// The pipeline's data topic at this index. The first is `topic`, and the others are of `routes`.
    Data(u16),
    DeadLetters,
}

/// One Kafka message, as ranges of its batch's buffer.
#[derive(Debug, Clone, Copy)]
pub struct Message {
    pub destination: Destination,
    pub key: Option<Span>,
    pub value: Span,
    /// Kafka gets no value, which deletes the key.
    pub is_tombstone: bool,
    /// The size of the values of `output.headers`. They follow the value and the key in the buffer.
    pub header_bytes: u32,
    /// In milliseconds since 1970, or `NO_TIME`. An `Option` would make every message larger.
    time: i64,
    /// The line is filled in only where the output shows it.
    pub location: RecordLocation,
}

impl Message {
    const NO_TIME: i64 = -1;

    #[inline]
    pub fn new(
        destination: Destination,
        key: Option<Span>,
        value: Span,
        location: RecordLocation,
    ) -> Self {
        let time = Self::NO_TIME;
        Self { destination, key, value, is_tombstone: false, header_bytes: 0, time, location }
    }

    /// The index of a record's topic among the data topics.
    #[inline]
    pub fn topic(&self) -> usize {
        match self.destination {
            Destination::Data(topic) => topic.into(),
            Destination::DeadLetters => unreachable!("a dead letter is not among the records"),
        }
    }

    /// Without a time of its own, a message gets the time at which it is sent.
    #[inline]
    pub fn time(&self) -> Option<i64> {
        Some(self.time).filter(|&time| time != Self::NO_TIME)
    }

    #[inline]
    pub fn set_time(&mut self, milliseconds: Option<i64>) {
        self.time = milliseconds.unwrap_or(Self::NO_TIME);
    }

    /// The bytes of its key, its value and its own headers.
    #[inline]
    pub fn size(&self) -> usize {
        let key_bytes = self.key.map_or(0, |key| key.range().len());
        key_bytes + self.value.range().len() + self.header_bytes as usize
    }
}

/// Appends the value of the header at `index` in `output.headers`.
pub fn write_header(index: usize, value: &str, out: &mut Vec<u8>) {
    out.extend([index, value.len()].map(|number| (number as u32).to_ne_bytes()).as_flattened());
    out.extend_from_slice(value.as_bytes());
}

/// A dead letter: its message, the fault that decided it, and any others.
#[derive(Debug, Clone)]
pub struct DeadLetterMessage {
    pub message: Message,
    pub fault: Fault,
    pub other_faults: Vec<Fault>,
}

/// The outcome of one block. Keys and values are spans of one buffer.
#[derive(Debug, Default)]
pub struct Batch {
    pub origin: Arc<Origin>,
    /// When the block was converted, in RFC 3339.
    pub time: String,
    pub bytes: Vec<u8>,
    pub messages: Vec<Message>,
    pub dead_letters: Vec<DeadLetterMessage>,
    pub counts: Counts,
    pub dropped: KindCounts,
    pub warnings: KindCounts,
    /// Those of the published records that have no value.
    pub tombstones: u64,
    /// The published records of each data topic. It is empty without `routes`.
    pub published_by_topic: Vec<u64>,
    /// They are set in the first batch of a file, and in the first under a new header.
    pub columns: Option<Arc<FileColumns>>,
    /// Bytes of the decompressed file that this batch accounts for.
    pub input_bytes: u64,
    /// Whether a dead letter holds less than its whole record.
    pub truncated: bool,
}

impl Batch {
    pub fn new(origin: Arc<Origin>) -> Self {
        Self { origin, time: crate::text::now(), ..Self::default() }
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + self.messages.capacity() * size_of::<Message>()
    }

    #[inline]
    pub fn key(&self, message: &Message) -> Option<&[u8]> {
        message.key.map(|key| self.slice(key))
    }

    /// Nothing for a tombstone.
    #[inline]
    pub fn value(&self, message: &Message) -> Option<&[u8]> {
        (!message.is_tombstone).then(|| self.slice(message.value))
    }

    /// What `write_header` wrote for a message.
    pub fn headers(&self, message: &Message) -> impl Iterator<Item = (usize, &[u8])> {
        let start = message.key.unwrap_or(message.value).range().end;
        let mut rest = &self.bytes[start..][..message.header_bytes as usize];
        std::iter::from_fn(move || {
            let mut number =
                || Some(u32::from_ne_bytes(rest.split_off(..4)?.try_into().ok()?) as usize);
            let (index, length) = (number()?, number()?);
            Some((index, rest.split_off(..length)?))
        })
    }

    #[inline]
    pub fn slice(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }
}

/// Adds each of `counts` to the sum at its index.
pub fn add_each(sums: &mut Vec<u64>, counts: &[u64]) {
    sums.resize(sums.len().max(counts.len()), 0);
    sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
}
