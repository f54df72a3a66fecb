//! One version of an object, fetched in ranges that run ahead of the reader.
//!
//! Each byte is fetched once. The head stays in memory, since every reading starts with a look at
//! it, and what will be read again goes to a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use super::client::{Client, RUNTIME, changed};
use crate::record::ReadAt;
use crate::source::{Handle, Stamp, Writers};

/// An object up to this size takes one request.
const SMALL_BYTES: u64 = 4 << 20;
/// Ranges end at multiples of this, the usual size of an upload's parts. One that straddles two
/// parts can cost a server twice as much.
const RANGE_BYTES: u64 = 8 << 20;
/// Of a larger object. It is all that a reading which resumes further on fetches needlessly.
const HEAD_BYTES: u64 = 64 << 10;
/// A reading resumes at the start of a line that a comparison has already passed.
const LOOK_BACK_BYTES: u64 = 64 << 10;
const MOST_RANGES_AHEAD: usize = 4;
/// For all objects together. A range that a reader is waiting for needs no permit.
static RANGES_AHEAD: Semaphore = Semaphore::const_new(8);

pub struct Object {
    client: Arc<Client>,
    key: Arc<str>,
    stamp: Stamp,
    held: Mutex<Held>,
    _room: OwnedSemaphorePermit,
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

fn head_bytes(stamp: Stamp) -> u64 {
    if stamp.size <= SMALL_BYTES { stamp.size } else { HEAD_BYTES }
}

impl Object {
    pub fn open(client: Arc<Client>, key: &str, stamp: Stamp) -> io::Result<Self> {
        // No download will show that an empty object has been overwritten since it was listed.
        if stamp.size == 0
            && client.head(key)?.is_some_and(|meta| meta.stamp.version != stamp.version)
        {
            return Err(changed());
        }
        let room = client.room.clone().acquire_many_owned(head_bytes(stamp) as u32);
        let room = RUNTIME.block_on(room).expect("the semaphore is never closed");
        Ok(Self { client, key: key.into(), stamp, held: Mutex::default(), _room: room })
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().expect("no reader panics with the lock")
    }

    fn request(&self, start: u64, unit: u64, permit: Option<SemaphorePermit<'static>>) -> Part {
        let range = start..self.stamp.size.min((start + 1).next_multiple_of(unit));
        let download =
            RUNTIME.spawn(self.client.clone().fetch(self.key.clone(), self.stamp, range.clone()));
        Part { range, content: Content::Coming { download, _permit: permit } }
    }

    fn read_held(&self, held: &mut Held, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let Held { head, window, rereads } = held;
        let head_bytes = head_bytes(self.stamp);
        if offset < head_bytes {
            return head
                .get_or_insert_with(|| self.request(0, head_bytes, None))
                .read_at(buffer, offset);
        }
        if let Some(count) = rereads.read_at(buffer, offset)? {
            return Ok(count);
        }
        let end = |window: &VecDeque<Part>| window.back().map_or(offset, |last| last.range.end);
        if window.front().is_some_and(|first| offset < first.range.start) || offset > end(window) {
            window.clear();
        }
        while let Some(passed) =
            window.pop_front_if(|first| first.range.end + LOOK_BACK_BYTES <= offset)
        {
            rereads.keep(&passed);
        }
        let current = window.partition_point(|part| part.range.end <= offset);
        if current == window.len() {
            window.push_back(self.request(offset, RANGE_BYTES, None));
        }
        while window.len() <= current + MOST_RANGES_AHEAD
            && end(window) < self.stamp.size
            && let Ok(permit) = RANGES_AHEAD.try_acquire()
        {
            window.push_back(self.request(end(window), RANGE_BYTES, Some(permit)));
        }
        window[current].read_at(buffer, offset)
    }
}

impl ReadAt for Object {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.stamp.size {
            return Ok(0);
        }
        let held = &mut *self.held();
        // A download that has failed cannot be waited for again.
        self.read_held(held, buffer, offset).inspect_err(|_| *held = Held::default())
    }

    fn expect_rereads(&self, from: u64) {
        self.held().rereads.expect(from);
    }
}

impl Handle for Object {
    fn stamp(&self) -> io::Result<Stamp> {
        Ok(self.stamp)
    }

    fn writers(&self) -> Writers {
        Writers::None
    }
}

impl Part {
    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        loop {
            match &mut self.content {
                Content::Coming { download, .. } => {
                    self.content = Content::Here(RUNTIME.block_on(download)??)
                }
                Content::Here(bytes) => {
                    return io::Read::read(
                        &mut &bytes[(offset - self.range.start) as usize..],
                        buffer,
                    );
                }
            }
        }
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        if let Self::Coming { download, .. } = self {
            download.abort();
        }
    }
}

/// Ranges that the window has passed, but that will be read again.
#[derive(Default)]
struct Rereads {
    from: Option<u64>,
    /// The part of the object that is in the file.
    kept: Range<u64>,
    file: Option<File>,
    has_failed: bool,
}

impl Rereads {
    fn expect(&mut self, from: u64) {
        self.from = Some(from);
        if from >= self.kept.end {
            self.kept = 0..0;
        }
    }

    fn keep(&mut self, part: &Part) {
        if let Content::Here(bytes) = &part.content
            && self.from.is_some_and(|from| from < part.range.end)
            && !self.has_failed
            && let Err(error) = self.append(part.range.clone(), bytes)
        {
            tracing::warn!(
                "a compressed object is fetched twice, for want of room in TMPDIR: {error}"
            );
            *self = Self { has_failed: true, ..Self::default() };
        }
    }

    fn append(&mut self, range: Range<u64>, bytes: &[u8]) -> io::Result<()> {
        let start = if self.kept.end == range.start { self.kept.start } else { range.start };
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        file.write_all_at(bytes, range.start - start)?;
        (self.file, self.kept) = (Some(file), start..range.end);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<Option<usize>> {
        let Some(file) = self.file.as_ref().filter(|_| self.kept.contains(&offset)) else {
            return Ok(None);
        };
        let count = (self.kept.end - offset).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..count], offset - self.kept.start).map(|()| Some(count))
    }
}
