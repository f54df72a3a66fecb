//! The state of one transactional id, after Kafka's `TransactionCoordinator`.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::ResponseError::{self, *};

use super::scenario::{Scenario, Severity};
use super::timeline::{Step, Timeline};
use crate::kafka::network::{Partition, ProducerId, TransactionVersion};

/// The last epoch that a producer gets. The one above is kept for fencing it.
const MAX_EPOCH: i16 = i16::MAX - 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Empty,
    Ongoing,
    /// The outcome is decided, and the markers are being written.
    Prepare {
        is_commit: bool,
    },
    Complete {
        is_commit: bool,
    },
}

/// The replicated state of the id. A new coordinator has all of it.
pub struct Coordinator {
    version: TransactionVersion,
    producer: ProducerId,
    /// The identity that a commit has replaced because its epochs were used up.
    overflowed: Option<ProducerId>,
    /// The identity in the markers of the last transaction.
    marker: ProducerId,
    state: State,
    partitions: BTreeSet<Partition>,
    timeout: Duration,
    transactions: u64,
    last_id: i64,
}

impl Coordinator {
    pub fn new(scenario: &Scenario) -> Self {
        let producer = ProducerId { id: 0, epoch: scenario.first_epoch };
        Self {
            version: scenario.version,
            producer,
            overflowed: None,
            marker: producer,
            state: State::Empty,
            partitions: BTreeSet::new(),
            timeout: Duration::ZERO,
            transactions: 0,
            last_id: 0,
        }
    }

    /// Whether the next owner would get epoch 0, as the first owner of an id does.
    pub fn would_look_new(&self) -> bool {
        self.producer.epoch >= MAX_EPOCH
    }

    pub fn new_id(&mut self) -> ProducerId {
        self.last_id += 1;
        ProducerId { id: self.last_id, epoch: 0 }
    }

    pub fn is_writing_markers(&self) -> bool {
        matches!(self.state, State::Prepare { .. })
    }

    pub fn init(
        &mut self,
        timeout: Duration,
        time: &mut Timeline,
    ) -> Result<ProducerId, ResponseError> {
        self.abort(self.transactions, time);
        if self.is_writing_markers() {
            return Err(ConcurrentTransactions);
        }
        self.producer = match self.producer {
            ProducerId { epoch: MAX_EPOCH.., .. } => self.new_id(),
            ProducerId { id, epoch } => ProducerId { id, epoch: epoch + 1 },
        };
        self.state = State::Empty;
        self.overflowed = None;
        self.timeout = timeout;
        Ok(self.producer)
    }

    pub fn add(
        &mut self,
        producer: ProducerId,
        partitions: &[Partition],
        time: &mut Timeline,
    ) -> Result<(), ResponseError> {
        self.admit(producer)?;
        if self.state != State::Ongoing {
            self.state = State::Ongoing;
            self.transactions += 1;
            let sweep = time.delay(Duration::from_secs(10));
            time.schedule(time.now + self.timeout + sweep, Step::TimeOut(self.transactions));
        }
        self.partitions.extend(partitions.iter().cloned());
        Ok(())
    }

    pub fn verify(&self, producer: ProducerId, partition: &Partition) -> Result<(), ResponseError> {
        self.admit(producer)?;
        if self.partitions.contains(partition) { Ok(()) } else { Err(InvalidTxnState) }
    }

    /// Returns the identity for the next transaction.
    pub fn commit(
        &mut self,
        producer: ProducerId,
        time: &mut Timeline,
    ) -> Result<ProducerId, ResponseError> {
        let is_v2 = self.version == TransactionVersion::V2;
        let raised = ProducerId { epoch: producer.epoch + 1, ..producer };
        let is_retry = match self.state {
            State::Empty | State::Ongoing => false,
            _ if is_v2 => raised == self.producer || Some(producer) == self.overflowed,
            _ => producer == self.producer,
        };
        if !is_retry {
            self.identify(producer)?;
        }
        match self.state {
            State::Ongoing => {
                self.overflowed = (is_v2 && producer.epoch == MAX_EPOCH).then_some(producer);
                self.prepare(if is_v2 { raised } else { producer }, true, time);
                if self.overflowed.is_some() {
                    self.producer = self.new_id();
                }
                Ok(self.producer)
            }
            State::Prepare { is_commit: true } if is_retry => Err(ConcurrentTransactions),
            State::Complete { is_commit: true } if is_retry => Ok(self.producer),
            _ => Err(InvalidTxnState),
        }
    }

    /// Fences the owner of the transaction with this number, if that is still open.
    pub fn abort(&mut self, transaction: u64, time: &mut Timeline) {
        if self.state == State::Ongoing && transaction == self.transactions {
            self.prepare(
                ProducerId { epoch: self.producer.epoch + 1, ..self.producer },
                false,
                time,
            );
        }
    }

    /// Returns the marker's identity, and whether it commits.
    pub fn take_marker(&mut self, partition: &Partition) -> (ProducerId, bool) {
        let State::Prepare { is_commit } = self.state else { panic!("no marker is due") };
        self.partitions.remove(partition);
        if self.partitions.is_empty() {
            self.state = State::Complete { is_commit };
        }
        (self.marker, is_commit)
    }

    fn prepare(&mut self, marker: ProducerId, is_commit: bool, time: &mut Timeline) {
        time.tell(format_args!("the coordinator decides: commit is {is_commit}, {marker:?}"));
        self.state = State::Prepare { is_commit };
        self.producer = marker;
        self.marker = marker;
        for partition in &self.partitions {
            let written = match time.has_fault(Severity::Moves) {
                true => time.fault_end(Duration::from_secs(1)),
                false => time.now + time.delay(Duration::from_millis(10)),
            };
            time.schedule(written, Step::WriteMarker(partition.clone()));
        }
    }

    fn admit(&self, producer: ProducerId) -> Result<(), ResponseError> {
        if self.is_writing_markers() {
            Err(ConcurrentTransactions)
        } else {
            self.identify(producer)
        }
    }

    fn identify(&self, producer: ProducerId) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            Err(InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(ProducerFenced)
        } else {
            Ok(())
        }
    }
}
