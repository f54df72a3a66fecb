//! Under strict order: which read may begin next, and which file was sent late.

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::read_queue::{SortedRead, kind_for};
use crate::progress::Position;
use crate::record::FileId;
use crate::source::SMALL_FILES_BUDGET;
use crate::source::rotation::ancestry;
use crate::tracker::TrackerSettings;
use crate::tracker::jobs::{JobKind, Turn, Turns};
use crate::tracker::order::SortKey;

/// Small files that wait for their turn are held in memory whole. A bucket's client has room for
/// twice this much, so they can never keep the file whose turn it is from being fetched.
const MAX_BYTES_AHEAD: u64 = SMALL_FILES_BUDGET / 2;

/// The reads that run under strict order.
#[derive(Default)]
pub struct StrictOrder {
    turns: Turns,
    running: HashMap<FileId, RunningRead>,
    /// Finished files that have changed, and are being compared with what was read.
    pub checks: HashSet<FileId>,
    /// A file that keeps its place is tried again at this time.
    pub paused_until: Timestamp,
    /// The key of the last file in order that has sent its first records.
    latest: Option<SortKey>,
}

struct RunningRead {
    read: SortedRead,
    is_behind: bool,
}

impl StrictOrder {
    pub fn restore(&mut self, settings: &TrackerSettings, position: &Position) {
        let path = position.first_path();
        let is_generation = || ancestry(path).is_some_and(|names| names.live_log().is_some());
        if settings.is_strict_order && position.bookmark.counts.read() > 0 {
            let key = Some(settings.order.key(path, position.since, position.since));
            if key > self.latest && !is_generation() {
                self.latest = key;
            }
        }
    }

    /// A large file is parsed in parallel by itself, so two never run side by side.
    pub fn has_room_for(&self, next: &SortedRead) -> bool {
        let kind = kind_for(next.bytes);
        let sizes = self.running.values().map(|running| running.read.bytes);
        let mut alike = sizes.filter(|bytes| kind_for(*bytes) == kind);
        self.turns.can_issue()
            && match kind {
                JobKind::Large => alike.next().is_none(),
                _ => alike.sum::<u64>() + next.bytes <= MAX_BYTES_AHEAD,
            }
    }

    pub fn begin(&mut self, id: FileId, read: SortedRead) -> Turn {
        let is_behind = self.latest.as_ref().is_some_and(|latest| read.key < *latest);
        self.running.insert(id, RunningRead { read, is_behind });
        self.turns.issue()
    }

    /// Says whether the read sent records late. What was appended to a file is never late.
    pub fn end(&mut self, before: &Position, after: &Position, passed_turn: bool) -> bool {
        self.checks.remove(&after.id);
        let Some(RunningRead { read, is_behind }) = self.running.remove(&after.id) else {
            return false;
        };
        self.turns.ended(passed_turn);
        if after.bookmark.counts.read() == before.bookmark.counts.read() {
            return false;
        }
        if !before.has_records() && read.generation_of.is_none() {
            self.latest = self.latest.take().max(Some(read.key));
        }
        is_behind && (!before.has_records() || before.version == after.version)
    }
}
