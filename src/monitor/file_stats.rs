//! Counts of files, for the metrics and the status page.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use strum::VariantArray;

use crate::progress::{FileState, Position};
use crate::record::FileId;

/// The number of files in each state, their backlog, and the few files that are shown.
#[derive(Debug, Clone, Default)]
pub struct FileStats {
    pub files: [u64; FileState::VARIANTS.len()],
    /// The files that the last listing found to be older than `ignore_older`.
    pub ignored: u64,
    pub backlog_bytes: u64,
    pub oldest_unread: Option<Timestamp>,
    pub shown: Vec<FileRow>,
}

/// One file, as the status page and `files list` show it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct FileRow {
    /// Nothing for a file that has no position yet.
    pub id: Option<FileId>,
    pub path: Arc<str>,
    pub state: FileState,
    pub offset: u64,
    pub size: u64,
    pub read: u64,
    pub published: u64,
    pub dead_lettered: u64,
    pub dropped: u64,
    pub filtered: u64,
    /// Records that were published in spite of a fault.
    pub warned: u64,
    pub modified: Timestamp,
    pub arrived: Option<Timestamp>,
    /// When it finished, failed or was rejected.
    pub loaded: Option<Timestamp>,
    pub error: Option<String>,
    /// Why a waiting file has not been begun.
    pub waits_for: Option<&'static str>,
}

impl From<&Position> for FileRow {
    fn from(position: &Position) -> Self {
        let counts = position.bookmark.counts;
        Self {
            id: Some(position.id),
            path: position.path.clone(),
            state: position.state,
            offset: position.offset(),
            size: position.size,
            read: counts.read(),
            published: counts.published,
            dead_lettered: counts.dead_lettered,
            dropped: counts.dropped,
            filtered: counts.filtered,
            warned: counts.warned,
            modified: position.modified,
            arrived: position.arrived,
            loaded: position.loaded,
            waits_for: None,
            error: position.failure.as_ref().map(|failure| failure.reason.clone()),
        }
    }
}

impl FileRow {
    /// When the file arrived, if it is finished and has a record. For a file that release 0.1.0
    /// read, only the modification time is known.
    pub fn delivered(&self) -> Option<Timestamp> {
        let is_delivery = self.state == FileState::Finished && self.read > 0;
        is_delivery.then(|| self.arrived.unwrap_or(self.modified.min(Timestamp::now())))
    }
}

impl FileStats {
    pub const MAX_SHOWN: usize = 50;

    /// The files with the lowest rank are shown.
    pub fn rank(state: FileState, modified: Timestamp) -> (u8, Reverse<Timestamp>) {
        let urgency = match state {
            FileState::Reading => 0,
            FileState::Failed | FileState::Rejected => 1,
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
        self.ignored += other.ignored;
        self.add_backlog(other.backlog_bytes, other.oldest_unread.unwrap_or_default());
        self.show(other.shown.iter().cloned());
        self
    }
}
