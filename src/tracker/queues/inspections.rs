//! The paths that wait to be looked at, or to be identified.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::record::FileId;

const MAX_STAT_BATCH: usize = 256;
const MAX_IDENTIFY_JOBS: usize = 8;
/// The identifications, one batch of `stat` calls and one search.
pub const MAX_INSPECT_JOBS: usize = MAX_IDENTIFY_JOBS + 2;

/// The reason for a `stat`, which chooses its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// A change was reported.
    Changed,
    /// A change was reported of a file that is being tailed. There may be no end of these.
    Followed,
    Listed,
    /// A listed archive. It waits for the plain files, since it may be made from one of them.
    Archive,
}

/// A number that tells which of two requests for a `stat` came first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// Paths in the order of their requests, each once.
#[derive(Default)]
struct PathQueue {
    order: VecDeque<(Ticket, Arc<str>)>,
    paths: HashSet<Arc<str>>,
}

impl PathQueue {
    fn push(&mut self, ticket: Ticket, path: Arc<str>) {
        if self.paths.insert(path.clone()) {
            self.order.push_back((ticket, path));
        }
    }

    fn pop(&mut self) -> Option<Arc<str>> {
        let (_, path) = self.order.pop_front()?;
        self.paths.remove(&path);
        if self.is_empty() && self.order.capacity() > 4 * MAX_STAT_BATCH {
            *self = Self::default();
        }
        Some(path)
    }

    fn first_ticket(&self) -> Option<Ticket> {
        self.order.front().map(|(ticket, _)| *ticket)
    }

    fn is_empty(&self) -> bool {
        self.order.is_empty()
    }
}

struct StatBatch {
    /// Those whose answer will still be true of their track.
    paths: BTreeSet<Arc<str>>,
    first_followed: Option<Ticket>,
    has_only_followed: bool,
}

/// The `stat` calls and identifications that wait or run.
#[derive(Default)]
pub struct Inspections {
    /// By `Priority`.
    to_stat: [PathQueue; 4],
    next_ticket: Ticket,
    /// One batch runs at a time, so answers arrive in the order in which they were true.
    in_stat: Option<StatBatch>,
    to_identify: VecDeque<Arc<str>>,
    identifications: HashMap<Arc<str>, Identification>,
    identify_jobs: usize,
    /// The identifications that may turn up records, which later files must not overtake.
    holding_order: usize,
    /// Paths to look at again when a track's job or search ends.
    waiters: BTreeMap<FileId, BTreeSet<Arc<str>>>,
    /// The tracks whose own path is among their waiters, and may have new records.
    changed_tracks: BTreeSet<FileId>,
}

struct Identification {
    is_running: bool,
    holds_order: bool,
    /// The path has changed since the job began.
    needs_stat: bool,
}

impl Inspections {
    pub fn stat(&mut self, path: Arc<str>, priority: Priority) {
        self.to_stat[priority as usize].push(self.next_ticket, path);
        self.next_ticket.0 += 1;
    }

    pub fn next_ticket(&self) -> Ticket {
        self.next_ticket
    }

    pub fn add_waiter(&mut self, id: FileId, path: Arc<str>) {
        self.waiters.entry(id).or_default().insert(path);
    }

    pub fn mark_changed(&mut self, id: FileId) {
        self.changed_tracks.insert(id);
    }

    pub fn changed_tracks(&self) -> impl Iterator<Item = FileId> {
        self.changed_tracks.iter().copied()
    }

    pub fn waiters(&self) -> impl Iterator<Item = &Arc<str>> {
        self.waiters.values().flatten()
    }

    pub fn has_waiters(&self, id: FileId) -> bool {
        self.waiters.contains_key(&id)
    }

    /// Also says whether the track was marked as changed.
    pub fn take_waiters(&mut self, id: FileId) -> (BTreeSet<Arc<str>>, bool) {
        (self.waiters.remove(&id).unwrap_or_default(), self.changed_tracks.remove(&id))
    }

    pub fn is_stat_running(&self) -> bool {
        self.in_stat.is_some()
    }

    pub fn start_stat(&mut self, is_listing: bool) -> Option<Vec<Arc<str>>> {
        if self.is_stat_running() {
            return None;
        }
        let [changed, followed, listed, archives] = &mut self.to_stat;
        let takes_archives = !is_listing && listed.is_empty() && self.holding_order == 0;
        let has_only_followed =
            changed.is_empty() && listed.is_empty() && (archives.is_empty() || !takes_archives);
        let first_followed = followed.first_ticket();
        // The queues take turns, so that a long one holds up no other.
        let mut queues = [changed, followed, if takes_archives { archives } else { listed }];
        let mut paths = BTreeSet::new();
        while paths.len() < MAX_STAT_BATCH && queues.iter().any(|queue| !queue.is_empty()) {
            paths.extend(queues.iter_mut().filter_map(|queue| queue.pop()));
        }
        let batch = Some(Vec::from_iter(paths.iter().cloned())).filter(|all| !all.is_empty())?;
        self.in_stat = Some(StatBatch { paths, first_followed, has_only_followed });
        Some(batch)
    }

    /// The track at `path` has changed, so an answer that is on its way would be out of date.
    pub fn invalidate(&mut self, path: &Arc<str>) {
        if self.in_stat.as_mut().is_some_and(|batch| batch.paths.remove(path)) {
            self.stat(path.clone(), Priority::Changed);
        }
    }

    /// Says whether the running batch's answer for `path` can be used.
    pub fn accept_stat(&mut self, path: &str) -> bool {
        let is_current = self.in_stat.as_mut().is_some_and(|batch| batch.paths.remove(path));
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
        self.to_stat.iter().any(|queue| queue.paths.contains(path))
            || self.in_stat.as_ref().is_some_and(|batch| batch.paths.contains(path))
            || self.identifications.contains_key(path)
    }

    pub fn is_idle(&self) -> bool {
        self.to_stat.iter().all(PathQueue::is_empty)
            && !self.is_stat_running()
            && self.identifications.is_empty()
    }

    /// Whether an inspection may find records in a file that is not being tailed.
    pub fn may_find_records(&self) -> bool {
        let [changed, _, listed, archives] = &self.to_stat;
        [changed, listed, archives].iter().any(|queue| !queue.is_empty())
            || self.in_stat.as_ref().is_some_and(|batch| !batch.has_only_followed)
            || self.holding_order > 0
    }

    /// Whether a change of a tailed file was reported before `ticket`, and is yet to be looked at.
    pub fn may_find_append_before(&self, ticket: Ticket) -> bool {
        let running = self.in_stat.as_ref().and_then(|batch| batch.first_followed);
        let waiting = self.to_stat[Priority::Followed as usize].first_ticket();
        running.or(waiting).is_some_and(|first| first < ticket)
    }
}
