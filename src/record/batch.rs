//! Messages that are ready for Kafka.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Fault, KindCounts, Origin, RecordLocation, is_default};

/// The number of rows with each outcome. The records read are the sum of the first three, so none
/// can go missing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub published: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dead_lettered: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: u64,
    /// Rows that are not records.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: u64,
    /// Those of `published` that have a fault.
    #[serde(skip_serializing_if = "is_default")]
    pub warned: u64,
}

impl Counts {
    pub fn read(&self) -> u64 {
        self.published + self.dead_lettered + self.dropped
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
    Data,
    DeadLetters,
}

/// One Kafka message, as ranges of its batch's buffer.
#[derive(Debug, Clone, Copy)]
pub struct Message {
    pub destination: Destination,
    pub key: Option<Span>,
    pub value: Span,
    /// The line is filled in only where the output shows it.
    pub location: RecordLocation,
}

impl Message {
    /// The bytes of its key and its value.
    #[inline]
    pub fn size(&self) -> usize {
        self.key.map_or(0, |key| key.range().len()) + self.value.range().len()
    }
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

    #[inline]
    pub fn slice(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }
}
