//! Decides which lanes run here, and starts each again when it fails.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::lister::Lister;
use super::ownership::Tenure;
use super::{Destinations, Failure, Host, Pipeline, contain, lane};
use crate::kafka::{Error, Group};
use crate::monitor::{LaneMonitor, Phase, PipelineMonitor};
use crate::progress::{Owner, Scope};
use crate::source::Source;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// An attempt that lasted this long was a success, and the next failure is a new one.
const STEADY_AFTER: Duration = Duration::from_secs(8);
/// Lets the group say that a lane has moved, or a one-off run finish, before it is fenced in turn.
const PAUSE_WHEN_FENCED: Duration = Duration::from_millis(1500);
const ONCE_PATIENCE: Duration = Duration::from_secs(30);

pub type Ending = Result<Leftovers, Failure>;

/// The files that were not finished when a pipeline ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Leftovers {
    /// Listing, reading or moving them failed.
    pub troubled: u64,
    pub failed: u64,
    /// A writer still has them.
    pub open: u64,
}

impl std::ops::Add for Leftovers {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            troubled: self.troubled + other.troubled,
            failed: self.failed + other.failed,
            open: self.open + other.open,
        }
    }
}

/// What stays the same through a lane's attempts.
pub struct Lane {
    pub pipeline: Arc<Pipeline>,
    pub host: Arc<Host>,
    pub source: Arc<dyn Source>,
    pub lister: Arc<Lister>,
    pub scope: Scope,
    pub number: u16,
    pub monitor: LaneMonitor,
}

struct Supervisor {
    pipeline: Arc<Pipeline>,
    host: Arc<Host>,
    monitor: Arc<PipelineMonitor>,
    source: Arc<dyn Source>,
    lister: Arc<Lister>,
    scope: Scope,
    stop: CancellationToken,
}

/// Runs a pipeline on this thread until it is stopped, done, or cannot go on.
pub fn supervise(
    pipeline: Arc<Pipeline>,
    host: Arc<Host>,
    monitor: Arc<PipelineMonitor>,
    stop: CancellationToken,
) -> Ending {
    monitor.enter(Phase::Starting);
    let ending = contain(|| {
        let source =
            pipeline.location.open().map_err(|error| Failure::Halted(format!("{error:#}")))?;
        Supervisor {
            scope: pipeline.scope(&*source),
            lister: Lister::new(pipeline.clone(), source.clone(), host.once),
            pipeline,
            host,
            monitor: monitor.clone(),
            source,
            stop,
        }
        .run()
    });
    ending.inspect_err(|failure| monitor.enter(Phase::Stopped(failure.to_string())))
}

impl Supervisor {
    fn run(&self) -> Ending {
        let report = |phase| self.monitor.enter(phase);
        // Topics are created only here. A progress topic that goes later must not come back empty.
        let find = || Ok(Destinations::find(&self.pipeline, self.pipeline.kafka.create_topics)?);
        let Some(topics) = self.persist(&self.stop, report, find)? else {
            return Ok(Leftovers::default());
        };
        if self.scope.owner == Owner::Shared && !self.host.once {
            return self
                .persist(&self.stop, report, || self.follow_group())
                .map(|_| Leftovers::default());
        }
        thread::scope(|threads| {
            let lanes: Vec<_> = (0..self.pipeline.lanes)
                .map(|number| self.start_lane(threads, number, Some(topics.clone())))
                .collect();
            self.monitor.enter(Phase::Standby);
            lanes.into_iter().try_fold(Leftovers::default(), |sum, lane| Ok(sum + lane.join()?))
        })
    }

    fn follow_group(&self) -> Result<(), Failure> {
        let mut group = Group::join(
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
                    lanes.entry(number).or_insert_with(|| self.start_lane(threads, number, None));
                }
                self.monitor.enter(Phase::Standby);
            }
            Ok(())
        });
        group.leave();
        outcome
    }

    fn start_lane<'s>(
        &'s self,
        threads: &'s thread::Scope<'s, '_>,
        number: u16,
        mut fresh_topics: Option<Destinations>,
    ) -> RunningLane<'s> {
        let Self { pipeline, host, source, scope, .. } = self;
        let (pipeline, host, source, scope) =
            (pipeline.clone(), host.clone(), source.clone(), scope.clone());
        let lane = Arc::new(Lane {
            pipeline,
            host,
            source,
            lister: self.lister.clone(),
            scope,
            number,
            monitor: self.monitor.lane(number),
        });
        let stop = self.stop.child_token();
        let (own_stop, mut tenure) = (stop.clone(), Tenure::default());
        let run = move || {
            let attempt = || {
                // A topic's limit or its partitions may be why the last attempt failed.
                let topics = fresh_topics
                    .take()
                    .map_or_else(|| Destinations::find(&lane.pipeline, false), Ok)?;
                let recipe = topics.recipe(&lane.pipeline);
                lane::run(&lane, recipe, tenure.take(&lane, topics)?, &own_stop)
            };
            let ending = self.persist(&own_stop, |phase| lane.monitor.enter(phase), attempt);
            // Before the lane leaves the monitor, so that the pipeline is never shown as standing by.
            match &ending {
                Err(failure) => self.monitor.enter(Phase::Stopped(failure.to_string())),
                Ok(_) if self.stop.is_cancelled() || self.host.once => {
                    self.monitor.enter(Phase::Starting)
                }
                Ok(_) => {}
            }
            lane.monitor.leave();
            ending.map(Option::unwrap_or_default)
        };
        let thread = thread::Builder::new().name("lane".into()).spawn_scoped(threads, run);
        RunningLane { thread: Some(thread.expect("the system has room for a thread")), stop }
    }

    /// Tries until an attempt succeeds or cannot. Nothing if it was stopped first.
    fn persist<T>(
        &self,
        stop: &CancellationToken,
        report: impl Fn(Phase),
        mut attempt: impl FnMut() -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        let (mut delay, mut failing_since) = (FIRST_RETRY, Instant::now());
        loop {
            let (began, read_before) = (Instant::now(), self.monitor.status().totals.bytes);
            let failure = match contain(&mut attempt) {
                Ok(outcome) => return Ok(Some(outcome)),
                Err(failure) => failure,
            };
            if self.monitor.status().totals.bytes > read_before {
                failing_since = Instant::now();
            }
            delay = if began.elapsed() > STEADY_AFTER {
                FIRST_RETRY
            } else {
                (2 * delay).min(LAST_RETRY)
            };
            let (phase, rest) = match &failure {
                Failure::Halted(_) | Failure::TakenOver => return Err(failure),
                Failure::Kafka(Error::Unavailable(_))
                    if !self.host.once || failing_since.elapsed() < ONCE_PATIENCE =>
                {
                    (Phase::Retrying(failure.to_string()), delay.saturating_sub(began.elapsed()))
                }
                _ if self.host.once => return Err(failure),
                Failure::Kafka(Error::Fenced) => {
                    (Phase::Retrying(failure.to_string()), PAUSE_WHEN_FENCED)
                }
                _ => (Phase::Stopped(failure.to_string()), delay),
            };
            report(phase);
            if !pause(stop, rest) {
                return Ok(None);
            }
        }
    }
}

/// Stops its lane when it is dropped.
struct RunningLane<'s> {
    thread: Option<ScopedJoinHandle<'s, Ending>>,
    stop: CancellationToken,
}

impl RunningLane<'_> {
    fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(ScopedJoinHandle::is_finished)
    }

    fn join(mut self) -> Ending {
        let thread = self.thread.take().expect("a lane is joined once");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for RunningLane<'_> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Sleeps, and returns false if it was stopped instead.
pub fn pause(stop: &CancellationToken, length: Duration) -> bool {
    let end = Instant::now() + length;
    while let Some(left) =
        end.checked_duration_since(Instant::now()).filter(|_| !stop.is_cancelled())
    {
        thread::sleep(left.min(Duration::from_millis(100)));
    }
    !stop.is_cancelled()
}
