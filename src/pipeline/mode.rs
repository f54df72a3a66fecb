//! The differences between a daemon and `--once`. They are all decided here.

use super::retry::RetryPolicy;
use crate::tracker::RunPolicy;

/// How long a pipeline runs, and what it does to go on running.
#[derive(Debug, Clone, Copy)]
pub struct RunMode {
    pub retry: RetryPolicy,
    /// The source is watched and listed again and again. Otherwise it is listed on request.
    pub watches_source: bool,
    /// A lane ends once it has nothing to read and has committed everything.
    pub stops_when_idle: bool,
    /// A consumer group hands out the lanes of a shared source. Otherwise all of them run here.
    pub joins_group: bool,
    /// The process stores a claim to its node's positions, which stops an earlier daemon.
    pub claims_node: bool,
    /// The deadlines of `expect` are checked and shown.
    pub watches_deadlines: bool,
    pub tracker: RunPolicy,
}

impl RunMode {
    /// With `once`, the files that are there now are read, and then the run ends.
    pub fn new(once: bool) -> Self {
        Self {
            retry: if once { RetryPolicy::Limited } else { RetryPolicy::Forever },
            watches_source: !once,
            stops_when_idle: once,
            joins_group: !once,
            claims_node: !once,
            watches_deadlines: !once,
            tracker: if once { RunPolicy::SINGLE_PASS } else { RunPolicy::default() },
        }
    }
}
