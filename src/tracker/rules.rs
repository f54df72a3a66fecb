//! The settings that the tracker and its jobs go by.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::FileOrder;
use crate::progress::Position;
use crate::source::After;

/// How long `--once` waits for a file, from when it first saw it.
const MAX_ONCE_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Default)]
pub struct TrackerSettings {
    /// `settle`, if it is set.
    pub settle: Option<Duration>,
    /// How long an open quote or a record of several lines is waited for.
    pub record_timeout: Duration,
    pub once: bool,
    /// `done_marker` is set.
    pub has_markers: bool,
    pub after: After,
    pub order: FileOrder,
    /// One file's records must all be sent before the next file's.
    pub is_strict_order: bool,
    /// The pipeline has yet to read a file, and its first settles types and headers for the rest.
    pub is_new_pipeline: bool,
    /// Of the data topic.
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
        !self.once || time <= first_seen + MAX_ONCE_WAIT
    }

    /// Whether `after` applies to a file, once it is finished.
    pub fn removes(&self, position: &Position) -> bool {
        let counts = position.bookmark.counts;
        match self.after {
            After::Keep => false,
            // Dead letters expire, so the file may be all that is left of them.
            After::Delete if counts.published == 0 && counts.dead_lettered > 0 => false,
            After::Delete => !position.incomplete,
            After::Move(_) => true,
        }
    }
}
