//! The thread's end of a package's content.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use anyhow::{anyhow, ensure};

use super::blob::Blob;
use crate::format::{FormatType, MAX_FRAME_BYTES, write_row_fault};
use crate::reader::ReadError;
use crate::record::{MAX_NESTING, ReadAt};

const CHUNK_BYTES: usize = 256 << 10;

/// One of the innermost files of a package.
#[derive(Debug, Clone)]
pub struct Part {
    pub place: [u32; MAX_NESTING],
    /// Its path within the archives around it. Nothing if there are none.
    pub member: Option<Arc<str>>,
    /// The name that says what format it has.
    pub name: Arc<str>,
    /// It is set if its text is the rows of a file of this format, each as a line of JSON.
    pub rows: Option<FormatType>,
    /// It was begun, and `format.members` has left it out since. Its rest is not read.
    pub is_left_out: bool,
}

impl Part {
    /// What stands before its text in the package's content.
    pub fn label(&self) -> String {
        self.member.as_ref().map(|member| format!("{member}\n")).unwrap_or_default()
    }
}

/// What the thread sends. One of the last two comes last, whatever happens.
pub enum Event {
    Part(Part),
    Bytes(Vec<u8>),
    /// The current part cannot be read to its end.
    PartFailed(ReadError),
    End(Result<(), ReadError>),
}

/// The sender of a package's content. Sending fails once nobody reads it.
pub struct Writer(pub SyncSender<Event>);

impl Writer {
    pub fn send(&self, event: Event) -> anyhow::Result<()> {
        self.0.send(event).map_err(|_| anyhow!("nobody reads the package"))
    }

    /// Sends the text from the offset `start` on.
    pub fn send_text(&self, text: &Blob, mut start: u64) -> anyhow::Result<()> {
        while start < text.size {
            let mut chunk = vec![0; (text.size - start).min(CHUNK_BYTES as u64) as usize];
            ensure!(text.fill_at(&mut chunk, start)? == chunk.len(), "it ends too early");
            start += chunk.len() as u64;
            self.send(Event::Bytes(chunk))?;
        }
        Ok(())
    }
}

/// The rows of one part. Row N is line N, and a reading resumes by that number.
pub struct RowWriter<'a> {
    writer: &'a Writer,
    /// A row is appended here as JSON without a line end, and then `end_row` is called.
    pub out: Vec<u8>,
    row_start: usize,
    rows_to_skip: u64,
    /// The size of the rows that were read before, less that of those that were written again.
    pub bytes_to_skip: i64,
}

impl<'a> RowWriter<'a> {
    pub fn new(writer: &'a Writer, rows_to_skip: u64) -> Self {
        Self { writer, out: Vec::new(), row_start: 0, rows_to_skip, bytes_to_skip: 0 }
    }

    /// Whether the next `count` rows were all read before. If so, they must not be written.
    pub fn skips(&mut self, count: u64) -> bool {
        self.rows_to_skip.checked_sub(count).map(|left| self.rows_to_skip = left).is_some()
    }

    /// For a reader that never calls `skips`: whether its rows differ in number or size from those
    /// that were read before. `is_last` says that it has no more.
    #[inline]
    pub fn has_other_rows(&self, is_last: bool) -> bool {
        match self.rows_to_skip {
            // A reading can stop far inside a row that is too large.
            0 => self.bytes_to_skip != 0 && self.bytes_to_skip < MAX_FRAME_BYTES as i64,
            _ => is_last,
        }
    }

    /// Whether the row so far is too large for a record. It becomes a dead letter however it goes on,
    /// so a reader need not add to it.
    #[inline]
    pub fn is_row_too_large(&self) -> bool {
        self.out.len() - self.row_start > MAX_FRAME_BYTES
    }

    #[inline]
    pub fn end_row(&mut self) -> anyhow::Result<()> {
        if self.skips(1) {
            self.bytes_to_skip -= (self.out.len() + 1 - self.row_start) as i64;
            self.out.truncate(self.row_start);
            return Ok(());
        }
        self.out.push(b'\n');
        self.row_start = self.out.len();
        if self.out.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Ends a row that is to be a bad record. `reason` must not quote a value.
    #[cold]
    pub fn end_bad_row(&mut self, column: &str, reason: &str) -> anyhow::Result<()> {
        write_row_fault(column, reason, &mut self.out);
        self.end_row()
    }

    /// Sends the rows that have ended.
    pub fn flush(&mut self) -> anyhow::Result<()> {
        self.out.truncate(std::mem::take(&mut self.row_start));
        let chunk =
            std::mem::replace(&mut self.out, Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8));
        self.writer.send(Event::Bytes(chunk))
    }
}
