//! Runs the real committer, publisher and producer, in one attempt after another, as a lane does.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fastrand::Rng;
use itertools::Itertools;
use tempfile::TempDir;

use super::cluster::{BROKERS, address};
use super::files::{Files, Progress};
use super::log::PRODUCER_EXPIRY;
use super::reader::Reader;
use super::scenario::{Scenario, Severity};
use super::timeline::Timeline;
use super::world::World;
use crate::config::{Config, ConfigSource, Override, RequiredSettings};
use crate::kafka::network::{Network, NetworkAction, NetworkEvent, TransactionVersion};
use crate::kafka::{Error, KafkaSettings, Producer, ProducerSettings};
use crate::monitor::{Monitor, PipelineMonitor};
use crate::pipeline::commit::{CommitItem, Committer, Outbox, Publisher};
use crate::pipeline::{Lane, LaneError, LaneResult, Pipeline, ProcessContext, RunMode};
use crate::reader::ThreadPool;
use crate::tracker::Checkpoints;

const MAX_ATTEMPTS: usize = 300;
/// A producer that waits more often than this is in an endless loop.
const MAX_WAITS: u32 = 200_000;

/// The parts of a lane that all histories share.
pub struct Host {
    pipeline: Pipeline,
    process: Arc<ProcessContext>,
    monitor: Arc<PipelineMonitor>,
    _folder: TempDir,
}

/// One history.
pub struct Driver {
    scenario: Scenario,
    files: Files,
    lane: Arc<Lane>,
    world: Mutex<World>,
    start: Instant,
}

/// One producer's access to the world.
struct Port {
    driver: Arc<Driver>,
    producer: usize,
    waits: u32,
}

/// The payload with which a crash unwinds an attempt.
struct Crash;

impl Host {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let overrides = vec![Override::literal("source", folder.path().to_str().unwrap())];
        let source = ConfigSource { overrides, ..ConfigSource::default() };
        let mut pipeline =
            Config::load(&source, RequiredSettings::Nothing).unwrap().pipelines.remove(0);
        // These are in the records, whose sizes must depend on the seed alone.
        pipeline.name = "p".into();
        pipeline.node = "n".into();
        let process = Arc::new(ProcessContext {
            instance: 1,
            parsers: Arc::new(ThreadPool::new("parse", 1)),
            mode: RunMode::new(false),
            pace: None,
            configured_lanes: 1.into(),
        });
        let monitor = Monitor::default().add(pipeline.description());
        Self { pipeline, process, monitor, _folder: folder }
    }

    fn lane(&self, scenario: &Scenario) -> Lane {
        let properties = [
            ("compression.type", "none".into()),
            ("batch.size", scenario.batch_bytes.to_string()),
            ("queue.buffering.max.kbytes", scenario.queue_kib.to_string()),
            ("transaction.timeout.ms", scenario.timeout.as_millis().to_string()),
        ];
        let mut pipeline = self.pipeline.clone();
        pipeline.kafka = Arc::new(KafkaSettings {
            brokers: (0..BROKERS).map(address).join(","),
            commit_interval: Duration::ZERO,
            properties: properties.map(|(name, value)| (name.into(), value)).into(),
            ..KafkaSettings::default()
        });
        pipeline.topics = scenario.topics().map(|topic| topic.name.clone());
        pipeline.order = scenario.order;
        pipeline.conversion.output.key = Vec::from_iter(scenario.has_keys.then(|| "key".into()));
        Lane {
            process: self.process.clone(),
            source: crate::source::open(&pipeline.location).unwrap(),
            rate_limit: None,
            heartbeat_interval: Duration::ZERO,
            scope: pipeline.scope_if(false),
            number: 0,
            monitor: self.monitor.lane(0),
            limits: Default::default(),
            pipeline: Arc::new(pipeline),
        }
    }
}

impl Driver {
    pub fn new(host: &Host, seed: u64) -> Arc<Self> {
        let mut random = Rng::with_seed(seed);
        // The publisher draws its first partition from the thread's generator.
        fastrand::seed(seed);
        let scenario = Scenario::new(&mut random);
        let files = Files::new(&scenario, &mut random);
        let time = Timeline::new(&scenario, random);
        let world = Mutex::new(World::new(&scenario, Reader::new(&scenario, &files), time));
        let lane = Arc::new(host.lane(&scenario));
        Arc::new(Self { scenario, files, lane, world, start: Instant::now() })
    }

    pub fn story(&self) -> String {
        self.world().time.story.clone()
    }

    pub fn run(self: &Arc<Self>) {
        let has_ended = (0..MAX_ATTEMPTS).any(|_| {
            let is_complete = self.attempt(usize::MAX);
            let mut world = self.world();
            let pause = world.time.delay(Duration::from_secs(5));
            // At the end, all that is late must arrive, and must change nothing.
            world.pass(if is_complete { 10 * self.scenario.timeout } else { pause });
            world.cluster.check();
            let is_stored = self.unread(&world.cluster.reader.stored).is_empty();
            // Without transactions, a late position can replace a newer one.
            assert!(is_stored || !is_complete || !self.scenario.is_transactional());
            is_complete && is_stored
        });
        assert!(has_ended, "the records never arrive");
    }

    /// Returns whether it has committed all that it meant to. Panics at an error without a cause.
    fn attempt(self: &Arc<Self>, max_commits: usize) -> bool {
        let is_calm = self.world().time.have_faults_stopped();
        self.world().has_late_change = false;
        let error = match catch_unwind(AssertUnwindSafe(|| self.commit_files(max_commits))) {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error,
            Err(panic) if panic.is::<Crash>() => return false,
            Err(panic) => resume_unwind(panic),
        };
        let mut world = self.world();
        world.time.tell(format_args!("ERROR {error}"));
        let has_cause = match (&error, self.scenario.severity) {
            (LaneError::Temporary(_), _) => self.scenario.broker_bytes < self.scenario.batch_bytes,
            (LaneError::Kafka(Error::Unavailable(_) | Error::Fenced), severity) if !is_calm => {
                let has_lost_commit = self.scenario.version == TransactionVersion::V1
                    && error.to_string().contains("the answer was lost");
                let text = error.to_string();
                let has_no_broker =
                    text.starts_with("cannot reach") && text.ends_with("Disconnected");
                match severity {
                    Severity::Moves => false,
                    Severity::Failovers => {
                        has_lost_commit || has_no_broker || world.has_late_change
                    }
                    Severity::Anything => true,
                }
            }
            // The committer takes a stall of the machine for a slow transaction.
            (LaneError::TimedOutOrFenced, _) => !is_calm,
            _ => false,
        };
        assert!(has_cause, "the producer ended without need: {error}");
        false
    }

    fn commit_files(self: &Arc<Self>, max_commits: usize) -> LaneResult {
        let (pipeline, topics) = (&self.lane.pipeline, self.scenario.topics());
        let port = Port { driver: self.clone(), producer: self.world().add_producer(), waits: 0 };
        let settings = ProducerSettings::new(&pipeline.kafka, self.scenario.guarantee.clone());
        let producer =
            Producer::on(Box::new(port), settings.unwrap(), &Vec::from_iter(topics.iter()), None)?;
        let publisher = Publisher::new(pipeline, topics, producer);
        let stored = self.world().cluster.reader.stored.clone();
        self.world().time.tell(format_args!("a producer starts from {stored:?}"));

        let (outbox, state) = (Outbox::default(), RefCell::new((stored, max_commits)));
        let refill = || {
            let (read, commits_left) = &mut *state.borrow_mut();
            self.refill(&outbox, read);
            *commits_left = commits_left.saturating_sub(1);
            if *commits_left == 0 || self.unread(read).is_empty() {
                outbox.close();
            }
        };
        refill();
        let mut committer =
            Committer::new(self.lane.clone(), publisher, None, Checkpoints::default(), None);
        committer.commit_waiting(&outbox, |(positions, _)| {
            let mut world = self.world();
            world.time.tell("the committer reports a commit");
            for position in positions {
                let reported = &mut world.cluster.reader.reported[position.id.0 as usize];
                *reported = Progress::of(&position).max(*reported);
            }
            world.cluster.check();
            if self.scenario.version == TransactionVersion::V2
                && self.scenario.is_transactional()
                && matches!(self.scenario.severity, Severity::Moves)
            {
                assert!(!world.cluster.coordinator.would_look_new(), "the id is at its last epoch");
            }
            let idle = match world.time.random.u8(..16) {
                // No first process stays stopped for so long that the leaders forget its id.
                0 | 1 if max_commits == usize::MAX => 2 * PRODUCER_EXPIRY,
                2..6 => world.time.delay(Duration::from_secs(3)),
                _ => Duration::ZERO,
            };
            world.pass(idle);
            drop(world);
            refill();
        })
    }

    fn refill(&self, outbox: &Outbox, read: &mut [Progress]) {
        let random = &mut self.world().time.random;
        for _ in 0..random.u8(1..=3) {
            if let Some(file) = random.choice(self.unread(read)) {
                let update = self.files.read(file, &mut read[file], random.usize(1..30));
                outbox.push(CommitItem::Update(update.into()));
            }
        }
        outbox.set_complete();
    }

    fn unread(&self, read: &[Progress]) -> Vec<usize> {
        (0..read.len()).filter(|&file| read[file] != self.files.end(file)).collect()
    }

    /// Crashes the process, or stops it for a while, during which a second one may take its place.
    fn disturb_process(self: &Arc<Self>) {
        let mut world = self.world();
        if world.time.random.u8(..8) > 0 || !world.time.has_fault(Severity::Anything) {
            return;
        }
        let (kind, commits) = (world.time.random.u8(..3), world.time.random.usize(1..4));
        let name = ["crashes", "stops, and a second one starts", "stops"][usize::from(kind)];
        world.time.tell(format_args!("FAULT the process {name}"));
        drop(world);
        match kind {
            0 => resume_unwind(Box::new(Crash)),
            1 => _ = self.attempt(commits),
            _ => {}
        }
        let mut world = self.world();
        let pause = world.time.fault_end(4 * self.scenario.timeout) - world.time.now;
        world.pass(pause);
        world.time.tell("the stopped process goes on");
    }

    /// The story is still wanted after a panic.
    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Network for Port {
    fn now(&self) -> Instant {
        self.driver.start + self.driver.world().time.now
    }

    fn perform(&mut self, action: NetworkAction) {
        self.driver.disturb_process();
        self.driver.world().perform(self.producer, action);
    }

    fn receive(&mut self, deadline: Instant) -> Option<NetworkEvent> {
        self.waits += 1;
        assert!(self.waits < MAX_WAITS, "the producer neither finishes nor fails");
        self.driver.disturb_process();
        self.driver.world().receive(self.producer, deadline - self.driver.start)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.driver.world().remove_producer(self.producer);
    }
}
