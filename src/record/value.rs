//! A field before it meets its column, and after.

/// A field as its format found it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field<'a> {
    Absent,
    /// Text with its quoting removed.
    Text(&'a str),
    /// A valid JSON value, as it was written.
    Json(&'a str),
    /// A workbook's number, in JSON's syntax whatever the notation of its text cells.
    Number(&'a str),
    /// A workbook's date or time, in ISO 8601 whatever the column's format.
    Temporal(&'a str),
    /// What a workbook's cell has in place of a value, such as `#DIV/0!`. It fits no column.
    Error(&'a str),
}

impl<'a> Field<'a> {
    #[inline]
    pub fn written(self) -> &'a str {
        match self {
            Self::Absent => "",
            Self::Text(text)
            | Self::Json(text)
            | Self::Number(text)
            | Self::Temporal(text)
            | Self::Error(text) => text,
        }
    }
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
    /// The same value, with its text moved to wherever `copy` puts it.
    #[inline]
    pub fn map_text<'b>(self, copy: impl FnOnce(&str) -> &'b str) -> Value<'b> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(truth) => Value::Boolean(truth),
            Self::Number(text) => Value::Number(copy(text)),
            Self::Temporal(text) => Value::Temporal(copy(text)),
            Self::Text(text) => Value::Text(copy(text)),
            Self::Json(text) => Value::Json(copy(text)),
        }
    }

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
