//! The header and the blocks of an Avro file.

use std::io::{self, BufReader, Read, Seek};

use anyhow::{Context, anyhow, bail, ensure};

use super::read_long;
use crate::format::Compression;
use crate::reader::unwrap::package::blob::{Blob, BlobReader};
use crate::text::quote;

/// A block is checked whole before any of its rows is passed on.
const MAX_BLOCK_BYTES: u64 = 128 << 20;
const LARGE_BLOCK: &str = "it is over 128 MiB, which is the limit; write smaller blocks";
const MAX_HEADER_BYTES: u64 = 2 << 20;
const MAGIC_BYTES: i64 = 4;
const CUT: &str = "the file ends too early";

pub struct Container {
    stored: BufReader<BlobReader>,
    size: u64,
    codec: Codec,
    sync: [u8; 16],
}

#[derive(Clone, Copy)]
enum Codec {
    Null,
    Deflate,
    Snappy,
    Stream(Compression),
}

impl Codec {
    fn named(name: &[u8]) -> anyhow::Result<Self> {
        Ok(match name {
            b"null" => Self::Null,
            b"deflate" => Self::Deflate,
            b"snappy" => Self::Snappy,
            b"zstandard" => Self::Stream(Compression::Zstd),
            b"bzip2" => Self::Stream(Compression::Bzip2),
            b"xz" => Self::Stream(Compression::Xz),
            _ => bail!(
                "its codec is {}; tailsift reads null, deflate, snappy, zstandard, bzip2 and xz",
                quote(&String::from_utf8_lossy(name))
            ),
        })
    }
}

impl Container {
    /// Reads the header. Returns the schema's JSON too.
    pub fn open(blob: &Blob) -> anyhow::Result<(Self, Vec<u8>)> {
        let mut file =
            Self { stored: blob.reader(), size: blob.size, codec: Codec::Null, sync: [0; 16] };
        file.stored.seek_relative(MAGIC_BYTES)?;
        let mut schema = None;
        loop {
            let count = file.long()?;
            if count == 0 {
                break;
            } else if count < 0 {
                file.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                let (key, value) = (file.header_bytes()?, file.header_bytes()?);
                match &key[..] {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => file.codec = Codec::named(&value)?,
                    _ => {}
                }
            }
        }
        file.sync = file.array()?;
        Ok((file, schema.context("it has no schema")?))
    }

    pub fn offset(&mut self) -> io::Result<u64> {
        self.stored.stream_position()
    }

    /// The next block's number of rows and its stored size.
    pub fn begin_block(&mut self) -> anyhow::Result<(u64, u64)> {
        let (count, size) = (self.length()?, self.length()?);
        ensure!(size <= self.size - self.offset()?, CUT);
        ensure!(size <= MAX_BLOCK_BYTES, LARGE_BLOCK);
        Ok((count, size))
    }

    pub fn skip_block(&mut self, size: u64) -> anyhow::Result<()> {
        self.stored.seek_relative(size as i64)?;
        ensure!(self.array()? == self.sync, "its sync marker is wrong, so the file is damaged");
        Ok(())
    }

    /// Replaces `data` with the block's rows.
    pub fn read_block(&mut self, size: u64, data: &mut Vec<u8>) -> anyhow::Result<()> {
        let mut stored = self.stored.by_ref().take(size);
        data.clear();
        match self.codec {
            Codec::Null => read_limited(&mut stored, data)?,
            Codec::Deflate => read_limited(flate2::bufread::DeflateDecoder::new(&mut stored), data)
                .context("the deflate data is damaged")?,
            Codec::Snappy => read_snappy(&mut stored, data)?,
            Codec::Stream(compression) => compression
                .members(&mut stored)
                .and_then(|members| read_limited(members, data))
                .map_err(|error| anyhow!(compression.explain(&error)))?,
        }
        ensure!(data.len() as u64 <= MAX_BLOCK_BYTES, LARGE_BLOCK);
        // Python's writers leave part of a zlib checksum after the deflate data.
        let rest = stored.limit();
        self.skip_block(rest)
    }

    fn array<const N: usize>(&mut self) -> anyhow::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.stored.read_exact(&mut bytes).map_err(|_| anyhow!(CUT))?;
        Ok(bytes)
    }

    fn long(&mut self) -> anyhow::Result<i64> {
        read_long(|| self.array().map(|[byte]| byte))?.context("a number in it is damaged")
    }

    fn length(&mut self) -> anyhow::Result<u64> {
        self.long()?.try_into().ok().context("a length in it is negative, so the file is damaged")
    }

    fn header_bytes(&mut self) -> anyhow::Result<Vec<u8>> {
        let length = self.length()?;
        ensure!(
            self.offset()? + length <= MAX_HEADER_BYTES,
            "it is over {} MiB, which is the limit",
            MAX_HEADER_BYTES >> 20
        );
        let mut bytes = vec![0; length as usize];
        self.stored.read_exact(&mut bytes).map_err(|_| anyhow!(CUT))?;
        Ok(bytes)
    }
}

/// Stops one byte past the limit.
fn read_limited(reader: impl Read, data: &mut Vec<u8>) -> io::Result<()> {
    reader.take(MAX_BLOCK_BYTES + 1).read_to_end(data).map(drop)
}

fn read_snappy(stored: impl Read, data: &mut Vec<u8>) -> anyhow::Result<()> {
    const DAMAGED: &str = "the snappy data is damaged";
    let mut bytes = Vec::new();
    read_limited(stored, &mut bytes)?;
    let (compressed, checksum) = bytes.split_last_chunk().context(DAMAGED)?;
    let size = snap::raw::decompress_len(compressed).ok().context(DAMAGED)?;
    ensure!(size as u64 <= MAX_BLOCK_BYTES, LARGE_BLOCK);
    data.resize(size, 0);
    snap::raw::Decoder::new().decompress(compressed, data).ok().context(DAMAGED)?;
    ensure!(
        crc_fast::crc32_iso_hdlc(data) == u32::from_be_bytes(*checksum),
        "its checksum is wrong, so the file is damaged"
    );
    Ok(())
}
