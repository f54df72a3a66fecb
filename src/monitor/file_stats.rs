//! Counts of files, for the metrics and the status page.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use strum::VariantArray;

use crate::progress::{FileState, Position};

/// The number of files in each state, their backlog, and the few files that are shown.
#[derive(Debug, Clone, Default)]
pub struct FileStats {
    pub files: [u64; FileState::VARIANTS.len()],
    pub backlog_bytes: u64,
    pub oldest_unread: Option<Timestamp>,
    pub shown: Vec<FileRow>,
}

/// One file, as the status page and `files list` show it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct FileRow {
    pub path: Arc<str>,
    pub state: FileState,
    pub offset: u64,
    pub size: u64,
    pub read: u64,
    pub published: u64,
    pub dead_lettered: u64,
    pub dropped: u64,
    pub modified: Timestamp,
    pub error: Option<String>,
}

impl From<&Position> for FileRow {
    fn from(position: &Position) -> Self {
        let counts = position.bookmark.counts;
        Self {
            path: position.path.clone(),
            state: position.state,
            offset: position.offset(),
            size: position.size,
            read: counts.read(),
            published: counts.published,
            dead_lettered: counts.dead_lettered,
            dropped: counts.dropped,
            modified: position.modified,
            error: position.failure.as_ref().map(|failure| failure.reason.clone()),
        }
    }
}

impl FileStats {
    pub const MAX_SHOWN: usize = 50;

    /// The files with the lowest rank are shown.
    pub fn rank(state: FileState, modified: Timestamp) -> (u8, Reverse<Timestamp>) {
        let urgency = match state {
            FileState::Reading => 0,
            FileState::Failed => 1,
            FileState::Tailing => 2,
            FileState::Waiting => 3,
            FileState::Finished => 4,
        };
        (urgency, Reverse(modified))
    }

    pub fn add_backlog(&mut self, bytes: u64, since: Timestamp) {
        if bytes > 0 {
            self.backlog_bytes += bytes;
            self.oldest_unread = Some(self.oldest_unread.map_or(since, |old| old.min(since)));
        }
    }

    pub fn show(&mut self, rows: impl Iterator<Item = FileRow>) {
        self.shown.extend(rows);
        self.shown.sort_by_key(|row| Self::rank(row.state, row.modified));
        self.shown.truncate(Self::MAX_SHOWN);
    }

    pub fn merge(mut self, other: &Self) -> Self {
        self.files.iter_mut().zip(other.files).for_each(|(sum, count)| *sum += count);
        self.add_backlog(other.backlog_bytes, other.oldest_unread.unwrap_or_default());
        self.show(other.shown.iter().cloned());
        self
    }
}
