//! How one file is written. It is found once, and stored with the file's position.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::split::Csv;
use super::{Format, decode, encode};
use crate::record::is_default;
use crate::schema::Notation;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub encoding: &'static Encoding,
    /// A byte-order mark named the encoding, which is surer than any setting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_mark: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notation: Notation,
    /// A CR that no LF follows is then data.
    #[serde(default, rename = "lf", skip_serializing_if = "is_default")]
    pub ends_lines_with_lf: bool,
    /// The columns in which this file has contradicted the inferred order of day and month.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mixed_dates: Vec<String>,
    #[serde(flatten)]
    pub shape: Shape,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Shape {
    Csv(Table),
    Jsonl,
    Json,
    Fixed,
    Lines,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table {
    #[serde(flatten)]
    pub dialect: Dialect,
    /// The header row as it was written. Without one, columns go by position.
    pub header: Option<String>,
    /// Fields in a row.
    pub width: usize,
    /// A row may leave out its last fields.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ragged: bool,
    /// The header comes from `#Fields:` lines. Other lines with `#` are skipped, and `-` is null.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_directives: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: String,
    /// An ASCII character, like `escape`.
    pub quote: Option<char>,
    /// Inside quotes, makes the next character data. A doubled quote is understood either way.
    /// Without a quote, it works as in the text dumps of MySQL and PostgreSQL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub escape: Option<char>,
    /// Spaces may stand before a field and after a quote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub padded: bool,
}

impl Table {
    fn count_names(&mut self) {
        let names =
            Csv::new(self.dialect.clone()).texts(self.header.as_deref().unwrap_or_default());
        // A delimiter at its end does not make a column.
        let is_surplus = matches!(&names[..], [_, .., last] if last.is_empty());
        self.width = names.len() - usize::from(is_surplus);
    }
}

impl Dialect {
    /// The quote and the escape as bytes. Where there is none, it is 0xff, which UTF-8 never holds.
    pub(super) fn special_bytes(&self) -> [u8; 2] {
        [self.quote, self.escape].map(|special| special.map_or(0xff, |special| special as u8))
    }

    /// Whether a run of spaces is one delimiter.
    pub(super) fn is_spaced(&self) -> bool {
        self.padded && self.delimiter == " "
    }

    /// The first position from `at` that is not padding.
    #[inline]
    pub(super) fn skip_padding(&self, bytes: &[u8], at: usize) -> usize {
        if self.padded {
            at + bytes[at..].iter().take_while(|&&byte| byte == b' ').count()
        } else {
            at
        }
    }
}

impl Layout {
    pub fn new(encoding: &'static Encoding, shape: Shape) -> Self {
        Self {
            encoding,
            has_mark: false,
            notation: Notation::default(),
            ends_lines_with_lf: false,
            mixed_dates: Vec::new(),
            shape,
        }
    }

    /// This layout, for the rows after another header.
    pub fn with_header(&self, header: String) -> Self {
        let mut layout = self.clone();
        if let Shape::Csv(table) = &mut layout.shape {
            table.header = Some(header);
            table.count_names();
        }
        layout
    }

    /// This layout, except where the settings say otherwise. They may have been corrected since.
    pub fn under(&self, format: &Format) -> Self {
        let mut layout = self.clone();
        layout.encoding = format.encoding.filter(|_| !self.has_mark).unwrap_or(self.encoding);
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
            table.count_names();
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.shape, Shape::Json | Shape::Jsonl)
    }

    pub fn table(&self) -> Option<&Table> {
        if let Shape::Csv(table) = &self.shape { Some(table) } else { None }
    }
}
