//! When a track or a path is due for another look. Each has at most one timer.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::record::FileId;

/// The track or the path that a timer is for.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Wake {
    Track(FileId),
    Path(Arc<str>),
}

/// The timers that are set.
#[derive(Default)]
pub struct Timers {
    by_time: BTreeSet<(Timestamp, Wake)>,
    times: HashMap<Wake, Timestamp>,
}

impl Timers {
    pub fn set(&mut self, wake: Wake, time: Timestamp) {
        self.cancel(&wake);
        self.times.insert(wake.clone(), time);
        self.by_time.insert((time, wake));
    }

    pub fn cancel(&mut self, wake: &Wake) {
        if let Some(time) = self.times.remove(wake) {
            self.by_time.remove(&(time, wake.clone()));
        }
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Wake> {
        self.next().filter(|time| *time <= now)?;
        let (_, wake) = self.by_time.pop_first()?;
        self.times.remove(&wake);
        Some(wake)
    }
}
