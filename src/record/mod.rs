//! The words that all other modules share. Depends on none of them.

mod batch;
mod bookmark;
mod fault;
mod fingerprint;
mod origin;

pub use batch::{Batch, Counts, Message, Reject, Span, USUAL_TOPIC_BYTES, room_within};
pub use bookmark::{Bookmark, Cursor, Nesting, Restart};
pub use fault::{Fault, FaultKind, KindCounts, printable, quote, steers_terminal};
pub use fingerprint::Fingerprint;
pub use origin::{Fact, FileId, Origin, Place};

/// A field as its format found it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field<'a> {
    Absent,
    /// Text with its quoting removed.
    Text(&'a str),
    /// A valid JSON value, as it was written.
    Json(&'a str),
}

/// A field that fits its column. Values stay text, so that no digit is ever lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    /// In JSON's number syntax.
    Number(&'a str),
    /// A date, time or timestamp in ISO 8601.
    Temporal(&'a str),
    Text(&'a str),
    /// Valid JSON on one line.
    Json(&'a str),
}

impl<'a> Value<'a> {
    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::Null => None,
            Self::Boolean(truth) => Some(if truth { "true" } else { "false" }),
            Self::Number(text) | Self::Temporal(text) | Self::Text(text) | Self::Json(text) => {
                Some(text)
            }
        }
    }
}

/// Bytes that can be read at any offset: a file, an object, or a copy of a stream.
pub trait ReadAt: Send + Sync {
    /// Reads some bytes, or none at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<usize>;

    /// Whether bytes that were read can still change, so that a reader must look back.
    fn is_mutable(&self) -> bool {
        false
    }

    /// Says that bytes from this offset on may be read twice, for a source where that is dear.
    fn expect_rereads(&self, _from: u64) {}

    /// Fills `buffer` as far as the bytes reach, and returns how far that is.
    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<usize> {
        std::io::Read::read(&mut self.get(offset as usize..).unwrap_or_default(), buffer)
    }
}

/// Lets serde leave out a field that has its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
