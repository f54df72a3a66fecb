//! A remote file, fetched in ranges that run ahead of the reader, or in the ones that it asks for.
//!
//! Each byte is fetched once. The head stays in memory, since every reading starts with a look at
//! it, and what will be read again goes to a temporary file.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use super::RUNTIME;
use super::rereads::Rereads;
use crate::record::ReadAt;

/// The head of a large file. It is all that a reading which resumes further on fetches needlessly.
pub const HEAD_BYTES: u64 = 64 << 10;
/// A reading resumes at the start of a line that a comparison has already passed.
const LOOK_BACK_BYTES: u64 = 64 << 10;
/// A reader that goes backwards, as in the search for a zip's directory, gets this much at a time.
const STEP_BACK_BYTES: u64 = 256 << 10;
const MAX_RANGES_AHEAD: usize = 4;
/// For all files together. A range that a reader is waiting for needs no permit.
static RANGES_AHEAD: Semaphore = Semaphore::const_new(8);

pub type Download = JoinHandle<io::Result<Bytes>>;

/// One version of a file on a server.
pub trait Fetch: Send + Sync {
    /// Ranges end at multiples of this.
    const RANGE_BYTES: u64;

    /// How far it can be read.
    fn size(&self) -> u64;

    fn head_bytes(&self) -> u64;

    /// Whether `fetch` needs the head, to tell that a later version has only grown.
    fn compares_head(&self) -> bool {
        false
    }

    /// Begins to download all of `range`. That fails with `ErrorCause::Gone` rather than give bytes
    /// of other content.
    fn fetch(&self, range: Range<u64>, expected_head: Option<Bytes>) -> Download;
}

/// An open remote file, with the ranges that have been fetched.
pub struct RangeReader<F> {
    pub remote: F,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    head: Option<Part>,
    /// Adjoining ranges, from the one being read onwards.
    window: VecDeque<Part>,
    rereads: Rereads,
}

struct Part {
    range: Range<u64>,
    content: Content,
}

enum Content {
    Coming { download: Download, _permit: Option<SemaphorePermit<'static>> },
    Here(Bytes),
}

impl<F: Fetch> RangeReader<F> {
    pub fn new(remote: F) -> Self {
        Self { remote, held: Mutex::default() }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().expect("no reader panics with the lock")
    }

    fn request(
        &self,
        range: Range<u64>,
        expected_head: Option<Bytes>,
        permit: Option<SemaphorePermit<'static>>,
    ) -> Part {
        let download = self.remote.fetch(range.clone(), expected_head);
        Part { range, content: Content::Coming { download, _permit: permit } }
    }

    fn head<'a>(&self, head: &'a mut Option<Part>) -> &'a mut Part {
        head.get_or_insert_with(|| self.request(0..self.remote.head_bytes(), None, None))
    }

    fn expected_head(&self, head: &mut Option<Part>) -> io::Result<Option<Bytes>> {
        self.remote.compares_head().then(|| self.head(head).bytes().cloned()).transpose()
    }

    /// Like `read_held`, but it fetches no more than fits `buffer`.
    fn read_range(&self, held: &mut Held, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Held { head, window, rereads } = held;
        if offset < self.remote.head_bytes() {
            return self.head(head).read_at(buffer, offset);
        }
        if let Some(count) = rereads.read_at(buffer, offset)? {
            return Ok(count);
        }
        if let Some(part) = window.iter_mut().find(|part| part.range.contains(&offset)) {
            return part.read_at(buffer, offset);
        }
        let range = offset..offset + F::RANGE_BYTES.min(buffer.len() as u64);
        let mut part = self.request(range, self.expected_head(head)?, None);
        if rereads.keeps_all() {
            rereads.keep(offset, part.bytes()?);
        }
        part.read_at(buffer, offset)
    }

    fn read_held(&self, held: &mut Held, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Held { head, window, rereads } = held;
        if offset < self.remote.head_bytes() {
            return self.head(head).read_at(buffer, offset);
        }
        if let Some(count) = rereads.read_at(buffer, offset)? {
            return Ok(count);
        }
        let end = |window: &VecDeque<Part>| window.back().map_or(offset, |last| last.range.end);
        let expected_head = self.expected_head(head)?;
        let start = window.front().map_or(offset, |first| first.range.start);
        if offset + LOOK_BACK_BYTES < start || offset > end(window) {
            window.clear();
        } else if offset < start {
            let before = start.saturating_sub(STEP_BACK_BYTES)..start;
            window.truncate(MAX_RANGES_AHEAD);
            window.push_front(self.request(before, expected_head.clone(), None));
        }
        while let Some(passed) =
            window.pop_front_if(|first| first.range.end + LOOK_BACK_BYTES <= offset)
        {
            if let Content::Here(bytes) = &passed.content {
                rereads.keep(passed.range.start, bytes);
            }
        }
        let request_from = |start: u64, permit| {
            let end = self.remote.size().min((start + 1).next_multiple_of(F::RANGE_BYTES));
            self.request(start..end, expected_head.clone(), permit)
        };
        let current = window.partition_point(|part| part.range.end <= offset);
        if current == window.len() {
            window.push_back(request_from(offset, None));
        }
        while window.len() <= current + MAX_RANGES_AHEAD
            && end(window) < self.remote.size()
            && let Ok(permit) = RANGES_AHEAD.try_acquire()
        {
            window.push_back(request_from(end(window), Some(permit)));
        }
        window[current].read_at(buffer, offset)
    }
}

impl<F: Fetch> ReadAt for RangeReader<F> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.remote.size() {
            return Ok(0);
        }
        let held = &mut *self.held();
        // A download that has failed cannot be waited for again.
        self.read_held(held, buffer, offset).inspect_err(|_| *held = Held::default())
    }

    fn fill_range(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.remote.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (held, mut filled) = (&mut *self.held(), 0);
        while filled < wanted {
            filled += self
                .read_range(held, &mut buffer[filled..wanted], offset + filled as u64)
                .inspect_err(|_| *held = Held::default())?;
        }
        Ok(filled)
    }

    fn expect_rereads(&self, from: u64) {
        self.held().rereads.expect(from);
    }

    fn expect_second_pass(&self) {
        self.held().rereads.expect_all();
    }
}

impl Part {
    /// Waits for the download.
    fn bytes(&mut self) -> io::Result<&Bytes> {
        if let Content::Coming { download, .. } = &mut self.content {
            self.content = Content::Here(RUNTIME.block_on(download)??);
        }
        match &self.content {
            Content::Here(bytes) => Ok(bytes),
            Content::Coming { .. } => unreachable!("the download has ended"),
        }
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let start = (offset - self.range.start) as usize;
        io::Read::read(&mut &self.bytes()?[start..], buffer)
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        if let Self::Coming { download, .. } = self {
            download.abort();
        }
    }
}
