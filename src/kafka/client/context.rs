//! How a client is created and closed, and how its errors are explained.

use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use super::pool;
use super::token_feed::TokenFeed;
use crate::kafka::error::unpack;
use crate::kafka::security::hints::{Explainer, UNVERIFIED};
use crate::kafka::security::{Properties, TokenSource, is_for_tokens};
use crate::kafka::{Error, Operation, Result};

/// How long a request may take.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// librdkafka never forgets a topic that it has read, so no client is reused for ever.
const MAX_REUSED_AGE: Duration = Duration::from_secs(60);

/// A client's record of what librdkafka reports through callbacks. That usually says far more than
/// a call's own "timed out".
#[derive(Default)]
pub struct Context {
    explainer: Explainer,
    last_error: Mutex<Option<(Instant, Option<Code>, String)>>,
    eof_offset: AtomicI64,
    has_failed: AtomicBool,
    /// A partition is assigned, and is being fetched.
    pub is_reading: AtomicBool,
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
        self.prevent_reuse();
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

    pub fn prevent_reuse(&self) {
        self.has_failed.store(true, Relaxed);
    }

    /// Whether the client is as good as a new one.
    pub fn is_reusable(&self) -> bool {
        !self.has_failed.load(Relaxed)
            && !self.is_reading.load(Relaxed)
            && self.last_error().is_none()
    }

    /// The offset at which the `PartitionEOF` that was just polled found the partition's end.
    pub fn eof_offset(&self) -> i64 {
        self.eof_offset.load(Relaxed)
    }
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
            Some(Code::AllBrokersDown) => {}
            Some(Code::PartitionEOF) => {
                self.eof_offset.store(parse_eof_offset(reason).unwrap_or_default(), Relaxed);
            }
            code => self.set_last_error(code, reason),
        }
    }
}

impl ConsumerContext for Context {}

/// One of rdkafka's kinds of client.
pub trait ClientKind: FromClientConfigAndContext<Context> + Send + 'static {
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

/// An rdkafka client that goes back to the pool when it is dropped, unless it has met an error.
pub struct KafkaClient<T: ClientKind> {
    key: pool::Key,
    open: Option<OpenClient<T>>,
}

struct OpenClient<T> {
    /// Fields are dropped in order, and this one must end before the client.
    _tokens: Option<TokenFeed>,
    client: T,
    made: Instant,
}

impl<T: ClientKind> OpenClient<T> {
    #[allow(unsafe_code)]
    fn new(client: T, tokens: Option<TokenSource>) -> Self {
        // SAFETY: the order of the fields drops the feed first.
        let start = |tokens| unsafe { TokenFeed::start(tokens, client.base().native_ptr()) };
        Self { _tokens: tokens.as_ref().map(start), client, made: Instant::now() }
    }
}

impl<T: ClientKind> KafkaClient<T> {
    pub fn new(config: &ClientConfig) -> Result<Self> {
        let refused = |reason| Error::Refused(format!("kafka.properties: {reason}"));
        // `config_map` hides the values of secrets, and `get` does not.
        let property = |name: &str| Some((name.to_owned(), config.get(name)?.to_owned()));
        let all = config.config_map().into_keys().filter_map(property).collect();
        if let Some(open) = pool::take(&all) {
            return Ok(Self { key: all, open: Some(open) });
        }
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
            Ok(client) => {
                return Ok(Self { key: all, open: Some(OpenClient::new(client, tokens)) });
            }
            Err(KafkaError::ClientConfig(_, _, name, _)) => format!("{name} has a wrong value"),
            Err(KafkaError::ClientCreation(reason)) if reason.contains("system lib") => {
                format!("a file cannot be read ({reason})")
            }
            Err(error) => error.to_string(),
        };
        Err(refused(reason))
    }

    pub fn key(&self) -> &pool::Key {
        &self.key
    }
}

impl<T: ClientKind> Deref for KafkaClient<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.open.as_ref().expect("only `drop` takes it").client
    }
}

impl<T: ClientKind> Drop for KafkaClient<T> {
    fn drop(&mut self) {
        let Some(open) = self.open.take() else { return };
        if open.client.base().context().is_reusable() && open.made.elapsed() < MAX_REUSED_AGE {
            pool::put(std::mem::take(&mut self.key), open);
        } else {
            pool::close(open);
        }
    }
}
