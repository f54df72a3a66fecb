//! How a client is created and closed, and how its errors are explained.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};
use serde::Deserialize;

use super::token_feed::TokenFeed;
use crate::kafka::error::unpack;
use crate::kafka::security::hints::{Explainer, UNVERIFIED};
use crate::kafka::security::{Properties, TokenSource, is_for_tokens};
use crate::kafka::{Error, Operation, Result};

/// How long a request may take.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client that has lost all its connections gets to make a new one.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A client's record of what librdkafka reports through callbacks. That usually says far more than
/// a call's own "timed out".
#[derive(Default)]
pub struct Context {
    explainer: Explainer,
    last_error: Mutex<Option<(Instant, Option<Code>, String)>>,
    all_brokers_were_down: AtomicBool,
    responses: AtomicU64,
    eof_offset: AtomicI64,
    /// Set once a consumer group has given this client its share, which may be nothing.
    pub assigned: OnceLock<()>,
}

impl Context {
    /// Prefers the last reported error to one that only says that Kafka is unavailable.
    pub fn explain(&self, operation: Operation, error: &KafkaError) -> Error {
        let (code, reason) = unpack(error);
        match (self.describe(operation, code, &reason), self.last_error()) {
            (Error::Unavailable(_), Some((code, reason))) => {
                self.describe(operation, code, &reason)
            }
            (own, _) => own,
        }
    }

    pub fn describe(&self, operation: Operation, code: Option<Code>, reason: &str) -> Error {
        if operation.is_forbidden_by(code) {
            return operation.forbidden();
        }
        let (brokers, reason) = (&self.explainer.brokers, self.explainer.explain(reason));
        Error::new(code, format!("cannot {operation} at {brokers}: {reason}"))
    }

    /// The last error that librdkafka reported, unless it is stale.
    pub fn last_error(&self) -> Option<(Option<Code>, String)> {
        let (time, code, reason) = self.last_error.lock().expect("no holder panics").clone()?;
        (time.elapsed() < 3 * TIMEOUT).then_some((code, reason))
    }

    /// Whether the last error is a broker certificate that could not be verified.
    pub fn has_certificate_error(&self) -> bool {
        self.last_error().is_some_and(|(_, reason)| reason.contains(UNVERIFIED))
    }

    fn set_last_error(&self, code: Option<Code>, reason: &str) {
        // The timings at the end would make each repeat of an error look like a new one.
        let reason = reason.split(" (after ").next().unwrap_or(reason);
        let error = (Instant::now(), code, reason.into());
        *self.last_error.lock().expect("no holder panics") = Some(error);
    }

    /// A count that changes while brokers answer. It needs `statistics.interval.ms`.
    pub fn responses(&self) -> u64 {
        self.responses.load(Relaxed)
    }

    /// The offset at which the `PartitionEOF` that was just polled found the partition's end.
    pub fn eof_offset(&self) -> i64 {
        self.eof_offset.load(Relaxed)
    }
}

/// Fails if a client that is being polled has lost all brokers and cannot get one back. librdkafka
/// itself would go on waiting in silence. Any `topic` that the user may describe will do.
pub fn check_connection(client: &Client<Context>, topic: &str) -> Result {
    let context = client.context();
    if context.all_brokers_were_down.swap(false, Relaxed) {
        let answer = client.fetch_metadata(Some(topic), RECONNECT_TIMEOUT);
        answer.map_err(|error| context.explain(Operation::Connect, &error))?;
    }
    Ok(())
}

/// The Rust wrapper drops the offset of a `PartitionEOF`, and passes on only the text that has it.
fn parse_eof_offset(reason: &str) -> Option<i64> {
    let (_, rest) = reason.split_once("end of partition at offset ")?;
    rest.split(' ').next()?.parse().ok()
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {}", self.explainer.redact(message));
        // A broker that hangs up is only logged, and that is all that a wrong protocol causes.
        if facility == "FAIL" && self.last_error().is_none() {
            let reason = message.split_once("]: ").map_or(message, |(_thread, rest)| rest);
            self.set_last_error(None, reason);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {}", self.explainer.redact(reason));
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => self.all_brokers_were_down.store(true, Relaxed),
            Some(Code::PartitionEOF) => {
                self.eof_offset.store(parse_eof_offset(reason).unwrap_or_default(), Relaxed);
            }
            code => self.set_last_error(code, reason),
        }
    }

    fn stats_raw(&self, json: &[u8]) {
        #[derive(Deserialize)]
        struct Statistics {
            rx: u64,
        }
        if let Ok(Statistics { rx }) = serde_json::from_slice(json) {
            self.responses.store(rx, Relaxed);
        }
    }
}

impl ConsumerContext for Context {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance) {
        if let Rebalance::Assign(_) = rebalance {
            self.assigned.get_or_init(|| ());
        }
    }
}

/// One of rdkafka's kinds of client.
pub trait ClientKind: FromClientConfigAndContext<Context> + Send {
    fn base(&self) -> &Client<Context>;
}

impl ClientKind for BaseConsumer<Context> {
    fn base(&self) -> &Client<Context> {
        self.client()
    }
}

impl ClientKind for AdminClient<Context> {
    fn base(&self) -> &Client<Context> {
        self.inner()
    }
}

/// An rdkafka client that is closed on a thread of its own. Closing takes a tenth of a second, and
/// far longer when a broker hangs, and nothing depends on it.
pub struct KafkaClient<T: Send + 'static>(Option<OpenClient<T>>);

struct OpenClient<T> {
    /// Fields are dropped in order, and this one must end before the client.
    _tokens: Option<TokenFeed>,
    client: T,
}

impl<T: ClientKind> OpenClient<T> {
    #[allow(unsafe_code)]
    fn new(client: T, tokens: Option<TokenSource>) -> Self {
        // SAFETY: the order of the fields drops the feed first.
        let start = |tokens| unsafe { TokenFeed::start(tokens, client.base().native_ptr()) };
        Self { _tokens: tokens.as_ref().map(start), client }
    }
}

impl<T: ClientKind> KafkaClient<T> {
    pub fn new(config: &ClientConfig) -> Result<Self> {
        let refused = |reason| Error::Refused(format!("kafka.properties: {reason}"));
        // `config_map` hides the values of secrets, and `get` does not.
        let property = |name: &str| Some((name.to_owned(), config.get(name)?.to_owned()));
        let all = config.config_map().into_keys().filter_map(property).collect();
        let brokers = config.get("bootstrap.servers").unwrap_or_default();
        let properties = Properties { brokers, all: &all };
        let tokens = TokenSource::shared(properties).map_err(refused)?;
        let mut config = config.clone();
        for name in all.keys().filter(|name| is_for_tokens(name)) {
            config.remove(name);
        }
        if tokens.is_some() {
            config.remove("sasl.mechanisms").set("sasl.mechanism", "OAUTHBEARER");
        }
        let explainer = Explainer::new(properties, tokens.clone());
        let reason = match config.create_with_context(Context { explainer, ..Context::default() }) {
            Ok(client) => return Ok(Self(Some(OpenClient::new(client, tokens)))),
            Err(KafkaError::ClientConfig(_, _, name, _)) => format!("{name} has a wrong value"),
            Err(KafkaError::ClientCreation(reason)) if reason.contains("system lib") => {
                format!("a file cannot be read ({reason})")
            }
            Err(error) => error.to_string(),
        };
        Err(refused(reason))
    }
}

impl<T: Send> KafkaClient<T> {
    /// Closes it on this thread.
    pub fn close(&mut self) {
        self.0 = None;
    }
}

impl<T: Send> Deref for KafkaClient<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.as_ref().expect("a closed client is not used").client
    }
}

impl<T: Send> Drop for KafkaClient<T> {
    fn drop(&mut self) {
        if let Some(client) = self.0.take() {
            let thread = std::thread::Builder::new().name("kafka-close".into());
            let _ = thread.spawn(move || drop(client));
        }
    }
}
