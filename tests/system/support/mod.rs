//! What the system tests share. Every helper panics, saying why, rather than return an error.

mod broker;
mod cluster;
mod daemon;
mod data;
mod kafka;
mod kubernetes;
mod link;
mod metrics;
mod mount;
mod packing;
mod peers;
mod pipeline;
mod process;
mod proxy;
mod relay;
mod second_consumer;
mod sshd;
mod store;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::TcpListener;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

pub(crate) use broker::test_on_each_release;
pub use broker::{Broker, Release};
pub use cluster::Cluster;
pub use daemon::Daemon;
pub use data::{
    Feed, append, assert_same, csv, csv_rows, gzip, ids, jsonl, open_to_append, sorted,
};
pub use kafka::{Kafka, Message};
pub use kubernetes::{ApiServer, Helm};
pub use link::SlowLink;
pub use metrics::Metrics;
pub use mount::Mount;
pub use packing::Scratch;
pub use peers::{java, python};
pub use pipeline::{Pipeline, binary};
pub use process::{Finished, Process, run};
pub use proxy::{Fault, Proxy, Request};
pub use relay::Relay;
pub use second_consumer::assert_java_reads_the_same;
pub use sshd::Sshd;
pub use store::Store;

/// How long any one wait may last. It is generous, since only a failing test uses it up.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value. `what` completes "timed out waiting for".
#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(TIMEOUT, what, probe)
}

/// Like `eventually_some`, for a wait that is long by design.
#[track_caller]
pub fn within<T>(timeout: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        let waited = start.elapsed();
        assert!(waited < timeout, "timed out waiting for {what}");
        thread::sleep((waited / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}

/// Polls until `holds` does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// A variable that `tests/run` sets.
#[track_caller]
pub fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run these tests with tests/run"))
}

/// A file of this repository.
pub fn repository(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A name for a topic or bucket that no other test or run has.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}-{:012x}", fastrand::u64(..1 << 48))
}

/// Randomness that is the same on every run of a test, unless `TAILSIFT_TEST_SEED` varies it.
pub fn seeded_rng() -> fastrand::Rng {
    let seed = env::var("TAILSIFT_TEST_SEED").unwrap_or_default();
    println!("TAILSIFT_TEST_SEED={seed}");
    let mut hasher = DefaultHasher::new();
    (seed, thread::current().name()).hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish())
}

/// Lets a random time pass, so that the next step meets the daemon at an arbitrary moment.
pub fn pause(rng: &mut fastrand::Rng, milliseconds: Range<u64>) {
    thread::sleep(Duration::from_millis(rng.u64(milliseconds)));
}

/// The first of `count` free loopback ports in a row.
pub fn free_ports(count: u16) -> u16 {
    // Below the ephemeral range, or a client could take the port before its server binds it.
    const RANGE: Range<u16> = 20_000..28_000;
    static NEXT: LazyLock<Mutex<u16>> = LazyLock::new(|| Mutex::new(fastrand::u16(RANGE)));
    let mut next = NEXT.lock().unwrap();
    loop {
        let first = if RANGE.contains(&next) { *next } else { RANGE.start };
        *next = first + count;
        if (first..*next).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()) {
            return first;
        }
    }
}

/// `127.0.0.1:PORT`, with a free port.
pub fn free_address() -> String {
    format!("127.0.0.1:{}", free_ports(1))
}

/// A client for servers on loopback.
pub fn http() -> &'static reqwest::blocking::Client {
    static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
        reqwest::blocking::Client::builder().no_proxy().timeout(TIMEOUT).build().unwrap()
    });
    &CLIENT
}
