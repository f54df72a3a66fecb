//! The producer's id, and its transaction as the coordinator sees it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connections::{BrokerRoute, Connections, Pending};
use super::metadata::Metadata;
use super::timing::{Backoff, Clock, SLOW_ANSWER};
use crate::kafka::producer::network::{
    Address, Answer, Partition, ProducerId, Request, Transaction, TransactionVersion,
};
use crate::kafka::producer::settings::Guarantee;

/// The state of all requests that are about the producer as a whole. One is in flight at a time.
pub struct Session {
    guarantee: Guarantee,
    timeout: Duration,
    pub producer: Option<ProducerId>,
    version: TransactionVersion,
    pub coordinator: Option<Address>,
    is_finding_coordinator: bool,
    /// The time of the last `FindCoordinator`.
    searched: Option<Instant>,
    /// The partitions of the open transaction that the coordinator knows of.
    added: BTreeSet<Partition>,
    to_add: BTreeSet<Partition>,
    pub is_ending: bool,
    is_asking: bool,
    backoff: Backoff,
}

impl Session {
    pub fn new(guarantee: Guarantee, timeout: Duration) -> Self {
        Self {
            guarantee,
            timeout,
            producer: None,
            version: TransactionVersion::V1,
            coordinator: None,
            is_finding_coordinator: false,
            searched: None,
            added: BTreeSet::new(),
            to_add: BTreeSet::new(),
            is_ending: false,
            is_asking: false,
            backoff: Backoff::default(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.producer.is_some() || self.guarantee == Guarantee::None
    }

    pub fn transactional_id(&self) -> Option<&Arc<str>> {
        if let Guarantee::Transactions(id) = &self.guarantee { Some(id) } else { None }
    }

    pub fn transaction(&self) -> Option<Transaction> {
        let id = self.transactional_id()?.clone();
        Some(Transaction { id, producer: self.producer?, version: self.version })
    }

    /// Makes a partition part of the transaction, and so opens the transaction.
    pub fn include(&mut self, partition: &Partition) {
        assert!(self.is_ready() && !self.is_ending, "batches come only between commits");
        if self.transactional_id().is_some() && !self.added.contains(partition) {
            match self.version {
                TransactionVersion::V1 => self.to_add.insert(partition.clone()),
                TransactionVersion::V2 => self.added.insert(partition.clone()),
            };
        }
    }

    /// The coordinator writes a commit marker only to the partitions that it knows of.
    pub fn may_write_to(&self, partition: &Partition) -> bool {
        !self.to_add.contains(partition)
    }

    pub fn is_adding(&self) -> bool {
        !self.to_add.is_empty()
    }

    /// A transaction without a batch was never opened.
    pub fn end_transaction(&mut self) {
        self.is_ending = !self.added.is_empty();
    }

    pub fn poll(&mut self, metadata: &Metadata, connections: &mut Connections, clock: &mut Clock) {
        let Some(request) = self.next_request() else { return };
        if let Some(id) = self.transactional_id()
            && self.doubts_coordinator(connections, clock)
            && let Some(broker) = metadata.any_broker(clock)
        {
            let request = Request::FindCoordinator(id.clone());
            connections.send(
                BrokerRoute::AnyBroker,
                broker,
                request,
                Pending::FindCoordinator,
                clock.now,
            );
            self.is_finding_coordinator = true;
            self.searched = Some(clock.now);
        }
        let (route, address) = match self.transactional_id() {
            Some(_) => (BrokerRoute::Coordinator, self.coordinator.as_ref()),
            None => (BrokerRoute::AnyBroker, metadata.any_broker(clock)),
        };
        if let Some(address) = address
            && !self.is_asking
            && self.backoff.is_over(clock)
        {
            connections.send(route, address, request, Pending::Session, clock.now);
            self.is_asking = true;
        }
    }

    fn next_request(&self) -> Option<Request> {
        if !self.is_ready() {
            let transactional_id = self.transactional_id().cloned();
            Some(Request::InitProducerId { transactional_id, timeout: self.timeout })
        } else if self.is_adding() {
            let partitions = self.to_add.iter().cloned().collect();
            Some(Request::AddPartitionsToTxn(self.transaction()?, partitions))
        } else if self.is_ending {
            Some(Request::EndTxn(self.transaction()?))
        } else {
            None
        }
    }

    /// Whether the coordinator is unknown, or is so slow that it may have been replaced.
    fn doubts_coordinator(&self, connections: &Connections, clock: &mut Clock) -> bool {
        if self.is_finding_coordinator || !self.backoff.is_over(clock) {
            return false;
        }
        let since = connections.waiting_since(&BrokerRoute::Coordinator);
        let since = since.map(|sent| self.searched.map_or(sent, |searched| searched.max(sent)));
        self.coordinator.is_none()
            || since.is_some_and(|since| clock.has_reached(since + SLOW_ANSWER))
    }

    /// Returns whether the coordinator has moved away from a broker that we may be connected to.
    pub fn found_coordinator(&mut self, address: &Address) -> bool {
        self.is_finding_coordinator = false;
        self.coordinator.replace(address.clone()).is_none_or(|old| old != *address)
    }

    pub fn search_failed(&mut self, now: Instant) {
        self.is_finding_coordinator = false;
        self.backoff.fail(now);
    }

    pub fn initialised(&mut self, producer: ProducerId, version: TransactionVersion) {
        self.producer = Some(producer);
        self.version = version;
        self.succeeded();
    }

    /// Returns false unless `results` confirms partitions that were to be added, and only those.
    pub fn partitions_added(&mut self, results: &[(Partition, Answer)]) -> bool {
        self.added.extend(results.iter().map(|(partition, _)| partition.clone()));
        self.succeeded();
        !results.is_empty()
            && results.iter().all(|(added, answer)| answer.is_ok() && self.to_add.remove(added))
    }

    /// Returns false if the answer lacks a new epoch, which version 2 must give.
    pub fn ended(&mut self, next: Option<ProducerId>) -> bool {
        self.added.clear();
        self.is_ending = false;
        self.succeeded();
        if self.version == TransactionVersion::V2 {
            let is_new = |next: &ProducerId| {
                self.producer.is_some_and(|old| next.id != old.id || next.epoch > old.epoch)
            };
            self.producer = next.filter(is_new);
        }
        self.producer.is_some()
    }

    fn succeeded(&mut self) {
        self.is_asking = false;
        self.backoff = Backoff::default();
    }

    /// The request is sent again, after a new search unless the coordinator was only busy.
    pub fn retry(&mut self, is_busy: bool, now: Instant) {
        self.is_asking = false;
        self.backoff.fail(now);
        self.coordinator.take_if(|_| !is_busy);
    }

    /// Whether a late copy of the request in flight could commit a later transaction.
    pub fn is_repeat_unsafe(&self) -> bool {
        self.is_ending && self.version == TransactionVersion::V1
    }
}
