//! Finds a file's layout from its name and its first bytes.

mod dialect;
mod header;
mod kind;
mod names;
mod notation;
mod titles;

use encoding_rs::{Encoding, UTF_8};

use self::kind::{extension, format_type, refuse_binary};
use super::{Format, FormatType, Input, Layout, LineCounter, Shape, Units};
use crate::record::Cursor;
use crate::schema::{Inferred, Notation, Schema};

/// The beginning of a decompressed file, and what else helps to understand it.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    pub path: &'a str,
    pub bytes: &'a [u8],
    pub input: Input,
    pub format: &'a Format,
    pub schema: &'a Schema,
    pub inferred: &'a [Inferred],
    /// The layout of the file that had this name before. A writer whose file is truncated under
    /// it does not write its header again.
    pub predecessor: Option<&'a Layout>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Detected {
    pub layout: Layout,
    /// Where the records begin.
    pub cursor: Cursor,
    /// Rows before them, other than the header.
    pub skipped: u64,
}

/// Gives nothing while the head is too short to tell, and a reason if the file cannot be read.
pub fn detect(head: Head) -> Result<Option<Detected>, String> {
    if head.input != Input::Sealed
        && [&b"\xef\xbb"[..], b"\xff", b"\xfe"].iter().any(|mark| mark.starts_with(head.bytes))
    {
        return Ok(None);
    }
    let (encoding, mark_bytes) =
        Encoding::for_bom(head.bytes).unwrap_or((head.format.encoding.unwrap_or(UTF_8), 0));
    let body = &head.bytes[mark_bytes..];
    let units = Units::of(body, encoding);
    if head.format.record_bytes.is_none() {
        refuse_binary(head.bytes, &units.bytes)?;
    }
    let text = Text { raw: body, units: &units, encoding };
    let skip_rows = head.format.skip_rows.unwrap_or(0);
    let Some(start) = skip_lines(&units.bytes, skip_rows) else {
        // Records of a fixed size have no line ends, so all would be skipped as one line.
        let has_records = head.format.record_bytes.is_some_and(|bytes| body.len() > bytes);
        if has_records && head.input == Input::Sealed {
            return Err("format.skip_rows counts lines, and the file has too few line ends; to \
                        skip a record of format.record_bytes, match it with format.trailer"
                .into());
        }
        return Ok(None);
    };
    let Some(kind) = format_type(&head, &units.bytes[start..]) else { return Ok(None) };

    let (mut records_start, mut skipped, mut notation) =
        (start, skip_rows as u64, Notation::default());
    let shape = match kind {
        FormatType::Csv => {
            let Some(found) = header::find_table(&head, &text, start)? else { return Ok(None) };
            (records_start, notation) = (found.records_start, found.notation);
            skipped += found.skipped;
            Shape::Csv(found.table)
        }
        FormatType::Jsonl => Shape::Jsonl,
        FormatType::Json => Shape::Json,
        FormatType::Fixed => Shape::Fixed,
        FormatType::Lines => Shape::Lines,
    };
    let mut counter = LineCounter::new(0, false);
    counter.advance(&units.bytes, records_start);
    let offset = (mark_bytes + records_start * units.width) as u64;
    let cursor =
        Cursor { offset, lines: counter.lines, after_cr: counter.after_cr, ..Cursor::default() };
    Ok(Some(Detected {
        layout: Layout { encoding, has_mark: mark_bytes > 0, notation, shape }.under(head.format),
        cursor,
        skipped,
    }))
}

/// Whether a file's name says which format it has.
pub fn names_format(path: &str) -> bool {
    extension(path).is_some()
}

/// A head without its byte-order mark.
struct Text<'a> {
    raw: &'a [u8],
    units: &'a Units<'a>,
    encoding: &'static Encoding,
}

/// The position after `count` line ends.
fn skip_lines(units: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |start, _| {
        let end = start + memchr::memchr2(b'\n', b'\r', &units[start..])?;
        Some(end + 1 + usize::from(units[end..].starts_with(b"\r\n")))
    })
}
