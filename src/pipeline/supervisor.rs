//! Decides which lanes run here, and starts each again when it fails.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::select_all;
use tokio::task::{JoinError, JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::deadlines::DeadlineTask;
use super::lane::{HistoryIndex, Lister, event_loop};
use super::rate_limit::RateLimit;
use super::retry::Retries;
use super::startup::{EarlierRead, Startup, scope};
use super::{
    Destinations, Lane, LaneError, LaneResult, Pipeline, ProcessContext, RunResult, STARTS,
    UnfinishedFiles, catch_task_panic,
};
use crate::kafka::{ConsumerGroup, ProgressReader};
use crate::monitor::{PipelineMonitor, PipelinePhase};
use crate::progress::{Owner, Scope};
use crate::source::Source;
use crate::tasks::{self, Throttle};

/// These files usually show an overlap before any topic is created. The lister checks every file.
const FILES_CHECKED_AT_START: usize = 1000;
/// Opening a source waits for other blocking calls, so it must not be in their queue.
static OPENS: Throttle = Throttle::new(4, Duration::from_millis(40));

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

/// Runs a pipeline until it is stopped, done, or cannot go on.
pub async fn supervise(
    pipeline: Arc<Pipeline>,
    process: Arc<ProcessContext>,
    monitor: Arc<PipelineMonitor>,
    stop: CancellationToken,
) -> RunResult {
    monitor.enter(PipelinePhase::Starting);
    let result = catch_task_panic(async {
        let source = OPENS.run(|| open_source(&pipeline)).await?;
        let lister = Lister::new(
            pipeline.clone(),
            source.clone(),
            monitor.clone(),
            process.mode.watches_source,
        );
        let rate_limit =
            pipeline.rate_limit.map(|rate| RateLimit::new(rate, Instant::now()).into());
        let (monitor, history) = (monitor.clone(), Arc::default());
        let supervisor =
            Supervisor { pipeline, process, monitor, source, lister, history, rate_limit, stop };
        Arc::new(supervisor).run().await
    });
    result.await.inspect_err(|error| monitor.enter(PipelinePhase::Stopped(error.to_string())))
}

fn open_source(Pipeline { others, location, .. }: &Pipeline) -> LaneResult<Arc<dyn Source>> {
    let source =
        crate::source::open(location).map_err(|error| LaneError::Halted(format!("{error:#}")))?;
    // If a mount hangs, it should do so here, before the pipeline takes a turn from the others.
    source.is_shared();
    others.check_files(location, &*source, FILES_CHECKED_AT_START).map(|()| source)
}

impl Supervisor {
    async fn run(self: Arc<Self>) -> RunResult {
        let (retries, report) = (self.retries(&self.stop), |phase| self.monitor.enter(phase));
        if let Some(warning) = self.pipeline.order_warning() {
            tracing::warn!(pipeline = &*self.pipeline.name, "{warning}");
        }
        // Topics are created only here. A progress topic that goes later must not come back empty.
        let find = || Destinations::find(&self.pipeline, self.pipeline.kafka.create_topics);
        let Some(topics) = self.persist_in_turn(find).await? else {
            return Ok(UnfinishedFiles::default());
        };
        if let Some(warning) = &topics.history_warning {
            tracing::warn!(pipeline = &*self.pipeline.name, "{warning}");
        }
        let has_deadlines = self.process.mode.watches_deadlines && !self.pipeline.expect.is_empty();
        let _deadlines = has_deadlines
            .then(|| DeadlineTask::start(&self.pipeline, &self.monitor, self.process.lanes()));
        let Some((scope, mut progress)) = self.persist_in_turn(|| self.choose_scope()).await?
        else {
            return Ok(UnfinishedFiles::default());
        };
        if scope.owner == Owner::Shared && self.process.mode.joins_group {
            // A standby would keep this in memory for ever.
            drop(progress);
            let result = retries.persist(report, || self.follow_group(&scope)).await;
            return result.map(|_| UnfinishedFiles::default());
        }
        let start = |number| {
            (number, self.start_lane(&scope, number, progress.take(), Some(topics.clone())))
        };
        let mut lanes = RunningLanes((0..self.pipeline.lanes).map(start).collect());
        drop(topics);
        self.monitor.enter(PipelinePhase::Standby);
        let outcome = lanes.join_in_order().await;
        lanes.stop().await;
        outcome
    }

    /// A pipeline that was stopped while it waited gives its turn to the next at once.
    async fn persist_in_turn<T>(&self, step: impl Fn() -> LaneResult<T>) -> LaneResult<Option<T>> {
        let attempt = || STARTS.run(|| (!self.stop.is_cancelled()).then(&step).transpose());
        let report = |phase| self.monitor.enter(phase);
        Ok(self.retries(&self.stop).persist(report, attempt).await?.flatten())
    }

    /// Also returns what it had to read for that, which only a source with one lane needs.
    fn choose_scope(&self) -> LaneResult<(Scope, Option<EarlierRead>)> {
        let pipeline = &*self.pipeline;
        if let Some(scope) = scope::configured(pipeline) {
            return Ok((scope, None));
        }
        let mut progress =
            ProgressReader::open(pipeline.progress_log(), pipeline.empty_state_here())?;
        progress.read_unfenced(|state| scope::has_started_here(pipeline, state))?;
        let ProgressReader { log, state, reader } = progress;
        drop(reader);
        let scope = scope::choose(pipeline, &*self.source, &state)?;
        if scope.owner == Owner::Shared && !self.source.is_shared() {
            tracing::warn!(
                pipeline = &*pipeline.name,
                "{} is not on a shared file system now, but the pipeline has run as shared before \
                 and stays shared; set shared = false if only this host has these files",
                pipeline.location.address
            );
        }
        Ok((scope, Some((log, state))))
    }

    fn retries<'a>(&'a self, stop: &'a CancellationToken) -> Retries<'a> {
        Retries { monitor: &self.monitor, policy: self.process.mode.retry, stop }
    }

    async fn follow_group(self: &Arc<Self>, scope: &Scope) -> LaneResult {
        let Pipeline { kafka, topics, lanes: count, .. } = &*self.pipeline;
        let join = || ConsumerGroup::join(kafka, &self.pipeline.group(), &topics.progress, *count);
        let mut group = tasks::blocking(join).await?;
        let (mut lanes, mut partitions) = (RunningLanes::default(), Default::default());
        let outcome = loop {
            // Until the group answers, this instance is not a standby, and so not ready.
            let step = tokio::select! {
                biased;
                () = self.stop.cancelled() => break Ok(()),
                ended = lanes.join_any() => ended.map(drop),
                ours = group.next_assignment() => ours.map(|ours| partitions = ours).map_err(Into::into),
            };
            if step.is_err() {
                break step;
            }
            for number in 0..*count {
                if partitions.contains(&number.into()) {
                    lanes
                        .0
                        .entry(number)
                        .or_insert_with(|| self.start_lane(scope, number, None, None));
                } else if let Some(lane) = lanes.0.get(&number) {
                    lane.stop.token().cancel();
                }
            }
            self.monitor.enter(PipelinePhase::Standby);
        };
        lanes.stop().await;
        group.leave().await;
        outcome
    }

    fn start_lane(
        self: &Arc<Self>,
        scope: &Scope,
        number: u16,
        progress: Option<EarlierRead>,
        topics: Option<Destinations>,
    ) -> RunningLane {
        let lane = Arc::new(Lane {
            pipeline: self.pipeline.clone(),
            process: self.process.clone(),
            source: self.source.clone(),
            scope: scope.clone(),
            number,
            monitor: self.monitor.lane(number),
            limits: Default::default(),
            rate_limit: self.rate_limit.clone(),
            heartbeat_interval: super::commit::heartbeat_interval(self.process.lanes()),
        });
        let stop = self.stop.child_token();
        let startup = Startup::new(progress, topics);
        let task = tasks::spawn(self.clone().run_lane(lane, startup, stop.clone()));
        RunningLane { task, stop: stop.drop_guard() }
    }

    async fn run_lane(
        self: Arc<Self>,
        lane: Arc<Lane>,
        startup: Startup,
        stop: CancellationToken,
    ) -> RunResult {
        let startup = Mutex::new(startup);
        let own = || startup.lock().unwrap_or_else(PoisonError::into_inner).own(&lane);
        let attempt = || async {
            // A lane that has moved on while it waited must not fence its new owner.
            let Some(ownership) = STARTS.run(|| (!stop.is_cancelled()).then(own)).await else {
                return Ok(UnfinishedFiles::default());
            };
            event_loop::run(&lane, &self.lister, &self.history, ownership?, &stop).await
        };
        let result = self.retries(&stop).persist(|phase| lane.monitor.enter(phase), attempt).await;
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
    }
}

/// A lane's task. Dropping this stops the lane.
struct RunningLane {
    task: JoinHandle<RunResult>,
    stop: DropGuard,
}

/// The lanes that run here, by their numbers.
#[derive(Default)]
struct RunningLanes(BTreeMap<u16, RunningLane>);

impl RunningLanes {
    async fn join_in_order(&mut self) -> RunResult {
        let mut sum = UnfinishedFiles::default();
        while let Some((_, mut lane)) = self.0.pop_first() {
            sum = sum + unpack((&mut lane.task).await)?;
        }
        Ok(sum)
    }

    /// Waits for ever if no lane runs. It may be abandoned.
    async fn join_any(&mut self) -> RunResult {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let (ended, index, _) = select_all(self.0.values_mut().map(|lane| &mut lane.task)).await;
        let number = *self.0.keys().nth(index).expect("it was one of them");
        self.0.remove(&number);
        unpack(ended)
    }

    async fn stop(self) {
        let tasks = Vec::from_iter(self.0.into_values().map(|lane| lane.task));
        futures::future::join_all(tasks).await;
    }
}

fn unpack(ended: Result<RunResult, JoinError>) -> RunResult {
    ended.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}
