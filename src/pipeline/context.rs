//! What stays the same through a lane's attempts.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};

use super::Pipeline;
use super::commit::SharedTransactionLimits;
use super::lane::Lister;
use crate::monitor::LaneMonitor;
use crate::progress::Scope;
use crate::reader::{ReaderContext, ThreadPool};
use crate::source::Source;
use crate::tracker::{FileOrder, JobContext, Removals, RunPolicy, TrackerSettings, usual_settle};

const OPEN_QUOTE_TIMEOUT: Duration = Duration::from_secs(60);

/// The limit on descriptors is one for the whole process.
static OPEN_FILES: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
/// A job can outlive its attempt, and its lane too.
static REMOVALS: LazyLock<Arc<Removals>> = LazyLock::new(Arc::default);

/// What the pipelines of one process share.
pub struct ProcessContext {
    /// Tells this process from another of the same node.
    pub instance: u64,
    pub parsers: Arc<ThreadPool>,
    /// Take what is there, and end.
    pub once: bool,
    /// Runs after each commit, and may block to let a reader catch up. Transactions stay small.
    pub pace: Option<Box<dyn Fn() + Send + Sync>>,
}

pub struct Lane {
    pub pipeline: Arc<Pipeline>,
    pub host: Arc<ProcessContext>,
    pub source: Arc<dyn Source>,
    pub lister: Arc<Lister>,
    pub scope: Scope,
    pub number: u16,
    pub monitor: LaneMonitor,
    pub allowance: SharedTransactionLimits,
}

impl Lane {
    /// `partitions` is the data topic's count.
    pub fn job_context(&self, reader_context: ReaderContext, partitions: u32) -> JobContext {
        JobContext {
            source: self.source.clone(),
            settings: self.rules(&reader_context, partitions),
            reader_context,
            pipeline: self.pipeline.name.clone(),
            node: self.pipeline.node.clone(),
            clock: Box::new(Timestamp::now),
            liveness: self.monitor.pulse.clone(),
            removals: REMOVALS.clone(),
        }
    }

    fn rules(&self, reader_context: &ReaderContext, partitions: u32) -> TrackerSettings {
        let pipeline = &self.pipeline;
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let usual_order = if pipeline.lanes > 1 { FileOrder::Any } else { FileOrder::default() };
        let order = pipeline.file_order.unwrap_or(usual_order);
        let asks_for_order =
            pipeline.file_order.is_some() || !pipeline.conversion.output.key.is_empty();
        TrackerSettings {
            settle: pipeline.settle,
            record_timeout: match pipeline.conversion.format.record_start {
                Some(_) => usual_settle(pipeline.settle),
                None => OPEN_QUOTE_TIMEOUT,
            },
            policy: if self.host.once { RunPolicy::SINGLE_PASS } else { RunPolicy::default() },
            has_markers: pipeline.location.filter.marker.is_some(),
            after: pipeline.location.after.clone(),
            order,
            is_strict_order: asks_for_order && order != FileOrder::Any,
            is_new_pipeline: reader_context.guesses.has_seen_nothing(),
            partitions,
            trusts_listings: self.source.is_service(),
            revision: pipeline.revision,
            max_open_files: (descriptors / 4).min(1 << 16) as usize,
            open_files: OPEN_FILES.clone(),
        }
    }
}
