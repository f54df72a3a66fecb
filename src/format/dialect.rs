//! How a delimited table is written.

use serde::{Deserialize, Serialize};

use crate::record::is_default;

/// The dialect and the header of a delimited file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// In a sheet: how many columns stand before the table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub first_column: usize,
}

/// The characters that separate, quote and escape fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub(super) fn new(dialect: Dialect, header: Option<String>, width: usize) -> Self {
        Self { dialect, header, width, ragged: false, has_directives: false, first_column: 0 }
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
