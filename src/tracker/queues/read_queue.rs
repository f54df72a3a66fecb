//! The files that wait for a read or for `after`, and which of them goes next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::inspections::Ticket;
use crate::record::FileId;
use crate::source::SMALL_FILE_BYTES;
use crate::tracker::JobKind;
use crate::tracker::order::SortKey;

/// A larger file could keep a thread from the small ones.
pub fn kind_for(bytes: u64) -> JobKind {
    if bytes > SMALL_FILE_BYTES { JobKind::Large } else { JobKind::Small }
}

/// The group in which a file is sorted. It counts before the file's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Round {
    /// Its turn was interrupted.
    First,
    Current,
    /// It has had a turn, so it goes behind all that wait now.
    Next,
}

/// A read that waits in `file_order`.
#[derive(Debug, Clone)]
pub struct SortedRead {
    pub key: SortKey,
    pub bytes: u64,
    /// When it was queued.
    pub ticket: Ticket,
    /// The live log of which the file is a rotated generation, and the file's modification time.
    pub generation_of: Option<(Arc<str>, Timestamp)>,
}

/// The queued reads and removals.
#[derive(Default)]
pub struct ReadQueue {
    /// Under strict order, small and large files share one list.
    is_strict: bool,
    /// Reads that have no place in the order: appends, or under strict order those that expect no
    /// record. Like the next two, it has a list for small jobs and one for large ones.
    unsorted: [VecDeque<FileId>; 2],
    removals: [VecDeque<FileId>; 2],
    sorted: [BTreeSet<(u64, SortKey, FileId)>; 2],
    reads: HashMap<FileId, (u64, SortedRead)>,
    generations: BTreeMap<Arc<str>, BTreeSet<(Timestamp, FileId)>>,
    round: u64,
}

impl ReadQueue {
    pub fn new(is_strict: bool) -> Self {
        Self { is_strict, round: 1, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.reads.len()
            + self.unsorted.iter().chain(&self.removals).map(VecDeque::len).sum::<usize>()
    }

    #[cfg(test)]
    pub fn ids(&self) -> impl Iterator<Item = FileId> {
        self.unsorted.iter().chain(&self.removals).flatten().chain(self.reads.keys()).copied()
    }

    pub fn push_unsorted(&mut self, id: FileId, bytes: u64) {
        self.unsorted[usize::from(kind_for(bytes) == JobKind::Large)].push_back(id);
    }

    pub fn push_removal(&mut self, id: FileId, bytes: u64) {
        self.removals[usize::from(kind_for(bytes) == JobKind::Large)].push_back(id);
    }

    pub fn pop_unsorted(&mut self, kind: JobKind) -> Option<FileId> {
        self.unsorted[usize::from(kind == JobKind::Large)].pop_front()
    }

    pub fn pop_removal(&mut self, kind: JobKind) -> Option<FileId> {
        self.removals[usize::from(kind == JobKind::Large)].pop_front()
    }

    pub fn push_sorted(&mut self, id: FileId, round: Round, read: SortedRead) {
        self.remove_sorted(id);
        let round = match round {
            Round::First => 0,
            Round::Current => self.round,
            Round::Next => self.round + 1,
        };
        self.sorted[self.list_for(kind_for(read.bytes))].insert((round, read.key.clone(), id));
        if let Some((log, modified)) = &read.generation_of {
            self.generations.entry(log.clone()).or_default().insert((*modified, id));
        }
        self.reads.insert(id, (round, read));
    }

    /// Under strict order it may be of another kind than was asked for.
    pub fn first_sorted(&self, kind: JobKind) -> Option<FileId> {
        self.sorted[self.list_for(kind)].first().map(|(_, _, id)| *id)
    }

    pub fn sorted_read(&self, id: FileId) -> Option<&SortedRead> {
        self.reads.get(&id).map(|(_, read)| read)
    }

    pub fn oldest_generation(&self, log: &str) -> Option<FileId> {
        self.generations.get(log)?.first().map(|(_, id)| *id)
    }

    /// Takes a file whose read begins.
    pub fn start_sorted(&mut self, id: FileId) -> Option<SortedRead> {
        self.round = self.round.max(self.reads.get(&id)?.0);
        self.remove_sorted(id)
    }

    pub fn remove_sorted(&mut self, id: FileId) -> Option<SortedRead> {
        let (round, read) = self.reads.remove(&id)?;
        self.sorted[self.list_for(kind_for(read.bytes))].remove(&(round, read.key.clone(), id));
        if let Some((log, modified)) = &read.generation_of
            && let Some(generations) = self.generations.get_mut(log)
        {
            generations.remove(&(*modified, id));
            if generations.is_empty() {
                self.generations.remove(log);
            }
        }
        if self.reads.is_empty() {
            self.reads.shrink_to(64);
        }
        Some(read)
    }

    fn list_for(&self, kind: JobKind) -> usize {
        usize::from(kind == JobKind::Large && !self.is_strict)
    }
}
