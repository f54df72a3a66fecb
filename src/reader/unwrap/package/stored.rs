//! The stored file, as the thread that walks through it reads it.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::reader::ReadError;
use crate::reader::unwrap::Snapshot;
use crate::record::ReadAt;

/// A snapshot that keeps its first error. A library would report a lost connection as a damaged
/// file, and that would never be tried again.
pub struct StoredFile {
    snapshot: Snapshot,
    error: Mutex<Option<ReadError>>,
    is_closed: AtomicBool,
}

impl StoredFile {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, error: Mutex::default(), is_closed: AtomicBool::new(false) }
    }

    /// A stream is read to its end for that.
    pub fn size(&self) -> io::Result<u64> {
        if self.snapshot.size != u64::MAX {
            return Ok(self.snapshot.size);
        }
        let (mut size, mut buffer) = (0, vec![0; 1 << 20]);
        loop {
            match self.read_at(&mut buffer, size)? {
                0 => return Ok(size),
                count => size += count as u64,
            }
        }
    }

    /// Fails all further reads, so that the thread ends.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn take_error(&self) -> Option<ReadError> {
        self.error.lock().expect("no holder panics").take()
    }

    fn read(&self, read: impl FnOnce(&Snapshot) -> Result<usize, ReadError>) -> io::Result<usize> {
        if self.is_closed.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        read(&self.snapshot).map_err(|error| {
            self.error.lock().expect("no holder panics").get_or_insert(error);
            io::ErrorKind::BrokenPipe.into()
        })
    }
}

impl ReadAt for StoredFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read(|snapshot| snapshot.read_at(buffer, offset))
    }

    fn fill_range(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read(|snapshot| snapshot.read_range(buffer, offset))
    }

    fn expect_rereads(&self, from: u64) {
        self.snapshot.file.expect_rereads(from);
    }
}
