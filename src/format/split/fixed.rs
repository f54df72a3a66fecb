//! Fixed-width records.

use std::ops::Range;

use encoding_rs::Encoding;

use super::Fields;
use crate::format::{Format, WidthUnit, decode};
use crate::record::{Fault, FaultKind};

const CUT_CHARACTER: &str =
    "a field ends inside a character; check format.width_unit and format.encoding";

/// A splitter for fields at fixed places.
#[derive(Debug)]
pub struct FixedSplitter {
    extents: Vec<Range<usize>>,
    encoding: &'static Encoding,
    counts_bytes: bool,
    record_bytes: Option<usize>,
    /// Where each character of the current record starts, and then its length.
    boundaries: Vec<usize>,
}

impl FixedSplitter {
    pub fn new(extents: Vec<Range<usize>>, encoding: &'static Encoding, format: &Format) -> Self {
        let counts_bytes = format.width_unit == WidthUnit::Bytes || format.record_bytes.is_some();
        let record_bytes = format.record_bytes;
        Self { extents, encoding, counts_bytes, record_bytes, boundaries: Vec::new() }
    }

    pub fn split(&mut self, record: &str, raw: &[u8], fields: &mut Fields) -> Result<(), Fault> {
        if let Some(expected) = self.record_bytes.filter(|&expected| expected != raw.len()) {
            let message = format!("expected a record of {expected} bytes, found {}", raw.len());
            return Err(Fault::new(FaultKind::FieldCount, message));
        }
        // Editors trim the padding at the end of a line, so a field may be short or missing.
        let within =
            |extent: &Range<usize>, length: usize| extent.start.min(length)..extent.end.min(length);
        if record.len() == raw.len() && record.is_ascii() {
            self.extents
                .iter()
                .for_each(|extent| push_trimmed(record, within(extent, record.len()), fields));
        } else if self.counts_bytes {
            for extent in &self.extents {
                let text = decode(&raw[within(extent, raw.len())], self.encoding)
                    .ok_or_else(|| Fault::new(FaultKind::InvalidEncoding, CUT_CHARACTER))?;
                let start = fields.rewritten.len();
                fields.rewritten.push_str(text.trim_matches(is_padding));
                fields.push_rewritten(start);
            }
        } else {
            self.boundaries.clear();
            self.boundaries.extend(record.char_indices().map(|(at, _)| at).chain([record.len()]));
            for extent in &self.extents {
                let Range { start, end } = within(extent, self.boundaries.len() - 1);
                push_trimmed(record, self.boundaries[start]..self.boundaries[end], fields);
            }
        }
        Ok(())
    }
}

fn is_padding(character: char) -> bool {
    matches!(character, ' ' | '\0')
}

#[inline]
fn push_trimmed(record: &str, range: Range<usize>, fields: &mut Fields) {
    let bytes = &record.as_bytes()[range.clone()];
    let is_text = |&byte: &u8| !is_padding(byte.into());
    let end = bytes.iter().rposition(is_text).map_or(0, |last| last + 1);
    let start = bytes.iter().position(is_text).unwrap_or(0);
    fields.push_text(range.start + start..range.start + end);
}
