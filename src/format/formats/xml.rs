//! The fields of an XML record, which reaches the reader as a line of JSON.

use super::json::Json;
use crate::format::row::{Cell, Row};
use crate::format::settings::FileSettings;
use crate::format::{Decoder, Framer, RowKind};
use crate::record::{Fault, Span};
use crate::schema::json;

/// XML has no types, so its strings are text, as the fields of CSV are.
#[derive(Default)]
pub struct Xml {
    unquoted: String,
}

impl Decoder for Xml {
    fn field_names(&self) -> Option<&[String]> {
        None
    }

    fn decode(&mut self, text: &str, raw: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        let kind = Json::Rows.decode(text, raw, row)?;
        let has_escapes = memchr::memchr(b'\\', text.as_bytes()).is_some();
        for cell in &mut row.cells {
            let Cell::Json(span) = *cell else { continue };
            let (range, value) = (span.range(), &text[span.range()]);
            if !value.starts_with('"') {
                continue;
            }
            *cell = if has_escapes && value.contains('\\') {
                let start = row.rewritten.len();
                row.rewritten.push_str(json::text(value, &mut self.unquoted));
                Cell::Rewritten(Span::new(start, row.rewritten.len()))
            } else {
                Cell::Text(Span::new(range.start + 1, range.end - 1))
            };
        }
        Ok(kind)
    }

    fn framer(&self, file: FileSettings) -> Framer {
        Json::Rows.framer(file)
    }
}
