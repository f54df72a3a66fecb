//! Encodings and line ends.

use std::borrow::Cow;

use encoding_rs::{
    BIG5, EUC_KR, Encoding, GB18030, GBK, ISO_2022_JP, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE,
};

/// The text of `bytes`, or nothing if any of them do not decode.
pub fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Option<Cow<'a, str>> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes)
}

/// The bytes of `text`, or nothing if the encoding lacks any of its characters.
pub fn encode(text: &str, encoding: &'static Encoding) -> Option<Vec<u8>> {
    if encoding == UTF_16LE {
        Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
    } else if encoding == UTF_16BE {
        Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
    } else {
        let (bytes, _, is_lossy) = encoding.encode(text);
        (!is_lossy).then(|| bytes.into_owned())
    }
}

pub fn undecodable(encoding: &'static Encoding) -> String {
    let example = if encoding == UTF_8 { ", such as \"windows-1252\"" } else { "" };
    let name = encoding.name();
    format!("the bytes are not valid {name}; set format.encoding to the file's encoding{example}")
}

/// A buffer as the framers see it: one byte for each code unit, and ASCII as itself.
///
/// Most encodings are like that already. UTF-16 gets a narrowed copy, in which every position
/// is half the offset in the file, so no record has to be decoded to be found. East Asian
/// encodings get a copy too, since half of a character can look like a quote or a backslash.
#[derive(Debug)]
pub struct CodeUnits<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Bytes in a code unit.
    pub width: usize,
}

impl<'a> CodeUnits<'a> {
    pub fn width_in(encoding: &'static Encoding) -> usize {
        Self::of(&[], encoding).width
    }

    pub fn of(bytes: &'a [u8], encoding: &'static Encoding) -> Self {
        let narrow = |unit: u16| unit.min(0xff) as u8;
        let pairs = bytes.as_chunks::<2>().0.iter();
        if encoding == UTF_16LE {
            Self { bytes: pairs.map(|pair| narrow(u16::from_le_bytes(*pair))).collect(), width: 2 }
        } else if encoding == UTF_16BE {
            Self { bytes: pairs.map(|pair| narrow(u16::from_be_bytes(*pair))).collect(), width: 2 }
        } else if [SHIFT_JIS, GBK, GB18030, BIG5, EUC_KR].contains(&encoding) {
            Self { bytes: without_trail_bytes(bytes, encoding).collect(), width: 1 }
        } else if encoding == ISO_2022_JP {
            Self { bytes: without_shifted_bytes(bytes).collect(), width: 1 }
        } else {
            Self { bytes: bytes.into(), width: 1 }
        }
    }
}

fn without_trail_bytes(bytes: &[u8], encoding: &'static Encoding) -> impl Iterator<Item = u8> {
    bytes.iter().scan(false, move |after_lead, &byte| {
        let is_trail = *after_lead && byte >= b'@';
        let is_katakana = encoding == SHIFT_JIS && (0xa0..0xe0).contains(&byte);
        *after_lead = !*after_lead && byte > 0x80 && !is_katakana;
        Some(if is_trail { 0xff } else { byte })
    })
}

/// An escape sequence shifts out of ASCII, and another, or a line end, shifts back.
fn without_shifted_bytes(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().enumerate().scan(false, |is_shifted, (at, &byte)| {
        if !byte.is_ascii_graphic() {
            *is_shifted = matches!(bytes[at..], [0x1b, b'$', ..] | [0x1b, b'(', b'I', ..]);
        }
        Some(if *is_shifted { 0xff } else { byte })
    })
}

/// A counter of line ends, each of which is LF, CRLF or CR, up to ever later indexes.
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
        let mut ends = count_line_ends(passed) + usize::from(matches!(last, b'\n' | b'\r'));
        ends -= usize::from(self.after_cr && passed[0] == b'\n');
        *self = Self { lines: self.lines + ends as u64, after_cr: last == b'\r', position };
    }
}

/// Those before the last unit. Short sums of bytes let the compiler use vector instructions.
fn count_line_ends(units: &[u8]) -> usize {
    let count = |(units, next): (&[u8], &[u8])| {
        let ends = |(&unit, &next): (&u8, &u8)| {
            u8::from((unit == b'\n') | (unit == b'\r') & (next != b'\n'))
        };
        usize::from(units.iter().zip(next).map(ends).sum::<u8>())
    };
    units.chunks(224).zip(units[1..].chunks(224)).map(count).sum()
}
