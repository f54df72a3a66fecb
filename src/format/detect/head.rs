//! What the steps of detection are given, and what they give back.

use encoding_rs::Encoding;

use crate::format::{CodeUnits, Format, FormatMemory, FormatType, Guess, Input, Layout, Shape};
use crate::schema::{Inferred, Schema};

/// The most rows or lines that are looked at.
pub const MAX_ROWS: usize = 200;

/// The beginning of a decompressed file, and what else helps to understand it.
#[derive(Debug, Clone, Copy)]
pub struct Head<'a> {
    pub path: &'a str,
    pub bytes: &'a [u8],
    pub input: Input,
    /// Records may be held back until more rows show what the file is.
    pub may_wait: bool,
    pub format_type: Option<FormatType>,
    /// It is set if the bytes are the rows of a file of this format, each as a line of JSON.
    pub rows: Option<FormatType>,
    pub format: &'a Format,
    pub schema: &'a Schema,
    pub inferred: &'a [Inferred],
    pub memory: &'a FormatMemory,
    /// The layout of the file that had this name before. A writer whose file is truncated under
    /// it does not write its header again.
    pub predecessor: Option<&'a Layout>,
}

impl Head<'_> {
    pub(super) fn awaits_rows(&self) -> bool {
        self.may_wait && self.input == Input::Growing
    }
}

/// A head without its byte-order mark.
pub struct HeadText<'a> {
    pub raw: &'a [u8],
    pub units: &'a CodeUnits<'a>,
    pub encoding: &'static Encoding,
    /// In code units: the end of what is skipped, by `format.skip_rows` or as a `sep=` line.
    pub start: usize,
}

impl HeadText<'_> {
    pub fn content(&self) -> &[u8] {
        &self.units.bytes[self.start..]
    }

    /// The first lines that are not blank, trimmed. The last may be cut short.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let lines = self.content().split(|unit| b"\r\n".contains(unit)).map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty()).take(MAX_ROWS)
    }
}

/// The reason why there is no layout.
pub enum Undetected {
    /// The head is too short to tell, or holds no record.
    NotYet,
    /// The only row is taken for a header, and has no line end.
    OnlyHeader(Vec<Guess>),
    Failed(String),
}

impl<T: Into<String>> From<T> for Undetected {
    fn from(reason: T) -> Self {
        Self::Failed(reason.into())
    }
}

/// The position after `count` line ends.
pub fn skip_lines(units: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |start, _| {
        let end = start + memchr::memchr2(b'\n', b'\r', &units[start..])?;
        Some(end + 1 + usize::from(units[end..].starts_with(b"\r\n")))
    })
}

/// Whether the line end at the start of `rest` is LF or CRLF, or there is none yet.
pub fn is_lf(head: &Head, rest: &[u8]) -> Result<bool, Undetected> {
    match rest {
        [b'\r'] if head.awaits_rows() => Err(Undetected::NotYet),
        [b'\r', b'\n', ..] => Ok(true),
        [b'\r', ..] => Ok(false),
        _ => Ok(true),
    }
}

/// The layout that a file's text suggests, before the settings are applied to it.
pub struct Proposal {
    pub layout: Layout,
    /// In code units.
    pub records_start: usize,
    pub skipped: u64,
    pub guesses: Vec<Guess>,
    /// A guess that no record confirms must not become what the pipeline expects.
    pub is_worth_remembering: bool,
}

impl Proposal {
    pub fn new(text: &HeadText, shape: Shape) -> Self {
        Self {
            layout: Layout::new(text.encoding, shape),
            records_start: text.start,
            skipped: 0,
            guesses: Vec::new(),
            is_worth_remembering: text.lines().next().is_some(),
        }
    }

    pub fn with(mut self, guess: Guess) -> Self {
        self.guesses.insert(0, guess);
        self
    }
}
