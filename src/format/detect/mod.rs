//! Finds a file's layout from its name and its first bytes.
//!
//! Each decision is taken in one order:
//!
//! 1. What is configured holds.
//! 2. What the pipeline has seen counts.
//! 3. The file's own evidence decides, if it is strong.
//! 4. Otherwise a growing file is waited for. A complete one fails if it is unlike the pipeline's
//!    other files, and is else read in the likeliest way, with a `Guess` that says so.

mod delimiter;
mod directives;
mod extension;
mod foreign;
mod json;
mod kind;
mod look;
mod names;
mod notation;
mod quoting;
mod sample;
mod table;
mod titles;
mod units;
mod vocabulary;

use encoding_rs::{Encoding, UTF_8};

pub(super) use self::extension::last_extension;
use super::{CodeUnits, Format, FormatMemory, Guess, Input, Layout, LineCounter, Shape};
use crate::record::Cursor;
use crate::schema::{Inferred, Notation, Schema};

/// The beginning of a decompressed file, and what else helps to understand it.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    pub path: &'a str,
    pub bytes: &'a [u8],
    pub input: Input,
    /// Records may be held back until more rows show what the file is.
    pub may_wait: bool,
    pub format: &'a Format,
    pub schema: &'a Schema,
    pub inferred: &'a [Inferred],
    pub memory: &'a FormatMemory,
    /// The layout of the file that had this name before. A writer whose file is truncated under
    /// it does not write its header again.
    pub predecessor: Option<&'a Layout>,
}

impl Head<'_> {
    fn awaits_rows(&self) -> bool {
        self.may_wait && self.input == Input::Growing
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Detected {
    pub layout: Layout,
    /// Where the records begin.
    pub cursor: Cursor,
    /// Rows before them, other than the row of names.
    pub skipped: u64,
    /// What the pipeline should remember of the file.
    pub observed: FormatMemory,
}

/// Why there is no layout.
enum Undetected {
    /// The head is too short to tell, or holds no record.
    NotYet,
    /// The only row is taken for a header, and has no line end.
    OnlyHeader(Vec<Guess>),
    Refused(String),
}

impl<T: Into<String>> From<T> for Undetected {
    fn from(reason: T) -> Self {
        Self::Refused(reason.into())
    }
}

/// A head without its byte-order mark.
struct Text<'a> {
    raw: &'a [u8],
    units: &'a CodeUnits<'a>,
    encoding: &'static Encoding,
    /// In code units: the end of what `format.skip_rows` skips.
    start: usize,
}

impl Text<'_> {
    fn content(&self) -> &[u8] {
        &self.units.bytes[self.start..]
    }

    /// The first lines that are not blank, trimmed. The last may be cut short.
    fn lines(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let lines = self.content().split(|unit| b"\r\n".contains(unit)).map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty()).take(sample::MAX_ROWS)
    }
}

/// How the text of a file is made up.
struct Found {
    shape: Shape,
    notation: Notation,
    ends_lines_with_lf: bool,
    /// In code units.
    records_start: usize,
    skipped: u64,
    guesses: Vec<Guess>,
    /// A guess that no record bears out must not become what the pipeline expects.
    is_worth_remembering: bool,
}

/// Gives nothing while the head is too short to tell, and a reason if the file cannot be read.
/// `say` is given each decision that could be wrong.
pub fn detect(head: Head, say: impl Fn(&Guess)) -> Result<Option<Detected>, String> {
    let (detected, guesses) = match find_layout(&head) {
        Ok((detected, guesses)) => (Some(detected), guesses),
        Err(Undetected::NotYet) => (None, Vec::new()),
        Err(Undetected::OnlyHeader(guesses)) => (None, guesses),
        Err(Undetected::Refused(reason)) => return Err(reason),
    };
    guesses.iter().for_each(say);
    Ok(detected)
}

fn find_layout(head: &Head) -> Result<(Detected, Vec<Guess>), Undetected> {
    if head.input != Input::Sealed
        && [&b"\xef\xbb"[..], b"\xff", b"\xfe"].iter().any(|mark| mark.starts_with(head.bytes))
    {
        return Err(Undetected::NotYet);
    }
    let (encoding, mark_bytes) =
        Encoding::for_bom(head.bytes).unwrap_or((head.format.encoding.unwrap_or(UTF_8), 0));
    let body = &head.bytes[mark_bytes..];
    let units = CodeUnits::of(body, encoding);
    if head.format.record_bytes.is_none() {
        foreign::refuse_binary(head.bytes, &units.bytes)?;
    }
    let skip_rows = head.format.skip_rows.unwrap_or(0);
    let Some(start) = skip_lines(&units.bytes, skip_rows) else {
        // Records of a fixed size have no line ends, so all would be skipped as one line.
        let has_records = head.format.record_bytes.is_some_and(|bytes| body.len() > bytes);
        if has_records && head.input == Input::Sealed {
            return Err("format.skip_rows counts lines, and the file has too few line ends; to \
                        skip a record of format.record_bytes, match it with format.trailer"
                .into());
        }
        return Err(Undetected::NotYet);
    };
    let found = kind::find(head, &Text { raw: body, units: &units, encoding, start })?;

    let mut counter = LineCounter::new(0, false);
    counter.advance(&units.bytes, found.records_start);
    let offset = (mark_bytes + found.records_start * units.width) as u64;
    let cursor =
        Cursor { offset, lines: counter.lines, after_cr: counter.after_cr, ..Cursor::default() };
    let layout = Layout {
        has_mark: mark_bytes > 0,
        notation: found.notation,
        ends_lines_with_lf: found.ends_lines_with_lf,
        ..Layout::new(encoding, found.shape)
    };
    let layout = layout.under(head.format);
    let observed = found.is_worth_remembering.then(|| FormatMemory::of(head.path, &layout));
    let skipped = skip_rows as u64 + found.skipped;
    Ok((
        Detected { layout, cursor, skipped, observed: observed.unwrap_or_default() },
        found.guesses,
    ))
}

/// Whether a file's name says which format it has.
pub fn names_format(path: &str) -> bool {
    extension::format_extension(path).is_some()
}

/// The position after `count` line ends.
fn skip_lines(units: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |start, _| {
        let end = start + memchr::memchr2(b'\n', b'\r', &units[start..])?;
        Some(end + 1 + usize::from(units[end..].starts_with(b"\r\n")))
    })
}

/// Whether the line end at the start of `rest` is LF or CRLF, or there is none yet.
fn is_lf(head: &Head, rest: &[u8]) -> Result<bool, Undetected> {
    match rest {
        [b'\r'] if head.awaits_rows() => Err(Undetected::NotYet),
        [b'\r', b'\n', ..] => Ok(true),
        [b'\r', ..] => Ok(false),
        _ => Ok(true),
    }
}
