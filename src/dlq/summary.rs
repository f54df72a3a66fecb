//! Dead letters counted by pipeline, kind and column.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;

use super::Letter;
use crate::record::{Fault, FaultGroups, Origin};

/// A pipeline and a kind. The kind is text, since a later release may have written it.
type Key = (Arc<str>, Arc<str>);

/// Counts of dead letters. The one sample of a group is the path, line and message of its first.
#[derive(Debug, Default)]
pub struct LetterSummary(FaultGroups<(String, u64, String), { usize::MAX }, Key>);

/// One group of a `LetterSummary`, as it is printed.
#[derive(Serialize)]
pub struct SummaryRow<'a> {
    pub pipeline: &'a str,
    pub kind: &'a str,
    pub column: Option<&'a str>,
    pub count: u64,
    pub path: &'a str,
    pub line: u64,
    pub message: &'a str,
}

impl LetterSummary {
    pub fn add_letter(&mut self, pipeline: &Arc<str>, letter: &Letter, reason: &str) {
        let key = (pipeline.clone(), letter.kind.clone());
        self.add(key, &letter.column, (&letter.path, letter.line, reason));
    }

    pub(super) fn add_fault(&mut self, origin: &Origin, line: u64, fault: &Fault) {
        let key = (origin.pipeline.clone(), <&str>::from(fault.kind).into());
        self.add(key, &fault.column, (&origin.path, line, &fault.message));
    }

    fn add(&mut self, key: Key, column: &Option<Arc<str>>, (path, line, text): (&str, u64, &str)) {
        let samples = self.0.add(key, column, 1);
        if samples.is_empty() {
            samples.push((path.into(), line, text.into()));
        }
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|group| group.count).sum()
    }

    /// The largest group comes first.
    pub fn rows(&self) -> Vec<SummaryRow<'_>> {
        let mut rows = Vec::from_iter(self.0.iter().map(|group| {
            let ((pipeline, kind), (path, line, message)) = (&group.kind, &group.samples[0]);
            let column = group.column.as_deref();
            SummaryRow { pipeline, kind, column, count: group.count, path, line: *line, message }
        }));
        rows.sort_by_key(|row| (Reverse(row.count), row.pipeline, row.kind, row.column));
        rows
    }
}
