//! The messages of a batch as Kafka records, with their headers.

use std::sync::Arc;

use strum::VariantArray;

use crate::kafka::{Headers, RecordWriter, Records};
use crate::pipeline::Pipeline;
use crate::reader::ConversionSettings;
use crate::record::{Batch, Message, MetadataField};

/// A batch's good records.
pub struct DataRecords {
    pub batch: Arc<Batch>,
    /// It names the headers.
    pub pipeline: Arc<Pipeline>,
}

/// A batch's dead letters, with the headers that Kafka Connect gives its own.
pub struct DeadLetterRecords(pub Arc<Batch>);

impl DataRecords {
    /// An estimate for one record.
    pub fn header_bytes(&self) -> usize {
        self.pipeline.conversion.header_bytes(&self.batch.origin)
    }
}

impl Records for DataRecords {
    fn write(&self, indexes: &[u32], writer: &mut RecordWriter) {
        let batch = &*self.batch;
        let mut messages = indexes.iter().map(|&index| &batch.messages[index as usize]).peekable();
        if indexes.len() < batch.messages.len() / 2 {
            prefetch(batch, messages.clone());
        }
        let (mut headers, mut text) = (Headers::default(), String::new());
        let ConversionSettings { output, shaping, .. } = &self.pipeline.conversion;
        if !shaping.headers.is_empty() {
            return messages.for_each(|message| {
                headers.clear();
                for (index, value) in batch.headers(message) {
                    headers.push(&shaping.headers[index].0, value);
                }
                write(batch, message, &headers, writer);
            });
        }
        let Some(&first) = messages.peek().filter(|_| output.headers) else {
            return messages.for_each(|message| write(batch, message, &headers, writer));
        };
        let mut add = |fields: &[MetadataField], message: &Message, headers: &mut Headers| {
            for field in fields {
                let value = field.value(&batch.origin, message.location, &batch.time, &mut text);
                headers.push(field.into(), value.text().unwrap_or_default());
            }
        };
        // The headers that all records of a batch share are encoded once.
        let groups =
            MetadataField::VARIANTS.chunk_by(|a, b| a.is_per_record() == b.is_per_record());
        let groups = Vec::from_iter(groups.map(|fields| {
            let mut shared = Headers::default();
            add(fields, first, &mut shared);
            (fields, shared)
        }));
        for message in messages {
            headers.clear();
            for (fields, shared) in &groups {
                match fields[0].is_per_record() {
                    true => add(fields, message, &mut headers),
                    false => headers.append(shared),
                }
            }
            write(batch, message, &headers, writer);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.batch.memory_bytes()
    }
}

impl DeadLetterRecords {
    /// An estimate for one record.
    pub const HEADER_BYTES: usize = 200;
}

impl Records for DeadLetterRecords {
    fn write(&self, indexes: &[u32], writer: &mut RecordWriter) {
        let (batch, mut headers) = (&*self.0, Headers::default());
        for letter in indexes.iter().map(|&index| &batch.dead_letters[index as usize]) {
            headers.clear();
            headers.push("__connect.errors.connector.name", &*batch.origin.pipeline);
            headers.push("__connect.errors.exception.class.name", <&str>::from(letter.fault.kind));
            headers.push("__connect.errors.exception.message", &letter.fault.message);
            write(batch, &letter.message, &headers, writer);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}

#[inline(always)]
fn write(batch: &Batch, message: &Message, headers: &Headers, writer: &mut RecordWriter) {
    writer.write(batch.key(message), batch.value(message), headers, message.time());
}

/// One partition's records are scattered over a batch. Copying them one by one would wait for
/// memory each time, whereas these reads do not depend on each other and so overlap.
fn prefetch<'a>(batch: &Batch, messages: impl Iterator<Item = &'a Message>) {
    const CACHE_LINE_BYTES: usize = 64;
    const LINES: usize = 4;
    let mut sum = 0;
    for message in messages {
        let start = message.value.range().start;
        for line in 0..LINES {
            sum ^= batch.bytes.get(start + line * CACHE_LINE_BYTES).unwrap_or(&0);
        }
    }
    std::hint::black_box(sum);
}
