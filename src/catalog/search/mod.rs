//! The status page's search for files.
//!
//! A pipeline costs nothing until it is first searched. Then a thread fills an index from its
//! topics, catches up before each search, and ends when nobody has searched for a while.

mod history_index;
mod index;
mod updater;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use self::updater::IndexHandle;
use super::ListedFile;
use crate::pipeline::Pipeline;

/// How many files an answer holds.
const MAX_FOUND: usize = 50;
/// Each index has a thread and connections. The one that was used longest ago gives way.
const MAX_INDEXES: usize = 16;

/// The pipelines of a daemon, with the indexes of those that were searched recently.
#[derive(Default)]
pub struct FileSearch(Mutex<Pipelines>);

#[derive(Default)]
struct Pipelines {
    by_name: BTreeMap<Arc<str>, Arc<Pipeline>>,
    /// The most recently used is first.
    indexes: VecDeque<(Arc<str>, IndexHandle)>,
}

impl FileSearch {
    /// Replaces a pipeline of the same name.
    pub fn add(&self, pipeline: Arc<Pipeline>) {
        self.remove(&pipeline.name);
        self.0.lock().expect("no holder panics").by_name.insert(pipeline.name.clone(), pipeline);
    }

    pub fn remove(&self, name: &str) {
        let mut pipelines = self.0.lock().expect("no holder panics");
        pipelines.by_name.remove(name);
        pipelines.indexes.retain(|(of, _)| **of != *name);
    }

    /// The newest files whose path holds `text` in any case. Nothing for an unknown pipeline.
    pub fn find(&self, name: &str, text: &str) -> Option<Value> {
        let (index, caught_up) = self.0.lock().expect("no holder panics").request_index(name)?;
        let is_complete = caught_up.wait();
        let index = index.lock().expect("no holder panics");
        let (found, error) = match index.search(text) {
            Ok(found) => (found, index.error.clone()),
            Err(error) => (Found::default(), Some(format!("cannot read the index: {error}"))),
        };
        Some(json!({
            "files": Vec::from_iter(found.newest.iter().map(ListedFile::to_json)),
            "total": found.total,
            "is_complete": is_complete && error.is_none(),
            "error": error,
        }))
    }
}

impl Pipelines {
    fn request_index(&mut self, name: &str) -> Option<updater::Requested> {
        let pipeline = self.by_name.get(name)?;
        let known = self.indexes.iter().position(|(of, _)| **of == *name);
        let known = known.and_then(|position| self.indexes.remove(position));
        let running = known.and_then(|(_, handle)| Some((handle.request()?, handle)));
        let (requested, handle) = running.unwrap_or_else(|| IndexHandle::start(pipeline.clone()));
        self.indexes.push_front((pipeline.name.clone(), handle));
        self.indexes.truncate(MAX_INDEXES);
        Some(requested)
    }
}

/// The newest of the files that match, and how many match in all.
#[derive(Default)]
struct Found {
    newest: Vec<ListedFile>,
    total: usize,
}
