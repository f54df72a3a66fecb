//! The topics that a pipeline writes to.

use std::sync::Arc;

/// One `T` for each of them.
#[derive(Debug, Clone)]
pub struct TopicSet<T> {
    pub data: T,
    pub dead_letters: T,
    pub progress: T,
    pub events: Option<T>,
}

impl<T> TopicSet<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.data, &self.dead_letters, &self.progress].into_iter().chain(&self.events)
    }

    /// The reverse of `iter`.
    pub fn from_ordered(items: Vec<T>) -> Self {
        let mut items = items.into_iter();
        let mut next = || items.next().expect("a pipeline has at least three topics");
        Self { data: next(), dead_letters: next(), progress: next(), events: items.next() }
    }
}

pub fn default_progress_topic(data_topic: &str) -> Arc<str> {
    format!("{data_topic}.progress").into()
}
