//! Asks the coordinators who holds the transactional ids of idle lanes.
//!
//! One request covers all the ids of a coordinator, and writes nothing. An answer only saves a lane
//! a heartbeat: without one, the lane commits and finds out for itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kafka_protocol::messages::{ApiKey, DescribeTransactionsRequest, DescribeTransactionsResponse};
use tokio::time::sleep;

use super::client::TIMEOUT;
use super::producer::network::ProducerId;
use super::wire::{Address, BrokerConnector, Channel, text};
use super::{Error, KafkaSettings, Result};
use crate::tasks;

const INTERVAL: Duration = Duration::from_millis(800);
/// Brokers before Kafka 3.0 do not have the request.
const REFUSED_INTERVAL: Duration = Duration::from_secs(60);
/// An id that nobody has asked about for this long is no longer watched.
const MAX_UNASKED: Duration = Duration::from_secs(5);

/// A coordinator, and the properties with which it is reached.
type Key = (Address, BTreeMap<String, String>);
type Ids = HashMap<Arc<str>, WatchedId>;

/// Each entry has a task, which removes it.
static WATCHES: Mutex<BTreeMap<Key, Ids>> = Mutex::new(BTreeMap::new());

struct WatchedId {
    asked: Instant,
    /// The holder, and a time at which it still was.
    holder: Option<(ProducerId, Instant)>,
}

fn watches() -> MutexGuard<'static, BTreeMap<Key, Ids>> {
    WATCHES.lock().expect("no holder panics")
}

/// The latest time at which `producer` is known to have held `id`. Asking starts the watch.
pub fn held_at(
    settings: &Arc<KafkaSettings>,
    coordinator: &Address,
    id: &Arc<str>,
    producer: ProducerId,
) -> Option<Instant> {
    let (mut watches, asked) = (watches(), Instant::now());
    let key = (coordinator.clone(), settings.properties.clone());
    let ids = watches.entry(key).or_insert_with_key(|key| {
        tasks::spawn(watch(settings.clone(), key.clone()));
        Ids::default()
    });
    let watched = ids.entry(id.clone()).or_insert(WatchedId { asked, holder: None });
    watched.asked = asked;
    watched.holder.filter(|(holder, _)| *holder == producer).map(|(_, time)| time)
}

async fn watch(settings: Arc<KafkaSettings>, key: Key) {
    let mut channel = None;
    while let Some(request) = next_request(&key) {
        let sent = Instant::now();
        match describe(&settings, &key.0, &mut channel, &request).await {
            Ok(answer) => store(&key, answer, sent),
            Err(Error::Refused(_)) => sleep(REFUSED_INTERVAL).await,
            Err(_) => {}
        }
        sleep(INTERVAL).await;
    }
}

/// Nothing once no id is left, which ends the watch.
fn next_request(key: &Key) -> Option<DescribeTransactionsRequest> {
    let mut watches = watches();
    let ids = watches.get_mut(key)?;
    ids.retain(|_, watched| watched.asked.elapsed() < MAX_UNASKED);
    if ids.is_empty() {
        watches.remove(key);
        return None;
    }
    let ids = ids.keys().map(|id| text(id)).collect();
    Some(DescribeTransactionsRequest::default().with_transactional_ids(ids))
}

/// After an error `channel` is empty, so that the certificates are read again.
async fn describe(
    settings: &KafkaSettings,
    coordinator: &Address,
    channel: &mut Option<Channel>,
    request: &DescribeTransactionsRequest,
) -> Result<DescribeTransactionsResponse> {
    let connect = || BrokerConnector::shared(settings);
    let mut open = match channel.take() {
        Some(open) => open,
        None => Channel::new(tasks::blocking(connect).await?, coordinator.clone()),
    };
    let answer = open.call((ApiKey::DescribeTransactions, 0..=0), request, TIMEOUT).await?;
    *channel = Some(open);
    Ok(answer)
}

fn store(key: &Key, answer: DescribeTransactionsResponse, sent: Instant) {
    let mut watches = watches();
    let Some(ids) = watches.get_mut(key) else { return };
    for state in answer.transaction_states.iter().filter(|state| state.error_code == 0) {
        if let Some(watched) = ids.get_mut(state.transactional_id.as_str()) {
            let holder = ProducerId { id: state.producer_id.0, epoch: state.producer_epoch };
            watched.holder = Some((holder, sent));
        }
    }
}
