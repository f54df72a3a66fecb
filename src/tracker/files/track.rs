//! The states of a tracked file.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::progress::{FileState, Position};
use crate::record::Counts;
use crate::source::{Admission, Entry, SourceFile};
use crate::tracker::completeness::Complete;
use crate::tracker::update::Checkpoint;

/// A file that is being copied in is given this long, so that types are not inferred from its
/// first few rows, and so that files which arrive together are sorted together.
const MAX_ARRIVAL_WAIT: Duration = Duration::from_millis(150);
const ARRIVAL_QUIET_TIME: Duration = Duration::from_millis(20);

/// A file that has a position, and the state that it is in.
pub struct Track {
    /// What has been handed to the committer.
    pub position: Box<Position>,
    pub committed: CommittedPart,
    pub attachment: Attachment,
    pub phase: Phase,
    /// The file must be read even if it looks unchanged.
    pub needs_read: bool,
    /// The proof from the read that finished the file.
    pub complete: Option<Complete>,
    /// The inode of the last file to take its path. Only a read shows if the position continues.
    pub tried_inode: u64,
    /// The last step of `after` failed, so the removal may never end.
    pub has_failed_removal: bool,
}

/// The tie between a track and its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attachment {
    /// The file is at the position's path, as far as we know. `listing` is the last that showed it.
    Attached { listing: u32 },
    /// It has left that path. `since` is when that became certain, if this process saw it, and
    /// `absences` counts the complete listings that have missed it.
    Detached { since: Option<Timestamp>, absences: u8 },
}

/// The kind of work that a track needs.
pub enum Phase {
    /// Nothing is to be done until the file changes or a commit is reported.
    Idle,
    /// The file has bytes to read, or is not complete yet.
    Following(Step, Box<ReadState>),
    /// `after` is at work on it.
    Removing(Step),
}

/// The state of a phase's next job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// It waits for a timer or a change.
    Waiting,
    Queued,
    Running,
}

/// The part of a position that Kafka has acknowledged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CommittedPart {
    pub state: FileState,
    pub version: u64,
    pub leaving: bool,
    pub checkpoint: Checkpoint,
    pub stored_offset: u64,
    pub counts: Counts,
}

impl CommittedPart {
    pub fn of(position: &Position) -> Self {
        Self {
            state: position.state,
            version: position.version,
            leaving: position.leaving,
            checkpoint: Checkpoint::of(position),
            stored_offset: position.stored_offset(),
            counts: position.bookmark.counts,
        }
    }
}

/// The state that is kept between the reads of an unfinished file. A restart may lose it.
#[derive(Clone)]
pub struct ReadState {
    pub entry: Entry,
    pub open_file: Option<OpenFile>,
    /// The version in which this process last saw that the position continues.
    pub verified: Option<u64>,
    /// The greatest size seen while the position continued.
    pub known_size: u64,
    pub skip: Option<Skip>,
    /// Since when the record at this offset has been incomplete.
    pub open_record: Option<(u64, Timestamp)>,
    pub holes: Holes,
    pub first_seen: Timestamp,
    pub not_before: Timestamp,
    /// Since when every read has ended in an I/O error.
    pub failing_since: Option<Timestamp>,
    /// A version, and how many reads in a row have found that the file was not that one.
    pub misses: (u64, u8),
    /// Later files wait for its last line, which can be sent at this time.
    pub holds_order_until: Option<Timestamp>,
    /// The file is shorter than what was read, and its folder has been searched for a copy.
    pub is_short: bool,
    /// The next read is not expected to find a record, so it needs no turn.
    pub expects_no_record: bool,
    /// The inode of the last file that had to wait until this one was read through `open_file`.
    pub drained_for: u64,
}

/// A file that stays open, so that it can still be read after it is deleted.
#[derive(Clone)]
pub struct OpenFile {
    pub handle: Arc<dyn SourceFile>,
    /// Counts towards the limit of open files for as long as it lives.
    pub permit: Option<Arc<()>>,
}

/// The reason why a file's bytes are passed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    /// This many bytes were there before the first run.
    Existing(u64),
    /// The file is a copy of bytes that have been read.
    Copy,
}

/// The runs of NULs in a file that may yet be filled.
#[derive(Debug, Clone, Copy, Default)]
pub struct Holes {
    /// Those before this offset have been waited for long enough.
    pub from: u64,
    pub current: Option<Hole>,
}

/// A run of NULs that a writer may yet fill.
#[derive(Debug, Clone, Copy)]
pub struct Hole {
    pub offset: u64,
    pub first_seen: Timestamp,
    /// The file's size at that time.
    pub file_size: u64,
}

impl ReadState {
    pub fn new(entry: Entry, now: Timestamp) -> Box<Self> {
        Box::new(Self {
            entry,
            open_file: None,
            verified: None,
            known_size: 0,
            skip: None,
            open_record: None,
            holes: Holes::default(),
            first_seen: now,
            not_before: now,
            failing_since: None,
            misses: (0, 0),
            holds_order_until: None,
            is_short: false,
            expects_no_record: false,
            drained_for: 0,
        })
    }
}

impl Track {
    /// For a position that is committed.
    pub fn new(position: Box<Position>, attachment: Attachment) -> Self {
        Self {
            committed: CommittedPart::of(&position),
            needs_read: !position.state.has_ended(),
            position,
            attachment,
            phase: Phase::Idle,
            complete: None,
            tried_inode: 0,
            has_failed_removal: false,
        }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.attachment, Attachment::Attached { .. })
    }

    /// A detached track's path is empty, or has a file that does not continue it.
    pub fn confirm_departure(&mut self, now: Timestamp) {
        if let Attachment::Detached { since, .. } = &mut self.attachment {
            since.get_or_insert(self.position.gone.unwrap_or(now));
        }
    }

    pub fn read_state(&self) -> Option<&ReadState> {
        if let Phase::Following(_, state) = &self.phase { Some(state) } else { None }
    }

    pub fn read_state_mut(&mut self) -> Option<&mut ReadState> {
        if let Phase::Following(_, state) = &mut self.phase { Some(state) } else { None }
    }

    /// The inode of the file that the position is in, or is about to be tried in.
    pub fn inode(&self) -> u64 {
        self.read_state().map_or(self.position.inode, |state| state.entry.inode)
    }

    /// The bytes that were seen to be there, and have not been read.
    pub fn unread(&self) -> u64 {
        let known_size = self.read_state().map_or(0, |state| state.known_size);
        self.position.unread_of(known_size.max(self.position.size))
    }

    pub fn handle(&self) -> Option<&Arc<dyn SourceFile>> {
        Some(&self.read_state()?.open_file.as_ref()?.handle)
    }

    pub fn has_handle(&self) -> bool {
        self.handle().is_some()
    }

    pub fn skip(&self) -> Option<Skip> {
        self.read_state()?.skip
    }

    /// A file that is as it ended needs none, since a removal takes the marker first.
    pub fn lacks_marker(&self) -> bool {
        self.read_state().is_some_and(|ReadState { entry, .. }| {
            let is_as_ended =
                self.position.state.has_ended() && self.position.version == entry.meta.version;
            entry.admission == Admission::Unmarked && !is_as_ended
        })
    }

    pub fn set_step(&mut self, new: Step) {
        if let Phase::Following(step, _) = &mut self.phase {
            *step = new;
        }
    }

    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Following(Step::Queued, _))
    }

    /// Whether it has lost its path, and is about to be read through its handle.
    pub fn is_draining(&self) -> bool {
        !self.is_attached() && self.is_queued() && self.has_handle()
    }

    /// Whether a job has the track. Nothing else may change it then.
    pub fn is_busy(&self) -> bool {
        let is_removing = matches!(self.phase, Phase::Removing(Step::Queued | Step::Running));
        is_removing
            || matches!(self.phase, Phase::Following(Step::Running, _))
            || self.position.leaving
    }

    /// Whether `entry`, at its path, is other than what the track has last seen there.
    pub fn differs_from(&self, entry: &Entry) -> bool {
        let seen =
            self.read_state().map_or(self.position.version, |state| state.entry.meta.version);
        (entry.inode, entry.meta.version) != (self.inode(), seen)
    }

    /// Whether it has ended, and Kafka has all of it.
    pub fn is_committed_to_its_end(&self) -> bool {
        self.position.state.has_ended() && self.committed == CommittedPart::of(&self.position)
    }

    /// When the first read of a file that has just appeared may begin.
    pub fn arrives_at(&self) -> Option<Timestamp> {
        let state = self.read_state().filter(|state| state.skip.is_none())?;
        let Entry { meta, admission, capabilities, .. } = state.entry;
        let may_be_arriving = self.position.offset() == 0
            && !capabilities.appears_whole
            && admission != Admission::Marked;
        may_be_arriving
            .then(|| (meta.changed + ARRIVAL_QUIET_TIME).min(state.first_seen + MAX_ARRIVAL_WAIT))
    }
}
