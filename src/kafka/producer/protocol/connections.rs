//! The open connections, and the requests on each that have no answer yet.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use crate::kafka::producer::network::{Address, ConnectionId, NetworkAction, Partition, Request};

/// The use of a connection. A broker answers in order, so small requests have connections of their
/// own, on which they never wait behind batches.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum BrokerRoute {
    /// To any broker, for requests that any broker can answer.
    AnyBroker,
    Coordinator,
    Leader(Address),
}

/// What the protocol remembers of a request until it is answered.
#[derive(Debug)]
pub enum Pending {
    Metadata,
    FindCoordinator,
    /// `InitProducerId`, `AddPartitionsToTxn` or `EndTxn`.
    Session,
    /// Each partition, with the number of the attempt that its batch belongs to.
    Produce(Vec<(Partition, u64)>),
}

/// The table of connections.
#[derive(Default)]
pub struct Connections {
    open: BTreeMap<BrokerRoute, Connection>,
    next_id: u64,
    pub actions: Vec<NetworkAction>,
}

/// One connection, which may still be opening.
pub struct Connection {
    id: ConnectionId,
    pub pending: VecDeque<(Pending, Instant)>,
    /// The broker has asked for a pause until then, to enforce a quota.
    pub throttled_until: Option<Instant>,
}

impl Connections {
    /// `address` counts only if the route has no connection.
    pub fn send(
        &mut self,
        route: BrokerRoute,
        address: &Address,
        request: Request,
        pending: Pending,
        now: Instant,
    ) {
        let connection = self.open.entry(route).or_insert_with(|| {
            self.next_id += 1;
            let id = ConnectionId(self.next_id);
            Connection { id, pending: VecDeque::new(), throttled_until: None }
        });
        connection.pending.push_back((pending, now));
        self.actions.push(NetworkAction::Send(connection.id, address.clone(), request));
    }

    pub fn get(&self, route: &BrokerRoute) -> Option<&Connection> {
        self.open.get(route)
    }

    /// When the oldest unanswered request on a route was sent.
    pub fn waiting_since(&self, route: &BrokerRoute) -> Option<Instant> {
        self.get(route)?.pending.front().map(|(_, sent)| *sent)
    }

    /// A connection that was closed is no longer found.
    pub fn find(&mut self, id: ConnectionId) -> Option<(&BrokerRoute, &mut Connection)> {
        self.open.iter_mut().find(|(_, connection)| connection.id == id)
    }

    /// Returns the requests that will get no answer.
    pub fn close(&mut self, route: &BrokerRoute) -> Vec<Pending> {
        let Some(Connection { id, pending, .. }) = self.open.remove(route) else {
            return Vec::new();
        };
        self.actions.push(NetworkAction::Close(id));
        pending.into_iter().map(|(pending, _)| pending).collect()
    }
}
