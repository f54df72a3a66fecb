//! Makes a stream readable at any offset by copying it to a temporary file as it is needed.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use crate::record::ReadAt;

/// A stream with a temporary copy of what has been read from it.
pub struct Spool<R> {
    copy: File,
    /// The stream, and how much of it is in the copy.
    source: Mutex<(R, u64)>,
}

impl<R> Spool<R> {
    pub fn new(stream: R) -> io::Result<Self> {
        Ok(Self { copy: tempfile::tempfile()?, source: Mutex::new((stream, 0)) })
    }
}

impl<R: Read + Send> ReadAt for Spool<R> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (stream, copied) = &mut *self.source.lock().expect("no reader panics with the lock");
        while *copied <= offset {
            let count = stream.read(buffer)?;
            self.copy.write_all_at(&buffer[..count], *copied)?;
            *copied += count as u64;
            if count == 0 || *copied == offset + count as u64 {
                return Ok(count);
            }
        }
        self.copy.read_at(buffer, offset)
    }
}
