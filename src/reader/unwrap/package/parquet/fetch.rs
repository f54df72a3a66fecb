//! Reads the needed columns' bytes, each once and in few requests, since a bucket may hold them.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::ensure;
use bytes::{Buf, Bytes};

use super::footer::Footer;
use super::thrift::Damaged;
use crate::reader::unwrap::package::blob::Blob;
use crate::record::ReadAt;

/// The columns of a row group share this much for reading ahead.
const AHEAD_BYTES: u64 = 32 << 20;
const MIN_REQUEST_BYTES: u64 = 256 << 10;
const MAX_REQUEST_BYTES: u64 = 8 << 20;
/// If all columns are read, a request may span this much of an index or a bloom filter.
const MAX_GAP_BYTES: u64 = 64 << 10;

pub fn read_range(blob: &Blob, range: Range<u64>) -> anyhow::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    ensure!(blob.fill_range(&mut bytes, range.start)? == bytes.len(), "it ends too early");
    Ok(bytes)
}

/// The source of the chunks. They must be opened in the order of the groups and the columns.
pub struct Fetcher {
    blob: Blob,
    /// A chunk up to this size is read whole, together with such chunks next to it.
    small_bytes: u64,
    /// The requests for small chunks that are still to be made.
    requests: VecDeque<Range<u64>>,
    last: (Range<u64>, Bytes),
}

impl Fetcher {
    pub fn new(
        blob: &Blob,
        footer: &Footer,
        groups: &[usize],
        columns: &[usize],
    ) -> anyhow::Result<Self> {
        let small_bytes = (AHEAD_BYTES / columns.len().max(1) as u64).min(MAX_REQUEST_BYTES);
        let max_gap = if columns.len() == footer.schema.num_columns() { MAX_GAP_BYTES } else { 0 };
        let (mut requests, mut total) = (VecDeque::<Range<u64>>::new(), 0);
        for &index in groups {
            let group = footer.group(index)?;
            let mut follows_small = true;
            for range in columns.iter().map(|&column| group.chunks[column].range.clone()) {
                total += range.end - range.start;
                ensure!(total <= blob.size, "its footer is damaged: the columns overlap");
                let is_small = range.end - range.start <= small_bytes;
                match requests.back_mut() {
                    _ if !is_small => {}
                    Some(last)
                        if (last.end..=last.end + max_gap * u64::from(follows_small))
                            .contains(&range.start)
                            && range.end - last.start <= MAX_REQUEST_BYTES =>
                    {
                        last.end = range.end
                    }
                    _ => requests.push_back(range),
                }
                follows_small = is_small;
            }
        }
        Ok(Self { blob: blob.clone(), small_bytes, requests, last: Default::default() })
    }

    pub fn open(&mut self, range: Range<u64>) -> anyhow::Result<ChunkBytes> {
        let mut chunk = ChunkBytes {
            blob: self.blob.clone(),
            held: Bytes::new(),
            unread: range.clone(),
            request_bytes: self.small_bytes.max(MIN_REQUEST_BYTES),
        };
        if range.end - range.start <= self.small_bytes {
            while range.start < self.last.0.start || range.end > self.last.0.end {
                let request = self.requests.pop_front().ok_or(Damaged)?;
                self.last = (request.clone(), read_range(&self.blob, request)?.into());
            }
            let (Range { start, .. }, bytes) = &self.last;
            chunk.held = bytes.slice((range.start - start) as usize..(range.end - start) as usize);
            chunk.unread.start = range.end;
        }
        Ok(chunk)
    }
}

/// What is left of one chunk.
pub struct ChunkBytes {
    blob: Blob,
    held: Bytes,
    unread: Range<u64>,
    request_bytes: u64,
}

impl ChunkBytes {
    pub fn left(&self) -> usize {
        self.held.len() + (self.unread.end - self.unread.start) as usize
    }

    /// At least the next `count` bytes, or all.
    pub fn peek(&mut self, count: usize) -> anyhow::Result<&[u8]> {
        if self.held.len() < count.min(self.left()) {
            let wanted = self.request_bytes.max((count - self.held.len()) as u64);
            let end = self.unread.end.min(self.unread.start + wanted);
            let mut bytes = vec![0; self.held.len() + (end - self.unread.start) as usize];
            let (old, new) = bytes.split_at_mut(self.held.len());
            old.copy_from_slice(&self.held);
            ensure!(
                self.blob.fill_range(new, self.unread.start)? == new.len(),
                "it ends too early"
            );
            (self.held, self.unread.start) = (bytes.into(), end);
        }
        Ok(&self.held)
    }

    pub fn take(&mut self, count: usize) -> anyhow::Result<Bytes> {
        ensure!(count <= self.left(), Damaged);
        self.peek(count)?;
        let taken = self.held.slice(..count);
        self.held.advance(count);
        if self.held.is_empty() {
            // Even an empty part would keep a large page in memory.
            self.held = Bytes::new();
        }
        Ok(taken)
    }
}
