//! Checks the committer and the producer against a model of a Kafka cluster that has faults.
//!
//! A `Driver` runs the real committer, publisher and producer, and recovers from each error as a
//! lane does. Their requests cross a `World` of connections, in virtual time, to a `Cluster` of
//! three brokers. A `Reader` checks each record at the moment when `read_committed` shows it. The
//! faults of a history are limited in number, and after them all records must arrive.
//!
//! `TAILSIFT_SEEDS=7` replays one seed, and `TAILSIFT_SEEDS=0..100000` runs many. The committer
//! keeps the real clock, so a machine that stalls can end a transaction earlier than a replay does.

mod cluster;
mod coordinator;
mod driver;
mod files;
mod log;
mod reader;
mod scenario;
mod timeline;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::driver::{Driver, Host};
use crate::seeds::seeds;

const USUAL_SEEDS: Range<u64> = 0..1200;
/// The run ends once this many seeds have failed.
const MAX_FAILURES: usize = 5;

/// A failure comes with its reason and its story.
fn run(host: &Host, seed: u64) -> Result<(), (String, String)> {
    let driver = Driver::new(host, seed);
    catch_unwind(AssertUnwindSafe(|| driver.run())).map_err(|panic| {
        let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
        (literal.or(panic.downcast_ref().cloned()).unwrap_or_default(), driver.story())
    })
}

#[test]
fn every_record_is_committed_once_whatever_the_cluster_does() {
    let host = Host::new();
    let failures = seeds(USUAL_SEEDS).filter_map(|seed| Some((seed, run(&host, seed).err()?)));
    let mut failures = Vec::from_iter(failures.take(MAX_FAILURES));
    failures.sort_by_key(|(_, (_, story))| story.len());
    if let Some((_, (_, story))) = failures.first() {
        let reasons =
            failures.iter().map(|(seed, (reason, _))| format!("TAILSIFT_SEEDS={seed}: {reason}"));
        let reasons = Vec::from_iter(reasons).join("\n");
        panic!("{story}\nThe story above is that of the first of these:\n{reasons}");
    }
}
