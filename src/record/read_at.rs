//! What a source gives, and a reader takes.

use std::io::{self, Read};

/// Bytes that can be read at any offset: a file, an object, or a copy of a stream.
pub trait ReadAt: Send + Sync {
    /// Reads some bytes, or none at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Like `fill_at`, for a reader that jumps about and asks for large pieces. A source that reads
    /// ahead fetches only these bytes.
    fn fill_range(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.fill_at(buffer, offset)
    }

    /// Whether bytes that were read can still change, so that a reader must look back.
    fn is_mutable(&self) -> bool {
        false
    }

    /// Says that bytes from this offset on may be read twice, for a source where that is slow.
    fn expect_rereads(&self, _from: u64) {}

    /// Like `expect_rereads`, for all bytes and for as long as the file is open.
    fn expect_second_pass(&self) {}

    /// Fills `buffer` as far as the bytes reach, and returns how far that is.
    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}
