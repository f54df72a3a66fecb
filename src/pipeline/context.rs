//! What the tasks of a process, and those of a lane, have in common.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::rate_limit::RateLimit;
use super::transaction_limits::TransactionLimits;
use super::{Pipeline, RunMode};
use crate::kafka::{Error, Producer};
use crate::monitor::LaneMonitor;
use crate::progress::{Owner, ProgressRecord, ProgressState, Scope};
use crate::reader::ThreadPool;
use crate::source::Source;
use crate::tasks::Throttle;

/// Each call that talks to Kafka takes a few clients, and each client has several threads.
pub static STARTS: Throttle = Throttle::new(16, Duration::from_secs(5));
/// The same for the reads that an idle pipeline repeats.
pub static BACKGROUND_READS: Throttle = Throttle::new(1, Duration::from_millis(40));

/// The state that the pipelines of one process share.
pub struct ProcessContext {
    /// Tells this process from another of the same node.
    pub instance: u64,
    pub parsers: Arc<ThreadPool>,
    pub mode: RunMode,
    /// Runs after each commit, and may block to let a reader catch up. While it is set,
    /// transactions stay small.
    pub pace: Option<Box<dyn Fn() + Send + Sync>>,
    /// How many lanes the pipelines have between them. Idle lanes poll less often if they are many.
    pub configured_lanes: AtomicU64,
}

impl ProcessContext {
    pub fn lanes(&self) -> u64 {
        self.configured_lanes.load(Ordering::Relaxed)
    }
}

/// One transactional id with its share of a pipeline's files. It lasts through all attempts.
pub struct Lane {
    pub pipeline: Arc<Pipeline>,
    pub process: Arc<ProcessContext>,
    pub source: Arc<dyn Source>,
    pub scope: Scope,
    pub number: u16,
    pub monitor: LaneMonitor,
    pub limits: Mutex<TransactionLimits>,
    pub rate_limit: Option<Arc<RateLimit>>,
    pub heartbeat_interval: Duration,
}

impl Lane {
    pub fn limits(&self) -> MutexGuard<'_, TransactionLimits> {
        self.limits.lock().expect("no holder panics")
    }

    pub fn transactional_id(&self) -> String {
        self.pipeline.transactional_id(&self.scope.owner, self.number, self.pipeline.lanes)
    }

    pub fn heartbeat(&self) -> ProgressRecord {
        ProgressRecord::heartbeat(&self.scope, self.number, self.heartbeat_interval)
    }

    /// Fences the lanes with these `numbers`, out of `lanes`.
    pub fn fence_lanes(&self, numbers: Range<u16>, lanes: u16) -> Result<(), Error> {
        for number in numbers {
            let id = self.pipeline.transactional_id(&self.scope.owner, number, lanes);
            match Producer::fence(&self.pipeline.kafka, &id) {
                // Another lane has just done the same.
                Ok(_) | Err(Error::Fenced) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Of the daemons for one node, the last to start stays. A group decides for a shared source.
    pub fn claims_node(&self) -> bool {
        self.scope.owner != Owner::Shared && self.process.mode.claims_node
    }

    pub fn is_claimed_by_another(&self, state: &ProgressState) -> bool {
        state.claims.get(&self.scope).is_some_and(|claim| claim.instance != self.process.instance)
    }
}
