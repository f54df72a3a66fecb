//! The one sequential pass over a file: it reads, checksums and frames.

use bytes::{Bytes, BytesMut};

use super::cutter::{Block, Cutter, account, advance};
use super::holes::HoleFinder;
use crate::format::{CodeUnits, Compression, Detected, Frame, FrameKind, Input, MAX_FRAME_BYTES};
use crate::reader::ReadError;
use crate::reader::unwrap::{Content, Part};
use crate::record::{Bookmark, Cursor, Span};

const SMALLEST_BLOCK_BYTES: usize = 4 << 10;
const HEAD_BYTES: usize = 64 << 10;
/// How much of a record that is too large is kept for its dead letter.
const KEPT_BYTES: usize = 1 << 20;

/// A reader that cuts the content after a bookmark into blocks.
pub struct BlockReader {
    content: Content,
    buffer: BytesMut,
    bookmark: Bookmark,
    /// What follows the content's end.
    input: Input,
    at_end: bool,
    is_cut_short: bool,
    is_done: bool,
    /// How much to frame at once. Short records reach `max_frames` in less than a whole block.
    window: usize,
    block_bytes: usize,
    holes: Option<HoleFinder>,
    /// The offset at which the content was cut off for a hole.
    hole: Option<u64>,
    /// Held back until the records before it are out.
    failure: Option<ReadError>,
}

impl BlockReader {
    pub fn new(
        content: Content,
        bookmark: Bookmark,
        input: Input,
        block_bytes: usize,
        holes_from: Option<u64>,
    ) -> Self {
        let block_bytes = block_bytes.max(SMALLEST_BLOCK_BYTES);
        let holes_from = holes_from.filter(|_| !content.is_compressed());
        Self {
            holes: holes_from.map(|from| HoleFinder::new(from, content.offset())),
            hole: None,
            block_bytes,
            content,
            buffer: BytesMut::new(),
            bookmark,
            input,
            at_end: false,
            is_cut_short: false,
            is_done: false,
            window: block_bytes,
            failure: None,
        }
    }

    pub fn bookmark(&self) -> Bookmark {
        self.bookmark
    }

    /// Whether nothing is left but the beginning of a record, if that.
    pub fn is_done(&self) -> bool {
        self.is_done && self.failure.is_none()
    }

    pub fn is_compressed(&self) -> bool {
        self.content.is_compressed()
    }

    pub fn is_package(&self) -> bool {
        self.content.is_package()
    }

    pub fn part(&self) -> Option<&Part> {
        self.content.part().map(|(part, _)| part)
    }

    /// At the end: moves to the start of a package's next part, if there is one.
    pub fn next_part(&mut self) -> Result<bool, ReadError> {
        if !self.content.is_package() {
            return Ok(false);
        }
        // What is in no record, such as NULs at the end, lies before the next part all the same.
        let rest = self.buffer.split();
        if !self.content.next_part()? {
            return Ok(false);
        }
        account(&mut self.bookmark, &rest);
        let (part, start) = self.content.part().expect("a part has begun");
        let label_bytes = part.label().len();
        self.bookmark.cursor = Cursor { offset: start.offset, ..Cursor::default() };
        self.bookmark.part = Some(start);
        (self.at_end, self.is_done) = (false, false);
        self.fill(label_bytes)?;
        let Bookmark { fingerprint, without_names, .. } = self.bookmark;
        self.pass_over(label_bytes);
        if label_bytes > 0 {
            self.bookmark.without_names = without_names.or(Some(fingerprint.content()));
        }
        Ok(true)
    }

    pub fn hole(&self) -> Option<u64> {
        self.hole
    }

    /// Whether the content ends in the middle of a record or of an archive's member.
    pub fn has_leftover(&self) -> bool {
        self.content.offset() > self.bookmark.fingerprint.length || self.is_cut_short
    }

    /// All of the content, once `find_start` has reached its end and found nothing.
    pub fn head(&self) -> &[u8] {
        &self.buffer
    }

    /// Shows `detect` ever more of the head until it decides, and moves to the first record.
    pub fn find_start(
        &mut self,
        skips_nuls: bool,
        detect: impl Fn(&[u8], Input) -> Result<Option<Detected>, String>,
    ) -> Result<Option<Detected>, ReadError> {
        let (start, mut wanted) = (self.bookmark, HEAD_BYTES);
        loop {
            self.fill(wanted)?;
            let nuls = self.buffer.iter().take_while(|&&byte| byte == 0).count();
            if skips_nuls && nuls > 1 {
                self.pass_over(nuls);
                continue;
            }
            let may_be_archive =
                self.buffer_input() != Input::Sealed && Compression::may_follow(&self.buffer);
            if !may_be_archive
                && let Some(detected) =
                    detect(&self.buffer, self.buffer_input()).map_err(ReadError::Unreadable)?
            {
                self.pass_over(detected.cursor.offset as usize);
                self.bookmark.cursor =
                    Cursor { offset: self.bookmark.cursor.offset, ..detected.cursor };
                return Ok(Some(detected));
            }
            if self.at_end {
                // A sealed file with no record is accounted for, but is looked at anew if it grows.
                account(&mut self.bookmark, &self.buffer);
                self.bookmark = if self.buffer_input() == Input::Sealed {
                    Bookmark { cursor: start.cursor, ..self.bookmark }
                } else {
                    start
                };
                self.is_done = true;
                return self.failure.take().map_or(Ok(None), Err);
            }
            if self.buffer.len() >= MAX_FRAME_BYTES {
                return Err(ReadError::Unreadable(format!(
                    "the first row does not end within {} MiB, which is the limit",
                    MAX_FRAME_BYTES >> 20
                )));
            }
            wanted *= 4;
        }
    }

    pub fn next(&mut self, cutter: &mut Cutter) -> Result<Option<Block>, ReadError> {
        let mut wanted = self.window;
        while !self.is_done {
            self.fill(wanted)?;
            let shown = &self.buffer[..wanted.min(self.buffer.len())];
            let shows_all = shown.len() == self.buffer.len();
            let input = if shows_all { self.buffer_input() } else { Input::Growing };
            let (mut block, covered) = cutter.cut(shown, self.bookmark, input);
            let (is_last, is_full) =
                (self.at_end && shows_all, block.frames.len() >= cutter.max_frames);
            self.is_done = is_last && !is_full && input != Input::Stalled;
            let consumed = (block.end.cursor.offset - block.start.cursor.offset) as usize;
            if block.end == block.start {
                if shown.len() >= MAX_FRAME_BYTES {
                    return self.overflow(cutter);
                }
                self.is_done = is_last;
                wanted *= 4;
                continue;
            }
            self.window = if is_full { consumed } else { self.window + self.window / 16 }
                .clamp(SMALLEST_BLOCK_BYTES, self.block_bytes);
            // Only the record that the reading began with has been waited for.
            if self.input == Input::Stalled {
                self.input = Input::Growing;
            }
            let with_leftover =
                (covered > consumed).then(|| Bytes::copy_from_slice(&self.buffer[..covered]));
            let records = self.buffer.split_to(consumed).freeze();
            block.bytes = with_leftover.unwrap_or(records);
            block.end.restart = self.content.restart_before(block.end.cursor.offset);
            self.bookmark = block.end;
            cutter.discount(&mut block);
            return Ok(Some(block));
        }
        self.failure.take().map_or(Ok(None), Err)
    }

    fn buffer_input(&self) -> Input {
        match self.at_end && self.failure.is_none() {
            true => self.input,
            false if self.buffer.len() >= MAX_FRAME_BYTES => Input::Stalled,
            false => Input::Growing,
        }
    }

    fn fill(&mut self, wanted: usize) -> Result<(), ReadError> {
        let (mut filled, wanted) = (self.buffer.len(), wanted.min(MAX_FRAME_BYTES));
        if self.at_end || filled >= wanted {
            return Ok(());
        }
        let seen = filled;
        self.buffer
            .resize(filled + self.content.remaining().min((wanted - filled) as u64) as usize, 0);
        while filled < self.buffer.len() && !self.at_end {
            match self.content.read(&mut self.buffer[filled..]) {
                Ok(0) => self.at_end = true,
                Ok(count) => filled += count,
                Err(ReadError::CutShort(_)) if self.input != Input::Sealed => {
                    (self.at_end, self.is_cut_short) = (true, true)
                }
                Err(error @ (ReadError::CutShort(_) | ReadError::Unreadable(_))) => {
                    (self.at_end, self.failure) = (true, Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        self.buffer.truncate(filled);
        self.at_end |= self.content.remaining() == 0 && filled < MAX_FRAME_BYTES;
        self.stop_at_hole(seen);
        Ok(())
    }

    /// Makes a hole the end of the content for now. The buffer's first `seen` bytes have none.
    fn stop_at_hole(&mut self, seen: usize) {
        let offset = self.content.offset() - self.buffer.len() as u64;
        let holes = self.holes.as_mut();
        if let Some(index) = holes.and_then(|holes| holes.find(&self.buffer, offset, seen)) {
            self.buffer.truncate(index);
            self.hole = Some(offset + index as u64);
            self.at_end = true;
            self.input = Input::Growing;
        }
    }

    /// Moves past bytes that hold no record.
    fn pass_over(&mut self, count: usize) {
        account(&mut self.bookmark, &self.buffer.split_to(count));
        self.bookmark.cursor.offset += count as u64;
    }

    /// Follows a record that fills the whole buffer to its end, keeping only its beginning.
    fn overflow(&mut self, cutter: &mut Cutter) -> Result<Option<Block>, ReadError> {
        let start = self.bookmark;
        if self.buffer.iter().all(|&byte| byte == 0) {
            self.pass_over(self.buffer.len());
            return Ok(Some(Block { start, end: self.bookmark, ..Block::default() }));
        }
        let bytes = Bytes::copy_from_slice(&self.buffer[..KEPT_BYTES]);
        let width = CodeUnits::width_in(cutter.encoding);
        let mut overflow =
            cutter.framer.overflow(&CodeUnits::of(&self.buffer, cutter.encoding).bytes);
        let mut found = None;
        let record_end = loop {
            let units = CodeUnits::of(&self.buffer, cutter.encoding);
            let (end, next) = found.unwrap_or((units.bytes.len(), units.bytes.len()));
            let record_end = self.bookmark.cursor.offset + (end * width) as u64;
            advance(&mut self.bookmark, &self.buffer, &units, 0..next);
            let _ = self.buffer.split_to(next * width);
            if found.is_some() || self.at_end {
                break record_end;
            }
            self.fill(self.block_bytes)?;
            found = overflow.find_end(&CodeUnits::of(&self.buffer, cutter.encoding).bytes);
        };
        if found.is_some() {
            self.bookmark.restart = self.content.restart_before(self.bookmark.cursor.offset);
        } else if self.buffer_input() == Input::Sealed {
            (self.bookmark.cursor, self.is_done) = (start.cursor, true);
        } else {
            (self.bookmark, self.is_done) = (start, true);
            return self.failure.take().map_or(Ok(None), Err);
        }
        let frame = Frame { span: Span::new(0, KEPT_BYTES / width), kind: FrameKind::TooLarge };
        let frames = Vec::from_iter((record_end > start.fingerprint.length).then_some(frame));
        Ok(Some(Block {
            bytes,
            frames,
            skipped: 0,
            start,
            end: self.bookmark,
            after_frames: self.bookmark,
            overflow: Some(record_end - start.cursor.offset),
        }))
    }
}
