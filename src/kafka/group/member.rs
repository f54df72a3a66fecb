//! One member's side of the group protocol: it joins, gets its share, and sends heartbeats.

use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ApiKey, ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest,
    HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse,
    SyncGroupRequest, SyncGroupResponse, consumer_protocol_assignment as assignment,
    consumer_protocol_subscription as subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable, Message, StrBytes};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Partitions;
use super::assignor::{Subscription, assign};
use super::coordinator::Coordinator;
use crate::kafka::client::TIMEOUT;
use crate::kafka::wire::text;
use crate::kafka::{Error, KafkaSettings, Result};

const SESSION_TIMEOUT_MS: usize = 10_000;
const HEARTBEAT_INTERVAL_MS: usize = 1000;
/// A round waits for its slowest member, and release 0.1.0 asks for five minutes.
const MAX_ROUND: Duration = Duration::from_secs(310);
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// The first that has the member's generation.
const SUBSCRIPTION_VERSION: i16 = 2;

/// The state of one member.
pub struct Member {
    coordinator: Coordinator,
    lanes: i32,
    session_timeout: Duration,
    heartbeat_interval: Duration,
    /// Empty until the coordinator has given one.
    id: StrBytes,
    subscription: Subscription,
    must_join: bool,
    /// When the coordinator last showed that the session is alive.
    acknowledged: Instant,
    assignments: watch::Sender<Result<Partitions>>,
}

impl Member {
    pub fn new(
        settings: &KafkaSettings,
        group: &str,
        topic: &str,
        lanes: u16,
        assignments: watch::Sender<Result<Partitions>>,
    ) -> Result<Self> {
        let time =
            |name, default| Duration::from_millis(settings.number(name).unwrap_or(default) as u64);
        Ok(Self {
            coordinator: Coordinator::new(settings, group, topic)?,
            lanes: lanes.into(),
            session_timeout: time("session.timeout.ms", SESSION_TIMEOUT_MS),
            heartbeat_interval: time("heartbeat.interval.ms", HEARTBEAT_INTERVAL_MS),
            id: StrBytes::default(),
            subscription: Subscription::default(),
            must_join: true,
            acknowledged: Instant::now(),
            assignments,
        })
    }

    /// Ends only after it has reported an error.
    pub async fn run(&mut self) {
        loop {
            let outcome = if self.must_join { self.join().await } else { self.heartbeat().await };
            let Err(error) = outcome else { continue };
            if matches!(error, Error::Refused(_)) || self.coordinator.is_unreachable() {
                return drop(self.assignments.send(Err(error)));
            }
            tracing::debug!("{error}");
            // The others may have our lanes by now, and the two owners would fence each other.
            if self.acknowledged.elapsed() > self.session_timeout {
                self.lose_partitions();
            }
            sleep(RETRY_DELAY).await;
        }
    }

    pub async fn leave(&mut self) {
        if !self.id.is_empty() {
            let request = LeaveGroupRequest::default()
                .with_group_id(text(&self.coordinator.group))
                .with_member_id(self.id.clone());
            let api = (ApiKey::LeaveGroup, 0..=2);
            drop(self.coordinator.call::<LeaveGroupResponse>(api, &request, TIMEOUT).await);
        }
    }

    fn lose_partitions(&mut self) {
        self.must_join = true;
        if !std::mem::take(&mut self.subscription).owned.is_empty() {
            drop(self.assignments.send(Ok(Partitions::new())));
        }
    }

    /// Returns whether the request succeeded. If it did not, the member has to join.
    fn accepts(&mut self, code: i16) -> Result<bool> {
        match ResponseError::try_from_code(code) {
            Some(ResponseError::RebalanceInProgress) => self.must_join = true,
            Some(ResponseError::IllegalGeneration) => self.lose_partitions(),
            Some(ResponseError::UnknownMemberId) => {
                self.id = StrBytes::default();
                self.lose_partitions();
            }
            _ => self.coordinator.check(code)?,
        }
        self.acknowledged = Instant::now();
        Ok(code == 0)
    }

    async fn heartbeat(&mut self) -> Result {
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.coordinator.group))
            .with_generation_id(self.subscription.generation)
            .with_member_id(self.id.clone());
        let api = (ApiKey::Heartbeat, 0..=3);
        let answer: HeartbeatResponse =
            self.coordinator.call(api, &request, self.session_timeout).await?;
        if self.accepts(answer.error_code)? {
            sleep(self.heartbeat_interval).await;
        }
        Ok(())
    }

    async fn join(&mut self) -> Result {
        let (request, api) = (self.join_request(), (ApiKey::JoinGroup, 1..=5));
        let joined: JoinGroupResponse = self.coordinator.call(api, &request, MAX_ROUND).await?;
        if joined.error_code == ResponseError::MemberIdRequired.code() {
            self.id = joined.member_id;
            return Ok(());
        }
        if !self.accepts(joined.error_code)? {
            return Ok(());
        }
        self.id = joined.member_id;
        let mut request = SyncGroupRequest::default()
            .with_group_id(text(&self.coordinator.group))
            .with_generation_id(joined.generation_id)
            .with_member_id(self.id.clone());
        if joined.leader == self.id {
            request.assignments = self.lead(&joined.members).await?;
        }
        let api = (ApiKey::SyncGroup, 0..=3);
        let synced: SyncGroupResponse = self.coordinator.call(api, &request, MAX_ROUND).await?;
        if self.accepts(synced.error_code)? {
            let share: ConsumerProtocolAssignment = decode(synced.assignment);
            let owned = share.assigned_partitions.into_iter().flat_map(|topic| topic.partitions);
            let owned = Partitions::from_iter(owned);
            // What was taken away reaches its new owner only in another round.
            self.must_join = !self.subscription.owned.is_subset(&owned);
            drop(self.assignments.send(Ok(owned.clone())));
            self.subscription = Subscription { owned, generation: joined.generation_id };
        }
        Ok(())
    }

    fn join_request(&self) -> JoinGroupRequest {
        let Coordinator { group, topic, .. } = &self.coordinator;
        let owned = subscription::TopicPartition::default()
            .with_topic(text(topic))
            .with_partitions(self.subscription.owned.iter().copied().collect());
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(vec![text(topic)])
            .with_owned_partitions(vec![owned])
            .with_generation_id(self.subscription.generation);
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(text("cooperative-sticky"))
            .with_metadata(encode(&subscription, SUBSCRIPTION_VERSION));
        let session_ms = self.session_timeout.as_millis().try_into().unwrap_or(i32::MAX);
        JoinGroupRequest::default()
            .with_group_id(text(group))
            .with_session_timeout_ms(session_ms)
            .with_rebalance_timeout_ms(session_ms)
            .with_member_id(self.id.clone())
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol])
    }

    async fn lead(
        &mut self,
        members: &[JoinGroupResponseMember],
    ) -> Result<Vec<SyncGroupRequestAssignment>> {
        let partitions = self.coordinator.partitions().await?.try_into().unwrap_or(self.lanes);
        let subscriptions = Vec::from_iter(members.iter().map(|member| {
            let said: ConsumerProtocolSubscription = decode(member.metadata.clone());
            let owned = said.owned_partitions.into_iter().flat_map(|topic| topic.partitions);
            Subscription { owned: owned.collect(), generation: said.generation_id }
        }));
        let shares = assign(&subscriptions, self.lanes, partitions);
        let assignments = members.iter().zip(shares).map(|(member, share)| {
            let topic = assignment::TopicPartition::default()
                .with_topic(text(&self.coordinator.topic))
                .with_partitions(share.into_iter().collect());
            let share = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]);
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(encode(&share, 0))
        });
        Ok(assignments.collect())
    }
}

/// What members tell each other starts with its version.
fn encode(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version).expect("the version has all the fields that are set");
    bytes.freeze()
}

/// A later version only adds fields. A member without partitions may get no bytes at all.
fn decode<T: Decodable + Message + Default>(mut bytes: Bytes) -> T {
    let version = bytes.try_get_i16().ok().map(|version| version.min(T::VERSIONS.max));
    version.and_then(|version| T::decode(&mut bytes, version).ok()).unwrap_or_default()
}
