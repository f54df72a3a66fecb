//! A file's layout is detected once, and stored with the file's position.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::formats::container::ContainerLog;
use super::formats::csv::CsvSplitter;
use super::formats::{excel, excel_letter};
use super::settings::FileSettings;
use super::{Container, Decoder, Format, FormatType, Framer, Shape, Table, decode, encode};
use crate::record::{Fault, is_default};
use crate::schema::{Notation, Schema};

/// A description of how one file is written.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub encoding: &'static Encoding,
    /// A byte-order mark named the encoding, which is surer than any setting.
    #[serde(default, rename = "has_mark", skip_serializing_if = "is_default")]
    pub has_bom: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notation: Notation,
    /// A CR that no LF follows is then data.
    #[serde(default, rename = "lf", skip_serializing_if = "is_default")]
    pub ends_lines_with_lf: bool,
    /// The columns in which this file has contradicted the inferred order of day and month.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mixed_dates: Vec<String>,
    /// The shape is then that of the program's own lines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub container: Option<Container>,
    #[serde(flatten)]
    pub shape: Shape,
}

impl Layout {
    pub fn new(encoding: &'static Encoding, shape: Shape) -> Self {
        Self {
            encoding,
            has_bom: false,
            notation: Notation::default(),
            ends_lines_with_lf: false,
            mixed_dates: Vec::new(),
            container: None,
            shape,
        }
    }

    /// This layout, for the rows after another header.
    pub fn with_header(&self, header: String) -> Self {
        let mut layout = self.clone();
        if let Some(table) = layout.shape.table_mut() {
            table.header = Some(header);
            table.width = count_names(table);
        }
        layout
    }

    /// This layout, except where the settings say otherwise. They may have been corrected since.
    pub fn under(&self, format: &Format) -> Self {
        let mut layout = self.clone();
        layout.encoding = format
            .encoding
            .filter(|_| !self.has_bom && !self.is_converted())
            .unwrap_or(self.encoding);
        if self.container == Some(Container::Docker) {
            layout.encoding = encoding_rs::UTF_8;
        }
        layout.notation.decimal = format.decimal.unwrap_or(self.notation.decimal);
        layout.notation.thousands = format.thousands;
        if let Shape::Csv(Table { dialect, ragged, .. }) = &mut layout.shape {
            *ragged = format.ragged.unwrap_or(*ragged);
            dialect.delimiter = format.delimiter.as_ref().unwrap_or(&dialect.delimiter).clone();
            dialect.quote = format.quote.map_or(dialect.quote, |quote| quote.map(char::from));
            dialect.escape = format.escape.map_or(dialect.escape, |escape| escape.map(char::from));
        }
        layout.reread_header(self);
        layout
    }

    /// A header that was read with the wrong encoding or delimiter gave the wrong columns.
    fn reread_header(&mut self, before: &Self) {
        let (Shape::Csv(table), Some(old)) = (&mut self.shape, before.table()) else { return };
        let Some(header) = &mut table.header else { return };
        if self.encoding != before.encoding
            && let Some(bytes) = encode(header, before.encoding)
            && let Some(text) = decode(&bytes, self.encoding)
        {
            *header = text.into();
        }
        if table.dialect != old.dialect {
            table.width = count_names(table);
        }
    }

    pub fn decoder(&self, format: &Format, schema: &Schema) -> Box<dyn Decoder> {
        let file = self.file_settings(format, schema);
        match self.container {
            Some(container) => Box::new(ContainerLog::new(container, &self.shape, file)),
            None => self.shape.decoder(file),
        }
    }

    pub fn framer(&self, format: &Format, schema: &Schema) -> Framer {
        self.decoder(format, schema).framer(self.file_settings(format, schema))
    }

    fn file_settings<'a>(&self, format: &'a Format, schema: &'a Schema) -> FileSettings<'a> {
        let Self { encoding, ends_lines_with_lf, .. } = *self;
        FileSettings { format, schema, encoding, ends_lines_with_lf }
    }

    /// Whether each record is a JSON object.
    pub fn is_json(&self) -> bool {
        matches!(self.shape, Shape::Json | Shape::Jsonl | Shape::Parquet | Shape::Avro | Shape::Xml)
    }

    pub fn is_converted(&self) -> bool {
        FormatType::from(&self.shape).is_converted()
    }

    pub fn table(&self) -> Option<&Table> {
        if let Shape::Csv(table) | Shape::Excel(table) = &self.shape { Some(table) } else { None }
    }

    /// Nothing unless `record` is a trailer. Then the count in it, if it has one.
    #[inline]
    pub fn trailer_count(&self, format: &Format, record: &str) -> Option<Option<u64>> {
        match &self.shape {
            Shape::Excel(table) => excel::trailer_count(table, format, record),
            _ => format.trailer_count(record).filter(|_| !self.is_converted()),
        }
    }

    /// What a dead letter holds of a record, if not its text. The spans of `faults` then refer to that.
    pub fn record_for_letter(&self, record: &str, faults: &mut [Fault]) -> Option<String> {
        let Shape::Excel(table) = &self.shape else { return None };
        excel_letter::to_object(table, record, faults)
    }

    /// The reverse of `record_for_letter`.
    pub fn record_from_letter(&self, text: String) -> Result<String, Fault> {
        let Shape::Excel(table) = &self.shape else { return Ok(text) };
        excel_letter::to_lines(table, &text)
    }
}

fn count_names(table: &Table) -> usize {
    let names =
        CsvSplitter::new(table.dialect.clone()).texts(table.header.as_deref().unwrap_or_default());
    // A delimiter at its end does not make a column.
    names.len() - usize::from(matches!(&names[..], [_, .., last] if last.is_empty()))
}
