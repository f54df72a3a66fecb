//! What a framer is given, and what it finds.

use crate::record::{Nesting, Span};

/// No record is kept in memory beyond this.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// The state of a file's end: what may follow the bytes that a framer is given.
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

/// The place of one record in a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    /// In code units, without the line end. In a container's log, it can overlap later frames.
    pub span: Span,
    pub kind: FrameKind,
}

/// The state of a frame: a whole record, or what is wrong with it.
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
    pub(super) fn push(&mut self, start: usize, end: usize, kind: FrameKind) {
        self.after_frames = (self.consumed, self.nesting);
        self.frames.push(Frame { span: Span::new(start, end), kind });
    }
}
