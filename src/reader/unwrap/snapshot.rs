//! A file as it was when it was opened.

use std::io;
use std::sync::{Arc, Mutex};

use crate::format::Unpacking;
use crate::reader::ReadError;
use crate::record::ReadAt;
use crate::source::ErrorCause;

const LOOK_BACK_BYTES: usize = 1024;

/// A file with a known size. It notices when the file is truncated or rewritten during a read.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) file: Arc<dyn ReadAt>,
    /// `u64::MAX` for a stream.
    pub size: u64,
    /// The name that says what format the file has. Rotation may have changed the path since.
    pub(in crate::reader) name: Arc<str>,
    pub(super) unpacking: Arc<Unpacking>,
    /// The offset and the bytes of the end of an earlier read.
    previous: Arc<Mutex<(u64, Vec<u8>)>>,
}

impl Snapshot {
    pub fn new(
        file: Arc<dyn ReadAt>,
        size: u64,
        name: &Arc<str>,
        unpacking: &Arc<Unpacking>,
    ) -> Self {
        let (name, unpacking) = (name.clone(), unpacking.clone());
        Self { file, size, name, unpacking, previous: Arc::default() }
    }

    /// Fills `buffer`, unless the end comes first.
    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, ReadError> {
        self.read_with(buffer, offset, |buffer| self.file.fill_at(buffer, offset))
    }

    /// Like `read_at`, and nothing is fetched ahead.
    pub(super) fn read_range(&self, buffer: &mut [u8], offset: u64) -> Result<usize, ReadError> {
        self.read_with(buffer, offset, |buffer| self.file.fill_range(buffer, offset))
    }

    fn read_with(
        &self,
        buffer: &mut [u8],
        offset: u64,
        fill: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> Result<usize, ReadError> {
        let wanted = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let count = fill(&mut buffer[..wanted]).map_err(|error| {
            match ErrorCause::of(&error) {
                // No later attempt can succeed under this name.
                ErrorCause::InvalidName => ReadError::Unreadable(error.to_string()),
                _ => error.into(),
            }
        })?;
        if count == 0 && wanted == 0 || !self.file.is_mutable() {
            return Ok(count);
        }
        // A file can be truncated and grow past the offset between two reads. Looking back after
        // a read shows that its bytes belong with the ones before.
        let (previous_offset, previous) =
            &mut *self.previous.lock().expect("no reader panics with the lock");
        let again = &mut [0; LOOK_BACK_BYTES][..previous.len()];
        if count < wanted
            || self.file.fill_at(again, *previous_offset)? < again.len()
            || again != previous
        {
            return Err(ReadError::Changed);
        }
        if count >= previous.len() {
            let start = count.saturating_sub(LOOK_BACK_BYTES);
            *previous_offset = offset + start as u64;
            buffer[start..count].clone_into(previous);
        }
        Ok(count)
    }
}

/// A snapshot from an offset on, for a decompressor. Its errors wrap a `ReadError`.
pub(super) struct Stream {
    pub snapshot: Snapshot,
    pub offset: u64,
}

impl io::Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.snapshot.read_at(buffer, self.offset).map_err(io::Error::other)?;
        self.offset += count as u64;
        Ok(count)
    }
}
