//! Finds where records begin and end. The result never depends on where the input was cut.

mod json;
mod lines;

use encoding_rs::Encoding;

use super::marks::Marks;
use super::{Dialect, Format, Layout, Shape};
use crate::record::{Cursor, Nesting, Span};

/// No record is kept in memory beyond this.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// What may follow the bytes that a framer is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// More. A record that is not complete is left for later.
    Growing,
    /// More, but the first record has taken too long or too much room: an open quote in it is
    /// taken to be stray, and it gets no further continuation lines.
    Stalled,
    /// Nothing.
    Sealed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    /// In code units, without the line end.
    pub span: Span,
    pub kind: FrameKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameKind {
    Record,
    BadQuoting,
    /// Its beginning was published as a last line, and then it grew.
    Split,
    /// Only its beginning was kept.
    TooLarge,
}

/// The outcome of one pass over a buffer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Framed {
    pub frames: Vec<Frame>,
    /// Rows that are not records.
    pub skipped: u64,
    /// Where the next pass starts. The last frame of sealed input may lie beyond it: without a
    /// terminator, it can still turn out to be the beginning of a longer one.
    pub consumed: usize,
    pub nesting: Nesting,
    /// `consumed` and `nesting` as they stood after the last frame.
    pub after_frames: (usize, Nesting),
}

impl Framed {
    /// `consumed` has moved past the frame already, unless the frame has no terminator.
    #[inline]
    fn push(&mut self, start: usize, end: usize, kind: FrameKind) {
        self.after_frames = (self.consumed, self.nesting);
        self.frames.push(Frame { span: Span::new(start, end), kind });
    }
}

#[derive(Debug)]
pub struct Framer {
    rule: Rule,
    marks: Marks,
}

#[derive(Debug)]
enum Rule {
    Lines(lines::Rules),
    Json(Vec<String>),
    Sized(usize),
}

impl Framer {
    pub fn new(layout: &Layout, format: &Format) -> Self {
        let rule = match (&layout.shape, format.record_bytes) {
            (Shape::Json, _) => Rule::Json(format.records.clone()),
            (Shape::Fixed, Some(bytes)) => Rule::Sized(bytes),
            _ => {
                let dialect = layout.table().map(|table| &table.dialect);
                return Self::for_rows(dialect, layout.encoding, layout.ends_lines_with_lf, format);
            }
        };
        Self { rule, marks: Marks::default() }
    }

    pub(super) fn for_rows(
        dialect: Option<&Dialect>,
        encoding: &'static Encoding,
        ends_lines_with_lf: bool,
        format: &Format,
    ) -> Self {
        Self {
            rule: Rule::Lines(lines::Rules::new(dialect, encoding, ends_lines_with_lf, format)),
            marks: Marks::default(),
        }
    }

    /// The same framer without vector instructions, to compare with.
    #[cfg(test)]
    pub fn scalar(self) -> Self {
        Self { marks: Marks::every_byte(), ..self }
    }

    /// Frames `units`, which begin at `cursor`, and stops after `most` frames.
    pub fn frame(&mut self, units: &[u8], cursor: &Cursor, input: Input, most: usize) -> Framed {
        let is_text = !matches!(self.rule, Rule::Sized(_));
        let units = if input == Input::Sealed && is_text { without_ctrl_z(units) } else { units };
        let mut framed = Framed { nesting: cursor.nesting, ..Framed::default() };
        match &self.rule {
            Rule::Lines(rules) => {
                framed.consumed = usize::from(cursor.after_cr && units.first() == Some(&b'\n'));
                rules.frame(units, input, most, &mut self.marks, &mut framed);
            }
            Rule::Json(path) => json::frame(path, units, input, most, &mut self.marks, &mut framed),
            Rule::Sized(size) => frame_sized(*size, units, input, most, &mut framed),
        }
        framed
    }

    /// Starts looking for the end of a record that is too large to keep, after its `beginning`.
    pub fn overflow(&self, beginning: &[u8]) -> Overflow {
        let mut overflow = match &self.rule {
            Rule::Json(_) => Overflow::Json(json::Skipper::default()),
            Rule::Lines(rules) if rules.ends_lines_with_lf => Overflow::Line([b'\n'; 2]),
            Rule::Lines(_) | Rule::Sized(_) => Overflow::Line([b'\n', b'\r']),
        };
        overflow.find_end(beginning);
        overflow
    }
}

/// Follows a record that is too large, piece by piece, in constant memory.
#[derive(Debug)]
pub enum Overflow {
    Json(json::Skipper),
    /// Either of these ends it.
    Line([u8; 2]),
}

impl Overflow {
    /// Where in this piece the record ends, and where the next pass starts.
    pub fn find_end(&mut self, units: &[u8]) -> Option<(usize, usize)> {
        match self {
            Self::Json(skipper) => skipper.find_end(units).map(|end| (end, end)),
            Self::Line([one, other]) => {
                memchr::memchr2(*one, *other, units).map(|end| (end, end + 1))
            }
        }
    }
}

fn without_ctrl_z(units: &[u8]) -> &[u8] {
    units.strip_suffix(b"\x1a").unwrap_or(units)
}

fn frame_sized(size: usize, units: &[u8], input: Input, most: usize, framed: &mut Framed) {
    for _ in 0..most.min(units.len() / size) {
        framed.consumed += size;
        framed.push(framed.consumed - size, framed.consumed, FrameKind::Record);
    }
    // Editors and transfers add a line end to a file that has none.
    let has_rest = !matches!(without_ctrl_z(&units[framed.consumed..]), b"" | b"\n" | b"\r\n");
    if input == Input::Sealed && has_rest && framed.frames.len() < most {
        framed.push(framed.consumed, units.len(), FrameKind::Record);
    }
}
