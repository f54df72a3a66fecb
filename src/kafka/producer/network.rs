//! What the producer and the brokers say to each other, apart from its encoding and its versions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::kafka::Error;
pub use crate::kafka::wire::Address;

/// The producer's view of sockets and of time. The simulation has its own.
pub trait Network: Send {
    fn now(&self) -> Instant;
    /// Never waits.
    fn perform(&mut self, action: NetworkAction);
    /// Waits for the next event until `deadline`.
    fn receive(&mut self, deadline: Instant) -> Option<NetworkEvent>;
}

/// Something that the protocol needs done.
#[derive(Debug)]
pub enum NetworkAction {
    /// The first request for a connection opens it.
    Send(ConnectionId, Address, Request),
    Close(ConnectionId),
}

/// Something that has happened on a connection.
#[derive(Debug)]
pub enum NetworkEvent {
    /// The answer to the oldest request that had none.
    Answered(ConnectionId, Response),
    /// `may_have_arrived` is false if none of the unanswered requests had been written.
    Closed { connection: ConnectionId, error: Error, may_have_arrived: bool },
}

/// The number of a connection. No number is used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

/// One partition of one topic.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: u32,
}

/// The identity under which batches are written. A higher epoch fences all lower ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

/// A version of Kafka's transaction protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionVersion {
    /// The producer adds each partition to the transaction, and keeps its epoch.
    V1,
    /// The leader adds the partition, and each commit gives a new epoch (KIP-890).
    V2,
}

/// All that a request says about the transaction that it belongs to.
#[derive(Debug, Clone)]
pub struct Transaction {
    pub id: Arc<str>,
    pub producer: ProducerId,
    pub version: TransactionVersion,
}

/// A request to a broker, under Kafka's own name for it.
#[derive(Debug, Clone)]
pub enum Request {
    Metadata(Vec<Arc<str>>),
    FindCoordinator(Arc<str>),
    InitProducerId {
        transactional_id: Option<Arc<str>>,
        timeout: Duration,
    },
    AddPartitionsToTxn(Transaction, Vec<Partition>),
    Produce {
        transaction: Option<Transaction>,
        timeout: Duration,
        batches: Vec<(Partition, Bytes)>,
    },
    /// It always commits.
    EndTxn(Transaction),
}

/// The answer to the `Request` of the same name.
#[derive(Debug, Clone)]
pub enum Response {
    Metadata {
        brokers: Vec<Address>,
        topics: Vec<(Arc<str>, Answer<Vec<Leader>>)>,
    },
    FindCoordinator(Answer<Address>),
    InitProducerId(Answer<(ProducerId, TransactionVersion)>),
    AddPartitionsToTxn(Vec<(Partition, Answer)>),
    Produce {
        results: Vec<(Partition, Answer)>,
        throttle: Duration,
    },
    /// It has the next epoch in version 2.
    EndTxn(Answer<Option<ProducerId>>),
}

/// The leader of a partition. During an election there is none.
#[derive(Debug, Clone, Default)]
pub struct Leader {
    pub address: Option<Address>,
    pub epoch: i32,
}

/// The part of a response that can be an error.
pub type Answer<T = ()> = Result<T, BrokerError>;

/// One of Kafka's error codes, with the broker's own text if it sent any.
#[derive(Debug, Clone)]
pub struct BrokerError {
    pub code: kafka_protocol::ResponseError,
    pub message: Option<String>,
}
