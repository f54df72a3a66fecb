//! The whole producer against a mock broker on loopback that answers badly.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use super::answers::answer;
use crate::kafka::{Error, Guarantee, KafkaSettings, Producer};

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
enum BadAnswer {
    Garbage,
    HugeLength,
    CutAndClosed,
    CutAndSilent,
    Silence,
}

/// Gives `bad` for the first request, or for the one after `ApiVersions`.
fn serve(mut socket: TcpStream, bad: BadAnswer, lists_versions: bool) -> io::Result<()> {
    let read_request = |socket: &mut TcpStream| {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        socket.read_exact(&mut request).map(|()| request)
    };
    if lists_versions {
        read_request(&mut socket)?;
        let versions = answer(ApiKey::ApiVersions, 3, 0).bytes;
        socket.write_all(&[&(versions.len() as u32).to_be_bytes(), &versions[..]].concat())?;
    }
    let request = read_request(&mut socket)?;
    let garbage = [&104_u32.to_be_bytes(), &request[4..8], &[0xff; 100]].concat();
    match bad {
        BadAnswer::Garbage => socket.write_all(&garbage)?,
        BadAnswer::HugeLength => socket.write_all(&i32::MAX.to_be_bytes())?,
        BadAnswer::CutAndClosed | BadAnswer::CutAndSilent => socket.write_all(&garbage[..20])?,
        BadAnswer::Silence => {}
    }
    if let BadAnswer::CutAndClosed = bad {
        socket.shutdown(std::net::Shutdown::Write)?;
    }
    io::copy(&mut socket, &mut io::sink()).map(drop)
}

fn connect(bad: BadAnswer, lists_versions: bool) -> Option<Error> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let settings = KafkaSettings {
        brokers: address.to_string(),
        properties: [("transaction.timeout.ms".into(), TIMEOUT.as_millis().to_string())].into(),
        ..KafkaSettings::default()
    };
    let is_over = AtomicBool::new(false);
    thread::scope(|threads| {
        let guarantee = Guarantee::Transactions("id".into());
        let producer = threads.spawn(|| Producer::connect(&settings, guarantee, &[], None).err());
        threads.spawn(|| {
            for socket in listener.incoming().flatten().take_while(|_| !is_over.load(Relaxed)) {
                threads.spawn(move || serve(socket, bad, lists_versions));
            }
        });
        let outcome = producer.join();
        is_over.store(true, Relaxed);
        TcpStream::connect(address).unwrap();
        outcome.unwrap()
    })
}

#[test]
fn a_broker_that_answers_badly_is_an_error_within_the_timeout() {
    let cases = [
        (BadAnswer::Garbage, "the broker's answer is malformed"),
        (BadAnswer::HugeLength, "Invalid response size 2147483647"),
        (BadAnswer::CutAndClosed, "Disconnected"),
        (BadAnswer::CutAndSilent, "no broker answered"),
        (BadAnswer::Silence, "no broker answered"),
    ];
    let began = Instant::now();
    thread::scope(|threads| {
        for (bad, expected) in cases {
            for lists_versions in [false, true] {
                threads.spawn(move || match connect(bad, lists_versions) {
                    Some(Error::Unavailable(reason)) if reason.contains(expected) => {}
                    other => panic!("{bad:?} gave {other:?}"),
                });
            }
        }
    });
    assert!(began.elapsed() < 5 * TIMEOUT);
}
