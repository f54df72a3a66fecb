//! A file's content, from any offset.

use std::io::{BufReader, Read};

use super::compressed::{Compressed, STORED_READ_BYTES};
use super::package::{Package, Part};
use super::snapshot::{Snapshot, Stream};
use crate::format::{Compression, FileKind};
use crate::reader::ReadError;
use crate::record::{Bookmark, Fingerprint, PartStart, RestartPoint};

/// A reader of a file's content.
pub struct Content {
    offset: u64,
    bytes: Bytes,
}

enum Bytes {
    Plain(Snapshot),
    Compressed(Compressed),
    Package(Package),
}

impl Content {
    /// Starts at the bookmark's cursor. A file keeps the kind that it had when it was begun.
    pub fn resume(snapshot: &Snapshot, bookmark: &Bookmark) -> Result<Self, ReadError> {
        let Bookmark { cursor, restart, part, fingerprint, .. } = *bookmark;
        match part {
            Some(part) => {
                let package = Package::resume(snapshot, part, cursor)?;
                // The last record of a part that is now left out is not looked at again.
                let is_left_out = package.part().is_some_and(|(part, _)| part.is_left_out);
                let offset = if is_left_out { fingerprint.length } else { cursor.offset };
                Ok(Self { offset, bytes: Bytes::Package(package) })
            }
            None if fingerprint.length == 0 => Self::open(snapshot),
            None => Self::open_text(snapshot, restart, cursor.offset),
        }
    }

    /// Starts at the beginning.
    pub fn open(snapshot: &Snapshot) -> Result<Self, ReadError> {
        match is_package(snapshot)? {
            true => Ok(Self::open_package(snapshot)),
            false => Self::open_text(snapshot, RestartPoint::default(), 0),
        }
    }

    /// Starts before the first part. Text is a package of one part, with the same content.
    pub fn open_package(snapshot: &Snapshot) -> Self {
        Self { offset: 0, bytes: Bytes::Package(Package::new(snapshot)) }
    }

    /// Starts at `offset`, which lies at or after `restart`, or at the end if that comes first. A
    /// package is not opened.
    pub fn open_text(
        snapshot: &Snapshot,
        restart: RestartPoint,
        offset: u64,
    ) -> Result<Self, ReadError> {
        let magic = &mut [0; Compression::MAGIC_BYTES];
        let count = snapshot.read_at(magic, 0)?;
        let Some(compression) = Compression::of(&magic[..count]) else {
            return Ok(Self {
                offset: offset.min(snapshot.size),
                bytes: Bytes::Plain(snapshot.clone()),
            });
        };
        let bytes = Bytes::Compressed(Compressed::new(snapshot, compression, restart));
        let mut content = Self { offset: restart.decompressed, bytes };
        content.pass(offset, |_| {})?;
        Ok(content)
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether the content is other than the stored bytes.
    pub fn is_compressed(&self) -> bool {
        !matches!(self.bytes, Bytes::Plain(_))
    }

    pub fn is_package(&self) -> bool {
        matches!(self.bytes, Bytes::Package(_))
    }

    /// How many bytes are left at most.
    pub fn remaining(&self) -> u64 {
        if let Bytes::Plain(snapshot) = &self.bytes {
            snapshot.size - self.offset
        } else {
            u64::MAX
        }
    }

    /// Reads some bytes, or none at the end of the file or of a part.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ReadError> {
        let count = match &mut self.bytes {
            Bytes::Plain(snapshot) => snapshot.read_at(buffer, self.offset)?,
            Bytes::Compressed(compressed) => compressed.read(buffer)?,
            Bytes::Package(package) => package.read(buffer)?,
        };
        self.offset += count as u64;
        Ok(count)
    }

    /// The part of a package that is being read.
    pub fn part(&self) -> Option<(&Part, PartStart)> {
        if let Bytes::Package(package) = &self.bytes { package.part() } else { None }
    }

    /// At the end of a part: moves to the next, if there is one. Its label is read first.
    pub fn next_part(&mut self) -> Result<bool, ReadError> {
        if let Bytes::Package(package) = &mut self.bytes {
            package.next_part(self.offset)
        } else {
            Ok(false)
        }
    }

    /// Shows `inspect` the bytes up to the offset `end`, or as far as they reach.
    pub fn pass(&mut self, end: u64, mut inspect: impl FnMut(&[u8])) -> Result<(), ReadError> {
        let mut buffer = Vec::new();
        while self.offset < end {
            let wanted = (end - self.offset).min(self.remaining()).min(STORED_READ_BYTES as u64);
            buffer.resize(wanted as usize, 0);
            match self.read(&mut buffer)? {
                0 if self.next_part()? => {}
                0 => break,
                count => inspect(&buffer[..count]),
            }
            self.restart_before(self.offset);
        }
        Ok(())
    }

    /// The last restart at or before `offset`. Earlier ones are forgotten.
    pub fn restart_before(&mut self, offset: u64) -> RestartPoint {
        match &mut self.bytes {
            Bytes::Compressed(compressed) => compressed.restart_before(offset),
            _ => RestartPoint::default(),
        }
    }
}

/// The first bytes of a file, decompressed, at little cost. They are not checked, and a package is
/// not opened.
pub fn head(snapshot: &Snapshot) -> Result<Vec<u8>, ReadError> {
    let mut head = vec![0; Fingerprint::HEAD_BYTES as usize];
    let count = snapshot.read_at(&mut head, 0)?;
    head.truncate(count);
    if Compression::may_follow(&head) {
        head.clear();
    } else if let Some(compression) = Compression::of(&head) {
        head.clear();
        let members = compression
            .members(BufReader::new(Stream { snapshot: snapshot.clone(), offset: 0 }))?;
        // Damage only shortens the head. Whoever reads on will meet it again.
        if let Err(error) = members.take(Fingerprint::HEAD_BYTES).read_to_end(&mut head) {
            error.downcast::<ReadError>().map_or(Ok(()), Err)?;
        }
    }
    Ok(head)
}

pub fn is_package(snapshot: &Snapshot) -> Result<bool, ReadError> {
    let kind = FileKind::of(&head(snapshot)?, &snapshot.name, &snapshot.unpacking);
    Ok(!matches!(kind, FileKind::Text))
}
