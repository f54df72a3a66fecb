//! Which brokers there are, and which of them leads each partition.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::connections::{BrokerRoute, Connections, Pending};
use super::timing::{Backoff, Clock, SLOW_ANSWER};
use crate::kafka::producer::network::{Address, Leader, Partition, Request};

/// How long a broker gets to answer before the next is asked. It doubles each time, since opening
/// a connection over a slow link can take longer.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// How long every broker may refuse connections before the cluster counts as unreachable.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long one broker is believed while nothing succeeds.
const TRUST_TIMEOUT: Duration = Duration::from_secs(2);
/// Each partition of a lost leader asks for a refresh, and one can serve them all.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(20);

/// The protocol's copy of the cluster's metadata, and the state of its refresh.
pub struct Metadata {
    topics: Vec<Arc<str>>,
    bootstrap: Vec<Address>,
    /// The brokers to ask, in turn. The first is the one that is asked now.
    brokers: Vec<Address>,
    /// The time at which the first of `brokers` took the place of another.
    switched: Option<Instant>,
    leaders: BTreeMap<Arc<str>, Vec<Leader>>,
    refresh_interval: Duration,
    refreshed: Option<Instant>,
    is_stale: bool,
    is_asking: bool,
    /// A connection has closed, and no broker has answered since.
    pub is_disconnected: bool,
    pub answer_timeout: Duration,
    pub backoff: Backoff,
    /// The time of the first connection that failed since the last answer, and how many have.
    failures: Option<(Instant, usize)>,
}

impl Metadata {
    pub fn new(bootstrap: &[Address], topics: Vec<Arc<str>>, refresh_interval: Duration) -> Self {
        Self {
            topics,
            bootstrap: bootstrap.into(),
            brokers: bootstrap.into(),
            switched: None,
            leaders: BTreeMap::new(),
            refresh_interval,
            refreshed: None,
            is_stale: true,
            is_asking: false,
            is_disconnected: false,
            answer_timeout: FIRST_ANSWER_TIMEOUT,
            backoff: Backoff::default(),
            failures: None,
        }
    }

    pub fn is_known(&self) -> bool {
        self.refreshed.is_some()
    }

    pub fn partitions(&self, topic: &str) -> u32 {
        self.leaders.get(topic).map_or(0, |leaders| leaders.len() as u32)
    }

    pub fn leader(&self, partition: &Partition) -> Option<&Address> {
        self.leaders.get(&partition.topic)?.get(partition.index as usize)?.address.as_ref()
    }

    /// The broker for `BrokerRoute::AnyBroker`, unless the last one has only just failed.
    pub fn any_broker(&self, clock: &mut Clock) -> Option<&Address> {
        self.brokers.first().filter(|_| self.backoff.is_over(clock))
    }

    /// Whether it is time to ask the next broker. One that is cut off from its cluster still
    /// answers, and names the leaders and the coordinator that it last knew.
    pub fn doubts_broker(&self, stalled_since: Instant, clock: &mut Clock) -> bool {
        let since = self.switched.map_or(stalled_since, |switched| switched.max(stalled_since));
        clock.has_reached(since + TRUST_TIMEOUT)
    }

    pub fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    /// `has_slow_leader` says that a partition has waited long, for a leader or for its answer.
    pub fn poll(
        &mut self,
        has_slow_leader: bool,
        connections: &mut Connections,
        clock: &mut Clock,
    ) {
        let interval = match (self.is_stale || self.is_disconnected, has_slow_leader) {
            (true, _) => MIN_REFRESH_INTERVAL,
            (false, true) => SLOW_ANSWER / 2,
            (false, false) => self.refresh_interval,
        };
        if !self.is_asking
            && self.refreshed.is_none_or(|refreshed| clock.has_reached(refreshed + interval))
            && let Some(broker) = self.any_broker(clock)
        {
            let request = Request::Metadata(self.topics.clone());
            connections.send(BrokerRoute::AnyBroker, broker, request, Pending::Metadata, clock.now);
            self.is_asking = true;
            self.is_stale = false;
        }
    }

    pub fn update_brokers(&mut self, brokers: Vec<Address>, now: Instant) {
        let current = self.brokers.first().cloned();
        // The configured addresses may lead to a cluster whose brokers have all been replaced.
        let all = brokers.into_iter().chain(self.bootstrap.clone()).chain(current.clone());
        self.brokers = all.unique().collect();
        // The circle keeps its order, so that each broker gets its turn.
        let turn = self.brokers.iter().position(|broker| Some(broker) == current.as_ref());
        self.brokers.rotate_left(turn.unwrap_or(0));
        self.refreshed = Some(now);
        self.is_asking = false;
        self.answer_timeout = FIRST_ANSWER_TIMEOUT;
        self.backoff = Backoff::default();
    }

    /// A broker that lags behind may still name an earlier leader.
    pub fn update_leaders(&mut self, topic: Arc<str>, leaders: Vec<Leader>) {
        let known = self.leaders.entry(topic).or_default();
        known.resize(known.len().max(leaders.len()), Leader { address: None, epoch: -1 });
        for (known, leader) in known.iter_mut().zip(leaders) {
            if leader.epoch >= known.epoch || leader.epoch < 0 {
                *known = leader;
            }
        }
    }

    /// Takes note that some broker has answered something.
    pub fn answered(&mut self) {
        self.is_disconnected = false;
        self.failures = None;
    }

    pub fn request_lost(&mut self) {
        self.is_asking = false;
        self.is_stale = true;
    }

    pub fn try_next_broker(&mut self, now: Instant) {
        self.brokers.rotate_left(1);
        self.switched = Some(now);
        self.backoff.fail(now);
    }

    /// Counts a failed connection to any broker. Returns whether each has failed, and whether that
    /// has gone on for too long.
    pub fn count_failure(&mut self, now: Instant) -> (bool, bool) {
        let (since, count) = self.failures.get_or_insert((now, 0));
        *count += 1;
        (*count >= self.brokers.len(), now >= *since + RECONNECT_TIMEOUT)
    }
}
