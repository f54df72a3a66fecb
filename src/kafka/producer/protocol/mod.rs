//! Decides what to send to which broker, and what each answer means. It has no I/O and no clock.
//!
//! `push` and `end_transaction` say what is wanted, `handle` takes events, and `poll` turns the
//! state into actions. Every error is final.

mod connections;
mod metadata;
mod partition;
mod session;
#[cfg(test)]
mod tests;
mod timing;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use itertools::Itertools;
use kafka_protocol::ResponseError;

use self::connections::{BrokerRoute, Connections, Pending};
use self::metadata::Metadata;
use self::partition::PartitionQueue;
use self::session::Session;
use self::timing::{Clock, SLOW_ANSWER};
use super::network::{
    Address, Answer, BrokerError, NetworkAction, NetworkEvent, Partition, Request, Response,
    Transaction,
};
use super::record_batch::RecordBatch;
use super::settings::ProducerSettings;
use crate::kafka::error::unpack_code;
use crate::kafka::{Error, Operation, Result};
use crate::text::head;

/// A request takes no further batch once it has this size. Brokers accept 100 MiB by default.
const REQUEST_BYTES: usize = 2 << 20;
const MAX_REASON_BYTES: usize = 500;

/// The state of one producer, from its first request to its first error.
pub struct Protocol {
    /// The configured addresses, for messages.
    brokers: String,
    timeout: Duration,
    connections: Connections,
    metadata: Metadata,
    session: Session,
    partitions: BTreeMap<Partition, PartitionQueue>,
    unacknowledged_batches: usize,
    unacknowledged_bytes: usize,
    /// The time since which something has been wanted, and nothing of it has succeeded.
    stalled_since: Option<Instant>,
    /// The last error that was worth a retry. It explains a timeout.
    last_error: Option<String>,
}

impl Protocol {
    pub fn new(settings: &ProducerSettings, topics: Vec<Arc<str>>) -> Self {
        Self {
            brokers: settings.bootstrap.iter().join(","),
            timeout: settings.timeout,
            connections: Connections::default(),
            metadata: Metadata::new(&settings.bootstrap, topics, settings.metadata_interval),
            session: Session::new(settings.guarantee.clone(), settings.timeout),
            partitions: BTreeMap::new(),
            unacknowledged_batches: 0,
            unacknowledged_bytes: 0,
            stalled_since: None,
            last_error: None,
        }
    }

    /// Whether the producer has its id, and can reach a broker as far as it knows.
    pub fn is_ready(&self) -> bool {
        self.session.is_ready() && self.metadata.is_known() && !self.metadata.is_disconnected
    }

    pub fn epoch(&self) -> i16 {
        self.session.producer.map_or(0, |producer| producer.epoch)
    }

    /// The transactional id with its holder, and its coordinator, if all are known.
    pub fn transaction(&self) -> Option<(Transaction, &Address)> {
        self.session.transaction().zip(self.session.coordinator.as_ref())
    }

    pub fn partitions(&self, topic: &str) -> u32 {
        self.metadata.partitions(topic)
    }

    pub fn is_flushed(&self) -> bool {
        self.unacknowledged_batches == 0
    }

    pub fn unacknowledged_bytes(&self) -> usize {
        self.unacknowledged_bytes
    }

    pub fn has_unsent_batches(&self) -> bool {
        !self.is_flushed() && self.partitions.values().any(PartitionQueue::has_unsent_batches)
    }

    pub fn is_ending(&self) -> bool {
        self.session.is_ending
    }

    /// The batch counts for `queue_bytes` until it is acknowledged.
    pub fn push(&mut self, partition: &Partition, batch: RecordBatch, queue_bytes: usize) {
        self.session.include(partition);
        let is_transactional = self.session.transactional_id().is_some();
        let queue = self.partitions.entry(partition.clone()).or_default();
        queue.push(batch, queue_bytes, self.session.producer, is_transactional);
        self.unacknowledged_batches += 1;
        self.unacknowledged_bytes += queue_bytes;
    }

    pub fn end_transaction(&mut self) {
        assert!(self.is_flushed(), "a commit follows the acknowledgement of all batches");
        self.session.end_transaction();
    }

    pub fn take_actions(&mut self) -> impl Iterator<Item = NetworkAction> {
        self.connections.actions.drain(..)
    }

    /// Queues the requests that are due. Returns the time of the next poll, if no event comes
    /// before. `operation` is what the caller waits for.
    pub fn poll(&mut self, operation: Operation, now: Instant) -> Result<Instant> {
        let clock = &mut Clock::new(now);
        if self.is_ready() && self.is_flushed() && !self.is_ending() {
            self.stalled_since = None;
        } else if clock.has_reached(*self.stalled_since.get_or_insert(now) + self.timeout) {
            let last = self.last_error.as_deref().unwrap_or("no broker answered");
            return Err(self
                .unavailable(operation, &format!("no progress for {:.1?}: {last}", self.timeout)));
        }
        if let Some(sent) = self.connections.waiting_since(&BrokerRoute::AnyBroker) {
            if clock.has_reached(sent + self.metadata.answer_timeout) {
                self.metadata.answer_timeout *= 2;
                self.close(&BrokerRoute::AnyBroker, true, now)?;
            }
        } else if self.stalled_since.is_some_and(|since| self.metadata.doubts_broker(since, clock))
        {
            self.close(&BrokerRoute::AnyBroker, true, now)?;
        }
        let has_slow_leader = !self.is_flushed() && self.send_batches(clock);
        self.metadata.poll(has_slow_leader, &mut self.connections, clock);
        self.session.poll(&self.metadata, &mut self.connections, clock);
        Ok(clock.wake)
    }

    /// Returns whether a partition has waited so long that its leader may have been replaced.
    fn send_batches(&mut self, clock: &mut Clock) -> bool {
        let mut has_slow_leader = false;
        // A request has at most one batch for each partition, so each further batch is a new round.
        let mut rounds = BTreeMap::<(usize, Address), Vec<_>>::new();
        for (partition, queue) in
            self.partitions.iter_mut().filter(|(_, queue)| queue.front().is_some())
        {
            let since = *queue.waiting_since.get_or_insert(clock.now);
            let leader = self.metadata.leader(partition);
            has_slow_leader |= leader.is_none() || clock.has_reached(since + SLOW_ANSWER);
            let Some(leader) = leader else { continue };
            queue.follow(leader);
            let connection = self.connections.get(&BrokerRoute::Leader(leader.clone()));
            let throttled_until = connection.and_then(|connection| connection.throttled_until);
            if self.session.may_write_to(partition)
                && throttled_until.is_none_or(|until| clock.has_reached(until))
            {
                for (round, batch) in std::iter::from_fn(|| queue.send_next(clock)).enumerate() {
                    rounds
                        .entry((round, leader.clone()))
                        .or_default()
                        .push((partition.clone(), batch));
                }
            }
        }
        for ((_, leader), batches) in rounds {
            self.send_round(&leader, batches, clock.now);
        }
        has_slow_leader
    }

    fn send_round(
        &mut self,
        leader: &Address,
        round: Vec<(Partition, (Bytes, u64))>,
        now: Instant,
    ) {
        let mut round = round.into_iter().peekable();
        while round.peek().is_some() {
            let (mut batches, mut attempts, mut size) = (Vec::new(), Vec::new(), 0);
            while let Some((partition, (bytes, attempt))) = round.next_if(|_| size < REQUEST_BYTES)
            {
                size += bytes.len();
                attempts.push((partition.clone(), attempt));
                batches.push((partition, bytes));
            }
            let transaction = self.session.transaction();
            let request = Request::Produce { transaction, timeout: self.timeout, batches };
            let route = BrokerRoute::Leader(leader.clone());
            self.connections.send(route, leader, request, Pending::Produce(attempts), now);
        }
    }

    pub fn handle(&mut self, event: NetworkEvent, now: Instant) -> Result {
        match event {
            NetworkEvent::Answered(id, response) => {
                let Some((_, connection)) = self.connections.find(id) else { return Ok(()) };
                if let Response::Produce { throttle, .. } = response {
                    connection.throttled_until = Some(now + throttle);
                }
                let pending = connection.pending.pop_front();
                self.metadata.answered();
                self.handle_response(pending.ok_or_else(|| self.malformed())?.0, response, now)
            }
            NetworkEvent::Closed { connection, error, may_have_arrived } => {
                let Some((route, _)) = self.connections.find(connection) else { return Ok(()) };
                let route = route.clone();
                let is_any_broker = route == BrokerRoute::AnyBroker;
                let (have_all_failed, for_long) =
                    if is_any_broker { self.metadata.count_failure(now) } else { (false, false) };
                match error {
                    Error::Unavailable(reason) if have_all_failed && for_long => {
                        return Err(self.unavailable(Operation::Connect, &reason));
                    }
                    Error::Unavailable(reason) => self.last_error = Some(reason),
                    // One broker's bad certificate matters only if no other broker will do.
                    Error::Refused(reason) if is_any_broker && !have_all_failed => {
                        self.last_error = Some(reason)
                    }
                    error => return Err(error),
                }
                self.metadata.is_disconnected = true;
                self.close(&route, may_have_arrived, now)
            }
        }
    }

    /// Closes a connection, and has its unanswered requests sent again.
    fn close(&mut self, route: &BrokerRoute, may_have_arrived: bool, now: Instant) -> Result {
        if *route == BrokerRoute::AnyBroker {
            self.metadata.try_next_broker(now);
        }
        for pending in self.connections.close(route) {
            match pending {
                Pending::Metadata => self.metadata.request_lost(),
                Pending::FindCoordinator => self.session.search_failed(now),
                Pending::Session if may_have_arrived && self.session.is_repeat_unsafe() => {
                    let reason = "the answer was lost, so the progress topic is read to learn it";
                    return Err(self.unavailable(Operation::Transact("commit"), reason));
                }
                Pending::Session => self.session.retry(false, now),
                Pending::Produce(attempts) => {
                    for (partition, attempt) in attempts {
                        let queue = self.partitions.get_mut(&partition).expect("it had a batch");
                        if queue.is_current(attempt) {
                            queue.retry(now);
                        }
                    }
                    self.metadata.mark_stale();
                }
            }
        }
        Ok(())
    }

    fn handle_response(&mut self, pending: Pending, response: Response, now: Instant) -> Result {
        let id = self.session.transactional_id().cloned();
        let take_id = id.as_deref().map_or(Operation::Connect, Operation::TakeId);
        match (pending, response) {
            (Pending::Metadata, Response::Metadata { brokers, topics }) => {
                self.metadata.update_brokers(brokers, now);
                for (topic, leaders) in topics {
                    if let Some(leaders) = self.check(Operation::Write(&topic), leaders)? {
                        self.metadata.update_leaders(topic, leaders);
                    }
                }
            }
            (Pending::FindCoordinator, Response::FindCoordinator(answer)) => {
                match self.check(take_id, answer)? {
                    Some(address) if self.session.found_coordinator(&address) => {
                        self.close(&BrokerRoute::Coordinator, true, now)?;
                    }
                    Some(_) => {}
                    None => self.session.search_failed(now),
                }
            }
            (Pending::Session, Response::InitProducerId(answer)) if !self.session.is_ready() => {
                if let Some((producer, version)) = self.check_session(take_id, answer, now)? {
                    self.session.initialised(producer, version);
                }
            }
            (Pending::Session, Response::AddPartitionsToTxn(results))
                if self.session.is_adding() =>
            {
                // The coordinator adds all partitions or none. It gives the reason for only some.
                let is_cause = |answer: &Answer| {
                    answer
                        .as_ref()
                        .is_err_and(|error| error.code != ResponseError::OperationNotAttempted)
                };
                match results.iter().find(|(_, answer)| is_cause(answer)) {
                    Some((partition, answer)) => {
                        self.check_session(
                            Operation::Write(&partition.topic),
                            answer.clone(),
                            now,
                        )?;
                    }
                    None if self.session.partitions_added(&results) => {}
                    None => return Err(self.malformed()),
                }
            }
            (Pending::Session, Response::EndTxn(answer)) if self.is_ending() => {
                if let Some(next) =
                    self.check_session(Operation::Transact("commit"), answer, now)?
                    && !self.session.ended(next)
                {
                    return Err(self.malformed());
                }
            }
            (Pending::Produce(attempts), Response::Produce { results, .. }) => {
                let mut results = BTreeMap::from_iter(results);
                for (partition, attempt) in attempts {
                    let answer = results.remove(&partition).ok_or_else(|| self.malformed())?;
                    self.handle_batch(&partition, attempt, answer, now)?;
                }
            }
            _ => return Err(self.malformed()),
        }
        Ok(())
    }

    fn handle_batch(
        &mut self,
        partition: &Partition,
        attempt: u64,
        answer: Answer,
        now: Instant,
    ) -> Result {
        use ResponseError::{MessageTooLarge, RecordListTooLarge};
        let queue = &self.partitions[partition];
        let Some(batch) = queue.front().filter(|_| queue.is_current(attempt)) else {
            return Ok(());
        };
        if let Err(BrokerError { code: MessageTooLarge | RecordListTooLarge, .. }) = answer
            && batch.records > 1
        {
            return Err(Error::BatchTooLarge {
                topic: partition.topic.clone(),
                bytes: batch.bytes.len(),
            });
        }
        let is_stored = self.check(Operation::Write(&partition.topic), answer)?.is_some();
        let queue = self.partitions.get_mut(partition).expect("it had a batch");
        if is_stored {
            self.unacknowledged_bytes -= queue.acknowledge(now).queue_bytes;
            self.unacknowledged_batches -= 1;
            self.made_progress();
        } else {
            queue.retry(now);
            self.metadata.mark_stale();
        }
        Ok(())
    }

    /// Like `check`, and it has the session's request sent again where that can help.
    fn check_session<T>(
        &mut self,
        operation: Operation,
        answer: Answer<T>,
        now: Instant,
    ) -> Result<Option<T>> {
        let is_busy =
            answer.as_ref().is_err_and(|error| error.code == ResponseError::ConcurrentTransactions);
        let value = self.check(operation, answer)?;
        match value {
            Some(_) => self.made_progress(),
            None => self.session.retry(is_busy, now),
        }
        Ok(value)
    }

    /// Gives `None` for an error after which the same request can succeed.
    fn check<T>(&mut self, operation: Operation, answer: Answer<T>) -> Result<Option<T>> {
        let BrokerError { code, message } = match answer {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let (known, reason) = unpack_code(code.code(), message.as_deref());
        let reason = head(&reason, MAX_REASON_BYTES).to_string();
        if code.is_retriable() || code == ResponseError::ConcurrentTransactions {
            self.last_error = Some(reason);
            Ok(None)
        } else if operation.is_forbidden_by(known) {
            Err(operation.forbidden())
        } else {
            Err(Error::new(known, format!("cannot {operation} at {}: {reason}", self.brokers)))
        }
    }

    fn made_progress(&mut self) {
        self.stalled_since = None;
        self.last_error = None;
    }

    fn unavailable(&self, operation: Operation, reason: &str) -> Error {
        Error::Unavailable(format!("cannot {operation} at {}: {reason}", self.brokers))
    }

    fn malformed(&self) -> Error {
        self.unavailable(Operation::Connect, "a broker's answer does not fit the request")
    }
}
