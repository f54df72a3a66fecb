//! Fixed-width records.

use std::ops::Range;

use encoding_rs::Encoding;

use crate::format::settings::FileSettings;
use crate::format::{Decoder, Framer, Row, RowKind, WidthUnit, decode};
use crate::record::{Fault, FaultKind};

const CUT_CHARACTER: &str =
    "a field ends inside a character; check format.width_unit and format.encoding";

/// The decoder of `format.type = "fixed"`.
pub struct Fixed {
    names: Vec<String>,
    extents: Vec<Range<usize>>,
    encoding: &'static Encoding,
    counts_bytes: bool,
    record_bytes: Option<usize>,
    /// Where each character of the current record starts, and then its length.
    boundaries: Vec<usize>,
}

impl Fixed {
    pub fn new(FileSettings { format, schema, encoding, .. }: FileSettings) -> Self {
        let columns = schema.columns.iter();
        let (names, extents) = columns
            .filter_map(|column| Some((column.name_in_file().to_owned(), column.extent.clone()?)))
            .unzip();
        let counts_bytes = format.width_unit == WidthUnit::Bytes || format.record_bytes.is_some();
        let record_bytes = format.record_bytes;
        Self { names, extents, encoding, counts_bytes, record_bytes, boundaries: Vec::new() }
    }
}

impl Decoder for Fixed {
    fn field_names(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn framer(&self, file: FileSettings) -> Framer {
        match self.record_bytes {
            Some(bytes) => Framer::for_size(bytes),
            None => Framer::for_lines(None, file),
        }
    }

    fn decode(&mut self, record: &str, raw: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        if let Some(expected) = self.record_bytes.filter(|&expected| expected != raw.len()) {
            let message = format!("expected a record of {expected} bytes, found {}", raw.len());
            return Err(Fault::new(FaultKind::FieldCount, message));
        }
        // Editors trim the padding at the end of a line, so a field may be short or missing.
        let within =
            |extent: &Range<usize>, length: usize| extent.start.min(length)..extent.end.min(length);
        if record.len() == raw.len() && record.is_ascii() {
            for extent in &self.extents {
                push_trimmed(record, within(extent, record.len()), row);
            }
        } else if self.counts_bytes {
            for extent in &self.extents {
                let text = decode(&raw[within(extent, raw.len())], self.encoding)
                    .ok_or_else(|| Fault::new(FaultKind::InvalidEncoding, CUT_CHARACTER))?;
                let start = row.rewritten.len();
                row.rewritten.push_str(text.trim_matches(is_padding));
                row.push_rewritten(start);
            }
        } else {
            self.boundaries.clear();
            self.boundaries.extend(record.char_indices().map(|(at, _)| at).chain([record.len()]));
            for extent in &self.extents {
                let Range { start, end } = within(extent, self.boundaries.len() - 1);
                push_trimmed(record, self.boundaries[start]..self.boundaries[end], row);
            }
        }
        Ok(RowKind::Record)
    }
}

fn is_padding(character: char) -> bool {
    matches!(character, ' ' | '\0')
}

#[inline]
fn push_trimmed(record: &str, range: Range<usize>, row: &mut Row) {
    let bytes = &record.as_bytes()[range.clone()];
    let is_text = |&byte: &u8| !is_padding(byte.into());
    let end = bytes.iter().rposition(is_text).map_or(0, |last| last + 1);
    let start = bytes.iter().position(is_text).unwrap_or(0);
    row.push_text(range.start + start..range.start + end);
}
