//! Three brokers: who leads what, what each of them knows of that, and how they answer.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::records::RecordBatchDecoder;

use super::coordinator::Coordinator;
use super::log::Log;
use super::reader::Reader;
use super::scenario::{Scenario, Severity};
use super::timeline::{Step, Timeline};
use crate::kafka::network::{
    Address, Answer, BrokerError, Leader, Partition, ProducerId, Request, Response, Transaction,
    TransactionVersion,
};

pub const BROKERS: usize = 3;
const MAX_ELECTION: Duration = Duration::from_millis(300);

/// A job that one broker has at a time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Coordinator,
    Leader(Partition),
}

/// The time for which one broker has a role, or none has. Its index is the leader epoch.
struct Term {
    broker: Option<usize>,
    /// When each broker learns of it.
    known_at: [Duration; BROKERS],
}

/// A way in which a broker does not work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// It answers clients, but hears nothing from the cluster.
    Isolated,
    Frozen,
    Dead,
}

/// The brokers and all that they store.
pub struct Cluster {
    scenario: Scenario,
    terms: BTreeMap<Role, Vec<Term>>,
    /// Each broker's last outage, and its end.
    outages: [(Outage, Duration); BROKERS],
    logs: BTreeMap<Partition, Log>,
    pub coordinator: Coordinator,
    pub reader: Reader,
}

pub fn address(broker: usize) -> Address {
    Address { host: "broker".into(), port: broker as u16 }
}

impl Cluster {
    pub fn new(scenario: &Scenario, reader: Reader, time: &mut Timeline) -> Self {
        let mut logs = BTreeMap::new();
        for topic in scenario.topics().iter() {
            for index in 0..topic.partitions {
                logs.insert(Partition { topic: topic.name.clone(), index }, Log::default());
            }
        }
        let roles = logs.keys().cloned().map(Role::Leader).chain([Role::Coordinator]);
        let mut first = || Term {
            broker: Some(time.random.usize(..BROKERS)),
            known_at: [Duration::ZERO; BROKERS],
        };
        Self {
            scenario: scenario.clone(),
            terms: roles.map(|role| (role, vec![first()])).collect(),
            outages: [(Outage::Dead, Duration::ZERO); BROKERS],
            logs,
            coordinator: Coordinator::new(scenario),
            reader,
        }
    }

    /// A broker's present outage, and its end.
    pub fn outage(&self, broker: usize, now: Duration) -> Option<(Outage, Duration)> {
        Some(self.outages[broker]).filter(|(_, end)| now < *end)
    }

    pub fn begin_outage(&mut self, broker: usize, outage: Outage, time: &mut Timeline) {
        let end = time.fault_end(2 * self.scenario.timeout);
        let end = if time.random.u8(..4) == 0 { time.now + 2 * self.scenario.timeout } else { end };
        time.tell(format_args!("FAULT broker {broker} is {outage:?} until {end:?}"));
        self.outages[broker] = (outage, time.fault_until(end));
        let is_noticed_late = self.scenario.severity == Severity::Anything && time.random.bool();
        let noticed =
            time.fault_end(if is_noticed_late { 100 * MAX_ELECTION } else { MAX_ELECTION });
        time.schedule(noticed, Step::Elect);
        time.schedule(end, Step::Elect);
    }

    /// Gives one role to another broker, at once or after a time without a leader.
    pub fn move_role(&mut self, time: &mut Timeline) {
        let role = time.random.choice(self.terms.keys()).filter(|_| time.random.u8(..4) > 0);
        let role = role.cloned().unwrap_or(Role::Coordinator);
        let broker = self.working_broker(time).filter(|_| time.random.u8(..4) > 0);
        self.begin_term(&role, broker, time);
        let elected = time.fault_end(MAX_ELECTION);
        time.schedule(elected, Step::Elect);
    }

    pub fn elect(&mut self, time: &mut Timeline) {
        for role in Vec::from_iter(self.terms.keys().cloned()) {
            if self.holder(&role).is_none_or(|broker| self.outage(broker, time.now).is_some()) {
                self.begin_term(&role, self.working_broker(time), time);
            }
        }
    }

    fn working_broker(&self, time: &mut Timeline) -> Option<usize> {
        let working = (0..BROKERS).filter(|&broker| self.outage(broker, time.now).is_none());
        time.random.choice(Vec::from_iter(working))
    }

    fn begin_term(&mut self, role: &Role, broker: Option<usize>, time: &mut Timeline) {
        time.tell(format_args!("{role:?} moves to {broker:?}"));
        let known_at = self.outages.map(|(_, end)| time.fault_end(MAX_ELECTION).max(end));
        self.terms.get_mut(role).unwrap().push(Term { broker, known_at });
    }

    fn holder(&self, role: &Role) -> Option<usize> {
        self.terms[role].last().unwrap().broker
    }

    /// The holder of a role as far as `broker` knows.
    fn view(&self, broker: usize, role: &Role, now: Duration) -> Leader {
        let terms = &self.terms[role];
        let epoch = terms.iter().rposition(|term| term.known_at[broker] <= now).unwrap();
        let address = terms[epoch].broker.map(address);
        Leader { address, epoch: if self.scenario.has_leader_epochs { epoch as i32 } else { -1 } }
    }

    /// Whether `broker` has a role, knows that, and can reach the other replicas.
    fn serves(&self, broker: usize, role: &Role, now: Duration) -> bool {
        let term = self.terms[role].last().unwrap();
        term.broker == Some(broker)
            && term.known_at[broker] <= now
            && self.outage(broker, now).is_none()
    }

    pub fn answer(&mut self, broker: usize, request: Request, time: &mut Timeline) -> Response {
        let version = self.scenario.version;
        match request {
            Request::Metadata(topics) => {
                let leaders = |topic: &str| {
                    let partitions = self.logs.keys().filter(|found| &*found.topic == topic);
                    let roles = partitions.cloned().map(Role::Leader);
                    roles.map(|role| self.view(broker, &role, time.now)).collect()
                };
                let topics = topics.iter().map(|name| (name.clone(), Ok(leaders(name)))).collect();
                Response::Metadata { brokers: (0..BROKERS).map(address).collect(), topics }
            }
            Request::FindCoordinator(_) => {
                let found = self.view(broker, &Role::Coordinator, time.now).address;
                Response::FindCoordinator(on_wire(found.ok_or(CoordinatorNotAvailable)))
            }
            Request::InitProducerId { transactional_id: None, .. } => {
                Response::InitProducerId(Ok((self.coordinator.new_id(), version)))
            }
            Request::InitProducerId { timeout, .. } => {
                let answer = self.coordinate(broker, time, |state, time| state.init(timeout, time));
                Response::InitProducerId(answer.map(|producer| (producer, version)))
            }
            Request::AddPartitionsToTxn(Transaction { producer, .. }, partitions) => {
                assert_eq!(version, TransactionVersion::V1);
                let answer = self
                    .coordinate(broker, time, |state, time| state.add(producer, &partitions, time));
                let results = partitions.into_iter().map(|partition| (partition, answer.clone()));
                Response::AddPartitionsToTxn(results.collect())
            }
            Request::EndTxn(Transaction { producer, .. }) => {
                let answer =
                    self.coordinate(broker, time, |state, time| state.commit(producer, time));
                Response::EndTxn(
                    answer.map(|next| (version == TransactionVersion::V2).then_some(next)),
                )
            }
            Request::Produce { transaction, batches, .. } => {
                let mut results: Vec<(Partition, Answer)> = Vec::new();
                for (partition, bytes) in batches {
                    assert!(results.iter().all(|(other, _)| *other != partition));
                    let answer =
                        self.produce(broker, &partition, bytes, transaction.is_some(), time);
                    results.push((partition, on_wire(answer)));
                }
                time.random.shuffle(&mut results);
                let throttle = match time.has_fault(Severity::Moves) {
                    true => time.fault_end(Duration::from_secs(1)) - time.now,
                    false => Duration::ZERO,
                };
                Response::Produce { results, throttle }
            }
        }
    }

    /// A coordinator can report an error for a change that its log has kept.
    fn coordinate<T>(
        &mut self,
        broker: usize,
        time: &mut Timeline,
        change: impl FnOnce(&mut Coordinator, &mut Timeline) -> Result<T, ResponseError>,
    ) -> Answer<T> {
        if !self.serves(broker, &Role::Coordinator, time.now) {
            let is_loading = self.holder(&Role::Coordinator) == Some(broker);
            return on_wire(Err(if is_loading {
                CoordinatorLoadInProgress
            } else {
                NotCoordinator
            }));
        }
        let outcome = change(&mut self.coordinator, time);
        on_wire(outcome.and_then(|value| {
            maybe_fail(&[CoordinatorNotAvailable, NotCoordinator], time).map(|()| value)
        }))
    }

    fn produce(
        &mut self,
        broker: usize,
        partition: &Partition,
        mut bytes: Bytes,
        is_transactional: bool,
        time: &mut Timeline,
    ) -> Result<(), ResponseError> {
        let size = bytes.len();
        let batch = RecordBatchDecoder::decode(&mut bytes).unwrap().records;
        assert!(bytes.is_empty() && batch[0].transactional == is_transactional);
        let producer = ProducerId { id: batch[0].producer_id, epoch: batch[0].producer_epoch };
        time.tell(format_args!(
            "  {}-{}: {} records from sequence {}, {producer:?}",
            partition.topic,
            partition.index,
            batch.len(),
            batch[0].sequence,
        ));
        if !self.serves(broker, &Role::Leader(partition.clone()), time.now) {
            return Err(NotLeaderOrFollower);
        }
        if is_transactional && !self.logs[partition].has_open_transaction(producer) {
            self.join_transaction(producer, partition, time)?;
        }
        if size > self.scenario.broker_bytes {
            return Err(MessageTooLarge);
        }
        maybe_fail(&[NotEnoughReplicas, KafkaStorageError, UnknownTopicOrPartition], time)?;
        self.logs.get_mut(partition).unwrap().append(batch, time.now)?;
        if self.read(partition) {
            self.check();
        }
        maybe_fail(&[NotEnoughReplicasAfterAppend, RequestTimedOut, NotLeaderOrFollower], time)
    }

    /// The leader's own request to the coordinator, before a transaction's first batch.
    fn join_transaction(
        &mut self,
        producer: ProducerId,
        partition: &Partition,
        time: &mut Timeline,
    ) -> Result<(), ResponseError> {
        let is_v1 = self.scenario.version == TransactionVersion::V1;
        let holder = self.holder(&Role::Coordinator);
        let outcome = if is_v1 && !self.scenario.verifies {
            Ok(())
        } else if !holder.is_some_and(|broker| self.serves(broker, &Role::Coordinator, time.now)) {
            Err(NotEnoughReplicas)
        } else if is_v1 {
            self.coordinator.verify(producer, partition)
        } else {
            self.coordinator.add(producer, std::slice::from_ref(partition), time)
        };
        outcome.map_err(|error| match error {
            ProducerFenced => InvalidProducerEpoch,
            ConcurrentTransactions if is_v1 => NotEnoughReplicas,
            other => other,
        })
    }

    pub fn write_marker(&mut self, partition: &Partition, time: &mut Timeline) {
        time.tell(format_args!("marker on {}-{}", partition.topic, partition.index));
        let (producer, is_commit) = self.coordinator.take_marker(partition);
        self.logs.get_mut(partition).unwrap().write_marker(producer, is_commit, time.now);
        self.read(partition);
        self.check();
    }

    /// Returns whether anything has become visible.
    fn read(&mut self, partition: &Partition) -> bool {
        let mut has_read = false;
        for record in self.logs.get_mut(partition).unwrap().read() {
            self.reader.read(partition, &record);
            has_read = true;
        }
        has_read
    }

    /// A transaction becomes visible on one partition after another, so the check waits for all.
    pub fn check(&self) {
        if !self.coordinator.is_writing_markers() {
            self.reader.check();
        }
    }
}

fn maybe_fail(errors: &[ResponseError], time: &mut Timeline) -> Result<(), ResponseError> {
    match time.has_fault(Severity::Moves) {
        true => Err(errors[time.random.usize(..errors.len())]),
        false => Ok(()),
    }
}

fn on_wire<T>(outcome: Result<T, ResponseError>) -> Answer<T> {
    outcome.map_err(|code| BrokerError { code, message: None })
}
