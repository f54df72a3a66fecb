//! Work on one file. It runs on any thread, while the tracker leaves that file's track alone.

use std::sync::Arc;

use jiff::Timestamp;

use super::tracks::Live;
use super::{Rules, removal, visit};
use crate::progress::Position;
use crate::reader::Engine;
use crate::record::Batch;
use crate::source::Source;

pub struct Job {
    pub(super) position: Box<Position>,
    pub(super) task: Task,
}

pub(super) enum Task {
    Visit(Box<Live>),
    /// The next step of `after`.
    Remove,
}

/// What the jobs of a lane share.
pub struct Site {
    pub source: Arc<dyn Source>,
    pub engine: Engine,
    pub rules: Rules,
    pub pipeline: Arc<str>,
    pub node: Arc<str>,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
}

/// Things that must be committed together or not at all.
#[derive(Debug)]
pub struct Update {
    pub position: Box<Position>,
    pub batch: Option<Batch>,
    pub event: Option<Event>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    FileFinished,
    FileFailed,
}

/// Takes updates in order. It may block, and returns false once it takes no more.
pub type Sink<'a> = &'a mut dyn FnMut(Update) -> bool;

pub struct Report {
    /// The last position that was given to the sink.
    pub(super) position: Box<Position>,
    pub(super) live: Option<Box<Live>>,
    pub(super) outcome: Outcome,
}

#[derive(Debug)]
pub(super) enum Outcome {
    Read {
        come_back: Option<Timestamp>,
    },
    /// The file starts like what was read, but is shorter. It may be a copy in progress.
    Shorter {
        come_back: Timestamp,
    },
    Differs,
    /// The file changed or went while the job looked at it.
    Moved,
    SetAside,
    Removed,
    Trouble(String),
    Halted(String),
}

impl Job {
    pub fn run(self, site: &Site, sink: Sink) -> Report {
        let Self { mut position, task } = self;
        let (outcome, live) = match task {
            Task::Visit(mut live) => (visit::run(site, &mut position, &mut live, sink), Some(live)),
            Task::Remove => (removal::run(site, &mut position, sink), None),
        };
        Report { position, live, outcome }
    }
}
