//! Turns a lane's settings into those of its tracker and the tracker's jobs.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};

use super::history::{HistoryIndex, LaneHistory};
use crate::kafka::Topic;
use crate::pipeline::{Lane, TopicSet};
use crate::progress::ProgressState;
use crate::reader::ReaderContext;
use crate::tracker::{Approvals, JobContext, Removals, TrackerSettings};

/// For a record that may be complete.
const NEXT_LINE_TIMEOUT: Duration = Duration::from_secs(2);
/// For a record that is surely not complete: it has an open quote, or is a partial line.
const OPEN_RECORD_TIMEOUT: Duration = Duration::from_secs(60);

/// The limit on file descriptors applies to the whole process.
static OPEN_FILES: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
/// A job can outlive its attempt, and its lane too.
static REMOVALS: LazyLock<Arc<Removals>> = LazyLock::new(Arc::default);

pub fn job_context(
    lane: &Lane,
    reader_context: ReaderContext,
    topics: &TopicSet<Topic>,
    state: &ProgressState,
    history: &Arc<HistoryIndex>,
) -> JobContext {
    let pipeline = &lane.pipeline;
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let approvals = state.approvals.iter().filter(|(key, approval)| {
        key.lane(pipeline.lanes) == lane.number && pipeline.is_here(&approval.node)
    });
    let format = &pipeline.conversion.format;
    let settings = TrackerSettings {
        settle: pipeline.settle,
        record_timeout: format.record_timeout.unwrap_or(match format.record_start {
            Some(_) => NEXT_LINE_TIMEOUT,
            None => OPEN_RECORD_TIMEOUT,
        }),
        policy: lane.process.mode.tracker,
        has_markers: pipeline.location.marker.is_some(),
        after: pipeline.location.after.clone(),
        rejected_to: pipeline.location.rejected_to.clone(),
        accept: pipeline.accept,
        approvals: Approvals::new(approvals.map(|(key, approval)| (*key, approval.clone()))).into(),
        ignore_older: pipeline.ignore_older,
        order: pipeline.order_of_files(),
        is_strict_order: pipeline.is_strict_order(),
        is_new_pipeline: reader_context.guesses.has_seen_nothing(),
        partitions: topics.for_records().map(|topic| topic.partitions).max().unwrap_or(1),
        trusts_listings: lane.source.is_service(),
        revision: pipeline.revision,
        max_open_files: (descriptors / 4).min(1 << 16) as usize,
        open_files: OPEN_FILES.clone(),
    };
    JobContext {
        source: lane.source.clone(),
        settings,
        reader_context,
        pipeline: pipeline.name.clone(),
        node: pipeline.node.clone(),
        clock: Box::new(Timestamp::now),
        liveness: lane.monitor.liveness.clone(),
        removals: REMOVALS.clone(),
        history: topics
            .history
            .clone()
            .map(|topic| Box::new(LaneHistory::new(lane, topic, history.clone())) as _),
    }
}
