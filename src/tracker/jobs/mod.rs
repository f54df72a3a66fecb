//! All of the tracker's I/O. A job runs on any thread, and its report goes back to the tracker.

mod check;
mod context;
mod identify;
mod probe;
mod read;
mod remove;
mod report;
mod stat;
mod turn;

use std::io;

pub use self::check::check_file;
pub use self::context::{History, JobContext, Removals, Sink};
pub use self::identify::Identity;
pub use self::read::{ReadOutcome, has_moved};
pub use self::remove::RemoveOutcome;
pub use self::stat::{FolderEntry, StatAnswer, StatRequest};
pub use self::turn::{Turn, Turns};
use super::completeness::Complete;
use super::files::{ReadState, Relatives};
use crate::progress::Position;
use crate::reader::ReadError;
use crate::source::Entry;

/// The pool that runs a job. With separate pools, a huge file never holds up a tailed one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    Inspect,
    Small,
    Large,
}

/// One piece of I/O that the tracker needs done.
pub struct Job {
    pub kind: JobKind,
    pub(super) task: JobTask,
}

/// The work of a job, with its input.
pub(super) enum JobTask {
    Stat(Vec<StatRequest>),
    ListFolder(String),
    Identify(Entry, Box<Relatives>),
    Read(Box<Position>, Box<ReadState>, Turn),
    /// The next step of `after`. Without the proof, only a file that is already set aside goes.
    Remove(Box<Position>, Option<Complete>),
    /// Gives a rewound file its name back, if it was set aside.
    PutBack(Box<Position>),
}

/// The result of a job, for `Tracker::finish`.
pub struct JobReport(pub(super) TaskResult);

/// The output of a job. A position in it is the last that was given to the sink.
pub(super) enum TaskResult {
    Stat(Vec<StatAnswer>),
    ListFolder(String, io::Result<Vec<FolderEntry>>),
    Identify(Entry, Box<Relatives>, Result<Option<Identity>, ReadError>),
    Read { position: Box<Position>, state: Box<ReadState>, outcome: ReadOutcome, passed_turn: bool },
    Remove(Box<Position>, io::Result<RemoveOutcome>),
    PutBack(Box<Position>, io::Result<()>),
}

impl Job {
    /// Under strict order it waits for the reads that were issued before it, so jobs of one kind
    /// must start in the order in which they were issued.
    pub fn run(self, context: &JobContext, sink: Sink) -> JobReport {
        JobReport(match self.task {
            JobTask::Stat(requests) => TaskResult::Stat(stat::stat_all(context, requests)),
            JobTask::ListFolder(folder) => {
                let entries = stat::list_folder(context, &folder);
                TaskResult::ListFolder(folder, entries)
            }
            JobTask::Identify(mut entry, relatives) => {
                let identity = identify::run(context, &mut entry, &relatives);
                TaskResult::Identify(entry, relatives, identity)
            }
            JobTask::Read(mut position, mut state, mut turn) => {
                let outcome = read::run(context, &mut position, &mut state, &mut turn, sink);
                let passed_turn = outcome.ends_turn() && turn.pass_on();
                TaskResult::Read { position, state, outcome, passed_turn }
            }
            JobTask::Remove(mut position, complete) => {
                let outcome = remove::run(context, &mut position, complete, sink);
                TaskResult::Remove(position, outcome)
            }
            JobTask::PutBack(position) => {
                let outcome = remove::put_back_rewound(context, &position);
                TaskResult::PutBack(position, outcome)
            }
        })
    }
}
