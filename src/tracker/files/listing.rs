//! What the listings of the source have shown so far.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::source::Entry;
use crate::tracker::Skipping;

/// Without strict order, reads wait this long for the rest of a listing, to begin in order.
const MAX_SORT_WAIT: Duration = Duration::from_secs(1);
/// How long before it became visible an object may have been dated. S3 dates a multipart upload by
/// its beginning.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(24 * 3600);

/// The state of the current listing, and of the checks after the last one.
#[derive(Default)]
pub struct Listing {
    /// The number of the listing that is under way, or comes next.
    pub number: u32,
    /// Entries of a listing are arriving, or the first listing has yet to begin.
    pub is_receiving: bool,
    /// Since when a listing has shown files whose place in the order is not known yet.
    pub sorts_since: Option<Timestamp>,
    pub absence_check: Option<AbsenceCheck>,
    pub skipping: Skipping,
    pub first_began: Timestamp,
    /// Files of the first listing that `start = "end"` has yet to identify.
    pub to_skip: BTreeSet<Arc<str>>,
    /// How many files `ignore_older` applied to in the last full listing, and in the current one.
    pub ignored: u64,
    pub ignored_so_far: u64,
    pub has_seen_files: bool,
    pub last_path: Option<Arc<str>>,
    /// Since the last check, an error has kept a path or a folder from being looked at.
    pub has_errors: bool,
    /// Untracked objects that the current listing has not shown yet.
    pub unconfirmed: BTreeSet<Arc<str>>,
    /// Objects that `after` has removed, and that the current listing may show all the same.
    pub removed: BTreeSet<Arc<str>>,
}

/// A step after a complete listing, before any file counts as absent. Each waits for the
/// inspections of the one before.
pub enum AbsenceCheck {
    /// The files that the listing lacked are being looked at.
    Unlisted { listed: Option<Arc<str>> },
    /// The folders of detached tracks are being searched, since a listing shows only the source.
    Searching { listed: Option<Arc<str>> },
    /// A listed file is being looked at again, since a folder can be unmounted after its listing.
    Confirming { listed: Option<Arc<str>> },
}

impl Listing {
    pub fn new(skipping: Skipping, now: Timestamp) -> Self {
        let first = Self { number: 1, first_began: now, skipping, ..Self::default() };
        Self { is_receiving: true, sorts_since: Some(now), ..first }
    }

    pub fn is_in_progress(&self) -> bool {
        self.is_receiving || self.absence_check.is_some()
    }

    pub fn has_unsorted_files(&self) -> bool {
        self.sorts_since.is_some()
    }

    pub fn sorts_until(&self) -> Option<Timestamp> {
        self.sorts_since.map(|since| since + MAX_SORT_WAIT)
    }

    /// Whether `start = "end"` passes over what a new file holds now. It is asked once for a file.
    pub fn skips(&mut self, entry: &Entry) -> bool {
        self.to_skip.remove(&entry.path) || self.would_skip(entry)
    }

    pub fn would_skip(&self, entry: &Entry) -> bool {
        let Entry { capabilities, meta, .. } = entry;
        let margin = if capabilities.has_exact_time { Duration::ZERO } else { MAX_UPLOAD_TIME };
        match self.skipping {
            Skipping::Nothing => false,
            // A large bucket takes minutes to list, and objects are uploaded meanwhile.
            Skipping::AllListed => !capabilities.appears_whole || meta.modified < self.first_began,
            // Its `changed` is only the time at which it was listed.
            Skipping::Before(time) if capabilities.must_settle => meta.modified < time,
            Skipping::Before(time) => meta.changed + margin < time,
        }
    }

    pub fn confirm_path(&mut self, path: &str, exists: bool) {
        if let Some(AbsenceCheck::Confirming { listed }) = &mut self.absence_check {
            listed.take_if(|listed| exists && **listed == *path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{Admission, Capabilities, FileMeta};

    #[test]
    fn only_what_was_there_before_the_first_run_is_skipped() {
        let [before, start, after] = [1, 2, 3].map(|second| Timestamp::constant(second, 0));
        let skips = |skipping, capabilities, modified, changed| {
            let meta = FileMeta { modified, changed, ..FileMeta::default() };
            let admission = Admission::Wanted;
            let entry = Entry { path: "a".into(), inode: 0, meta, admission, capabilities };
            Listing::new(skipping, start).would_skip(&entry)
        };
        assert!(skips(Skipping::AllListed, Capabilities::OBJECT, before, start));
        assert!(!skips(Skipping::AllListed, Capabilities::OBJECT, after, after));
        assert!(skips(Skipping::Before(start), Capabilities::UPLOAD, before, after));
        assert!(!skips(Skipping::Before(start), Capabilities::UPLOAD, after, after));
    }
}
