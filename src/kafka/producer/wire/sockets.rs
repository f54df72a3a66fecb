//! Joins the blocking producer to its connections' tasks.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use futures::executor::block_on;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::{AbortHandle, JoinSet};

use super::exchange::serve;
use crate::kafka::producer::network::{
    Address, ConnectionId, Network, NetworkAction, NetworkEvent, Request,
};
use crate::kafka::wire::BrokerConnector;
use crate::kafka::{KafkaSettings, Result};

/// These threads only copy and encrypt.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).thread_name("kafka-io").enable_all().build();
    runtime.expect("the system has room for a thread")
});

/// The connections of one producer. Dropping it closes them.
pub struct Sockets {
    connector: Arc<BrokerConnector>,
    /// The protocol limits the requests in flight, and so the length of each channel.
    open: BTreeMap<ConnectionId, (UnboundedSender<Request>, AbortHandle)>,
    tasks: JoinSet<()>,
    sender: Sender<NetworkEvent>,
    events: Receiver<NetworkEvent>,
}

impl Sockets {
    pub fn new(settings: &KafkaSettings) -> Result<Self> {
        let (sender, events) = channel();
        let connector = BrokerConnector::shared(settings)?;
        Ok(Self { connector, open: BTreeMap::new(), tasks: JoinSet::new(), sender, events })
    }

    /// Puts a broker that answers first in `addresses`. The protocol tries one at a time, and
    /// would wait seconds for each that is silent.
    pub fn prefer_reachable(&self, addresses: &mut [Address]) {
        if addresses.len() > 1 {
            let search = RUNTIME.spawn(self.connector.clone().first_reachable(addresses.into()));
            addresses.rotate_left(block_on(search).ok().flatten().unwrap_or(0));
        }
    }
}

impl Network for Sockets {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn perform(&mut self, action: NetworkAction) {
        match action {
            NetworkAction::Send(id, address, request) => {
                let (requests, _) = self.open.entry(id).or_insert_with(|| {
                    let (requests, receiver) = unbounded_channel();
                    let task =
                        serve(self.connector.clone(), id, address, receiver, self.sender.clone());
                    (requests, self.tasks.spawn_on(task, RUNTIME.handle()))
                });
                // If the task has ended, its `Closed` event is on its way.
                let _ = requests.send(request);
            }
            NetworkAction::Close(id) => {
                self.open.remove(&id).into_iter().for_each(|(_, task)| task.abort());
                while self.tasks.try_join_next().is_some() {}
            }
        }
    }

    fn receive(&mut self, deadline: Instant) -> Option<NetworkEvent> {
        match deadline.checked_duration_since(Instant::now()) {
            Some(timeout) => self.events.recv_timeout(timeout).ok(),
            None => self.events.try_recv().ok(),
        }
    }
}
