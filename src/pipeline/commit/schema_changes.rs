//! Notices when a lane's files gain, lose or rename a column.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::record::{ColumnChange, FileColumns};

/// Senders with different columns take turns, so the same change is reported once in this time.
const QUIET_TIME: Duration = Duration::from_secs(24 * 3600);
const MAX_REMEMBERED_CHANGES: usize = 1000;
/// The names are stored in one record, and are sent in an event. JSON can bring new keys without end.
const MAX_NAME_BYTES: usize = 64 << 10;

/// The columns that a lane has seen last.
#[derive(Default)]
pub struct SchemaChanges {
    /// A record that the progress topic refuses would hold up every file for ever.
    max_stored_bytes: usize,
    known: Option<FileColumns>,
    /// Files of one layout share this, so most need no comparison.
    last_seen: Option<Arc<FileColumns>>,
    reported: HashMap<ColumnChange, Instant>,
    /// `known` differs from what is stored.
    must_store: bool,
}

impl SchemaChanges {
    /// Half of `position_bytes` is left for the record's key and framing.
    pub fn new(stored: Option<FileColumns>, position_bytes: usize) -> Self {
        Self { known: stored, max_stored_bytes: position_bytes / 2, ..Self::default() }
    }

    /// The change to report for a file with these columns. The first file of all is no change.
    pub fn observe(&mut self, columns: &Arc<FileColumns>) -> Option<ColumnChange> {
        if self.last_seen.replace(columns.clone()).is_some_and(|last| last == *columns) {
            return None;
        }
        let (next, change) = self.known.as_ref().unwrap_or(columns).followed_by(columns);
        let fits = |stored: Vec<u8>| stored.len() <= self.max_stored_bytes;
        if next.bytes() > MAX_NAME_BYTES || !serde_json::to_vec(&next).is_ok_and(fits) {
            return None;
        }
        self.must_store |= self.known.as_ref() != Some(&next);
        self.known = Some(next);
        let (change, now) = (change?, Instant::now());
        self.reported.retain(|_, time| now < *time + QUIET_TIME);
        let is_new =
            self.reported.len() < MAX_REMEMBERED_CHANGES && !self.reported.contains_key(&change);
        is_new.then(|| {
            self.reported.insert(change.clone(), now);
            change
        })
    }

    /// The columns to store with the transaction that is being committed.
    pub fn take_unstored(&mut self) -> Option<&FileColumns> {
        self.known.as_ref().filter(|_| std::mem::take(&mut self.must_store))
    }
}
