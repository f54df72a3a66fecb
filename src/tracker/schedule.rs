//! The queues of jobs, and the timers.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::record::FileId;

/// A file with more than this to read could keep a thread from the small ones.
const BULK_BYTES: u64 = 4 << 20;

/// Quick and bulk jobs run on separate threads, so that a huge file never holds up a tailed one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Quick,
    Bulk,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    Track(FileId),
    Path(Arc<str>),
}

#[derive(Default)]
pub struct Schedule {
    /// Appends to files that are being tailed. They go before other quick jobs.
    tails: VecDeque<FileId>,
    quick: VecDeque<FileId>,
    bulk: VecDeque<FileId>,
    pub running: usize,
    timers: BTreeSet<(Timestamp, Wake)>,
    path_timers: HashMap<Arc<str>, Timestamp>,
    /// Paths to look at again when a track's job ends.
    followers: HashMap<FileId, BTreeSet<Arc<str>>>,
}

impl Schedule {
    pub fn follow(&mut self, id: FileId, path: Arc<str>) {
        self.followers.entry(id).or_default().insert(path);
    }

    pub fn followers(&self) -> impl Iterator<Item = &Arc<str>> {
        self.followers.values().flatten()
    }

    pub fn take_followers(&mut self, id: FileId) -> BTreeSet<Arc<str>> {
        self.followers.remove(&id).unwrap_or_default()
    }

    pub fn wake_at(&mut self, time: Timestamp, wake: Wake) {
        if let Wake::Path(path) = &wake
            && let Some(earlier) = self.path_timers.insert(path.clone(), time)
        {
            self.timers.remove(&(earlier, wake.clone()));
        }
        self.timers.insert((time, wake));
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Wake> {
        self.next_wake().filter(|time| *time <= now)?;
        let (_, wake) = self.timers.pop_first()?;
        if let Wake::Path(path) = &wake {
            self.path_timers.remove(path);
        }
        Some(wake)
    }

    /// For a job that will read about this many bytes.
    pub fn push(&mut self, id: FileId, bytes: u64, is_append: bool) {
        match bytes > BULK_BYTES {
            true => self.bulk.push_back(id),
            false if is_append => self.tails.push_back(id),
            false => self.quick.push_back(id),
        }
    }

    pub fn pop(&mut self, pace: Pace) -> Option<FileId> {
        match pace {
            Pace::Quick => self.tails.pop_front().or_else(|| self.quick.pop_front()),
            Pace::Bulk => self.bulk.pop_front(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running + self.queued() == 0
    }

    pub fn queued(&self) -> usize {
        self.tails.len() + self.quick.len() + self.bulk.len()
    }
}
