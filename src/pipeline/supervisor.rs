//! Decides which lanes run here, and starts each again when it fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};
use std::time::Instant;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::deadlines::DeadlineThread;
use super::lane::{HistoryIndex, Lister, event_loop};
use super::rate_limit::RateLimit;
use super::retry::Retries;
use super::startup::{Startup, scope};
use super::{
    Destinations, Lane, LaneError, LaneResult, Pipeline, ProcessContext, RunResult,
    UnfinishedFiles, catch_panic,
};
use crate::kafka::{ConsumerGroup, ProgressReader};
use crate::monitor::{PipelineMonitor, PipelinePhase};
use crate::progress::{Owner, Scope};
use crate::source::Source;

/// These files usually show an overlap before any topic is created. The lister checks every file.
const FILES_CHECKED_AT_START: usize = 1000;

struct Supervisor {
    pipeline: Arc<Pipeline>,
    process: Arc<ProcessContext>,
    monitor: Arc<PipelineMonitor>,
    source: Arc<dyn Source>,
    lister: Arc<Lister>,
    history: Arc<HistoryIndex>,
    rate_limit: Option<Arc<RateLimit>>,
    stop: CancellationToken,
}

/// Runs a pipeline on this thread until it is stopped, done, or cannot go on.
pub fn supervise(
    pipeline: Arc<Pipeline>,
    process: Arc<ProcessContext>,
    monitor: Arc<PipelineMonitor>,
    stop: CancellationToken,
) -> RunResult {
    monitor.enter(PipelinePhase::Starting);
    let result = catch_panic(|| {
        let source = crate::source::open(&pipeline.location)
            .map_err(|error| LaneError::Halted(format!("{error:#}")))?;
        let lister = Lister::new(
            pipeline.clone(),
            source.clone(),
            monitor.clone(),
            process.mode.watches_source,
        );
        let rate_limit =
            pipeline.rate_limit.map(|rate| RateLimit::new(rate, Instant::now()).into());
        let (monitor, history) = (monitor.clone(), Arc::default());
        Supervisor { pipeline, process, monitor, source, lister, history, rate_limit, stop }.run()
    });
    result.inspect_err(|error| monitor.enter(PipelinePhase::Stopped(error.to_string())))
}

impl Supervisor {
    fn run(&self) -> RunResult {
        let (retries, report) = (self.retries(&self.stop), |phase| self.monitor.enter(phase));
        let Pipeline { others, location, .. } = &*self.pipeline;
        others.check_files(location, &*self.source, FILES_CHECKED_AT_START)?;
        if let Some(warning) = self.pipeline.order_warning() {
            tracing::warn!(pipeline = &*self.pipeline.name, "{warning}");
        }
        // Topics are created only here. A progress topic that goes later must not come back empty.
        let find = || Destinations::find(&self.pipeline, self.pipeline.kafka.create_topics);
        let Some(topics) = retries.persist(report, find)? else {
            return Ok(UnfinishedFiles::default());
        };
        if let Some(warning) = &topics.history_warning {
            tracing::warn!(pipeline = &*self.pipeline.name, "{warning}");
        }
        let has_deadlines = self.process.mode.watches_deadlines && !self.pipeline.expect.is_empty();
        let _deadlines =
            has_deadlines.then(|| DeadlineThread::start(&self.pipeline, &self.monitor));
        let Some((scope, mut progress)) = retries.persist(report, || self.choose_scope())? else {
            return Ok(UnfinishedFiles::default());
        };
        if scope.owner == Owner::Shared && self.process.mode.joins_group {
            // A standby would keep this in memory for ever.
            drop(progress);
            let result = retries.persist(report, || self.follow_group(&scope));
            return result.map(|_| UnfinishedFiles::default());
        }
        thread::scope(|threads| {
            let start = |number| {
                self.start_lane(threads, &scope, number, progress.take(), Some(topics.clone()))
            };
            let lanes: Vec<_> = (0..self.pipeline.lanes).map(start).collect();
            self.monitor.enter(PipelinePhase::Standby);
            let add = |sum, lane: RunningLane| Ok(sum + lane.join()?);
            lanes.into_iter().try_fold(UnfinishedFiles::default(), add)
        })
    }

    /// Also returns what it had to read for that, which only a source with one lane needs.
    fn choose_scope(&self) -> LaneResult<(Scope, Option<ProgressReader>)> {
        let pipeline = &*self.pipeline;
        if let Some(scope) = scope::configured(pipeline) {
            return Ok((scope, None));
        }
        let mut progress =
            ProgressReader::open(pipeline.progress_log(), pipeline.empty_state_here())?;
        progress.read_unfenced(|state| scope::has_started_here(pipeline, state))?;
        let scope = scope::choose(pipeline, &*self.source, &progress.state)?;
        if scope.owner == Owner::Shared && !self.source.is_shared() {
            tracing::warn!(
                pipeline = &*pipeline.name,
                "{} is not on a shared file system now, but the pipeline has run as shared before \
                 and stays shared; set shared = false if only this host has these files",
                pipeline.location.address
            );
        }
        Ok((scope, Some(progress)))
    }

    fn retries<'a>(&'a self, stop: &'a CancellationToken) -> Retries<'a> {
        Retries { monitor: &self.monitor, policy: self.process.mode.retry, stop }
    }

    fn follow_group(&self, scope: &Scope) -> LaneResult {
        let Pipeline { kafka, topics, .. } = &*self.pipeline;
        let mut group = ConsumerGroup::join(kafka, &self.pipeline.group(), &topics.progress)?;
        let outcome = thread::scope(|threads| {
            let mut lanes = BTreeMap::<u16, RunningLane>::new();
            while !self.stop.is_cancelled() {
                // Until the group answers, this instance is not a standby, and so not ready.
                let Some(partitions) = group.poll()? else { continue };
                let is_ours = |number: u16| partitions.contains(&number.into());
                for (_, lane) in lanes.iter().filter(|(number, _)| !is_ours(**number)) {
                    lane.stop.token().cancel();
                }
                for (_, lane) in lanes.extract_if(.., |_, lane| lane.thread.is_finished()) {
                    lane.join()?;
                }
                for number in (0..self.pipeline.lanes).filter(|number| is_ours(*number)) {
                    let start = || self.start_lane(threads, scope, number, None, None);
                    lanes.entry(number).or_insert_with(start);
                }
                self.monitor.enter(PipelinePhase::Standby);
            }
            Ok(())
        });
        group.leave();
        outcome
    }

    fn start_lane<'s>(
        &'s self,
        threads: &'s thread::Scope<'s, '_>,
        scope: &Scope,
        number: u16,
        progress: Option<ProgressReader>,
        mut fresh_topics: Option<Destinations>,
    ) -> RunningLane<'s> {
        let lane = Arc::new(Lane {
            pipeline: self.pipeline.clone(),
            process: self.process.clone(),
            source: self.source.clone(),
            scope: scope.clone(),
            number,
            monitor: self.monitor.lane(number),
            limits: Default::default(),
            rate_limit: self.rate_limit.clone(),
        });
        let stop = self.stop.child_token();
        let own_stop = stop.clone();
        let run = move || {
            let mut startup = Startup::new(progress);
            let attempt = || {
                // A topic's limit or its partitions may be why the last attempt failed.
                let find = || Destinations::find(&lane.pipeline, false);
                let Destinations { topics, conversion, .. } =
                    fresh_topics.take().map_or_else(find, Ok)?;
                let ownership = startup.own(&lane, topics)?;
                event_loop::run(
                    &lane,
                    &self.lister,
                    &self.history,
                    conversion,
                    ownership,
                    &own_stop,
                )
            };
            let result =
                self.retries(&own_stop).persist(|phase| lane.monitor.enter(phase), attempt);
            // This precedes `leave`, so that the pipeline is not shown as a standby in between.
            match &result {
                Err(error) => self.monitor.enter(PipelinePhase::Stopped(error.to_string())),
                Ok(_) if self.stop.is_cancelled() || self.process.mode.stops_when_idle => {
                    self.monitor.enter(PipelinePhase::Starting)
                }
                Ok(_) => {}
            }
            lane.monitor.leave();
            result.map(Option::unwrap_or_default)
        };
        let thread = thread::Builder::new().name("lane".into()).spawn_scoped(threads, run);
        let thread = thread.expect("the system has room for a thread");
        RunningLane { thread, stop: stop.drop_guard() }
    }
}

/// A lane's thread. Dropping this stops the lane.
struct RunningLane<'s> {
    thread: ScopedJoinHandle<'s, RunResult>,
    stop: DropGuard,
}

impl RunningLane<'_> {
    fn join(self) -> RunResult {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
