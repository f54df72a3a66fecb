//! Cuts a buffer into a block of whole records, and moves the bookmark past them.

use std::ops::Range;

use bytes::Bytes;
use encoding_rs::Encoding;

use crate::format::{CodeUnits, Frame, FrameKind, Framer, Input, LineCounter};
use crate::record::{Bookmark, Span};

/// Whole records, with the bookmarks before and after them. The two differ only in their cursors,
/// fingerprints and restart points.
#[derive(Debug, Default)]
pub struct Block {
    pub bytes: Bytes,
    pub frames: Vec<Frame>,
    pub skipped: u64,
    pub start: Bookmark,
    pub end: Bookmark,
    /// Between the last frame and whatever else the block ends with, such as brackets or comments.
    pub after_frames: Bookmark,
    /// The true length of the only frame, if that is too large.
    pub overflow: Option<u64>,
}

impl Block {
    /// The indexes of the frames that no earlier frame overlaps.
    fn boundaries(&self) -> impl Iterator<Item = usize> {
        let mut end = 0;
        self.frames.iter().enumerate().filter_map(move |(index, frame)| {
            let is_boundary = frame.span.range().start >= end;
            end = end.max(frame.span.range().end);
            is_boundary.then_some(index)
        })
    }
}

/// A format's framer, with the arithmetic that moves a bookmark past its frames.
pub struct Cutter {
    pub framer: Framer,
    pub encoding: &'static Encoding,
    /// Bounds what a block of tiny records can grow to when it is converted.
    pub max_frames: usize,
}

impl Cutter {
    /// Frames `bytes`, which begin at `start`. Gives a block without its bytes, and their length.
    pub fn cut(&mut self, bytes: &[u8], start: Bookmark, input: Input) -> (Block, usize) {
        let units = CodeUnits::of(bytes, self.encoding);
        let framed = self.framer.frame(&units.bytes, &start.cursor, input, self.max_frames);
        let consumed = framed.consumed * units.width;
        let (frames_end, nesting) = framed.after_frames;
        let mut after_frames = start;
        advance(&mut after_frames, bytes, &units, 0..frames_end);
        after_frames.cursor.nesting = nesting;
        let mut end = after_frames;
        advance(&mut end, bytes, &units, frames_end..framed.consumed);
        end.cursor.nesting = framed.nesting;
        let is_unterminated =
            framed.frames.last().is_some_and(|last| last.span.range().end > framed.consumed);
        // Space that was reserved with NULs may be written later, and must not look like a change.
        let takes_rest = input == Input::Sealed
            && framed.frames.len() < self.max_frames
            && bytes[consumed..].iter().any(|&byte| byte != 0);
        let covered = if is_unterminated || takes_rest { bytes.len() } else { consumed };
        account(&mut end, &bytes[consumed..covered]);
        let after_frames = if is_unterminated { end } else { after_frames };
        let (frames, skipped) = (framed.frames, framed.skipped);
        (Block { frames, skipped, start, end, after_frames, ..Block::default() }, covered)
    }

    /// Leaves out what an earlier reading accounted for.
    pub fn discount(&self, block: &mut Block) {
        // A reading that found no frame may have taken a lone row for a header.
        if !block.start.has_records() && block.start.announced.is_none() {
            return;
        }
        let width = CodeUnits::width_in(self.encoding);
        let accounted = block.start.fingerprint.length.saturating_sub(block.start.cursor.offset)
            as usize
            / width;
        if accounted == 0 {
            return;
        }
        block.frames.retain(|frame| frame.span.range().end > accounted);
        for frame in block.frames.iter_mut().filter(|frame| frame.span.range().start < accounted) {
            frame.kind = FrameKind::Split;
        }
    }

    /// The part of `block` before its frame at `index`, and before any frames that overlap it.
    pub fn cut_before(&mut self, block: &Block, index: usize) -> Block {
        let index = block.boundaries().take_while(|&at| at <= index).last().unwrap_or(0);
        let width = CodeUnits::width_in(self.encoding);
        let Some(last) = index.checked_sub(1) else {
            return Block { start: block.start, end: block.start, ..Block::default() };
        };
        let bytes = block.bytes.slice(..block.frames[index].span.range().start * width);
        let (mut part, _) = self.cut(&bytes, block.start, Input::Sealed);
        (part.bytes, part.frames) = (bytes, block.frames[..=last].to_vec());
        part
    }

    /// Parts `block` before its frame at `index`, which is not the first.
    pub fn split(&mut self, block: &Block, index: usize) -> [Block; 2] {
        let first = self.cut_before(block, index);
        let length = (first.end.cursor.offset - block.start.cursor.offset) as usize;
        let units = length / CodeUnits::width_in(self.encoding);
        let moved = |&Frame { span, kind }: &Frame| Frame {
            span: Span::new(span.range().start - units, span.range().end - units),
            kind,
        };
        let rest = Block {
            bytes: block.bytes.slice(length..),
            frames: block.frames[index..].iter().map(moved).collect(),
            skipped: block.skipped.saturating_sub(first.skipped),
            start: first.end,
            ..*block
        };
        [first, rest]
    }

    /// The bookmark after the frame of `block` at `index`, and after any that overlap it.
    pub fn after_frame(&mut self, block: &Block, index: usize) -> Bookmark {
        if index + 1 == block.frames.len() {
            return block.after_frames;
        }
        let next = block.boundaries().find(|&at| at > index);
        next.map_or(block.after_frames, |next| self.cut_before(block, next).after_frames)
    }
}

/// Moves the cursor past a `range` of the `units` of `bytes`. It stands at that range's start.
pub fn advance(bookmark: &mut Bookmark, bytes: &[u8], units: &CodeUnits, range: Range<usize>) {
    let passed = &bytes[range.start * units.width..range.end * units.width];
    account(bookmark, passed);
    let cursor = &mut bookmark.cursor;
    let mut counter = LineCounter::new(cursor.lines, cursor.after_cr);
    counter.advance(&units.bytes[range.start..], range.len());
    cursor.lines = counter.lines;
    cursor.after_cr = counter.after_cr;
    cursor.offset += passed.len() as u64;
}

/// Extends the fingerprint over `bytes`, which start at the cursor.
pub fn account(bookmark: &mut Bookmark, bytes: &[u8]) {
    let known = bookmark.fingerprint.length - bookmark.cursor.offset;
    let new = bytes.get(known as usize..).unwrap_or_default();
    bookmark.fingerprint.update(new);
    if let Some(content) = &mut bookmark.without_names {
        content.append(new);
    }
}
