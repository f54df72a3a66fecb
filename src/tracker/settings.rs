//! What the pipeline tells the tracker when it starts.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Acceptance, AgeLimit, Approvals, FileOrder};
use crate::progress::{FileState, Position};
use crate::source::{After, Entry};

/// The settings that decide what a run waits for. The default is for a run that never ends.
#[derive(Debug, Clone, Copy)]
pub struct RunPolicy {
    /// A file is waited for while it arrives, grows or has a writer.
    pub follows_files: bool,
    /// A read or a removal that failed is tried again.
    pub retries: bool,
    /// Further listings will come without being asked for.
    pub expects_listings: bool,
    /// Without `settle`, a file that no process is seen to write needs no quiet time.
    pub expects_whole_files: bool,
    /// The longest wait for a file, from when it was first seen.
    pub max_wait: Option<Duration>,
}

impl RunPolicy {
    /// For a run that reads the files that are there, and ends.
    pub const SINGLE_PASS: Self = Self {
        follows_files: false,
        retries: false,
        expects_listings: false,
        expects_whole_files: true,
        max_wait: Some(Duration::from_secs(60)),
    };
}

impl Default for RunPolicy {
    fn default() -> Self {
        Self {
            follows_files: true,
            retries: true,
            expects_listings: true,
            expects_whole_files: false,
            max_wait: None,
        }
    }
}

/// The settings that the tracker and its jobs go by.
#[derive(Debug, Clone, Default)]
pub struct TrackerSettings {
    /// `settle`, if it is set.
    pub settle: Option<Duration>,
    /// How long an open quote or a record of several lines is waited for.
    pub record_timeout: Duration,
    pub policy: RunPolicy,
    /// `done_marker` is set.
    pub has_markers: bool,
    pub after: After,
    pub rejected_to: Option<String>,
    pub accept: Option<Acceptance>,
    pub approvals: Arc<Approvals>,
    pub ignore_older: Option<AgeLimit>,
    pub order: FileOrder,
    /// One file's records must all be sent before the next file's.
    pub is_strict_order: bool,
    /// The pipeline has yet to read a file, and its first decides the types and headers for the
    /// rest.
    pub is_new_pipeline: bool,
    /// The most partitions that one of the data topics has.
    pub partitions: u32,
    /// An empty listing is never an unmounted disk, and a listed entry needs no second look.
    pub trusts_listings: bool,
    /// A hash of the settings. A failed file is tried again when it changes.
    pub revision: u64,
    /// How many unfinished files are kept open, so that they can be read after a deletion.
    pub max_open_files: usize,
    /// Every such file holds a clone. Trackers that share descriptors share this.
    pub open_files: Arc<()>,
}

impl TrackerSettings {
    /// Whether this run lasts until `time` for the sake of a file.
    pub fn waits_until(&self, time: Timestamp, first_seen: Timestamp) -> bool {
        self.policy.max_wait.is_none_or(|wait| time <= first_seen + wait)
    }

    /// Whether `ignore_older` keeps a file from being begun.
    pub fn ignores(&self, entry: &Entry, now: Timestamp) -> bool {
        self.ignore_older.is_some_and(|limit| limit.excludes(entry.meta.modified, now))
    }

    /// Whether `after` or `rejected_to` applies to a file that has ended.
    pub fn removes(&self, position: &Position) -> bool {
        let counts = position.bookmark.counts;
        match self.after {
            _ if position.state != FileState::Finished => self.rejected_to.is_some(),
            After::Keep => false,
            // Dead letters expire, so the file may be all that is left of them.
            After::Delete if counts.published == 0 && counts.dead_lettered > 0 => false,
            After::Delete => !position.incomplete,
            After::Move(_) => true,
        }
    }
}

/// The files that `start = "end"` passes over, if they have no position.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Skipping {
    #[default]
    Nothing,
    /// Those of the first listing.
    AllListed,
    /// After an interrupted first run: those that have not changed since it began.
    Before(Timestamp),
}
