//! The connections between the producers and the cluster, and the faults that strike both.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::cluster::{BROKERS, Cluster, Outage};
use super::reader::Reader;
use super::scenario::{Scenario, Severity};
use super::timeline::{LinkId, Step, Timeline};
use crate::kafka::Error;
use crate::kafka::network::{NetworkAction, NetworkEvent, Request, Response};

const MAX_LATENESS: Duration = Duration::from_secs(30);

/// All that is outside the producers.
pub struct World {
    scenario: Scenario,
    pub time: Timeline,
    pub cluster: Cluster,
    links: BTreeMap<LinkId, Link>,
    /// The events that have reached each producer.
    inboxes: Vec<VecDeque<NetworkEvent>>,
    /// A request of a closed connection has taken the id, or may have opened a transaction.
    pub has_late_change: bool,
}

/// One connection. Its requests and its answers each keep their order.
#[derive(Default)]
struct Link {
    broker: usize,
    requests: VecDeque<Request>,
    /// The broker reads no request before this time.
    blocked_until: Duration,
    last_delivery: Duration,
    unanswered: usize,
    /// It takes no further request, and carries no further answer.
    is_closed: bool,
}

impl World {
    pub fn new(scenario: &Scenario, reader: Reader, mut time: Timeline) -> Self {
        Self {
            scenario: scenario.clone(),
            cluster: Cluster::new(scenario, reader, &mut time),
            time,
            links: BTreeMap::new(),
            inboxes: Vec::new(),
            has_late_change: false,
        }
    }

    /// Returns the new producer's number.
    pub fn add_producer(&mut self) -> usize {
        self.inboxes.push(VecDeque::new());
        self.inboxes.len() - 1
    }

    pub fn remove_producer(&mut self, producer: usize) {
        for id in self.open_links(|(owner, _), _| owner == producer) {
            self.close(id);
        }
    }

    pub fn perform(&mut self, producer: usize, action: NetworkAction) {
        match action {
            NetworkAction::Send(id, address, request) => {
                self.send((producer, id), address.port.into(), request);
                self.disturb_cluster();
                self.release_late_requests();
            }
            NetworkAction::Close(id) => self.close((producer, id)),
        }
    }

    pub fn receive(&mut self, producer: usize, deadline: Duration) -> Option<NetworkEvent> {
        while self.inboxes[producer].is_empty() && self.step(deadline) {}
        self.inboxes[producer].pop_front()
    }

    pub fn pass(&mut self, length: Duration) {
        let deadline = self.time.now + length;
        while self.step(deadline) {}
    }

    fn step(&mut self, deadline: Duration) -> bool {
        let Some(step) = self.time.next(deadline) else { return false };
        match step {
            Step::Arrive(id) => self.arrive(id),
            Step::Deliver(producer, event) => self.inboxes[producer].push_back(event),
            Step::WriteMarker(partition) => self.cluster.write_marker(&partition, &mut self.time),
            Step::TimeOut(number) => self.cluster.coordinator.abort(number, &mut self.time),
            Step::Elect => self.cluster.elect(&mut self.time),
        }
        true
    }

    fn send(&mut self, id: LinkId, broker: usize, request: Request) {
        let link = self.links.entry(id).or_insert_with(|| Link { broker, ..Link::default() });
        if link.is_closed {
            return;
        } else if let Some((Outage::Dead, _)) = self.cluster.outage(link.broker, self.time.now) {
            return self.reset(id);
        }
        let chances = if matches!(request, Request::EndTxn(_)) { 4 } else { 1 };
        link.requests.push_back(request);
        link.unanswered += 1;
        let arrival = self.time.now + self.time.delay(self.scenario.max_latency);
        self.time.schedule(arrival, Step::Arrive(id));
        if (0..chances).any(|_| self.time.has_fault(Severity::Failovers)) {
            link.blocked_until = link.blocked_until.max(self.time.fault_end(MAX_LATENESS));
            self.time.tell(format_args!("FAULT {id:?} is blocked until {:?}", link.blocked_until));
            if self.scenario.severity < Severity::Anything || self.time.random.u8(..3) > 0 {
                self.reset(id);
            }
        }
    }

    fn arrive(&mut self, id: LinkId) {
        let link = self.links.get_mut(&id).unwrap();
        let ready = match self.cluster.outage(link.broker, self.time.now) {
            Some((Outage::Frozen, end)) => end.max(link.blocked_until),
            Some((Outage::Dead, _)) => return link.requests.clear(),
            _ => link.blocked_until,
        };
        if ready > self.time.now {
            return self.time.schedule(ready, Step::Arrive(id));
        }
        let Some(request) = link.requests.pop_front() else { return };
        let response = self.cluster.answer(link.broker, request, &mut self.time);
        let late = if link.is_closed { "late " } else { "" };
        self.time.tell(format_args!("{late}{id:?} at broker {}: {response:?}", link.broker));
        if link.is_closed {
            self.has_late_change |=
                matches!(response, Response::InitProducerId(_) | Response::AddPartitionsToTxn(_));
        } else if self.time.has_fault(Severity::Failovers) {
            self.time.tell("FAULT that answer is lost");
            // Without a reset, the connection stays silent for ever.
            match self.scenario.severity == Severity::Anything && self.time.random.u8(..4) == 0 {
                true => self.close(id),
                false => self.reset(id),
            }
        } else {
            link.unanswered -= 1;
            self.deliver(id, NetworkEvent::Answered(id.1, response));
        }
    }

    fn deliver(&mut self, id: LinkId, event: NetworkEvent) {
        let link = self.links.get_mut(&id).unwrap();
        let arrival = self.time.now + self.time.delay(self.scenario.max_latency);
        link.last_delivery = link.last_delivery.max(arrival);
        self.time.schedule(link.last_delivery, Step::Deliver(id.0, event));
    }

    /// Closes a connection, and tells its producer.
    fn reset(&mut self, id: LinkId) {
        let may_have_arrived = self.links[&id].unanswered > 0;
        let error = Error::Unavailable("Disconnected".into());
        self.deliver(id, NetworkEvent::Closed { connection: id.1, error, may_have_arrived });
        self.close(id);
    }

    /// The requests that are on their way may still arrive, and may do so late.
    fn close(&mut self, id: LinkId) {
        self.time.tell(format_args!("{id:?} closes"));
        let link = self.links.get_mut(&id).unwrap();
        link.is_closed = true;
        if self.time.random.u8(..3) == 0 {
            link.requests.truncate(self.time.random.usize(..=link.requests.len()));
        }
        if !link.requests.is_empty() && self.scenario.severity > Severity::Moves {
            link.blocked_until = link.blocked_until.max(self.time.fault_end(MAX_LATENESS));
        }
    }

    /// A late request does most harm while a producer is busy, which is a small share of the time.
    fn release_late_requests(&mut self) {
        for (id, link) in &mut self.links {
            if link.is_closed && !link.requests.is_empty() && self.time.random.u8(..24) == 0 {
                link.blocked_until = self.time.now;
                link.requests
                    .iter()
                    .for_each(|_| self.time.schedule(self.time.now, Step::Arrive(*id)));
            }
        }
    }

    fn disturb_cluster(&mut self) {
        if !self.time.has_fault(Severity::Moves) {
            return;
        }
        let severity = self.scenario.severity;
        let broker = self.time.random.usize(..BROKERS);
        let works = |broker| self.cluster.outage(broker, self.time.now).is_none();
        let may_fail = works(broker) && (severity == Severity::Anything || (0..BROKERS).all(works));
        let outage = match self.time.random.u8(..8) {
            0 if may_fail => Outage::Isolated,
            1 if may_fail && severity > Severity::Moves => Outage::Frozen,
            2 if may_fail && severity > Severity::Moves => Outage::Dead,
            _ => return self.cluster.move_role(&mut self.time),
        };
        self.cluster.begin_outage(broker, outage, &mut self.time);
        for id in self.open_links(|_, link| link.broker == broker && outage == Outage::Dead) {
            self.reset(id);
        }
    }

    fn open_links(&self, is_wanted: impl Fn(LinkId, &Link) -> bool) -> Vec<LinkId> {
        let links = self.links.iter().filter(|(id, link)| !link.is_closed && is_wanted(**id, link));
        links.map(|(id, _)| *id).collect()
    }
}
