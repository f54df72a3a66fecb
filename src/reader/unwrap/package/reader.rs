//! The reader's end of a package's content.

use std::io::{Cursor as Chunk, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use super::blob::Blob;
use super::stored::StoredFile;
use super::walk::{Resume, Walk};
use super::writer::{Event, Part, Writer};
use crate::reader::ReadError;
use crate::reader::unwrap::Snapshot;
use crate::record::{Cursor, PartStart};

const CHUNKS_AHEAD: usize = 4;
/// The libraries recurse through nested types.
const STACK_BYTES: usize = 16 << 20;

/// A reader of a package's content, one part at a time.
pub struct Package {
    snapshot: Snapshot,
    /// It starts at the first read, since an incomplete package is not read.
    thread: Option<Walker>,
    part: Option<(Part, PartStart)>,
    chunk: Chunk<Vec<u8>>,
    /// What follows the current part, once that has been read to its end.
    next: Option<Event>,
}

struct Walker {
    events: Receiver<Event>,
    file: Arc<StoredFile>,
    handle: JoinHandle<()>,
}

impl Package {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self {
            snapshot: snapshot.clone(),
            thread: None,
            part: None,
            chunk: Chunk::default(),
            next: None,
        }
    }

    /// Goes on from `cursor`, which lies in the part that begins at `start`.
    pub fn resume(
        snapshot: &Snapshot,
        start: PartStart,
        cursor: Cursor,
    ) -> Result<Self, ReadError> {
        let resume =
            Resume { place: start.place, bytes: cursor.offset - start.offset, lines: cursor.lines };
        let mut package = Self::new(snapshot);
        package.thread = Some(Walker::spawn(snapshot, Some(resume))?);
        package.next_part(start.offset)?;
        package.chunk = Chunk::default();
        match &package.part {
            Some((_, found)) if *found == start => Ok(package),
            _ => Err(ReadError::Changed),
        }
    }

    pub fn part(&self) -> Option<(&Part, PartStart)> {
        self.part.as_ref().map(|(part, start)| (part, *start))
    }

    /// Reads some bytes, or none at the end of the part. A part that is cut short has no end.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ReadError> {
        loop {
            let count = self.chunk.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.next.is_some() || self.part.is_none() {
                return Ok(count);
            }
            match self.receive()? {
                Event::Bytes(bytes) => self.chunk = Chunk::new(bytes),
                Event::PartFailed(error) => return Err(error),
                other => self.next = Some(other),
            }
        }
    }

    /// `offset` is where the next part begins in the content.
    pub fn next_part(&mut self, offset: u64) -> Result<bool, ReadError> {
        let event = match self.next.replace(Event::End(Ok(()))) {
            Some(event) => event,
            None => self.receive()?,
        };
        match event {
            Event::Part(part) => {
                (self.chunk, self.next) = (Chunk::new(part.label().into()), None);
                self.part = Some((part.clone(), PartStart { place: part.place, offset }));
                Ok(true)
            }
            Event::End(outcome) => outcome.map(|()| false),
            Event::Bytes(_) | Event::PartFailed(_) => unreachable!("the part was read to its end"),
        }
    }

    fn receive(&mut self) -> Result<Event, ReadError> {
        let thread = match &mut self.thread {
            Some(thread) => thread,
            none => none.insert(Walker::spawn(&self.snapshot, None)?),
        };
        // Only a read after an error finds that the thread has ended.
        thread.events.recv().map_err(|_| ReadError::Changed)
    }
}

impl Drop for Package {
    fn drop(&mut self) {
        if let Some(Walker { events, file, handle }) = self.thread.take() {
            file.close();
            drop(events);
            let _ = handle.join();
        }
    }
}

impl Walker {
    fn spawn(snapshot: &Snapshot, resume: Option<Resume>) -> Result<Self, ReadError> {
        let (sender, events) = sync_channel(CHUNKS_AHEAD);
        let file = Arc::new(StoredFile::new(snapshot.clone()));
        let (stored, name, settings) =
            (file.clone(), snapshot.name.clone(), snapshot.unpacking.clone());
        let run = move || {
            let writer = Writer(sender);
            let mut walk = Walk::new(&settings, &writer, name, resume);
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                walk.run(&Blob::new(stored.clone(), stored.size()?))
            }));
            let unreadable = |reason: &str| ReadError::Unreadable(walk.locate(reason));
            let error = match outcome {
                Ok(outcome) => outcome.err().map(|error| {
                    error.downcast().unwrap_or_else(|error| unreadable(&format!("{error:#}")))
                }),
                Err(_) => {
                    Some(unreadable("it is damaged in a way that its library does not expect"))
                }
            };
            let _ = writer.send(match stored.take_error().or(error) {
                Some(error) if walk.is_in_part() => Event::PartFailed(error),
                error => Event::End(error.map_or(Ok(()), Err)),
            });
        };
        let handle =
            thread::Builder::new().name("unpack".into()).stack_size(STACK_BYTES).spawn(run)?;
        Ok(Self { events, file, handle })
    }
}
