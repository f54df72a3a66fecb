//! The pages of a column chunk, checked and decompressed.

use std::io::Read;

use anyhow::{bail, ensure};
use bytes::Bytes;
use parquet::basic::Encoding;

use super::fetch::ChunkBytes;
use super::memory::{Claim, Memory};
use super::thrift::{Damaged, Thrift};

/// A header can hold a page's least and greatest value.
const MAX_HEADER_BYTES: usize = 64 << 20;
const DATA_PAGE: i64 = 0;
const INDEX_PAGE: i64 = 1;
const DICTIONARY_PAGE: i64 = 2;
const DATA_PAGE_V2: i64 = 3;
const UNCOMPRESSED: i64 = 0;
const RLE: i64 = 3;

pub struct Page {
    pub is_dictionary: bool,
    /// Of values, nulls and empty lists.
    pub count: usize,
    pub encoding: Encoding,
    /// The repetition levels and the definition levels.
    pub levels: [Bytes; 2],
    pub values: Bytes,
    pub claim: Claim,
}

#[derive(Default)]
struct Header {
    kind: i64,
    bytes: usize,
    stored_bytes: usize,
    checksum: Option<u32>,
    count: u32,
    encoding: i64,
    /// Only the first version of a data page has these.
    level_encodings: [i64; 2],
    /// Only the second has these two.
    level_bytes: [u32; 2],
    is_stored_as_is: bool,
}

pub struct Pages {
    pub bytes: ChunkBytes,
    pub codec: i64,
    /// Whether the column has repetition levels, and definition levels.
    pub has_levels: [bool; 2],
    pub memory: Memory,
}

impl Pages {
    pub fn next(&mut self) -> anyhow::Result<Option<Page>> {
        while self.bytes.left() > 0 {
            let header = self.header()?;
            ensure!(header.stored_bytes <= self.bytes.left(), Damaged);
            let claim = self.memory.claim(header.stored_bytes)?;
            let stored = self.bytes.take(header.stored_bytes)?;
            if let Some(expected) = header.checksum {
                let mut found = flate2::Crc::new();
                found.update(&stored);
                ensure!(found.sum() == expected, "it is damaged: a page's checksum is wrong");
            }
            match header.kind {
                INDEX_PAGE => {}
                DATA_PAGE | DICTIONARY_PAGE | DATA_PAGE_V2 => {
                    return self.open(&header, stored, claim).map(Some);
                }
                _ => bail!(Damaged),
            }
        }
        Ok(None)
    }

    /// Nothing says how long a header is, so it is tried with more and more bytes.
    fn header(&mut self) -> anyhow::Result<Header> {
        let (mut wanted, left) = (1, self.bytes.left());
        loop {
            let bytes = self.bytes.peek(wanted)?;
            let mut thrift = Thrift::new(bytes);
            if let Ok(header) = Header::parse(&mut thrift) {
                let length = bytes.len() - thrift.rest.len();
                return self.bytes.take(length).map(|_| header);
            }
            ensure!(bytes.len() < left.min(MAX_HEADER_BYTES), Damaged);
            wanted = 2 * bytes.len();
        }
    }

    fn open(&self, header: &Header, mut values: Bytes, mut claim: Claim) -> anyhow::Result<Page> {
        let mut levels = [Bytes::new(), Bytes::new()];
        let mut size = header.bytes;
        for (level, length) in levels.iter_mut().zip(header.level_bytes) {
            size = size.checked_sub(length as usize).ok_or(Damaged)?;
            *level = Bytes::copy_from_slice(&split(&mut values, length as usize)?);
        }
        if self.codec != UNCOMPRESSED && !header.is_stored_as_is && size > 0 {
            claim.set(header.stored_bytes.saturating_add(header.bytes))?;
            values = decompress(self.codec, &values, size)?.into();
            claim.set(header.bytes)?;
        }
        for index in (0..2).filter(|&index| header.kind == DATA_PAGE && self.has_levels[index]) {
            ensure!(header.level_encodings[index] == RLE, unknown("an encoding"));
            let length = u32::from_le_bytes(split(&mut values, 4)?[..].try_into()?);
            levels[index] = split(&mut values, length as usize)?;
        }
        let encoding = match header.encoding {
            0 => Encoding::PLAIN,
            2 | 8 => Encoding::RLE_DICTIONARY,
            RLE => Encoding::RLE,
            5 => Encoding::DELTA_BINARY_PACKED,
            6 => Encoding::DELTA_LENGTH_BYTE_ARRAY,
            7 => Encoding::DELTA_BYTE_ARRAY,
            9 => Encoding::BYTE_STREAM_SPLIT,
            10 => Encoding::ALP,
            _ => bail!(unknown("an encoding")),
        };
        let (is_dictionary, count) = (header.kind == DICTIONARY_PAGE, header.count as usize);
        Ok(Page { is_dictionary, count, encoding, levels, values, claim })
    }
}

impl Header {
    fn parse(thrift: &mut Thrift) -> Result<Self, Damaged> {
        let mut header = Self { kind: -1, ..Self::default() };
        thrift.fields(|field, outer| match outer {
            1 => field.integer().map(|kind| header.kind = kind),
            2 => field.size().map(|bytes| header.bytes = bytes),
            3 => field.size().map(|bytes| header.stored_bytes = bytes),
            4 => field.integer().map(|checksum| header.checksum = Some(checksum as u32)),
            5 | 7 | 8 => field.fields(|field, inner| match (outer, inner) {
                (_, 1) => field.size().map(|count| header.count = count),
                (5 | 7, 2) | (8, 4) => field.integer().map(|encoding| header.encoding = encoding),
                (5, 3) => field.integer().map(|encoding| header.level_encodings[1] = encoding),
                (5, 4) => field.integer().map(|encoding| header.level_encodings[0] = encoding),
                (8, 5) => field.size().map(|bytes| header.level_bytes[1] = bytes),
                (8, 6) => field.size().map(|bytes| header.level_bytes[0] = bytes),
                (8, 7) => field.boolean().map(|is_on| header.is_stored_as_is = !is_on),
                _ => field.skip(),
            }),
            _ => field.skip(),
        })?;
        Ok(header)
    }
}

fn unknown(what: &str) -> String {
    format!("it has {what} that tailsift does not read; have it written with the default settings")
}

fn split(bytes: &mut Bytes, count: usize) -> Result<Bytes, Damaged> {
    if count <= bytes.len() { Ok(bytes.split_to(count)) } else { Err(Damaged) }
}

/// It makes no more than `size` bytes, whatever `stored` holds.
fn decompress(codec: i64, stored: &[u8], size: usize) -> anyhow::Result<Vec<u8>> {
    let mut out = vec![0; size];
    let count = match codec {
        1 => snap::raw::Decoder::new().decompress(stored, &mut out).ok(),
        2 => read_all(flate2::bufread::MultiGzDecoder::new(stored), &mut out),
        4 => read_all(brotli::Decompressor::new(stored, 4096), &mut out),
        // Writers have understood this codec in three ways.
        5 => hadoop_lz4(stored, &mut out)
            .or_else(|| read_all(lz4_flex::frame::FrameDecoder::new(stored), &mut out))
            .or_else(|| lz4_flex::block::decompress_into(stored, &mut out).ok()),
        6 => zstd::bulk::decompress_to_buffer(stored, &mut out).ok(),
        7 => lz4_flex::block::decompress_into(stored, &mut out).ok(),
        _ => bail!(unknown("a codec, such as LZO,")),
    };
    ensure!(count == Some(size), "it is damaged: a page cannot be decompressed");
    Ok(out)
}

fn read_all(mut decoder: impl Read, out: &mut [u8]) -> Option<usize> {
    decoder.read_exact(out).ok()?;
    Some(out.len() + decoder.read(&mut [0]).ok()?)
}

/// Each block has its size, and then pieces that each begin with their stored size.
fn hadoop_lz4(mut stored: &[u8], out: &mut [u8]) -> Option<usize> {
    let take_size = |bytes: &mut &[u8]| {
        Some(u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
    };
    let mut filled = 0;
    while !stored.is_empty() {
        let end = filled + take_size(&mut stored)?;
        while filled < end {
            let length = take_size(&mut stored)?;
            let (piece, room) = (stored.split_off(..length)?, out.get_mut(filled..end)?);
            filled += lz4_flex::block::decompress_into(piece, room).ok()?;
        }
    }
    Some(filled)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_page_gives_its_stated_size_or_fails() {
        let text = b"0123456789".repeat(100);
        let block = lz4_flex::block::compress(&text);
        let sizes = [text.len(), block.len()].map(|size| (size as u32).to_be_bytes()).concat();
        let mut frame = lz4_flex::frame::FrameEncoder::new(Vec::new());
        frame.write_all(&text).unwrap();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&text).unwrap();
        for (codec, stored) in [
            (2, gzip.finish().unwrap()),
            (5, [sizes, block.clone()].concat()),
            (5, frame.finish().unwrap()),
            (5, block),
        ] {
            assert_eq!(decompress(codec, &stored, 1000).unwrap(), text);
            assert!([999, 1001].iter().all(|&size| decompress(codec, &stored, size).is_err()));
        }
    }
}
