//! The `accept` setting: the conditions under which a file is published.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use indicatif::HumanCount;
use jiff::Timestamp;

use crate::progress::{Approval, FileState, Position};
use crate::record::{Counts, FileId};
use crate::text::count;

/// The conditions that a whole file must meet.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Acceptance {
    pub max_bad: Option<BadLimit>,
    pub min_records: u64,
    pub allows_duplicates: bool,
}

/// The most bad records that a file may have.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BadLimit {
    Count(u64),
    Percent(f64),
}

impl Acceptance {
    /// Fails with the reason for rejecting a file that has these counts.
    pub fn judge(&self, counts: Counts) -> Result<(), String> {
        let (read, bad) = (counts.read(), counts.bad());
        if read < self.min_records {
            let (found, min) = (count(read, "record"), HumanCount(self.min_records));
            return Err(format!("the file has {found}, and accept.min_records is {min}"));
        }
        let limit = match self.max_bad {
            Some(BadLimit::Count(max)) if bad > max => HumanCount(max).to_string(),
            // Both sides round once, so a share that equals the limit passes.
            Some(BadLimit::Percent(max)) if 100.0 * bad as f64 / read as f64 > max => {
                format!("{max}%")
            }
            _ => return Ok(()),
        };
        let (found, all) = (count(bad, "bad record"), HumanCount(read));
        Err(format!("the file has {found} in {all}, and accept.max_bad is {limit}"))
    }
}

/// The approvals that have not been used, by path.
#[derive(Debug, Default)]
pub struct Approvals(Mutex<ByPath>);

type ByPath = HashMap<Arc<str>, Vec<(FileId, Approval)>>;

impl Approvals {
    pub fn new(stored: impl IntoIterator<Item = (FileId, Approval)>) -> Self {
        let mut by_path = ByPath::default();
        for (key, approval) in stored {
            by_path.entry(approval.path.clone()).or_default().push((key, approval));
        }
        Self(Mutex::new(by_path))
    }

    /// The approvals that may be for a position's file, with their keys, the earliest arrival first.
    pub fn candidates(&self, position: &Position) -> Vec<(FileId, Approval)> {
        let is_new = position.loaded.is_none() && position.offset() == 0;
        let is_rejected = position.state == FileState::Rejected;
        let mut found = self.all().get(&position.path).cloned().unwrap_or_default();
        found.retain(|(key, approval)| match *key == position.id {
            true => is_rejected && approval.skips_accept,
            false => is_new,
        });
        found.sort_by_key(|(_, approval)| approval.arrived);
        found
    }

    /// The modification time that a file had before it was rewound or accepted.
    pub fn modified(&self, position: &Position) -> Option<Timestamp> {
        let mut candidates = self.candidates(position).into_iter().map(|(_, approval)| approval);
        candidates.find(|approval| approval.size == Some(position.size)).map(|found| found.modified)
    }

    pub fn remove(&self, path: &str, key: FileId) {
        let mut all = self.all();
        let Some(at_path) = all.get_mut(path) else { return };
        at_path.retain(|(other, _)| *other != key);
        if at_path.is_empty() {
            all.remove(path);
        }
    }

    fn all(&self) -> MutexGuard<'_, ByPath> {
        self.0.lock().expect("no holder panics")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(max_bad: BadLimit, bad: u64, read: u64) -> bool {
        let counts = Counts { published: read - bad, dead_lettered: bad, ..Counts::default() };
        let acceptance =
            Acceptance { max_bad: Some(max_bad), min_records: 0, allows_duplicates: true };
        acceptance.judge(counts).is_ok()
    }

    #[test]
    fn a_file_at_the_limit_passes_and_one_past_it_does_not() {
        for bad in 0..1000 {
            let percent = BadLimit::Percent(format!("{}.{}", bad / 10, bad % 10).parse().unwrap());
            for limit in [percent, BadLimit::Count(bad)] {
                assert!(passes(limit, bad, 1000) && !passes(limit, bad + 1, 1000), "{limit:?}");
            }
        }
        assert!(passes(BadLimit::Percent(0.0), 0, 0));
    }
}
