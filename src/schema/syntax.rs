//! The types of values, and how a file writes text and null.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::number::Notation;
use crate::record::Value;

/// The type of a column.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Type {
    String,
    Integer,
    Number,
    Decimal,
    Boolean,
    Date,
    Time,
    Timestamp,
    Json,
}

/// The way in which one file writes its values.
#[derive(Debug, Clone, Default)]
pub struct ValueSyntax {
    pub notation: Notation,
    pub null_values: Option<Arc<[String]>>,
    pub trim: bool,
    /// A spreadsheet may have written it.
    pub is_table: bool,
    pub is_comma_separated: bool,
    /// Its dates and times may be in ISO 8601, whatever format the pipeline's text files have.
    pub has_iso_times: bool,
    /// A field may be text in one record, and an object or an array in the next.
    pub is_xml: bool,
}

impl ValueSyntax {
    /// For values that are written as they are published. No text means null.
    pub fn exact() -> Self {
        Self { notation: Notation::JSON, null_values: Some([].into()), ..Self::default() }
    }

    /// Whether trimmed `text` means null in a column that is not text.
    pub fn is_null(&self, text: &str) -> bool {
        const SPELLINGS: [&str; 7] = ["NA", "N/A", "#N/A", "NULL", "None", "NaN", "\\N"];
        match &self.null_values {
            Some(spellings) => spellings.iter().any(|spelling| spelling == text),
            None => {
                text.chars().all(stands_for_nothing)
                    || SPELLINGS.iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
            }
        }
    }

    /// Whether `null_values` is set, and has `text`.
    #[inline]
    pub(super) fn lists_as_null(&self, text: &str) -> bool {
        self.null_values.is_some() && self.is_null(text)
    }

    /// `text` trimmed, unless it means null in a column that is not text.
    #[inline]
    pub(super) fn unless_null<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = trim(text);
        // No usual spelling of null ends in a digit.
        let is_plain =
            self.null_values.is_none() && text.ends_with(|last: char| last.is_ascii_digit());
        (is_plain || !text.is_empty() && !self.is_null(text)).then_some(text)
    }

    /// `="00123"` is how a table keeps a spreadsheet from taking a code for a number.
    #[inline]
    pub(super) fn without_formula<'a>(&self, text: &'a str) -> &'a str {
        let inner = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
        inner.filter(|inner| self.is_table && !inner.contains('"')).unwrap_or(text)
    }

    #[inline]
    pub(super) fn text<'a>(&self, text: &'a str) -> Value<'a> {
        let text = self.without_formula(if self.trim { text.trim() } else { text });
        let is_null = if self.null_values.is_some() { self.is_null(text) } else { text.is_empty() };
        if is_null { Value::Null } else { Value::Text(text) }
    }
}

/// Tables show a missing value with dashes, dots and the like. `+` and `<` say something.
fn stands_for_nothing(c: char) -> bool {
    c.is_ascii_punctuation() && !"+<>=!$%&@^~".contains(c) || "–—…".contains(c)
}

/// Nearly all text has nothing to trim, which two bytes show.
#[inline(always)]
pub(super) fn trim(text: &str) -> &str {
    let is_bare = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if is_bare(text.as_bytes().first()) && is_bare(text.as_bytes().last()) {
        text
    } else {
        text.trim()
    }
}
