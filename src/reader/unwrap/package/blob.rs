//! The bytes of one layer of a package.

use std::fmt;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use anyhow::ensure;

use crate::reader::unwrap::compressed::STORED_READ_BYTES;
use crate::record::ReadAt;

/// The most of a compressed or encrypted file that is held in memory, for a format that is not read
/// from front to back.
const MAX_HELD_BYTES: u64 = 64 << 20;

/// Bytes of a known size that can be read at any offset. A clone shares them.
#[derive(Clone)]
pub struct Blob {
    bytes: Arc<dyn ReadAt>,
    start: u64,
    pub size: u64,
    /// Reading at an earlier offset may mean decoding it again from its start.
    is_sequential: bool,
}

impl Blob {
    pub fn new(bytes: Arc<dyn ReadAt>, size: u64) -> Self {
        Self { bytes, start: 0, size, is_sequential: false }
    }

    pub fn sequential(bytes: Arc<dyn ReadAt>, size: u64) -> Self {
        Self { is_sequential: true, ..Self::new(bytes, size) }
    }

    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self::new(Arc::new(bytes), size)
    }

    /// Nothing if it would reach past the end.
    pub fn slice(&self, start: u64, size: u64) -> Option<Self> {
        let fits = start.checked_add(size).is_some_and(|end| end <= self.size);
        fits.then(|| Self { start: self.start + start, size, ..self.clone() })
    }

    /// The same bytes, for a reader that jumps about in them. `what` is such as "a workbook".
    pub fn for_random_access(&self, what: &str) -> anyhow::Result<Self> {
        if !self.is_sequential {
            return Ok(self.clone());
        }
        ensure!(
            self.size <= MAX_HELD_BYTES,
            "it is {what} of over {} MiB, which is the limit for one that is compressed or \
             encrypted as a whole; deliver it as it is, or stored in a zip or a plain tar",
            MAX_HELD_BYTES >> 20
        );
        Ok(Self::in_memory(self.head(self.size as usize)?))
    }

    /// The first `count` bytes, or all.
    pub fn head(&self, count: usize) -> io::Result<Vec<u8>> {
        let mut head = vec![0; self.size.min(count as u64) as usize];
        self.unbuffered().read_exact(&mut head)?;
        Ok(head)
    }

    pub fn reader(&self) -> BufReader<BlobReader> {
        BufReader::with_capacity(
            self.size.min(STORED_READ_BYTES as u64).max(1) as usize,
            self.unbuffered(),
        )
    }

    pub fn unbuffered(&self) -> BlobReader {
        BlobReader { blob: self.clone(), offset: 0 }
    }
}

impl ReadAt for Blob {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self.size.saturating_sub(offset).min(buffer.len() as u64) as usize {
            0 => Ok(0),
            wanted => self.bytes.read_at(&mut buffer[..wanted], self.start + offset),
        }
    }

    fn fill_range(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self.size.saturating_sub(offset).min(buffer.len() as u64) as usize {
            0 => Ok(0),
            wanted => self.bytes.fill_range(&mut buffer[..wanted], self.start + offset),
        }
    }

    fn expect_rereads(&self, from: u64) {
        self.bytes.expect_rereads(self.start + from);
    }
}

/// A blob with a position, for the libraries.
pub struct BlobReader {
    blob: Blob,
    offset: u64,
}

impl fmt::Debug for BlobReader {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("BlobReader").field("offset", &self.offset).finish_non_exhaustive()
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.blob.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(distance) => self.blob.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.offset.checked_add_signed(distance),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
