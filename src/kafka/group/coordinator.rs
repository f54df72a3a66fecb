//! Finds the broker that coordinates a group, and notices when another takes its place.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiKey, FindCoordinatorRequest, FindCoordinatorResponse, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use tokio::time::sleep;

use crate::kafka::client::TIMEOUT;
use crate::kafka::error::unpack_code;
use crate::kafka::wire::{Address, BrokerConnector, Channel, race, text};
use crate::kafka::{Error, KafkaSettings, Operation, Result, parse_brokers};

/// A frozen broker keeps its connections open. So while an answer takes this long, the other
/// brokers are asked at this interval whether the coordinator has moved.
const SLOW_ANSWER: Duration = Duration::from_millis(1500);
/// How long no broker may answer before the cluster counts as unreachable.
const MAX_SILENCE: Duration = Duration::from_secs(4);

/// The way to a group's coordinator, wherever it is.
pub struct Coordinator {
    pub group: String,
    pub topic: String,
    connector: Arc<BrokerConnector>,
    /// `kafka.brokers`, for messages.
    configured: String,
    bootstrap: Vec<Address>,
    brokers: Vec<Address>,
    searches: usize,
    channel: Option<Channel>,
    last_answer: Instant,
    /// The last search has failed, or was abandoned.
    is_cut_off: bool,
}

impl Coordinator {
    pub fn new(settings: &KafkaSettings, group: &str, topic: &str) -> Result<Self> {
        let bootstrap = parse_brokers(&settings.brokers).map_err(Error::Refused)?;
        Ok(Self {
            group: group.into(),
            topic: topic.into(),
            connector: BrokerConnector::shared(settings)?,
            configured: settings.brokers.clone(),
            brokers: bootstrap.clone(),
            bootstrap,
            searches: 0,
            channel: None,
            last_answer: Instant::now(),
            is_cut_off: false,
        })
    }

    /// Whether every broker has been silent for too long.
    pub fn is_unreachable(&self) -> bool {
        self.is_cut_off && self.last_answer.elapsed() > MAX_SILENCE
    }

    pub async fn call<R: Decodable + HeaderVersion>(
        &mut self,
        api: (ApiKey, RangeInclusive<i16>),
        request: &impl Encodable,
        max_wait: Duration,
    ) -> Result<R> {
        let mut channel = match self.channel.take() {
            Some(channel) => channel,
            None => Channel::new(self.connector.clone(), self.find().await?),
        };
        let address = channel.address.clone();
        let answer = tokio::select! {
            biased;
            answer = channel.call(api, request, max_wait) => answer,
            error = self.await_loss(&address) => return Err(error),
        };
        let answer = answer.map_err(|error| self.explain(Operation::Join(&self.group), error))?;
        (self.channel, self.last_answer, self.is_cut_off) = (Some(channel), Instant::now(), false);
        Ok(answer)
    }

    /// Turns the code in an answer into an error, after which the coordinator is looked for again.
    pub fn check(&mut self, code: i16) -> Result {
        if code == 0 {
            return Ok(());
        }
        self.channel = None;
        let (operation, (known, reason)) = (Operation::Join(&self.group), unpack_code(code, None));
        Err(match operation.is_forbidden_by(known) {
            true => operation.forbidden(),
            false => self.explain(operation, Error::new(known, reason)),
        })
    }

    /// The number of the topic's partitions, as far as the coordinator knows.
    pub async fn partitions(&mut self) -> Result<usize> {
        let request = self.metadata_request();
        let answer: MetadataResponse = self.call(METADATA, &request, TIMEOUT).await?;
        Ok(answer.topics.first().map_or(0, |topic| topic.partitions.len()))
    }

    fn metadata_request(&self) -> MetadataRequest {
        let topic = MetadataRequestTopic::default().with_name(Some(text(&self.topic)));
        let request = MetadataRequest::default().with_topics(Some(vec![topic]));
        request.with_allow_auto_topic_creation(false)
    }

    async fn await_loss(&mut self, address: &Address) -> Error {
        loop {
            sleep(SLOW_ANSWER).await;
            match self.find().await {
                Ok(found) if found == *address => {}
                Ok(_) => return Error::Unavailable("the group's coordinator has moved".into()),
                Err(error) if self.is_unreachable() => return error,
                Err(_) => {}
            }
        }
    }

    async fn find(&mut self) -> Result<Address> {
        // A broker that is cut off from its cluster still answers, so each is first in turn.
        let turn = self.searches % self.brokers.len().max(1);
        self.searches += 1;
        self.is_cut_off = true;
        let brokers = self.brokers[turn..].iter().chain(&self.brokers[..turn]);
        let asks = Vec::from_iter(brokers.map(|broker| self.ask(broker.clone())));
        let answer = race(asks).await;
        let (metadata, found) = answer.map_err(|error| self.explain(Operation::Connect, error))?;
        (self.last_answer, self.is_cut_off) = (Instant::now(), false);
        let brokers =
            metadata.brokers.iter().flat_map(|one| Address::reported(&one.host, one.port));
        self.brokers = brokers.chain(self.bootstrap.clone()).unique().collect();
        self.check(found.error_code)?;
        Address::reported(&found.host, found.port).map_err(|error| {
            self.explain(Operation::Connect, Error::Unavailable(error.to_string()))
        })
    }

    async fn ask(&self, broker: Address) -> Result<(MetadataResponse, FindCoordinatorResponse)> {
        let mut channel = Channel::new(self.connector.clone(), broker);
        let metadata = channel.call(METADATA, &self.metadata_request(), TIMEOUT).await?;
        let request = FindCoordinatorRequest::default().with_key(text(&self.group));
        Ok((metadata, channel.call((ApiKey::FindCoordinator, 1..=3), &request, TIMEOUT).await?))
    }

    fn explain(&self, operation: Operation, error: Error) -> Error {
        let message = format!("cannot {operation} at {}: {error}", self.configured);
        match error {
            Error::Refused(_) => Error::Refused(message),
            _ => Error::Unavailable(message),
        }
    }
}

const METADATA: (ApiKey, RangeInclusive<i16>) = (ApiKey::Metadata, 4..=12);
