//! All of the tracker's I/O. A job runs on any thread, and its report goes back to the tracker.

mod identify;
mod probe;
mod read;
mod remove;
mod stat;

use std::io;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::identify::Identity;
pub use self::read::ReadOutcome;
pub use self::remove::{Removals, RemoveOutcome};
pub use self::stat::{FolderEntry, StatAnswer, StatRequest};
use super::TrackerSettings;
use super::checkpoint::Checkpoint;
use super::completeness::Complete;
use super::relatives::Relatives;
use super::track::ReadState;
use super::turn::Turn;
use crate::monitor::Liveness;
use crate::progress::Position;
use crate::reader::{ReadError, ReaderContext};
use crate::record::Batch;
use crate::source::{Entry, Source};

/// Each kind has threads of its own, so that a huge file never holds up a tailed one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    Inspect,
    Small,
    Large,
}

pub struct Job {
    pub kind: JobKind,
    pub(super) task: Task,
}

pub(super) enum Task {
    Stat(Vec<StatRequest>),
    ListFolder(String),
    Identify(Entry, Box<Relatives>),
    Read(Box<Position>, Box<ReadState>, Turn),
    /// The next step of `after`. Without the proof, only a file that is already set aside goes.
    Remove(Box<Position>, Option<Complete>),
    /// Gives a rewound file its name back, if it was set aside.
    PutBack(Box<Position>),
}

pub struct JobReport(pub(super) TaskResult);

/// A position in it is the last that was given to the sink.
pub(super) enum TaskResult {
    Stat(Vec<StatAnswer>),
    ListFolder(String, io::Result<Vec<FolderEntry>>),
    Identify(Entry, Box<Relatives>, Result<Option<Identity>, ReadError>),
    Read { position: Box<Position>, state: Box<ReadState>, outcome: ReadOutcome, passed_turn: bool },
    Remove(Box<Position>, io::Result<RemoveOutcome>),
    PutBack(Box<Position>, io::Result<()>),
}

/// What the jobs of a lane share.
pub struct JobContext {
    pub source: Arc<dyn Source>,
    pub reader_context: ReaderContext,
    pub settings: TrackerSettings,
    pub pipeline: Arc<str>,
    pub node: Arc<str>,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// Beats whenever the source answers a `stat`.
    pub liveness: Liveness,
    pub removals: Arc<Removals>,
}

/// Things that must be committed together or not at all.
#[derive(Debug)]
pub struct Update {
    /// Where the file's last update ended.
    pub from: Checkpoint,
    pub position: Box<Position>,
    pub batch: Option<Batch>,
    pub event: Option<FileEvent>,
}

impl Update {
    /// For a position that has changed in anything but how far it reaches.
    pub fn in_place(position: Box<Position>) -> Self {
        Self { from: Checkpoint::of(&position), position, batch: None, event: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileEvent {
    FileFinished,
    FileFailed,
}

/// Takes updates in order. It may block, and returns false once it takes no more.
pub type Sink<'a> = &'a mut dyn FnMut(Update) -> bool;

impl Job {
    /// Under strict order it waits for the reads that were issued before it, so jobs of one kind
    /// must start in the order in which they were issued.
    pub fn run(self, context: &JobContext, sink: Sink) -> JobReport {
        JobReport(match self.task {
            Task::Stat(requests) => TaskResult::Stat(stat::stat_all(context, requests)),
            Task::ListFolder(folder) => {
                let entries = stat::list_folder(context, &folder);
                TaskResult::ListFolder(folder, entries)
            }
            Task::Identify(mut entry, relatives) => {
                let identity = identify::run(context, &mut entry, &relatives);
                TaskResult::Identify(entry, relatives, identity)
            }
            Task::Read(mut position, mut state, mut turn) => {
                let outcome = read::run(context, &mut position, &mut state, &mut turn, sink);
                let passed_turn = outcome.ends_turn() && turn.pass_on();
                TaskResult::Read { position, state, outcome, passed_turn }
            }
            Task::Remove(mut position, complete) => {
                let outcome = remove::run(context, &mut position, complete, sink);
                TaskResult::Remove(position, outcome)
            }
            Task::PutBack(position) => {
                let outcome = remove::put_back_rewound(context, &position);
                TaskResult::PutBack(position, outcome)
            }
        })
    }
}

/// A new entry for the same version keeps the old one's time of change. On a network mount that
/// time is when the version was first seen.
pub(super) fn with_first_sighting(mut entry: Entry, earlier: &Entry) -> Entry {
    if entry.stamp.version == earlier.stamp.version {
        entry.stamp = earlier.stamp;
    }
    entry
}
