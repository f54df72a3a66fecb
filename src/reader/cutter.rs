//! Cuts a buffer into a block of whole records, and moves the bookmark past them.

use crate::format::{Frame, FrameKind, Framer, Input, LineCounter, Units};
use crate::record::Bookmark;
use bytes::Bytes;
use encoding_rs::Encoding;

/// Whole records, with the bookmarks before and after them. Neither bookmark has counts.
#[derive(Debug, Default)]
pub struct Block {
    pub bytes: Bytes,
    pub frames: Vec<Frame>,
    pub skipped: u64,
    pub start: Bookmark,
    pub end: Bookmark,
    /// The true length of the only frame, if that is too large.
    pub overflow: Option<u64>,
}

pub struct Cutter {
    pub framer: Framer,
    pub encoding: &'static Encoding,
    /// Bounds what a block of tiny records can grow to when it is converted.
    pub most_frames: usize,
}

impl Cutter {
    /// Frames `bytes`, which begin at `start`. Gives a block without its bytes, and their length.
    pub fn cut(&mut self, bytes: &[u8], start: Bookmark, input: Input) -> (Block, usize) {
        let units = Units::of(bytes, self.encoding);
        let framed = self.framer.frame(&units.bytes, &start.cursor, input, self.most_frames);
        let consumed = framed.consumed * units.width;
        let mut end = start;
        advance(&mut end, bytes, &units, framed.consumed);
        end.cursor.nesting = framed.nesting;
        let is_unterminated =
            framed.frames.last().is_some_and(|last| last.span.range().end > framed.consumed);
        // Space that was reserved with NULs may be written later, and must not look like a change.
        let takes_rest = input == Input::Sealed
            && framed.frames.len() < self.most_frames
            && bytes[consumed..].iter().any(|&byte| byte != 0);
        let covered = if is_unterminated || takes_rest { bytes.len() } else { consumed };
        account(&mut end, &bytes[consumed..covered]);
        (
            Block {
                frames: framed.frames,
                skipped: framed.skipped,
                start,
                end,
                ..Block::default()
            },
            covered,
        )
    }

    /// Leaves out what an earlier reading accounted for.
    pub fn discount(&self, block: &mut Block) {
        let width = Units::width_in(self.encoding);
        let accounted = block.start.fingerprint.length.saturating_sub(block.start.cursor.offset)
            as usize
            / width;
        let old = block.frames.partition_point(|frame| frame.span.range().end <= accounted);
        block.frames.drain(..old);
        if let Some(first) =
            block.frames.first_mut().filter(|first| first.span.range().start < accounted)
        {
            first.kind = FrameKind::Split;
        }
    }

    /// The part of `block` before its frame at `index`.
    pub fn cut_before(&mut self, block: &Block, index: usize) -> Block {
        let width = Units::width_in(self.encoding);
        let Some(last) = index.checked_sub(1) else {
            return Block { start: block.start, end: block.start, ..Block::default() };
        };
        let bytes = block.bytes.slice(..block.frames[index].span.range().start * width);
        let (mut part, _) = self.cut(&bytes, block.start, Input::Sealed);
        (part.bytes, part.frames) = (bytes, block.frames[..=last].to_vec());
        part
    }
}

/// Moves the cursor, which is at the start of `bytes`, past `count` of their `units`.
pub fn advance(bookmark: &mut Bookmark, bytes: &[u8], units: &Units, count: usize) {
    account(bookmark, &bytes[..count * units.width]);
    let cursor = &mut bookmark.cursor;
    let mut counter = LineCounter::new(cursor.lines, cursor.after_cr);
    counter.advance(&units.bytes, count);
    (cursor.lines, cursor.after_cr) = (counter.lines, counter.after_cr);
    cursor.offset += (count * units.width) as u64;
}

/// Extends the fingerprint over `bytes`, which start at the cursor.
pub fn account(bookmark: &mut Bookmark, bytes: &[u8]) {
    let known = bookmark.fingerprint.length - bookmark.cursor.offset;
    bookmark.fingerprint.update(bytes.get(known as usize..).unwrap_or_default());
}
