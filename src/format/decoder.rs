//! What a format must be able to do.

use super::settings::FileSettings;
use super::{Framer, Row};
use crate::record::Fault;

/// The code that reads one format: it says where records end, and splits each into fields.
pub trait Decoder {
    /// The names of the fields of every record. `None` means that each record has its own names.
    fn field_names(&self) -> Option<&[String]>;

    /// Adds the fields of a record to `row`. `text` is not blank, and `raw` is its bytes.
    fn decode(&mut self, text: &str, raw: &[u8], row: &mut Row) -> Result<RowKind, Fault>;

    /// By default, each line is a record.
    fn framer(&self, file: FileSettings) -> Framer {
        Framer::for_lines(None, file)
    }

    /// The header that `text` holds, if it differs from the current one.
    fn new_header(&mut self, _text: &str) -> Option<String> {
        None
    }
}

/// What a decoder found a frame to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowKind {
    Record,
    /// A row of empty fields, or a repeat of the header.
    Skipped,
    /// A header that differs from the current one.
    Header,
}
