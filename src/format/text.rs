//! Encodings and line ends.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The text of `bytes`, or nothing if any of them do not decode.
pub fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Option<Cow<'a, str>> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes)
}

pub fn undecodable(encoding: &'static Encoding) -> String {
    let example = if encoding == UTF_8 { ", such as \"windows-1252\"" } else { "" };
    format!(
        "the bytes are not valid {}; set format.encoding to the file's encoding{example}",
        encoding.name()
    )
}

/// A buffer as the framers see it: one byte for each code unit, and ASCII as itself.
///
/// Most encodings are like that already. UTF-16 gets a narrowed copy, in which every position
/// is half the offset in the file, so no record has to be decoded to be found.
#[derive(Debug)]
pub struct Units<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Bytes in a code unit.
    pub width: usize,
}

impl<'a> Units<'a> {
    pub fn of(bytes: &'a [u8], encoding: &'static Encoding) -> Self {
        let narrow = |unit: u16| unit.min(0xff) as u8;
        let pairs = bytes.as_chunks::<2>().0.iter();
        if encoding == UTF_16LE {
            Self { bytes: pairs.map(|pair| narrow(u16::from_le_bytes(*pair))).collect(), width: 2 }
        } else if encoding == UTF_16BE {
            Self { bytes: pairs.map(|pair| narrow(u16::from_be_bytes(*pair))).collect(), width: 2 }
        } else {
            Self { bytes: bytes.into(), width: 1 }
        }
    }
}

/// Counts line ends, each of which is LF, CRLF or CR, up to ever later positions.
#[derive(Debug, Clone, Copy)]
pub struct LineCounter {
    pub lines: u64,
    pub after_cr: bool,
    position: usize,
}

impl LineCounter {
    pub fn new(lines: u64, after_cr: bool) -> Self {
        Self { lines, after_cr, position: 0 }
    }

    pub fn advance(&mut self, units: &[u8], position: usize) {
        let passed = &units[self.position..position];
        let Some(&last) = passed.last() else { return };
        let feeds = memchr::memchr_iter(b'\n', passed).count()
            - usize::from(self.after_cr && passed[0] == b'\n');
        let returns = memchr::memchr_iter(b'\r', passed)
            .filter(|&at| passed.get(at + 1) != Some(&b'\n'))
            .count();
        *self = Self {
            lines: self.lines + (feeds + returns) as u64,
            after_cr: last == b'\r',
            position,
        };
    }
}
