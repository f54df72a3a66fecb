//! The decompressed bytes of a file that may still grow.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};

use super::snapshot::{Snapshot, Stream};
use crate::format::{Compression, skip_padding};
use crate::reader::ReadError;
use crate::record::RestartPoint;

/// A member up to this size is kept while it is checked. A larger one is decompressed twice.
pub const KEPT_MEMBER_BYTES: u64 = 4 << 20;
pub const STORED_READ_BYTES: usize = 128 << 10;

/// The state of decompression. It gives out a member only after all of it has passed its checksum.
pub struct Compressed {
    compression: Compression,
    /// Stands at the start of the next member.
    stored: BufReader<Stream>,
    member: Box<dyn Read + Send>,
    /// The starts of the members that a cursor can still be in, and of the next one.
    restarts: VecDeque<RestartPoint>,
}

impl Compressed {
    pub fn new(snapshot: &Snapshot, compression: Compression, restart: RestartPoint) -> Self {
        let stream = Stream { snapshot: snapshot.clone(), offset: restart.stored };
        let stored = BufReader::with_capacity(STORED_READ_BYTES, stream);
        Self { compression, stored, member: Box::new(io::empty()), restarts: [restart].into() }
    }

    /// The last restart at or before `offset`. Earlier ones are forgotten.
    pub fn restart_before(&mut self, offset: u64) -> RestartPoint {
        while self.restarts.get(1).is_some_and(|next| next.decompressed <= offset) {
            self.restarts.pop_front();
        }
        self.restarts[0]
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ReadError> {
        let compression = self.compression;
        self.read_checked(buffer).map_err(|error| match error.downcast::<ReadError>() {
            Ok(from_source) => from_source,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                ReadError::CutShort(compression)
            }
            Err(error) => ReadError::Unreadable(compression.explain(&error)),
        })
    }

    fn read_checked(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if !skip_padding(&mut self.stored)? {
                return Ok(0);
            }
            self.check_next_member()?;
        }
    }

    fn stored_offset(&self) -> u64 {
        self.stored.get_ref().offset - self.stored.buffer().len() as u64
    }

    fn check_next_member(&mut self) -> io::Result<()> {
        let again = Stream {
            snapshot: self.stored.get_ref().snapshot.clone(),
            offset: self.stored_offset(),
        };
        again.snapshot.file.expect_rereads(again.offset);
        self.member = Box::new(io::empty());
        let mut kept = Vec::new();
        let mut member =
            BufReader::with_capacity(STORED_READ_BYTES, self.compression.member(&mut self.stored)?);
        member.by_ref().take(KEPT_MEMBER_BYTES).read_to_end(&mut kept)?;
        let beyond = io::copy(&mut member, &mut io::sink())?;
        drop(member);

        let decompressed =
            self.restarts.back().map_or(0, |last| last.decompressed) + kept.len() as u64 + beyond;
        self.compression.check_ratio(self.stored_offset(), decompressed)?;
        // No cursor can be in an empty member.
        self.restarts.pop_back_if(|last| last.decompressed == decompressed);
        self.restarts.push_back(RestartPoint { stored: self.stored_offset(), decompressed });
        self.member = match beyond {
            0 => Box::new(io::Cursor::new(kept)),
            _ => Box::new(
                self.compression.member(BufReader::with_capacity(STORED_READ_BYTES, again))?,
            ),
        };
        Ok(())
    }
}
