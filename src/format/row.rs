//! What a decoder finds in a record.

use std::ops::Range;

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
}

impl Row {
    #[inline(always)]
    pub fn get<'a>(&'a self, index: usize, record: &'a str) -> Field<'a> {
        match self.cells.get(index) {
            Some(Cell::Text(span)) => Field::Text(&record[span.range()]),
            Some(Cell::Rewritten(span)) => Field::Text(&self.rewritten[span.range()]),
            Some(Cell::Json(span)) => Field::Json(&record[span.range()]),
            Some(Cell::Absent) | None => Field::Absent,
        }
    }

    pub fn span(&self, index: usize) -> Option<Span> {
        match self.cells.get(index)? {
            Cell::Text(span) | Cell::Json(span) => Some(*span),
            Cell::Absent | Cell::Rewritten(_) => None,
        }
    }

    /// The same for all JSON objects that have the same keys in the same order.
    pub fn signature(&self) -> &str {
        &self.keys
    }

    pub fn keys(&self) -> Result<Vec<String>, Fault> {
        let keys =
            serde_json::Deserializer::from_str(&self.keys).into_iter().collect::<Result<_, _>>();
        keys.map_err(|error| {
            Fault::new(FaultKind::InvalidJson, format!("a key is not valid: {error}"))
        })
    }

    pub(super) fn texts(&self, record: &str) -> Vec<String> {
        let text = |index| match self.get(index, record) {
            Field::Text(text) => text.trim().into(),
            Field::Absent | Field::Json(_) => String::new(),
        };
        (0..self.cells.len()).map(text).collect()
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
}
