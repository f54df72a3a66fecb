//! A file's decompressed bytes, from any offset.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use super::snapshot::{Snapshot, Stream};
use crate::format::Compression;
use crate::reader::ReadError;
use crate::record::RestartPoint;

/// A member up to this size is kept while it is checked. A larger one is decompressed twice.
const KEPT_MEMBER_BYTES: u64 = 4 << 20;
const STORED_READ_BYTES: usize = 128 << 10;

/// A reader of a file's decompressed bytes.
pub struct Content<'a> {
    snapshot: &'a Snapshot<'a>,
    offset: u64,
    archive: Option<Archive<'a>>,
}

/// The state of decompression. It gives out a member only after all of it has passed its checksum.
struct Archive<'a> {
    compression: Compression,
    /// Stands at the start of the next member.
    stored: BufReader<Stream<'a>>,
    member: Box<dyn Read + Send + 'a>,
    /// The starts of the members that a cursor can still be in, and of the next one.
    restarts: VecDeque<RestartPoint>,
}

impl<'a> Content<'a> {
    /// Starts at `offset`, which lies at or after `restart`, or at the end if that comes first.
    pub fn open(
        snapshot: &'a Snapshot<'a>,
        restart: RestartPoint,
        offset: u64,
    ) -> Result<Self, ReadError> {
        let magic = &mut [0; Compression::MAGIC_BYTES];
        let count = snapshot.read_at(magic, 0)?;
        let Some(compression) = Compression::of(&magic[..count]) else {
            return Ok(Self { snapshot, offset: offset.min(snapshot.size), archive: None });
        };
        let stream = Stream { snapshot, offset: restart.stored };
        let stored = BufReader::with_capacity(STORED_READ_BYTES, stream);
        let member = Box::new(io::empty());
        let archive = Archive { compression, stored, member, restarts: [restart].into() };
        let mut content = Self { snapshot, offset: restart.decompressed, archive: Some(archive) };
        content.pass(offset, |_| {})?;
        Ok(content)
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_compressed(&self) -> bool {
        self.archive.is_some()
    }

    /// How many bytes are left at most.
    pub fn remaining(&self) -> u64 {
        if self.is_compressed() { u64::MAX } else { self.snapshot.size - self.offset }
    }

    /// Reads some bytes, or none at the end.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ReadError> {
        let count = match &mut self.archive {
            Some(archive) => archive.read(buffer)?,
            None => self.snapshot.read_at(buffer, self.offset)?,
        };
        self.offset += count as u64;
        Ok(count)
    }

    /// Shows `inspect` the bytes up to the offset `end`, or as far as they reach.
    pub fn pass(&mut self, end: u64, mut inspect: impl FnMut(&[u8])) -> Result<(), ReadError> {
        let mut buffer = Vec::new();
        while self.offset < end {
            let wanted = (end - self.offset).min(self.remaining()).min(STORED_READ_BYTES as u64);
            buffer.resize(wanted as usize, 0);
            match self.read(&mut buffer)? {
                0 => break,
                count => inspect(&buffer[..count]),
            }
            self.restart_before(self.offset);
        }
        Ok(())
    }

    /// The last restart at or before `offset`. Earlier ones are forgotten.
    pub fn restart_before(&mut self, offset: u64) -> RestartPoint {
        let Some(Archive { restarts, .. }) = &mut self.archive else {
            return RestartPoint::default();
        };
        while restarts.get(1).is_some_and(|next| next.decompressed <= offset) {
            restarts.pop_front();
        }
        restarts[0]
    }
}

impl Archive<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ReadError> {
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
            // Tapes and some transfers pad an archive with zeros.
            let waiting = self.stored.fill_buf()?;
            match waiting.iter().take_while(|&&byte| byte == 0).count() {
                _ if waiting.is_empty() => return Ok(0),
                0 => self.check_next_member()?,
                zeros => self.stored.consume(zeros),
            }
        }
    }

    fn stored_offset(&self) -> u64 {
        self.stored.get_ref().offset - self.stored.buffer().len() as u64
    }

    fn check_next_member(&mut self) -> io::Result<()> {
        let again =
            Stream { snapshot: self.stored.get_ref().snapshot, offset: self.stored_offset() };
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
        self.restarts.push_back(RestartPoint { stored: self.stored_offset(), decompressed });
        self.member = match beyond {
            0 => Box::new(io::Cursor::new(kept)),
            _ => self.compression.member(BufReader::with_capacity(STORED_READ_BYTES, again))?,
        };
        Ok(())
    }
}
