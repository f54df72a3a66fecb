//! Finds the part of a file that its writer has not filled yet. Such a hole reads as NULs.

/// UTF-16 text can have two NULs in a row, but not three.
const HOLE: &[u8] = &[0; 3];

/// A search for the first hole, across the buffers of one read.
pub struct HoleFinder {
    /// NULs before this offset are not a hole.
    from: u64,
    /// All bytes so far were NULs. `copytruncate` leaves those for good.
    is_in_leading_run: bool,
}

impl HoleFinder {
    /// `start` is the offset at which reading begins.
    pub fn new(from: u64, start: u64) -> Self {
        Self { from, is_in_leading_run: start == 0 }
    }

    /// The index of the first hole in `buffer`, which begins at `offset` in the file. Earlier calls
    /// have seen its first `seen` bytes.
    pub fn find(&mut self, buffer: &[u8], offset: u64, seen: usize) -> Option<usize> {
        let mut start = seen.saturating_sub(HOLE.len() - 1);
        if self.is_in_leading_run {
            start = seen + buffer[seen..].iter().position(|&byte| byte != 0)?;
            self.is_in_leading_run = false;
        }
        start = start.max(self.from.saturating_sub(offset).min(buffer.len() as u64) as usize);
        start += memchr::memchr(0, &buffer[start..])?;
        Some(start + memchr::memmem::find(&buffer[start..], HOLE)?)
    }
}
