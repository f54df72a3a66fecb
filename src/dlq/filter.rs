//! Which dead letters a command is about.

use std::sync::Arc;

use jiff::Timestamp;

use super::Letter;
use crate::record::FaultKind;
use crate::source::PathPattern;

/// A filter of dead letters. A letter must match one entry of each list that is not empty.
#[derive(Debug, Clone, Default)]
pub struct LetterFilter {
    pub ids: Vec<String>,
    pub kinds: Vec<FaultKind>,
    pub columns: Vec<String>,
    pub paths: Vec<PathPattern>,
    pub since: Option<Timestamp>,
}

impl LetterFilter {
    /// Only an open letter passes. Of one with several faults, any may be the one that matches.
    pub fn admits(&self, letter: &Letter) -> bool {
        let has_fault = |kind: &str, column: &Option<Arc<str>>| {
            let is_named =
                |name: &String| column.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name));
            allows(&self.kinds, |wanted| <&str>::from(wanted) == kind)
                && allows(&self.columns, is_named)
        };
        let is_recent = |since| letter.time.parse().is_ok_and(|time: Timestamp| time >= since);
        letter.is_open
            && allows(&self.ids, |id| *id == letter.id)
            && (has_fault(&letter.kind, &letter.column)
                || letter.faults.iter().any(|fault| has_fault(&fault.kind, &fault.column)))
            && allows(&self.paths, |pattern| pattern.matches(&letter.path))
            && self.since.is_none_or(is_recent)
    }
}

fn allows<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}
