//! Answers that are well typed but wrong. `pipeline::commit::simulation` has the right ones.

use std::collections::{BTreeMap, VecDeque};
use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kafka_protocol::ResponseError;

use super::Protocol;
use super::metadata::Metadata;
use super::timing::Clock;
use crate::kafka::producer::network::{
    Address, Answer, BrokerError, ConnectionId, Leader, NetworkAction, NetworkEvent, Partition,
    ProducerId, Request, Response, TransactionVersion,
};
use crate::kafka::producer::record_batch::{Headers, RecordBatch};
use crate::kafka::producer::settings::{Guarantee, ProducerSettings};
use crate::kafka::{Error, KafkaSettings, Operation};
use crate::seeds::seeds;

const COMMITS: u32 = 4;
const MAX_STEPS: u32 = 20_000;

fn address(port: u16) -> Address {
    Address { host: "broker".into(), port }
}

fn right_answer(request: &Request, version: TransactionVersion) -> Response {
    match request {
        Request::Metadata(topics) => {
            let leaders = (0..2).map(|port| Leader { address: Some(address(port)), epoch: 1 });
            let topics = vec![(topics[0].clone(), Ok(leaders.collect()))];
            Response::Metadata { brokers: vec![address(0), address(1)], topics }
        }
        Request::FindCoordinator(_) => Response::FindCoordinator(Ok(address(0))),
        Request::InitProducerId { .. } => {
            Response::InitProducerId(Ok((ProducerId { id: 1, epoch: 1 }, version)))
        }
        Request::AddPartitionsToTxn(_, partitions) => Response::AddPartitionsToTxn(
            partitions.iter().map(|added| (added.clone(), Ok(()))).collect(),
        ),
        Request::Produce { batches, .. } => {
            let results = batches.iter().map(|(partition, _)| (partition.clone(), Ok(())));
            Response::Produce { results: results.collect(), throttle: Duration::ZERO }
        }
        Request::EndTxn(transaction) => {
            let ProducerId { id, epoch } = transaction.producer;
            Response::EndTxn(Ok(Some(ProducerId { id, epoch: epoch.wrapping_add(1) })))
        }
    }
}

fn any_answer<T>(value: T, random: &mut Rng) -> Answer<T> {
    let code = if random.bool() { random.i16(2..21) } else { random.i16(-3..200) };
    match ResponseError::try_from_code(code).filter(|_| random.u8(..3) == 0) {
        Some(code) => Err(BrokerError { code, message: Some("é".repeat(random.usize(..400))) }),
        None => Ok(value),
    }
}

fn any_list<T>(random: &mut Rng, mut item: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..random.u8(..4)).map(|_| item(random)).collect()
}

fn any_response(random: &mut Rng) -> Response {
    let topic = |random: &mut Rng| ["data", "data", "other", ""][random.usize(..4)].into();
    let result = |random: &mut Rng| {
        let index = [0, 1, 2, u32::MAX][random.usize(..4)];
        (Partition { topic: topic(random), index }, any_answer((), random))
    };
    let leader = |random: &mut Rng| Leader {
        address: random.bool().then(|| address(random.u16(..3))),
        epoch: [i32::MIN, -1, 0, 2, i32::MAX][random.usize(..5)],
    };
    let epoch = [0, 1, 2, i16::MAX][random.usize(..4)];
    let producer = ProducerId { id: [1, 1, i64::MAX][random.usize(..3)], epoch };
    match random.u8(..6) {
        0 => Response::Metadata {
            brokers: any_list(random, |random| address(random.u16(..3))),
            topics: any_list(random, |random| {
                (topic(random), any_answer(any_list(random, leader), random))
            }),
        },
        1 => Response::FindCoordinator(any_answer(address(random.u16(..3)), random)),
        2 => Response::InitProducerId(any_answer((producer, TransactionVersion::V2), random)),
        3 => Response::AddPartitionsToTxn(any_list(random, result)),
        4 => Response::Produce {
            results: any_list(random, result),
            throttle: Duration::from_millis([0, 9, i32::MAX as u64][random.usize(..3)]),
        },
        _ => Response::EndTxn(any_answer(random.bool().then_some(producer), random)),
    }
}

/// Whether the producer must not go on after this answer.
fn is_unacceptable(request: &Request, response: &Response) -> bool {
    match (request, response) {
        (Request::EndTxn(ended), Response::EndTxn(Ok(next))) => {
            let old = ended.producer;
            ended.version == TransactionVersion::V2
                && next.is_none_or(|next| next.id == old.id && next.epoch <= old.epoch)
        }
        (Request::AddPartitionsToTxn(_, asked), Response::AddPartitionsToTxn(results)) => {
            results.iter().all(|(added, answer)| answer.is_ok() && !asked.contains(added))
        }
        (Request::Produce { batches, .. }, Response::Produce { results, .. }) => {
            batches.iter().any(|(sent, _)| results.iter().all(|(found, _)| found != sent))
        }
        _ => !is_same_kind(&right_answer(request, TransactionVersion::V1), response),
    }
}

fn is_same_kind(one: &Response, other: &Response) -> bool {
    std::mem::discriminant(one) == std::mem::discriminant(other)
}

/// Returns whether all transactions were committed, rather than the producer ended by an error.
fn run(seed: u64) -> bool {
    let random = &mut Rng::with_seed(seed);
    let guarantee = match random.u8(..6) {
        0 => Guarantee::None,
        1 => Guarantee::Idempotence,
        _ => Guarantee::Transactions("id".into()),
    };
    let version = if random.bool() { TransactionVersion::V1 } else { TransactionVersion::V2 };
    let kafka = KafkaSettings { brokers: address(0).to_string(), ..KafkaSettings::default() };
    let settings = ProducerSettings::new(&kafka, guarantee).unwrap();
    let mut protocol = Protocol::new(&settings, vec!["data".into()]);
    let mut unanswered = BTreeMap::<ConnectionId, VecDeque<Request>>::new();
    let (mut now, mut commits, mut is_open) = (Instant::now(), 0, false);
    for _ in 0..MAX_STEPS {
        if protocol.is_ready() && protocol.is_flushed() && !protocol.is_ending() {
            if is_open {
                protocol.end_transaction();
                commits += 1;
            } else if commits == COMMITS {
                return true;
            } else {
                for _ in 0..random.u8(1..9) {
                    let batch = RecordBatch::build(settings.compression, 0, |writer| {
                        writer.write(None, None, &Headers::default(), None);
                    });
                    protocol.push(
                        &Partition { topic: "data".into(), index: random.u32(..2) },
                        batch,
                        1,
                    );
                }
            }
            is_open = !is_open;
        }
        let Ok(wake) = protocol.poll(Operation::Connect, now) else { return false };
        assert!(wake > now, "the producer would spin");
        for action in protocol.take_actions() {
            match action {
                NetworkAction::Send(id, _, request) => {
                    unanswered.entry(id).or_default().push_back(request)
                }
                NetworkAction::Close(id) => drop(unanswered.remove(&id)),
            }
        }
        let waiting = unanswered.iter_mut().filter(|(_, requests)| !requests.is_empty());
        let Some((&id, requests)) = random.choice(Vec::from_iter(waiting)) else {
            now = wake;
            if random.u8(..50) == 0 {
                let unasked =
                    NetworkEvent::Answered(ConnectionId(random.u64(..9)), any_response(random));
                let Ok(()) = protocol.handle(unasked, now) else { return false };
            }
            continue;
        };
        let request = requests.pop_front().unwrap();
        let right = right_answer(&request, version);
        let response = match random.u8(..40) {
            0 => any_response(random),
            1..4 => loop {
                let response = any_response(random);
                if is_same_kind(&response, &right) {
                    break response;
                }
            },
            _ => right,
        };
        now += Duration::from_millis(random.u64(..20));
        let Ok(()) = protocol.handle(NetworkEvent::Answered(id, response.clone()), now) else {
            return false;
        };
        assert!(!is_unacceptable(&request, &response), "{response:?} passed for {request:?}");
    }
    panic!("the producer neither finishes nor fails");
}

#[test]
fn a_wrong_answer_is_an_error_and_never_a_panic_or_a_hang() {
    let outcomes = Vec::from_iter(seeds(0..3000).map(|seed| {
        catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("TAILSIFT_SEEDS={seed} failed"))
    }));
    assert!(outcomes.len() < 100 || outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn each_broker_gets_its_turn_although_all_of_them_answer() {
    let brokers = Vec::from_iter((0..5).map(address));
    let mut metadata = Metadata::new(&brokers[..1], Vec::new(), Duration::ZERO);
    let mut now = Instant::now();
    for expected in brokers.iter().cycle().take(12) {
        metadata.update_brokers(brokers.clone(), now);
        assert_eq!(metadata.any_broker(&mut Clock::new(now)), Some(expected));
        metadata.try_next_broker(now);
        now += Duration::from_secs(1);
    }
}

#[test]
fn a_broker_that_refuses_the_connection_ends_the_producer_only_if_all_do() {
    let kafka = KafkaSettings { brokers: "broker:0,broker:1".into(), ..KafkaSettings::default() };
    let settings = ProducerSettings::new(&kafka, Guarantee::None).unwrap();
    let (mut protocol, mut now) = (Protocol::new(&settings, Vec::new()), Instant::now());
    let error = Error::Refused("the certificate has expired".into());
    for (port, outcome) in [(0, Ok(())), (1, Err(error.clone()))] {
        now += Duration::from_secs(1);
        protocol.poll(Operation::Connect, now).unwrap();
        let Some(NetworkAction::Send(connection, asked, _)) = protocol.take_actions().last() else {
            panic!("no broker was asked");
        };
        assert_eq!(asked, address(port));
        let closed =
            NetworkEvent::Closed { connection, error: error.clone(), may_have_arrived: false };
        assert_eq!(protocol.handle(closed, now), outcome);
    }
}
