//! What a splitter finds in a record.

use std::ops::Range;

use crate::record::{Fault, FaultKind, Field, Span};

/// The kind of row that a frame turned out to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Row {
    Record,
    /// Blank, or a repeat of the header.
    Skipped,
    /// Another header than the one in force.
    Header,
}

/// The fields of one record, as places in its text. Reused from record to record.
#[derive(Debug, Default)]
pub struct Fields {
    pub(super) slots: Vec<FieldSlot>,
    /// Holds the fields whose text is not in the record as it stands.
    pub(super) rewritten: String,
    /// A JSON object's keys, each a JSON string, one after another.
    pub(super) keys: String,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum FieldSlot {
    Absent,
    Text(Span),
    Rewritten(Span),
    Json(Span),
}

impl Fields {
    #[inline(always)]
    pub fn get<'a>(&'a self, index: usize, record: &'a str) -> Field<'a> {
        match self.slots.get(index) {
            Some(FieldSlot::Text(span)) => Field::Text(&record[span.range()]),
            Some(FieldSlot::Rewritten(span)) => Field::Text(&self.rewritten[span.range()]),
            Some(FieldSlot::Json(span)) => Field::Json(&record[span.range()]),
            Some(FieldSlot::Absent) | None => Field::Absent,
        }
    }

    pub fn span(&self, index: usize) -> Option<Span> {
        match self.slots.get(index)? {
            FieldSlot::Text(span) | FieldSlot::Json(span) => Some(*span),
            FieldSlot::Absent | FieldSlot::Rewritten(_) => None,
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
        (0..self.slots.len()).map(text).collect()
    }

    /// Adds the field that has been written to `rewritten` from `start` on.
    #[inline]
    pub(super) fn push_rewritten(&mut self, start: usize) {
        self.slots.push(FieldSlot::Rewritten(Span::new(start, self.rewritten.len())));
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.rewritten.clear();
        self.keys.clear();
    }

    #[inline]
    pub(super) fn push_text(&mut self, range: Range<usize>) {
        self.slots.push(FieldSlot::Text(Span::new(range.start, range.end)));
    }
}
