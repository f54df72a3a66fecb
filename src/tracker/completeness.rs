//! The one rule for "is this file complete?".
//!
//! Sending a last line that has no end, failing a file for what it lacks, taking a short file for
//! something other than a copy in progress, and `after` all need the `Complete` that `check` gives.

use std::time::Duration;

use jiff::Timestamp;

use super::TrackerSettings;
use crate::source::{Admission, Entry, Writers};

const DEFAULT_SETTLE: Duration = Duration::from_secs(10);
const DEFAULT_SETTLE_UNSEEN: Duration = Duration::from_secs(60);
/// Where times have whole seconds, a write within the same second may leave the version as it was.
pub const TIME_RESOLUTION: Duration = Duration::from_secs(1);

/// Proof that one version of a file was complete. Only `check` makes one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Complete {
    version: u64,
}

impl Complete {
    pub fn covers(self, version: u64) -> bool {
        self.version == version
    }
}

/// The reason why a file is not complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Incomplete {
    /// The file must stay unchanged until then.
    Until(Timestamp),
    HasWriter,
}

/// `writers` takes a lease, which can make a writer's non-blocking open fail. So it is called only
/// for a file that has otherwise settled.
pub fn check(
    settings: &TrackerSettings,
    entry: &Entry,
    now: Timestamp,
    writers: impl FnOnce() -> Writers,
) -> Result<Complete, Incomplete> {
    let complete = Complete { version: entry.meta.version };
    if entry.capabilities.appears_whole {
        return Ok(complete);
    }
    let wait_until = |time| if now >= time { Ok(complete) } else { Err(Incomplete::Until(time)) };
    wait_until(settles_at(settings, entry))?;
    match writers() {
        Writers::Some => Err(Incomplete::HasWriter),
        Writers::None => Ok(complete),
        // The file belongs to another user, so the kernel denies the lease.
        Writers::Unknown => wait_until(entry.meta.changed + quiet_time(settings, entry, false)),
    }
}

/// The earliest time at which a file that does not change can be complete.
pub fn settles_at(settings: &TrackerSettings, entry: &Entry) -> Timestamp {
    entry.meta.changed + quiet_time(settings, entry, entry.capabilities.sees_writers)
}

/// `settle` for a daemon that sees writers.
pub fn usual_settle(settle: Option<Duration>) -> Duration {
    settle.unwrap_or(DEFAULT_SETTLE)
}

fn quiet_time(settings: &TrackerSettings, entry: &Entry, sees_writers: bool) -> Duration {
    let time = match settings.settle {
        _ if entry.admission == Admission::Marked => Duration::ZERO,
        Some(settle) => settle,
        None if !sees_writers => DEFAULT_SETTLE_UNSEEN,
        // A marker that is older than its file says that the writer was not done.
        None if settings.policy.expects_whole_files && !settings.has_markers => Duration::ZERO,
        None => DEFAULT_SETTLE,
    };
    if entry.capabilities.must_settle { time.max(TIME_RESOLUTION) } else { time }
}

/// A new entry for the same version keeps the old one's time of change. On a network mount that
/// time is when the version was first seen.
pub fn with_first_sighting(mut entry: Entry, earlier: &Entry) -> Entry {
    if entry.meta.version == earlier.meta.version {
        entry.meta = earlier.meta;
    }
    entry
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{Capabilities, FileMeta, Inodes};
    use crate::tracker::RunPolicy;

    /// The seconds after its last change at which a file is first complete.
    fn seconds(settings: &TrackerSettings, admission: Admission, writers: Writers) -> Option<i64> {
        let capabilities = Capabilities::file(Inodes::Unique, true);
        let meta = FileMeta::default();
        let entry = Entry { path: "a".into(), inode: 1, meta, admission, capabilities };
        let time = |second| Timestamp::from_second(second).unwrap();
        (0..100).find(|&second| check(settings, &entry, time(second), || writers).is_ok())
    }

    #[test]
    fn the_wait_depends_on_the_evidence() {
        let (daemon, single_pass) = (
            TrackerSettings::default(),
            TrackerSettings { policy: RunPolicy::SINGLE_PASS, ..TrackerSettings::default() },
        );
        let set = TrackerSettings { settle: Some(Duration::from_secs(5)), ..single_pass.clone() };
        for (settings, admission, writers, expected) in [
            (&daemon, Admission::Wanted, Writers::None, Some(10)),
            (&daemon, Admission::Wanted, Writers::Unknown, Some(60)),
            (&daemon, Admission::Marked, Writers::Unknown, Some(0)),
            (&daemon, Admission::Marked, Writers::Some, None),
            (&single_pass, Admission::Wanted, Writers::None, Some(0)),
            (&single_pass, Admission::Wanted, Writers::Unknown, Some(60)),
            (&set, Admission::Wanted, Writers::None, Some(5)),
            (&set, Admission::Wanted, Writers::Unknown, Some(5)),
        ] {
            assert_eq!(
                seconds(settings, admission, writers),
                expected,
                "{admission:?} {writers:?}"
            );
        }
    }

    #[test]
    fn an_upload_rests_for_a_second_even_with_its_marker() {
        let (meta, capabilities) = (FileMeta::default(), Capabilities::UPLOAD);
        for (admission, seconds) in [(Admission::Marked, 1), (Admission::Wanted, 60)] {
            let entry = Entry { path: "a".into(), inode: 0, meta, admission, capabilities };
            assert_eq!(settles_at(&TrackerSettings::default(), &entry).as_second(), seconds);
        }
    }

    #[test]
    fn no_lease_is_taken_before_a_file_has_otherwise_settled() {
        let capabilities = Capabilities::file(Inodes::Unique, true);
        let (meta, admission) = (FileMeta::default(), Admission::Wanted);
        let entry = Entry { path: "a".into(), inode: 1, meta, admission, capabilities };
        let result = check(&TrackerSettings::default(), &entry, meta.changed, || panic!("a lease"));
        assert_eq!(result, Err(Incomplete::Until(meta.changed + DEFAULT_SETTLE)));
    }
}
