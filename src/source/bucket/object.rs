//! One version of an object, fetched in ranges that run ahead of the reader, or in the ones that it
//! asks for.
//!
//! Each byte is fetched once. The head stays in memory, since every reading starts with a look at
//! it, and what will be read again goes to a temporary file.
//!
//! An append blob gets a new version with each append. It counts as the same object for as long as
//! it only grows.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use super::client::{BucketClient, RUNTIME, SMALL_FILE_BYTES, changed};
use super::rereads::Rereads;
use super::version::Version;
use crate::record::ReadAt;
use crate::source::{FileMeta, SourceFile, Writers};

/// Ranges end at multiples of this, the usual size of an upload's parts. One that straddles two
/// parts can cost a server twice as much.
const RANGE_BYTES: u64 = 8 << 20;
/// Of a larger object. It is all that a reading which resumes further on fetches needlessly.
const HEAD_BYTES: u64 = 64 << 10;
/// A reading resumes at the start of a line that a comparison has already passed.
const LOOK_BACK_BYTES: u64 = 64 << 10;
/// A reader that goes backwards, as in the search for a zip's directory, gets this much at a time.
const STEP_BACK_BYTES: u64 = 256 << 10;
const MAX_RANGES_AHEAD: usize = 4;
/// For all objects together. A range that a reader is waiting for needs no permit.
static RANGES_AHEAD: Semaphore = Semaphore::const_new(8);

/// An open object, with the ranges that have been fetched.
pub struct Object {
    client: Arc<BucketClient>,
    key: Arc<str>,
    listed: Version,
    /// How far it can be read: the listed size, until `meta` finds that an append blob has grown.
    size: AtomicU64,
    held: Mutex<Held>,
    _memory: OwnedSemaphorePermit,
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
    Coming { download: JoinHandle<io::Result<Bytes>>, _permit: Option<SemaphorePermit<'static>> },
    Here(Bytes),
}

/// An append blob's head is always short, because it is fetched again whenever the blob has grown.
fn head_bytes(Version { meta, capabilities }: Version) -> u64 {
    let is_small = meta.size <= SMALL_FILE_BYTES && capabilities.appears_whole;
    if is_small { meta.size } else { meta.size.min(HEAD_BYTES) }
}

impl Object {
    pub fn open(client: Arc<BucketClient>, key: &str, listed: Version) -> io::Result<Self> {
        // No download will show that an empty object has been overwritten since it was listed.
        if listed.meta.size == 0
            && client.head(key)?.is_some_and(|info| !info.continues(listed.meta))
        {
            return Err(changed());
        }
        let memory = client.memory.clone().acquire_many_owned(head_bytes(listed) as u32);
        let memory = RUNTIME.block_on(memory).expect("the semaphore is never closed");
        let size = listed.meta.size.into();
        Ok(Self { client, key: key.into(), listed, size, held: Mutex::default(), _memory: memory })
    }

    fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().expect("no reader panics with the lock")
    }

    /// If the object has a later version by then, it must still begin with `expected_head`. Its
    /// creation time alone does not show that it was never replaced.
    fn request(
        &self,
        range: Range<u64>,
        expected_head: Option<Bytes>,
        permit: Option<SemaphorePermit<'static>>,
    ) -> Part {
        let client = self.client.clone();
        let key = self.key.clone();
        let listed = self.listed;
        let wanted = range.clone();
        let download = RUNTIME.spawn(async move {
            let (bytes, current) = client.fetch(&key, listed, wanted).await?;
            if let Some(expected) = expected_head
                && current.version != listed.meta.version
            {
                let (head, _) = client.fetch(&key, listed, 0..expected.len() as u64).await?;
                if head != expected {
                    return Err(changed());
                }
            }
            Ok(bytes)
        });
        Part { range, content: Content::Coming { download, _permit: permit } }
    }

    fn head<'a>(&self, head: &'a mut Option<Part>) -> &'a mut Part {
        head.get_or_insert_with(|| self.request(0..head_bytes(self.listed), None, None))
    }

    fn expected_head(&self, head: &mut Option<Part>) -> io::Result<Option<Bytes>> {
        let can_grow = !self.listed.capabilities.appears_whole;
        can_grow.then(|| self.head(head).bytes().cloned()).transpose()
    }

    /// Like `read_held`, but it fetches no more than fits `buffer`.
    fn read_range(&self, held: &mut Held, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Held { head, window, rereads } = held;
        if offset < head_bytes(self.listed) {
            return self.head(head).read_at(buffer, offset);
        }
        if let Some(count) = rereads.read_at(buffer, offset)? {
            return Ok(count);
        }
        if let Some(part) = window.iter_mut().find(|part| part.range.contains(&offset)) {
            return part.read_at(buffer, offset);
        }
        let range = offset..offset + RANGE_BYTES.min(buffer.len() as u64);
        let mut part = self.request(range, self.expected_head(head)?, None);
        if rereads.keeps_all() {
            rereads.keep(offset, part.bytes()?);
        }
        part.read_at(buffer, offset)
    }

    fn read_held(&self, held: &mut Held, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Held { head, window, rereads } = held;
        if offset < head_bytes(self.listed) {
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
            let end = self.size().min((start + 1).next_multiple_of(RANGE_BYTES));
            self.request(start..end, expected_head.clone(), permit)
        };
        let current = window.partition_point(|part| part.range.end <= offset);
        if current == window.len() {
            window.push_back(request_from(offset, None));
        }
        while window.len() <= current + MAX_RANGES_AHEAD
            && end(window) < self.size()
            && let Ok(permit) = RANGES_AHEAD.try_acquire()
        {
            window.push_back(request_from(end(window), Some(permit)));
        }
        window[current].read_at(buffer, offset)
    }
}

impl ReadAt for Object {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.size() {
            return Ok(0);
        }
        let held = &mut *self.held();
        // A download that has failed cannot be waited for again.
        self.read_held(held, buffer, offset).inspect_err(|_| *held = Held::default())
    }

    fn fill_range(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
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

impl SourceFile for Object {
    /// Fails with `ErrorCause::Gone` once an object that could still change is replaced or deleted.
    fn meta(&self) -> io::Result<FileMeta> {
        if self.listed.capabilities.appears_whole {
            return Ok(self.listed.meta);
        }
        let info = self.client.head(&self.key)?.filter(|info| info.continues(self.listed.meta));
        let current = info.ok_or_else(changed)?.version.meta;
        if current.size < self.size.fetch_max(current.size, Ordering::Relaxed) {
            return Err(changed());
        }
        Ok(current)
    }

    fn writers(&self) -> Writers {
        if self.listed.capabilities.appears_whole { Writers::None } else { Writers::Unknown }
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
