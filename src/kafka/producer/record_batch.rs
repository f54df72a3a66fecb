//! Kafka's record batch, version 2: a header of 61 bytes, and then the compressed records.
//!
//! The producer id, the epoch and the sequence number are outside the compressed part. So any
//! thread can build a batch, and the protocol fills them in later.

use std::io::{self, Write};

use bytes::{BufMut, Bytes};
use crc_fast::{CrcAlgorithm, checksum};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::network::ProducerId;
use crate::output::avro;

const HEADER_BYTES: usize = 61;
/// The length field counts the bytes from here on.
const LENGTH_END: usize = 12;
/// The CRC covers the bytes from here on.
const CRC_END: usize = 21;
const MAGIC: u8 = 2;
const TRANSACTIONAL: i16 = 0x10;
/// Records go to the compressor in pieces that are still in the processor's cache.
const PIECE_BYTES: usize = 32 << 10;

/// A compression codec, with its number in a batch's attributes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// A codec and its level. Only gzip and zstd have levels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchCompression {
    pub codec: Codec,
    pub level: Option<i32>,
}

/// A batch whose records are compressed, and whose header is still empty.
#[derive(Debug)]
pub struct RecordBatch {
    bytes: Vec<u8>,
    codec: Codec,
    times: Times,
    pub records: u32,
    /// The size that the batch would have without compression.
    pub uncompressed_bytes: usize,
}

/// The timestamps of a batch's records, in milliseconds since 1970.
#[derive(Debug, Clone, Copy, Default)]
struct Times {
    first: i64,
    max: i64,
}

/// The fields of a header that say who wrote the batch, and in what order.
#[derive(Debug, Clone, Copy)]
pub struct Sequencing {
    pub producer: ProducerId,
    pub first_sequence: i32,
    pub is_transactional: bool,
}

/// The encoded headers of a record.
#[derive(Debug, Clone, Default)]
pub struct Headers {
    count: usize,
    bytes: Vec<u8>,
}

/// The writer through which the records of one batch go to the compressor.
pub struct RecordWriter<'a> {
    compressor: &'a mut dyn Write,
    piece: Vec<u8>,
    records: u32,
    written_bytes: usize,
    times: Times,
    /// The timestamp for records that have none of their own.
    send_time: i64,
}

impl RecordBatch {
    /// `fill` must write at least one record. `capacity` is the expected size of the batch.
    pub fn build(
        compression: BatchCompression,
        capacity: usize,
        fill: impl FnOnce(&mut RecordWriter),
    ) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.resize(HEADER_BYTES, 0);
        let mut totals = (0, 0, Times::default());
        let compressed = compression.compress(&mut bytes, |compressor| {
            let mut writer = RecordWriter {
                compressor,
                piece: Vec::new(),
                records: 0,
                written_bytes: 0,
                times: Times::default(),
                send_time: 0,
            };
            fill(&mut writer);
            writer.flush();
            totals = (writer.records, HEADER_BYTES + writer.written_bytes, writer.times);
        });
        compressed.expect("compressing into memory does not fail");
        let (records, uncompressed_bytes, times) = totals;
        Self { bytes, codec: compression.codec, times, records, uncompressed_bytes }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Writes the header.
    pub fn finish(mut self, sequencing: Sequencing) -> Bytes {
        let Sequencing { producer, first_sequence, is_transactional } = sequencing;
        let length = self.bytes.len() - LENGTH_END;
        let mut header = &mut self.bytes[..HEADER_BYTES];
        header.put_i64(0); // The broker sets the base offset.
        header.put_u32(length as u32);
        header.put_i32(-1); // The broker sets the leader's epoch.
        header.put_u8(MAGIC);
        header.put_u32(0); // The CRC follows below.
        header.put_i16(self.codec as i16 | if is_transactional { TRANSACTIONAL } else { 0 });
        header.put_u32(self.records - 1);
        header.put_i64(self.times.first);
        header.put_i64(self.times.max);
        header.put_i64(producer.id);
        header.put_i16(producer.epoch);
        header.put_i32(first_sequence);
        header.put_u32(self.records);
        let crc = checksum(CrcAlgorithm::Crc32Iscsi, &self.bytes[CRC_END..]) as u32;
        self.bytes[CRC_END - size_of::<u32>()..CRC_END].copy_from_slice(&crc.to_be_bytes());
        self.bytes.into()
    }
}

impl BatchCompression {
    /// Appends to `out` what `fill` writes, compressed.
    fn compress(self, out: &mut Vec<u8>, fill: impl FnOnce(&mut dyn Write)) -> io::Result<()> {
        match self.codec {
            Codec::None => fill(out),
            Codec::Gzip => {
                let level = self.level.map(|level| flate2::Compression::new(level.min(9) as u32));
                let mut encoder = flate2::write::GzEncoder::new(out, level.unwrap_or_default());
                fill(&mut encoder);
                encoder.finish()?;
            }
            Codec::Snappy => {
                // Kafka reads one raw block, but not Snappy's own frame format.
                let mut records = Vec::new();
                fill(&mut records);
                out.extend(snap::raw::Encoder::new().compress_vec(&records)?);
            }
            Codec::Lz4 => {
                // A broker allocates a buffer of this size for each batch that it checks.
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                fill(&mut encoder);
                encoder.finish()?;
            }
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(out, self.level.unwrap_or(1))?;
                fill(&mut encoder);
                encoder.finish()?;
            }
        }
        Ok(())
    }
}

impl Headers {
    #[inline]
    pub fn push(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.count += 1;
        write_field(Some(name.as_bytes()), &mut self.bytes);
        write_field(Some(value.as_ref()), &mut self.bytes);
    }

    /// Appends headers that were encoded once for many records.
    #[inline]
    pub fn append(&mut self, other: &Self) {
        self.count += other.count;
        self.bytes.extend_from_slice(&other.bytes);
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.bytes.clear();
    }
}

impl RecordWriter<'_> {
    /// It holds for the records that follow, in milliseconds since 1970.
    pub(super) fn set_send_time(&mut self, time: i64) {
        self.send_time = time;
    }

    #[inline(always)]
    pub fn write(
        &mut self,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &Headers,
        time: Option<i64>,
    ) {
        const NO_ATTRIBUTES: u8 = 0;
        let time = time.unwrap_or(self.send_time);
        if self.records == 0 {
            self.times.first = time;
        }
        self.times.max = self.times.max.max(time);
        let time_delta = time - self.times.first;
        // In zigzag encoding, a negative number is as long as its complement.
        let time_bytes = varint_bytes(time_delta.max(!time_delta) as usize);
        let field_bytes =
            |field: Option<&[u8]>| field.map_or(1, |bytes| varint_bytes(bytes.len()) + bytes.len());
        let length = size_of_val(&NO_ATTRIBUTES)
            + time_bytes
            + varint_bytes(self.records as usize)
            + field_bytes(key)
            + field_bytes(value)
            + varint_bytes(headers.count)
            + headers.bytes.len();
        let out = &mut self.piece;
        write_varint(length, out);
        out.push(NO_ATTRIBUTES);
        avro::write_long(time_delta, out);
        write_varint(self.records as usize, out);
        write_field(key, out);
        write_field(value, out);
        write_varint(headers.count, out);
        if headers.count > 0 {
            out.extend_from_slice(&headers.bytes);
        }
        self.records += 1;
        if self.piece.len() >= PIECE_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.compressor.write_all(&self.piece).expect("compressing into memory does not fail");
        self.written_bytes += self.piece.len();
        self.piece.clear();
    }
}

#[inline(always)]
fn write_field(field: Option<&[u8]>, out: &mut Vec<u8>) {
    /// The length -1, in zigzag encoding.
    const NULL: u8 = 1;
    let Some(bytes) = field else { return out.push(NULL) };
    write_varint(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Kafka's varints are signed, in zigzag encoding, as Avro's are.
#[inline(always)]
fn write_varint(number: usize, out: &mut Vec<u8>) {
    avro::write_long(number as i64, out);
}

#[inline(always)]
fn varint_bytes(number: usize) -> usize {
    (number << 1 | 1).ilog2() as usize / 7 + 1
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;

    #[test]
    fn another_decoder_reads_what_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let mut field = || {
                let bits = random.u32(..15);
                let length = random.usize(..1 << bits);
                (random.u8(..8) > 0).then(|| vec![random.u8(..); length])
            };
            let written = Vec::from_iter((0..200).map(|_| (field(), field())));
            let times =
                || (0..).map(|step: i64| 1_000_000 + (step * 7919 + 500) % 20_000 - step % 3 * 64);
            let mut headers = Headers::default();
            headers.push("name", "value");
            let batch = RecordBatch::build(
                BatchCompression { codec: Codec::None, level: None },
                0,
                |writer| {
                    for ((key, value), time) in written.iter().zip(times()) {
                        let own = Some(time).filter(|time| time % 2 == 0);
                        writer.set_send_time(if own.is_some() { 0 } else { time });
                        writer.write(key.as_deref(), value.as_deref(), &headers, own);
                    }
                },
            );
            assert_eq!(batch.uncompressed_bytes, batch.size());
            let producer = ProducerId { id: 7, epoch: 3 };
            let mut bytes =
                batch.finish(Sequencing { producer, first_sequence: 40, is_transactional: true });
            let read = RecordBatchDecoder::decode(&mut bytes).unwrap().records;
            assert_eq!((read.len(), bytes.len()), (written.len(), 0));
            assert!(read.iter().zip(times()).all(|(record, time)| record.timestamp == time));
            for ((record, (key, value)), sequence) in read.iter().zip(&written).zip(40..) {
                assert_eq!(record.key.as_deref(), key.as_deref());
                assert_eq!(record.value.as_deref(), value.as_deref());
                assert_eq!(record.headers[0].as_deref(), Some(&b"value"[..]));
                assert_eq!((record.producer_id, record.producer_epoch), (7, 3));
                assert_eq!((record.sequence, record.transactional), (sequence, true));
            }
        }
    }
}
