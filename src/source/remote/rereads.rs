//! The bytes of a remote file that will be read again, in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Ranges that have been fetched, in any order.
#[derive(Default)]
pub struct Rereads {
    from: Option<u64>,
    /// By their offset in the remote file.
    kept: BTreeMap<u64, Kept>,
    file: Option<File>,
    file_bytes: u64,
    keeps_all: bool,
    has_failed: bool,
}

/// The place of a range in the file.
struct Kept {
    start: u64,
    length: u64,
}

impl Rereads {
    pub fn expect(&mut self, from: u64) {
        if self.keeps_all {
            return;
        }
        self.from = Some(from);
        if self.kept.last_key_value().is_some_and(|(offset, last)| from >= offset + last.length) {
            self.kept.clear();
            self.file_bytes = 0;
        }
    }

    pub fn expect_all(&mut self) {
        (self.from, self.keeps_all) = (Some(0), true);
    }

    pub fn keeps_all(&self) -> bool {
        self.keeps_all
    }

    pub fn keep(&mut self, offset: u64, bytes: &[u8]) {
        if self.from.is_some_and(|from| from < offset + bytes.len() as u64)
            && !self.has_failed
            && let Err(error) = self.append(offset, bytes)
        {
            tracing::warn!("a file is fetched twice, because TMPDIR has no room: {error}");
            *self = Self { has_failed: true, ..Self::default() };
        }
    }

    fn append(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (start, length) = (self.file_bytes, bytes.len() as u64);
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all_at(bytes, start)?;
        // A range that begins inside this one would hide the rest of it.
        self.kept
            .extract_if(offset..offset + length, |at, kept| at + kept.length <= offset + length)
            .for_each(drop);
        self.kept.insert(offset, Kept { start, length });
        self.file_bytes += length;
        Ok(())
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<Option<usize>> {
        let before = self.kept.range(..=offset).next_back();
        let found = before.filter(|(at, kept)| offset < *at + kept.length);
        let Some((file, (at, kept))) = self.file.as_ref().zip(found) else {
            return Ok(None);
        };
        let count = (at + kept.length - offset).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..count], kept.start + offset - at).map(|()| Some(count))
    }
}
