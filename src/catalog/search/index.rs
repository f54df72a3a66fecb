//! What the search knows of one pipeline: the positions and the history of this node.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use itertools::Itertools;
use memchr::memmem::Finder;

use super::history_index::HistoryIndex;
use super::{Found, MAX_FOUND};
use crate::catalog::{ListedFile, history};
use crate::pipeline::Pipeline;
use crate::progress::ProgressState;
use crate::record::FileId;

pub struct Index {
    pipeline: Arc<Pipeline>,
    pub positions: ProgressState,
    pub history: HistoryIndex,
    /// Why the last attempt to catch up failed.
    pub error: Option<String>,
}

impl Index {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        let positions = pipeline.empty_state_here();
        Self { pipeline, positions, history: HistoryIndex::default(), error: None }
    }

    pub fn search(&self, text: &str) -> io::Result<Found> {
        let text = text.to_lowercase();
        let text = Finder::new(&text);
        let matches = |path: &str| text.find(path.to_lowercase().as_bytes()).is_some();
        let state = &self.positions;
        let has_position = |id: FileId| state.files.values().any(|files| files.contains_key(&id));

        let is_replaced = |id| has_position(id) || state.rewound.contains(&id);
        let earliest = history::earliest_time(&self.pipeline);
        let (entries, mut total) = self.history.search(&text, earliest, is_replaced)?;
        let mut newest = Vec::from_iter(entries.into_iter().map(ListedFile::of_entry));

        for (scope, files) in &state.files {
            let found = files
                .iter()
                .filter(|(id, position)| !state.rewound.contains(id) && matches(position.path()))
                .map(|(_, position)| position.unpack())
                .inspect(|_| total += 1)
                .k_largest_by_key(MAX_FOUND, |found| found.arrived.unwrap_or(found.modified));
            newest.extend(found.map(|position| ListedFile::of_position(scope, &position)));
        }

        newest.sort_by_key(|file| Reverse((file.arrival(), file.row.loaded)));
        newest.truncate(MAX_FOUND);
        Ok(Found { newest, total })
    }
}
