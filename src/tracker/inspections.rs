//! The paths that wait to be looked at, or to be identified.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use crate::record::FileId;

const MAX_STAT_BATCH: usize = 256;
const MAX_IDENTIFY_JOBS: usize = 8;
/// The identifications, one batch of `stat` calls and one search.
pub const MAX_INSPECT_JOBS: usize = MAX_IDENTIFY_JOBS + 2;

/// Earlier ones go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// A change was reported.
    Changed,
    Listed,
    /// A listed archive. It waits for the plain files, since it may be made from one of them.
    Archive,
}

#[derive(Default)]
pub struct Inspections {
    /// By `Priority`.
    to_stat: [BTreeSet<Arc<str>>; 3],
    /// The paths of the running batch whose answer will still be true of their track. One batch
    /// runs at a time, so answers arrive in the order in which they were true.
    in_stat: Option<BTreeSet<Arc<str>>>,
    to_identify: VecDeque<Arc<str>>,
    identifications: HashMap<Arc<str>, Identification>,
    identify_jobs: usize,
    /// The identifications that may turn up records, which later files must not overtake.
    holding_order: usize,
    /// Paths to look at again when a track's job or search ends.
    followers: BTreeMap<FileId, BTreeSet<Arc<str>>>,
}

struct Identification {
    is_running: bool,
    holds_order: bool,
    /// The path has changed since the job began.
    needs_stat: bool,
}

impl Inspections {
    pub fn stat(&mut self, path: Arc<str>, priority: Priority) {
        self.to_stat[priority as usize].insert(path);
    }

    pub fn follow(&mut self, id: FileId, path: Arc<str>) {
        self.followers.entry(id).or_default().insert(path);
    }

    pub fn followers(&self) -> impl Iterator<Item = &Arc<str>> {
        self.followers.values().flatten()
    }

    pub fn has_followers(&self, id: FileId) -> bool {
        self.followers.contains_key(&id)
    }

    pub fn release_followers(&mut self, id: FileId) {
        self.to_stat[Priority::Changed as usize]
            .extend(self.followers.remove(&id).into_iter().flatten());
    }

    pub fn is_stat_running(&self) -> bool {
        self.in_stat.is_some()
    }

    pub fn start_stat(&mut self, is_listing: bool) -> Option<Vec<Arc<str>>> {
        if self.is_stat_running() {
            return None;
        }
        let [changed, listed, archives] = &mut self.to_stat;
        let takes_archives = !is_listing && listed.is_empty() && self.holding_order == 0;
        let next = || {
            let archive = || takes_archives.then(|| archives.pop_first())?;
            changed.pop_first().or_else(|| listed.pop_first()).or_else(archive)
        };
        let batch: BTreeSet<_> = std::iter::from_fn(next).take(MAX_STAT_BATCH).collect();
        let paths = Vec::from_iter(batch.iter().cloned());
        self.in_stat = (!batch.is_empty()).then_some(batch);
        self.is_stat_running().then_some(paths)
    }

    /// The track at `path` has changed, so an answer that is on its way would be out of date.
    pub fn invalidate(&mut self, path: &Arc<str>) {
        if self.in_stat.as_mut().is_some_and(|batch| batch.remove(path)) {
            self.stat(path.clone(), Priority::Changed);
        }
    }

    /// Says whether the running batch's answer for `path` can be used.
    pub fn accept_stat(&mut self, path: &str) -> bool {
        let is_current = self.in_stat.as_mut().is_some_and(|batch| batch.remove(path));
        match self.identifications.get_mut(path).filter(|job| job.is_running) {
            Some(job) => {
                job.needs_stat = true;
                false
            }
            None => is_current,
        }
    }

    pub fn stat_ended(&mut self) {
        self.in_stat = None;
    }

    /// An urgent identification goes before those that wait.
    pub fn identify(&mut self, path: Arc<str>, is_urgent: bool, holds_order: bool) {
        if self.identifications.contains_key(&path) {
            return;
        }
        self.holding_order += usize::from(holds_order);
        let identification = Identification { is_running: false, holds_order, needs_stat: false };
        self.identifications.insert(path.clone(), identification);
        if is_urgent {
            self.to_identify.push_front(path);
        } else {
            self.to_identify.push_back(path);
        }
    }

    pub fn start_identify(&mut self) -> Option<Arc<str>> {
        let path = self.to_identify.pop_front_if(|_| self.identify_jobs < MAX_IDENTIFY_JOBS)?;
        self.identify_jobs += 1;
        self.identifications.get_mut(&path)?.is_running = true;
        Some(path)
    }

    pub fn identify_ended(&mut self, path: &Arc<str>) {
        let job = self.identifications.remove(path).expect("the identification was started");
        self.identify_jobs -= 1;
        self.holding_order -= usize::from(job.holds_order);
        if job.needs_stat {
            self.stat(path.clone(), Priority::Changed);
        }
    }

    pub fn is_in_progress(&self, path: &str) -> bool {
        self.to_stat.iter().chain(&self.in_stat).any(|paths| paths.contains(path))
            || self.identifications.contains_key(path)
    }

    pub fn is_idle(&self) -> bool {
        !self.may_find_records() && self.identifications.is_empty()
    }

    pub fn may_find_records(&self) -> bool {
        self.to_stat.iter().any(|paths| !paths.is_empty())
            || self.is_stat_running()
            || self.holding_order > 0
    }
}
