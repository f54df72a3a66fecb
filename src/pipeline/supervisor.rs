//! Decides which lanes run here, and starts each again when it fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};

use tokio_util::sync::CancellationToken;

use super::context::Lane;
use super::error::contain;
use super::lane::Lister;
use super::retry::Retries;
use super::startup::{Progress, Tenure};
use super::{Destinations, LaneError, Leftovers, Pipeline, ProcessContext, RunResult};
use crate::kafka::{ConsumerGroup, Error};
use crate::monitor::{PipelineMonitor, PipelinePhase};
use crate::pipeline::lane::event_loop;
use crate::progress::{Owner, Scope};
use crate::source::Source;

/// These usually show a rival before any topic is made. The lister checks every file.
const FILES_CHECKED_AT_START: usize = 1000;

struct Supervisor {
    pipeline: Arc<Pipeline>,
    host: Arc<ProcessContext>,
    monitor: Arc<PipelineMonitor>,
    source: Arc<dyn Source>,
    lister: Arc<Lister>,
    stop: CancellationToken,
}

/// Runs a pipeline on this thread until it is stopped, done, or cannot go on.
pub fn supervise(
    pipeline: Arc<Pipeline>,
    host: Arc<ProcessContext>,
    monitor: Arc<PipelineMonitor>,
    stop: CancellationToken,
) -> RunResult {
    monitor.enter(PipelinePhase::Starting);
    let ending = contain(|| {
        let source =
            pipeline.location.open().map_err(|error| LaneError::Halted(format!("{error:#}")))?;
        Supervisor {
            lister: Lister::new(pipeline.clone(), source.clone(), host.once),
            pipeline,
            host,
            monitor: monitor.clone(),
            source,
            stop,
        }
        .run()
    });
    ending.inspect_err(|failure| monitor.enter(PipelinePhase::Stopped(failure.to_string())))
}

impl Supervisor {
    fn run(&self) -> RunResult {
        let (retries, report) = (self.retries(&self.stop), |phase| self.monitor.enter(phase));
        self.pipeline.check_files_are_ours(&*self.source, FILES_CHECKED_AT_START)?;
        if let Some(warning) = self.pipeline.order_warning() {
            tracing::warn!(pipeline = &*self.pipeline.name, "{warning}");
        }
        // Topics are created only here. A progress topic that goes later must not come back empty.
        let find = || Ok(Destinations::find(&self.pipeline, self.pipeline.kafka.create_topics)?);
        let Some(topics) = retries.persist(report, find)? else {
            return Ok(Leftovers::default());
        };
        let Some((scope, mut progress)) = retries.persist(report, || Ok(self.choose_scope()?))?
        else {
            return Ok(Leftovers::default());
        };
        if scope.owner == Owner::Shared && !self.host.once {
            // A standby would hold it for ever.
            drop(progress);
            let ending = retries.persist(report, || self.follow_group(&scope));
            return ending.map(|_| Leftovers::default());
        }
        thread::scope(|threads| {
            let lanes: Vec<_> = (0..self.pipeline.lanes)
                .map(|number| {
                    let tenure = Tenure::new(progress.take());
                    self.start_lane(threads, &scope, number, tenure, Some(topics.clone()))
                })
                .collect();
            self.monitor.enter(PipelinePhase::Standby);
            lanes.into_iter().try_fold(Leftovers::default(), |sum, lane| Ok(sum + lane.join()?))
        })
    }

    /// Also gives what it had to read for that. Only a source with one lane needs a reading.
    fn choose_scope(&self) -> Result<(Scope, Option<Progress>), Error> {
        let pipeline = &*self.pipeline;
        if let Some(scope) = pipeline.configured_scope() {
            return Ok((scope, None));
        }
        let mut progress = Progress::open(pipeline, pipeline.ledger_here())?;
        progress.read_unfenced(|ledger| pipeline.has_started_here(ledger))?;
        let scope = pipeline.scope(&*self.source, &progress.ledger)?;
        if scope.owner == Owner::Shared && !self.source.is_shared() {
            tracing::warn!(
                pipeline = &*pipeline.name,
                "{} is not on a shared file system now, but the pipeline has run as shared and goes \
                 on so; set shared = false if these files are this host's own",
                pipeline.location.address
            );
        }
        Ok((scope, Some(progress)))
    }

    fn retries<'a>(&'a self, stop: &'a CancellationToken) -> Retries<'a> {
        Retries { monitor: &self.monitor, once: self.host.once, stop }
    }

    fn follow_group(&self, scope: &Scope) -> Result<(), LaneError> {
        let mut group = ConsumerGroup::join(
            &self.pipeline.kafka,
            &self.pipeline.group(),
            &self.pipeline.topics.progress,
        )?;
        let outcome = thread::scope(|threads| {
            let mut lanes = BTreeMap::<u16, RunningLane>::new();
            while !self.stop.is_cancelled() {
                // Until the group answers, this instance is not a standby, and so not ready.
                let Some(partitions) = group.poll()? else { continue };
                let is_ours = |number: u16| partitions.contains(&number.into());
                lanes
                    .iter()
                    .filter(|(number, _)| !is_ours(**number))
                    .for_each(|(_, lane)| lane.stop.cancel());
                for (_, lane) in
                    lanes.extract_if(.., |_, lane| lane.has_ended()).collect::<Vec<_>>()
                {
                    lane.join()?;
                }
                for number in (0..self.pipeline.lanes).filter(|number| is_ours(*number)) {
                    lanes.entry(number).or_insert_with(|| {
                        self.start_lane(threads, scope, number, Tenure::default(), None)
                    });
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
        mut tenure: Tenure,
        mut fresh_topics: Option<Destinations>,
    ) -> RunningLane<'s> {
        let lane = Arc::new(Lane {
            pipeline: self.pipeline.clone(),
            host: self.host.clone(),
            source: self.source.clone(),
            lister: self.lister.clone(),
            scope: scope.clone(),
            number,
            monitor: self.monitor.lane(number),
            allowance: Default::default(),
        });
        let stop = self.stop.child_token();
        let own_stop = stop.clone();
        let run = move || {
            let try_once = || {
                // A topic's limit or its partitions may be why the last attempt failed.
                let topics = fresh_topics
                    .take()
                    .map_or_else(|| Destinations::find(&lane.pipeline, false), Ok)?;
                let conversion = topics.conversion(&lane.pipeline);
                event_loop::run(&lane, conversion, tenure.take(&lane, topics)?, &own_stop)
            };
            let ending =
                self.retries(&own_stop).persist(|phase| lane.monitor.enter(phase), try_once);
            // Before the lane leaves the monitor, so that the pipeline is never shown as standing
            // by.
            match &ending {
                Err(failure) => self.monitor.enter(PipelinePhase::Stopped(failure.to_string())),
                Ok(_) if self.stop.is_cancelled() || self.host.once => {
                    self.monitor.enter(PipelinePhase::Starting)
                }
                Ok(_) => {}
            }
            lane.monitor.leave();
            ending.map(Option::unwrap_or_default)
        };
        let thread = thread::Builder::new().name("lane".into()).spawn_scoped(threads, run);
        RunningLane { thread: Some(thread.expect("the system has room for a thread")), stop }
    }
}

/// Stops its lane when it is dropped.
struct RunningLane<'s> {
    thread: Option<ScopedJoinHandle<'s, RunResult>>,
    stop: CancellationToken,
}

impl RunningLane<'_> {
    fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(ScopedJoinHandle::is_finished)
    }

    fn join(mut self) -> RunResult {
        let thread = self.thread.take().expect("a lane is joined once");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for RunningLane<'_> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
