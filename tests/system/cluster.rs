//! The promise on three brokers that restart, die and freeze.
//!
//! Each fault meets four daemons at once: with and without a key, and killed with the broker or
//! left running. A writer appends to their files throughout.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::support::{
    Cluster, Daemon, Feed, Pipeline, assert_java_reads_the_same, assert_same, open_to_append,
    pause, seeded_rng, sorted,
};

const KEYS: u64 = 97;
const FILE: &str = "app.jsonl";
const COMPACT: [(&str, &str); 1] = [("cleanup.policy", "compact")];

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
}

#[derive(Debug, Clone, Copy)]
enum Role {
    Leader,
    Coordinator,
}

/// One daemon, with its own file and topics.
struct Subject {
    daemon: Daemon,
    pipeline: Pipeline,
    is_keyed: bool,
    is_killed: bool,
}

impl Subject {
    /// A keyed topic has a partition on each broker. All other partitions start on `leader`.
    fn start(cluster: &Cluster, leader: i32, is_keyed: bool, is_killed: bool) -> Self {
        let pipeline = Pipeline::on(cluster.kafka(), if is_keyed { "key = 'key'" } else { "" });
        // Small batches keep requests in flight, and a transaction open, for most of the time.
        pipeline.set_global("kafka.properties.'batch.size' = '1024'");
        let leaders = if is_keyed { &Cluster::IDS[..] } else { &[leader] };
        cluster.create_topic(&pipeline.topic, leaders, &[]);
        // The records and the positions of one transaction thus meet the fault apart and together.
        let progress_leader = if is_keyed { leader } else { leader % 3 + 1 };
        cluster.create_topic(&pipeline.progress_topic(), &[progress_leader], &COMPACT);
        Self { daemon: pipeline.spawn(), pipeline, is_keyed, is_killed }
    }

    /// Waits for two commits, since the first may have been under way already.
    fn await_commits(&self) {
        let mut published = self.daemon.await_metric("records_published_total", &[], 0.0);
        for _ in 0..2 {
            published = self.daemon.await_metric("records_published_total", &[], published + 1.0);
        }
    }

    fn assert_each_record_arrived_once_and_in_order(&mut self, written: u64) {
        println!("judging the daemon with keyed={}, killed={}", self.is_keyed, self.is_killed);
        self.pipeline.await_records(written as usize);
        // Whatever would be sent twice is on the topic once the daemon and a successor have ended.
        self.daemon.terminate();
        assert_eq!(self.pipeline.run_once()["read"], 0);

        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        let mut partition_of_key = BTreeMap::new();
        for message in self.pipeline.kafka.read(&self.pipeline.topic) {
            let id = message.json()["id"].as_u64().unwrap();
            assert_eq!(message.key, self.is_keyed.then(|| key_of(id).into_bytes()));
            let first = *partition_of_key.entry(message.key).or_insert(message.partition);
            assert_eq!(message.partition, first, "the record {id} left its key's partition");
            partitions.entry(message.partition).or_default().push(id);
        }
        assert_eq!(partitions.len(), if self.is_keyed { 3 } else { 1 });
        for ids in partitions.values() {
            assert_same(ids, sorted(ids.clone()));
        }
        assert_same(&sorted(partitions.into_values().flatten().collect()), 0..written);
        assert!(self.pipeline.dead_letters().is_empty());
    }
}

fn key_of(id: u64) -> String {
    format!("k{}", id % KEYS)
}

/// Appends the same numbered records to the file of each subject.
struct Writer {
    stop: Sender<()>,
    thread: JoinHandle<u64>,
}

impl Writer {
    fn start(subjects: &[Subject]) -> Self {
        const RECORDS_PER_WRITE: u64 = 10;
        const PAUSE: Duration = Duration::from_millis(20);
        let open = |subject: &Subject| open_to_append(&subject.pipeline.path(FILE));
        let mut files: Vec<_> = subjects.iter().map(open).collect();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut written = 0;
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                let line = |id| format!("{{\"id\":{id},\"key\":\"{}\"}}\n", key_of(id));
                let lines: String = (written..written + RECORDS_PER_WRITE).map(line).collect();
                files.iter_mut().for_each(|file| file.write_all(lines.as_bytes()).unwrap());
                written += RECORDS_PER_WRITE;
            }
            written
        });
        Self { stop, thread }
    }

    /// Returns how many records it wrote to each file.
    fn stop(self) -> u64 {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}

struct Scenario {
    writer: Writer,
    subjects: [Subject; 4],
    cluster: Cluster,
}

impl Scenario {
    /// At first the data's leader is not the transaction coordinator.
    fn start() -> Self {
        let cluster = Cluster::started();
        let leader = cluster.transaction_coordinator() % 3 + 1;
        let subjects = [(false, false), (false, true), (true, false), (true, true)]
            .map(|(is_keyed, is_killed)| Subject::start(&cluster, leader, is_keyed, is_killed));
        let scenario = Self { writer: Writer::start(&subjects), subjects, cluster };
        scenario.await_commits();
        scenario
    }

    fn await_commits(&self) {
        self.subjects.iter().for_each(Subject::await_commits);
    }

    fn freeze_daemons_in_transactions(&mut self) {
        thread::scope(|threads| {
            for Subject { daemon, pipeline, .. } in &mut self.subjects {
                threads.spawn(|| daemon.freeze_in_transaction(pipeline));
            }
        });
    }

    /// Kills and starts the daemons that are meant for it. The others run on.
    fn restart_daemons(&mut self) {
        for Subject { daemon, pipeline, is_killed, .. } in &mut self.subjects {
            if *is_killed {
                daemon.kill();
                *daemon = pipeline.spawn();
            } else {
                daemon.wake();
            }
        }
    }

    /// Takes a broker away, expects all daemons to go on without it, and brings it back.
    fn survive(&mut self, fault: Fault, victim: i32) {
        match fault {
            Fault::Kill => self.cluster.broker(victim).process().kill(),
            Fault::Freeze => self.cluster.broker(victim).process().freeze(),
        }
        let began = Instant::now();
        self.restart_daemons();
        self.cluster.await_failover(victim);
        self.await_commits();
        println!("{fault:?} of broker {victim}: all went on after {:.1?}", began.elapsed());
        match fault {
            Fault::Kill => self.cluster.broker(victim).start(),
            Fault::Freeze => self.cluster.broker(victim).process().wake(),
        }
        self.cluster.await_in_sync();
        self.await_commits();
    }

    fn find(&self, role: Role) -> i32 {
        match role {
            Role::Leader => self.cluster.leader(&self.subjects[0].pipeline.topic),
            Role::Coordinator => self.cluster.transaction_coordinator(),
        }
    }

    fn judge(mut self) {
        let written = self.writer.stop();
        for subject in &mut self.subjects {
            subject.assert_each_record_arrived_once_and_in_order(written);
        }
        assert_java_reads_the_same(&self.subjects.each_ref().map(|subject| &subject.pipeline));
    }
}

/// The first fault meets a transaction that is known to be open. The second hits the broker that
/// took over, at any moment, so it also meets requests and commits in flight.
fn assert_survives(fault: Fault, role: Role) {
    let mut scenario = Scenario::start();
    let victim = scenario.find(role);
    scenario.freeze_daemons_in_transactions();
    scenario.survive(fault, victim);

    let successor = scenario.find(role);
    assert_ne!(successor, victim);
    pause(&mut seeded_rng(), 0..500);
    scenario.survive(fault, successor);
    scenario.judge();
}

#[test]
fn a_killed_leader_costs_nothing() {
    assert_survives(Fault::Kill, Role::Leader);
}

#[test]
fn a_frozen_leader_costs_nothing() {
    assert_survives(Fault::Freeze, Role::Leader);
}

#[test]
fn a_killed_coordinator_costs_nothing() {
    assert_survives(Fault::Kill, Role::Coordinator);
}

#[test]
fn a_frozen_coordinator_costs_nothing() {
    assert_survives(Fault::Freeze, Role::Coordinator);
}

#[test]
fn a_rolling_restart_costs_nothing() {
    let mut scenario = Scenario::start();
    // The coordinator hands over transactions that are known to be open.
    let coordinator = scenario.find(Role::Coordinator);
    scenario.freeze_daemons_in_transactions();
    for id in (0..3).map(|step| (coordinator - 1 + step) % 3 + 1) {
        scenario.cluster.broker(id).process().stop();
        scenario.restart_daemons();
        scenario.await_commits();
        scenario.cluster.broker(id).start();
        scenario.cluster.await_in_sync();
    }
    scenario.await_commits();
    scenario.judge();
}

#[test]
fn a_standby_takes_over_when_the_owner_and_the_group_coordinator_freeze_together() {
    // Each has its own client, which may or may not ask the frozen broker for the new coordinator.
    const PIPELINES: u64 = 8;
    let mut cluster = Cluster::started();
    // The coordinator is the broker that Kafka takes longest to replace.
    cluster.create_topic("__consumer_offsets", &[cluster.active_controller()], &COMPACT);
    let pipeline = Pipeline::on(cluster.kafka(), "shared = true");
    for number in 1..PIPELINES {
        pipeline.add_neighbour(&format!("idle{number}"));
        pipeline.set_global(&format!("pipelines.idle{number}.shared = true"));
    }
    let feed = Feed::start(pipeline.path(FILE));
    let [mut owner, mut standby] = Daemon::owner_and_standby(&pipeline);
    owner.await_metric("records_published_total", &[], 1.0);
    let coordinator = cluster.group_coordinator();

    owner.freeze_in_transaction(&pipeline);
    cluster.broker(coordinator).process().freeze();
    let frozen = Instant::now();
    standby.await_metric("lanes_owned", &[], PIPELINES as f64);
    standby.await_metric("records_published_total", &[], 1.0);
    let takeover = frozen.elapsed();
    println!("the standby had committed after {takeover:.1?}");
    assert!(takeover < Duration::from_secs(30), "the takeover took {takeover:?}");

    owner.wake();
    cluster.broker(coordinator).process().wake();
    cluster.await_in_sync();
    let written = feed.stop();
    pipeline.await_records(written as usize);
    owner.terminate();
    standby.terminate();
    pipeline.expect_ids(0..written);
    assert_java_reads_the_same(&[&pipeline]);
}

#[test]
fn readiness_outlasts_one_broker_and_fails_soon_after_the_last() {
    let mut cluster = Cluster::started();
    let pipeline = Pipeline::on(cluster.kafka(), "shared = true");
    let daemons = Daemon::owner_and_standby(&pipeline);

    let stopped = cluster.group_coordinator();
    cluster.broker(stopped).process().stop();
    for daemon in &daemons {
        assert!(daemon.answers("/readyz") && !daemon.log().contains("paused"), "{}", daemon.log());
    }

    for id in Cluster::IDS.into_iter().filter(|&id| id != stopped) {
        cluster.broker(id).process().kill();
    }
    let killed = Instant::now();
    daemons.iter().for_each(Daemon::await_unready);
    println!("/readyz failed after {:.1?}", killed.elapsed());
    assert!(killed.elapsed() < Duration::from_secs(8), "took {:?}", killed.elapsed());
}
