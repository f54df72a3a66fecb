//! Damaged answers of each kind and version, through the frame reader and the codec.

use std::panic::catch_unwind;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use fastrand::Rng;
use futures::executor::block_on;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, SaslAuthenticateResponse, SaslHandshakeResponse,
};

use super::allocator::measure;
use super::answers::{KINDS, answer, varint};
use crate::kafka::producer::network::{ProducerId, Request, Transaction, TransactionVersion};
use crate::kafka::producer::wire::codec::encode;
use crate::kafka::wire::frame::{RequestWriter, Sent, decode, read_frame};
use crate::seeds::seeds;

const MAX_ALLOCATION_BYTES: usize = 16 << 20;

fn kinds() -> impl Iterator<Item = (ApiKey, i16)> {
    KINDS.into_iter().flat_map(|(key, versions, _)| versions.map(move |version| (key, version)))
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

/// Reads `stream` as a connection does. It panics at a large allocation.
fn read(key: ApiKey, version: i16, mut stream: &[u8]) -> Result<()> {
    let (outcome, bytes) =
        measure(|| read_answer(key, version, block_on(read_frame(&mut stream))?));
    assert!(bytes <= MAX_ALLOCATION_BYTES, "{key:?} {version} allocated {bytes} bytes");
    outcome
}

fn read_answer(key: ApiKey, version: i16, frame: Bytes) -> Result<()> {
    let is_v2 = matches!((key, version), (ApiKey::Produce, 12) | (ApiKey::EndTxn, 5));
    let transaction = Transaction {
        id: "id".into(),
        producer: ProducerId { id: 7, epoch: 3 },
        version: if is_v2 { TransactionVersion::V2 } else { TransactionVersion::V1 },
    };
    let (sent, timeout) = (Sent { correlation_id: 0, version }, Duration::ZERO);
    let request = match key {
        ApiKey::Metadata => Request::Metadata(Vec::new()),
        ApiKey::FindCoordinator => Request::FindCoordinator(transaction.id),
        ApiKey::InitProducerId => Request::InitProducerId { transactional_id: None, timeout },
        ApiKey::AddPartitionsToTxn => Request::AddPartitionsToTxn(transaction, Vec::new()),
        ApiKey::Produce => {
            Request::Produce { transaction: Some(transaction), timeout, batches: Vec::new() }
        }
        ApiKey::EndTxn => Request::EndTxn(transaction),
        ApiKey::ApiVersions => return decode::<ApiVersionsResponse>(frame, sent).map(drop),
        ApiKey::SaslHandshake => return decode::<SaslHandshakeResponse>(frame, sent).map(drop),
        _ => return decode::<SaslAuthenticateResponse>(frame, sent).map(drop),
    };
    let mut writer = RequestWriter::new("test".into());
    let supported = ApiVersion::default().with_api_key(key as i16).with_max_version(version);
    writer.supported.api_keys.push(supported);
    let (_, reader) = encode(request, &mut writer).unwrap();
    reader(frame).map(drop)
}

#[test]
fn a_whole_answer_is_read_and_each_cut_of_it_is_an_error() {
    for (key, version) in kinds() {
        let body = answer(key, version, 2).bytes;
        let whole = framed(&body);
        read(key, version, &whole).unwrap_or_else(|error| panic!("{key:?} {version}: {error:#}"));
        for cut in 0..whole.len() {
            assert!(read(key, version, &whole[..cut]).is_err(), "{key:?} {version} at {cut}");
        }
        for cut in 0..body.len() {
            let is_error = read(key, version, &framed(&body[..cut])).is_err();
            assert!(is_error, "{key:?} {version} with {cut} bytes");
        }
    }
}

#[test]
fn the_metadata_of_a_large_topic_is_read() {
    read(ApiKey::Metadata, 12, &framed(&answer(ApiKey::Metadata, 12, 50_000).bytes)).unwrap();
}

#[test]
fn an_oversized_frame_and_the_answer_to_another_request_are_errors() {
    for (key, version) in kinds() {
        for (at, number) in [(0, 5 << 20), (0, i32::MAX), (0, -1), (4, 1)] {
            let mut frame = framed(&answer(key, version, 2).bytes);
            frame[at..at + 4].copy_from_slice(&number.to_be_bytes());
            assert!(read(key, version, &frame).is_err());
        }
    }
}

#[test]
fn a_false_length_in_a_large_frame_reserves_little_memory() {
    const FRAME_BYTES: u32 = 4 << 20;
    let mut stream = framed(&vec![0xff; FRAME_BYTES as usize]);
    for (key, version) in kinds() {
        let frame = answer(key, version, 1);
        for &at in &frame.lengths {
            for length in [60_000, FRAME_BYTES - 1000] {
                for written in [length.to_be_bytes().into(), varint(length)] {
                    let start = [&frame.bytes[..at], &written].concat();
                    stream[4..4 + start.len()].copy_from_slice(&start);
                    // A few of these are valid by chance. `read` checks the allocations.
                    let _ = read(key, version, &stream);
                    stream[4..4 + start.len()].fill(0xff);
                }
            }
        }
    }
}

fn mutate(bytes: &mut Vec<u8>, lengths: &[usize], random: &mut Rng) {
    let length = random.choice(lengths).copied().filter(|_| random.bool());
    let at = length.unwrap_or(random.usize(..=bytes.len())).min(bytes.len());
    let number = [0, 1, -1, -2, i32::MAX, i32::MIN, 0x7fff, random.i32(..)][random.usize(..8)];
    let written = match random.u8(..5) {
        0 => number.to_be_bytes().into(),
        1 => (number as i16).to_be_bytes().into(),
        2 => varint(number as u32),
        3 => vec![random.u8(..4); random.usize(..3)],
        _ => vec![random.u8(..); random.usize(..12)],
    };
    let replaced = if random.u8(..4) > 0 { written.len() } else { random.usize(..8) };
    bytes.splice(at..bytes.len().min(at + replaced), written);
}

#[test]
fn a_mutated_answer_causes_no_panic_and_no_large_allocation() {
    for seed in seeds(0..500) {
        let mut random = Rng::with_seed(seed);
        for (key, version) in kinds() {
            let mut frame = answer(key, version, random.i32(..).rem_euclid(4));
            for _ in 0..random.u8(1..4) {
                mutate(&mut frame.bytes, &frame.lengths, &mut random);
            }
            let stream = framed(&frame.bytes);
            let has_panicked = catch_unwind(|| drop(read(key, version, &stream))).is_err();
            assert!(!has_panicked, "TAILSIFT_SEEDS={seed}: {key:?} {version}: {stream:02x?}");
        }
    }
}
