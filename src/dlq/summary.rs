//! Dead letters counted by kind and column.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::Letter;
use crate::record::{Fault, Origin};

/// A pipeline, a kind and a column.
type Key = (Arc<str>, Arc<str>, Option<Arc<str>>);

#[derive(Debug, Default)]
pub struct Summary {
    groups: HashMap<Key, Group>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Group {
    pub pipeline: Arc<str>,
    pub kind: Arc<str>,
    pub column: Option<Arc<str>>,
    pub count: u64,
    /// This and what follows are of the first letter, as an example.
    pub path: String,
    pub line: u64,
    pub message: String,
}

impl Summary {
    pub fn add_letter(&mut self, pipeline: &Arc<str>, letter: &Letter) {
        self.add_with_reason(pipeline, letter, &letter.message);
    }

    pub(super) fn add_with_reason(&mut self, pipeline: &Arc<str>, letter: &Letter, reason: &str) {
        let key = (pipeline.clone(), letter.kind.clone(), letter.column.clone());
        self.add(key, &letter.path, letter.line, reason);
    }

    pub(super) fn add_fault(&mut self, origin: &Origin, line: u64, fault: &Fault) {
        let key = (origin.pipeline.clone(), <&str>::from(fault.kind).into(), fault.column.clone());
        self.add(key, &origin.path, line, &fault.message);
    }

    fn add(&mut self, key: Key, path: &str, line: u64, message: &str) {
        let group = self.groups.entry(key).or_insert_with_key(|key| {
            let (pipeline, kind, column) = key.clone();
            let (path, message) = (path.into(), message.into());
            Group { pipeline, kind, column, count: 0, path, line, message }
        });
        group.count += 1;
    }

    pub fn total(&self) -> u64 {
        self.groups.values().map(|group| group.count).sum()
    }

    /// The largest first.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups.sort_by_key(|(key, group)| (Reverse(group.count), *key));
        groups.into_iter().map(|(_, group)| group).collect()
    }
}
