//! Between the protocol's requests and responses and those of the `kafka-protocol` crate.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use itertools::Itertools;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, ApiKey, EndTxnRequest, EndTxnResponse,
    FindCoordinatorRequest, FindCoordinatorResponse, InitProducerIdRequest, InitProducerIdResponse,
    MetadataRequest, MetadataResponse, ProduceRequest, ProduceResponse, TopicName,
};
use kafka_protocol::protocol::{Decodable, HeaderVersion, StrBytes};

use crate::kafka::producer::network::{
    Address, Answer, BrokerError, Leader, Partition, ProducerId, Request, Response, Transaction,
    TransactionVersion,
};
use crate::kafka::wire::frame::{RequestWriter, Sent, decode};
use crate::kafka::wire::text;

/// From these versions on, a request belongs to version 2 of the transaction protocol.
const PRODUCE_V2: i16 = 12;
const END_TXN_V2: i16 = 5;
const ALL_REPLICAS: i16 = -1;
const TRANSACTION_COORDINATOR: i8 = 1;

/// A function that reads the answer to one request.
pub type ResponseReader = Box<dyn FnOnce(Bytes) -> Result<Response> + Send>;

pub fn encode(request: Request, writer: &mut RequestWriter) -> Result<(BytesMut, ResponseReader)> {
    Ok(match request {
        Request::Metadata(topics) => {
            let topic = |name| MetadataRequestTopic::default().with_name(Some(text(name)));
            let request = MetadataRequest::default()
                .with_topics(Some(topics.iter().map(|name| topic(name)).collect()))
                .with_allow_auto_topic_creation(false);
            answered_by(writer.encode(ApiKey::Metadata, 4..=12, &request)?, metadata)
        }
        Request::FindCoordinator(id) => {
            let request = FindCoordinatorRequest::default()
                .with_key(text(&id))
                .with_key_type(TRANSACTION_COORDINATOR);
            answered_by(writer.encode(ApiKey::FindCoordinator, 1..=3, &request)?, coordinator)
        }
        Request::InitProducerId { transactional_id, timeout } => {
            let request = InitProducerIdRequest::default()
                .with_transactional_id(transactional_id.as_deref().map(text))
                .with_transaction_timeout_ms(milliseconds(timeout));
            let version = transaction_version(writer);
            answered_by(writer.encode(ApiKey::InitProducerId, 0..=4, &request)?, move |response| {
                producer_id(response, version)
            })
        }
        Request::AddPartitionsToTxn(Transaction { id, producer, .. }, partitions) => {
            let topics = by_topic(partitions.into_iter().map(|partition| (partition, ()))).map(
                |(name, all)| {
                    let indexes = all.into_iter().map(|(index, ())| index).collect();
                    AddPartitionsToTxnTopic::default().with_name(name).with_partitions(indexes)
                },
            );
            let request = AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(text(&id))
                .with_v3_and_below_producer_id(producer.id.into())
                .with_v3_and_below_producer_epoch(producer.epoch)
                .with_v3_and_below_topics(topics.collect());
            answered_by(
                writer.encode(ApiKey::AddPartitionsToTxn, 0..=3, &request)?,
                added_partitions,
            )
        }
        Request::Produce { transaction, timeout, batches } => {
            let data = |(index, bytes)| {
                PartitionProduceData::default().with_index(index).with_records(Some(bytes))
            };
            let topics = by_topic(batches.into_iter()).map(|(name, all)| {
                let all = all.into_iter().map(data).collect();
                TopicProduceData::default().with_name(name).with_partition_data(all)
            });
            let request = ProduceRequest::default()
                .with_transactional_id(
                    transaction.as_ref().map(|transaction| text(&transaction.id)),
                )
                .with_acks(ALL_REPLICAS)
                .with_timeout_ms(milliseconds(timeout))
                .with_topic_data(topics.collect());
            let versions = match transaction.map(|transaction| transaction.version) {
                Some(TransactionVersion::V2) => PRODUCE_V2..=PRODUCE_V2,
                Some(TransactionVersion::V1) | None => 3..=PRODUCE_V2 - 1,
            };
            answered_by(writer.encode(ApiKey::Produce, versions, &request)?, produced)
        }
        Request::EndTxn(Transaction { id, producer, version }) => {
            let request = EndTxnRequest::default()
                .with_transactional_id(text(&id))
                .with_producer_id(producer.id.into())
                .with_producer_epoch(producer.epoch)
                .with_committed(true);
            let versions = match version {
                TransactionVersion::V2 => END_TXN_V2..=END_TXN_V2,
                TransactionVersion::V1 => 0..=END_TXN_V2 - 1,
            };
            answered_by(writer.encode(ApiKey::EndTxn, versions, &request)?, ended)
        }
    })
}

fn answered_by<R: Decodable + HeaderVersion>(
    (frame, sent): (BytesMut, Sent),
    convert: impl FnOnce(R) -> Result<Response> + Send + 'static,
) -> (BytesMut, ResponseReader) {
    (frame, Box::new(move |answer| convert(decode(answer, sent)?)))
}

/// A cluster turns version 2 on as a feature, once all of its brokers have it.
fn transaction_version(writer: &RequestWriter) -> TransactionVersion {
    let mut features = writer.supported.finalized_features.iter();
    let is_on = features
        .any(|feature| &*feature.name == "transaction.version" && feature.max_version_level >= 2);
    let is_spoken = writer.version(ApiKey::EndTxn, END_TXN_V2..=END_TXN_V2).is_ok()
        && writer.version(ApiKey::Produce, PRODUCE_V2..=PRODUCE_V2).is_ok();
    if is_on && is_spoken { TransactionVersion::V2 } else { TransactionVersion::V1 }
}

fn metadata(response: MetadataResponse) -> Result<Response> {
    let brokers = response
        .brokers
        .iter()
        .map(|broker| Ok((broker.node_id, Address::reported(&broker.host, broker.port)?)));
    let brokers: BTreeMap<_, _> = brokers.collect::<Result<_>>()?;
    let mut topics = Vec::new();
    for topic in response.topics {
        let mut leaders = vec![Leader::default(); topic.partitions.len()];
        for partition in topic.partitions {
            let leader = usize::try_from(partition.partition_index)
                .ok()
                .and_then(|index| leaders.get_mut(index));
            *leader.context("the metadata has a gap among its partitions")? = Leader {
                address: brokers.get(&partition.leader_id).cloned(),
                epoch: partition.leader_epoch,
            };
        }
        let name = topic.name.context("the metadata has a topic without a name")?;
        topics.push((name.as_str().into(), answer(topic.error_code, None).map(|()| leaders)));
    }
    Ok(Response::Metadata { brokers: brokers.into_values().collect(), topics })
}

fn coordinator(response: FindCoordinatorResponse) -> Result<Response> {
    Ok(Response::FindCoordinator(match answer(response.error_code, response.error_message) {
        Ok(()) => Ok(Address::reported(&response.host, response.port)?),
        Err(error) => Err(error),
    }))
}

fn producer_id(response: InitProducerIdResponse, version: TransactionVersion) -> Result<Response> {
    let producer = ProducerId { id: response.producer_id.0, epoch: response.producer_epoch };
    let answer = answer(response.error_code, None);
    ensure!(answer.is_err() || is_valid(producer), "the broker gave no producer id");
    Ok(Response::InitProducerId(answer.map(|()| (producer, version))))
}

fn added_partitions(response: AddPartitionsToTxnResponse) -> Result<Response> {
    let mut results = Vec::new();
    for topic in response.results_by_topic_v3_and_below {
        for result in topic.results_by_partition {
            let partition = partition(&topic.name, result.partition_index)?;
            results.push((partition, answer(result.partition_error_code, None)));
        }
    }
    Ok(Response::AddPartitionsToTxn(results))
}

fn produced(response: ProduceResponse) -> Result<Response> {
    let mut results = Vec::new();
    for topic in response.responses {
        for result in topic.partition_responses {
            let partition = partition(&topic.name, result.index)?;
            results.push((partition, answer(result.error_code, result.error_message)));
        }
    }
    let throttle = Duration::from_millis(response.throttle_time_ms.try_into().unwrap_or(0));
    Ok(Response::Produce { results, throttle })
}

fn ended(response: EndTxnResponse) -> Result<Response> {
    let next = ProducerId { id: response.producer_id.0, epoch: response.producer_epoch };
    Ok(Response::EndTxn(answer(response.error_code, None).map(|()| is_valid(next).then_some(next))))
}

fn is_valid(producer: ProducerId) -> bool {
    producer.id >= 0 && producer.epoch >= 0
}

fn answer(code: i16, message: Option<StrBytes>) -> Answer {
    let message = message.map(|message| message.to_string());
    ResponseError::try_from_code(code).map_or(Ok(()), |code| Err(BrokerError { code, message }))
}

fn partition(topic: &TopicName, index: i32) -> Result<Partition> {
    let index = index.try_into().context("a partition's number is negative")?;
    Ok(Partition { topic: topic.as_str().into(), index })
}

fn by_topic<T>(
    items: impl Iterator<Item = (Partition, T)>,
) -> impl Iterator<Item = (TopicName, Vec<(i32, T)>)> {
    let items =
        items.map(|(partition, item)| (partition.topic, (partition.index.cast_signed(), item)));
    items.into_group_map().into_iter().map(|(topic, all)| (text(&topic), all))
}

fn milliseconds(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
