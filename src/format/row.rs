//! What a decoder finds in a record.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;

use crate::record::{Fault, FaultKind, Field, Span};

/// The fields of one record, as ranges of its text. One `Row` serves all records of a block.
#[derive(Debug, Default)]
pub struct Row {
    pub(super) cells: Vec<Cell>,
    /// Holds the fields whose text is not in the record as it stands.
    pub(super) rewritten: String,
    /// A JSON object's keys, each a JSON string, one after another.
    pub(super) keys: String,
}

/// The place that holds one field's text.
#[derive(Debug, Clone, Copy)]
pub(super) enum Cell {
    Absent,
    Text(Span),
    Rewritten(Span),
    Json(Span),
    RewrittenJson(Span),
    Number(Span),
    Temporal(Span),
    Error(Span),
}

impl Row {
    #[inline(always)]
    pub fn get<'a>(&'a self, index: usize, record: &'a str) -> Field<'a> {
        match self.cells.get(index) {
            Some(Cell::Text(span)) => Field::Text(&record[span.range()]),
            Some(Cell::Rewritten(span)) => Field::Text(&self.rewritten[span.range()]),
            Some(Cell::Json(span)) => Field::Json(&record[span.range()]),
            Some(Cell::RewrittenJson(span)) => Field::Json(&self.rewritten[span.range()]),
            Some(Cell::Number(span)) => Field::Number(&record[span.range()]),
            Some(Cell::Temporal(span)) => Field::Temporal(&record[span.range()]),
            Some(Cell::Error(span)) => Field::Error(&record[span.range()]),
            Some(Cell::Absent) | None => Field::Absent,
        }
    }

    pub fn span(&self, index: usize) -> Option<Span> {
        match self.cells.get(index)? {
            Cell::Text(span)
            | Cell::Json(span)
            | Cell::Number(span)
            | Cell::Temporal(span)
            | Cell::Error(span) => Some(*span),
            Cell::Absent | Cell::Rewritten(_) | Cell::RewrittenJson(_) => None,
        }
    }

    /// The same for all JSON objects that have the same keys in the same order.
    pub fn signature(&self) -> &str {
        &self.keys
    }

    pub fn keys(&self) -> Result<Vec<Cow<'_, str>>, Fault> {
        if !self.keys.contains('\\') {
            let mut keys = Vec::with_capacity(self.cells.len());
            let quotes = self.keys.bytes().positions(|byte| byte == b'"').tuples();
            keys.extend(quotes.map(|(start, end)| Cow::Borrowed(&self.keys[start + 1..end])));
            return Ok(keys);
        }
        let keys =
            serde_json::Deserializer::from_str(&self.keys).into_iter().collect::<Result<_, _>>();
        keys.map_err(|error| {
            Fault::new(FaultKind::InvalidJson, format!("a key is not valid: {error}"))
        })
    }

    #[inline]
    pub(super) fn text<'a>(&'a self, index: usize, record: &'a str) -> &'a str {
        self.get(index, record).written()
    }

    pub(super) fn texts(&self, record: &str) -> Vec<String> {
        (0..self.cells.len()).map(|index| self.text(index, record).trim().into()).collect()
    }

    /// Adds the field that has been written to `rewritten` from `start` on.
    #[inline]
    pub(super) fn push_rewritten(&mut self, start: usize) {
        self.cells.push(Cell::Rewritten(Span::new(start, self.rewritten.len())));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.cells.clear();
        self.rewritten.clear();
        self.keys.clear();
    }

    #[inline]
    pub(super) fn push_text(&mut self, range: Range<usize>) {
        self.cells.push(Cell::Text(Span::new(range.start, range.end)));
    }

    /// `part` is a slice of `record`.
    #[inline]
    pub(super) fn push_part(&mut self, part: Option<&str>, record: &str) {
        self.cells.push(part.map_or(Cell::Absent, |part| Cell::Text(span_in(record, part))));
    }

    /// `json` is a slice of `record`.
    #[inline]
    pub(super) fn push_json_part(&mut self, json: &str, record: &str) {
        self.cells.push(Cell::Json(span_in(record, json)));
    }

    pub(super) fn push_copy(&mut self, text: &str) {
        let start = self.rewritten.len();
        self.rewritten.push_str(text);
        self.push_rewritten(start);
    }

    pub(super) fn push_json_copy(&mut self, json: &str) {
        let start = self.rewritten.len();
        self.rewritten.push_str(json);
        self.cells.push(Cell::RewrittenJson(Span::new(start, self.rewritten.len())));
    }
}

#[inline]
fn span_in(record: &str, part: &str) -> Span {
    let start = part.as_ptr().addr() - record.as_ptr().addr();
    Span::new(start, start + part.len())
}

/// Adds `name` to the `keys` of a row.
pub(super) fn json_key(name: &str, keys: &mut String) {
    if name.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        keys.push_str(&serde_json::Value::from(name).to_string());
    } else {
        keys.extend(["\"", name, "\""]);
    }
}
