//! Keeps a client that has been used for a moment, so that the next user need not make one.
//!
//! A client has a thread for each broker. A thousand pipelines that start share a few clients, and
//! an idle process has none.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use crate::tasks;

const MAX_IDLE: Duration = Duration::from_secs(5);

/// All the properties of a client.
pub type Key = BTreeMap<String, String>;

struct IdleClient {
    key: Key,
    client: Box<dyn Any + Send>,
    since: Instant,
}

fn idle_clients() -> MutexGuard<'static, Vec<IdleClient>> {
    static IDLE: Mutex<Vec<IdleClient>> = Mutex::new(Vec::new());
    IDLE.lock().expect("no holder panics")
}

/// The one that was used last, so that the others expire.
pub fn take<T: 'static>(key: &Key) -> Option<T> {
    let mut clients = idle_clients();
    let index = clients.iter().rposition(|idle| idle.client.is::<T>() && idle.key == *key)?;
    clients.remove(index).client.downcast().ok().map(|client| *client)
}

pub fn put(key: Key, client: impl Any + Send) {
    idle_clients().push(IdleClient { key, client: Box::new(client), since: Instant::now() });
    tasks::spawn(async {
        tokio::time::sleep(MAX_IDLE).await;
        idle_clients().extract_if(.., |idle| idle.since.elapsed() >= MAX_IDLE).for_each(close);
    });
}

/// Closing takes a tenth of a second, and far longer when a broker hangs. Nothing depends on it.
pub fn close(client: impl Send + 'static) {
    let _ = thread::Builder::new().name("kafka-close".into()).spawn(move || drop(client));
}
