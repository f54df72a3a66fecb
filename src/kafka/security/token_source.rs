//! Keeps one token fresh for all the clients of the process that sign in alike.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::msk::{self, MskIam};
use super::oidc::Oidc;
use super::properties::{Mechanism, Properties, is_for_tokens};
use super::token::{NO_TOKEN, Token};
use crate::kafka::{Error, Result};

const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
/// The share of a token's lifetime after which the next one is fetched.
const RENEWAL_SHARE: f64 = 0.8;
const MIN_RENEWAL: Duration = Duration::from_millis(500);
/// How soon a token is fetched again after a failure, or after a broker has rejected it.
const RETRY: Duration = Duration::from_secs(3);

/// Tokens are fetched here, so that a slow server holds up no client.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("kafka-token").enable_all();
    builder.build().expect("the process can start a thread")
});

/// The sources that are running, by the properties that decide their tokens.
static SOURCES: Mutex<BTreeMap<Key, TokenSource>> = Mutex::new(BTreeMap::new());

type Key = Vec<(String, String)>;
/// Nothing until the first fetch has ended.
type Latest = Option<Result<Arc<Token>>>;

/// A handle to the latest token, which a task renews for as long as a handle exists.
#[derive(Clone)]
pub struct TokenSource {
    latest: watch::Receiver<Latest>,
    was_rejected: Arc<AtomicBool>,
}

impl TokenSource {
    /// Nothing if the mechanism uses no token.
    pub fn shared(properties: Properties) -> Result<Option<Self>, String> {
        let (key, region): (Key, _) = match properties.mechanism()? {
            Some(Mechanism::Oidc) => {
                let own = properties.all.iter().filter(|(name, _)| is_for_tokens(name));
                (own.map(|(name, value)| (name.clone(), value.clone())).collect(), None)
            }
            Some(Mechanism::MskIam) => {
                let region = msk::region(properties.brokers)?;
                (vec![("region".into(), region.clone())], Some(region))
            }
            _ => return Ok(None),
        };
        let mut sources = SOURCES.lock().expect("no holder panics");
        if let Some(running) = sources.get(&key) {
            return Ok(Some(running.clone()));
        }
        let issuer = match region {
            Some(region) => Issuer::MskIam(MskIam::new(region)?),
            None => Issuer::Oidc(Oidc::new(properties)?),
        };
        let (sender, latest) = watch::channel(None);
        let source = Self { latest, was_rejected: Arc::default() };
        RUNTIME.spawn(renew(issuer, key.clone(), sender, source.was_rejected.clone()));
        sources.insert(key, source.clone());
        Ok(Some(source))
    }

    /// Waits only if there is no valid token and one is on its way.
    pub async fn current(&self) -> Result<Arc<Token>> {
        let mut latest = self.latest.clone();
        let ready = latest.wait_for(|latest| matches!(latest, Some(Err(_))) || is_valid(latest));
        let found = ready.await.ok().and_then(|latest| latest.clone());
        found.unwrap_or_else(|| Err(Error::Unavailable(NO_TOKEN.into())))
    }

    /// The token that is in use, if there is one.
    pub fn peek(&self) -> Option<Arc<Token>> {
        self.latest.borrow().clone()?.ok()
    }

    /// Calls `deliver` with each token, or with why there is none, until the task is aborted.
    pub fn subscribe(&self, deliver: impl Fn(Result<Arc<Token>>) + Send + 'static) -> AbortHandle {
        let mut source = self.clone();
        source.latest.mark_changed();
        let task = RUNTIME.spawn(async move {
            while source.latest.changed().await.is_ok() {
                let current = source.current().await;
                deliver(current);
            }
        });
        task.abort_handle()
    }

    /// A token can stop working before it expires, for example when its signing key is withdrawn.
    pub fn report_rejection(&self) {
        self.was_rejected.store(true, Relaxed);
    }
}

fn is_valid(latest: &Latest) -> bool {
    matches!(latest, Some(Ok(token)) if token.expires > SystemTime::now())
}

/// Where tokens come from.
enum Issuer {
    Oidc(Oidc),
    MskIam(MskIam),
}

impl Issuer {
    /// A token, and how long it is used.
    async fn fetch(&self) -> Result<(Token, Duration)> {
        let (token, max_use) = match self {
            Self::Oidc(oidc) => (oidc.fetch().await?, Duration::MAX),
            Self::MskIam(iam) => (iam.fetch().await?, msk::MAX_USE),
        };
        let lifetime = token.expires.duration_since(SystemTime::now()).map_err(|_| {
            Error::Refused(format!("{NO_TOKEN}: it has already expired; check this host's clock"))
        })?;
        Ok((token, lifetime.mul_f64(RENEWAL_SHARE).clamp(MIN_RENEWAL, max_use)))
    }
}

/// Ends when a token is due and only `SOURCES` has a handle. Until then a new client finds the
/// token ready.
async fn renew(issuer: Issuer, key: Key, latest: watch::Sender<Latest>, rejected: Arc<AtomicBool>) {
    loop {
        let fetched = timeout(FETCH_TIMEOUT, issuer.fetch()).await.unwrap_or_else(|_| {
            Err(Error::Unavailable(format!("{NO_TOKEN}: no answer within {FETCH_TIMEOUT:?}")))
        });
        rejected.store(false, Relaxed);
        let wait = fetched.as_ref().map_or(RETRY, |(_, wait)| *wait);
        let has_valid_token = is_valid(&latest.borrow());
        match fetched {
            Err(error) if has_valid_token => {
                tracing::warn!("{error}; the current token is used until it expires");
            }
            fetched => _ = latest.send_replace(Some(fetched.map(|(token, _)| Arc::new(token)))),
        }
        // Tokens expire by the wall clock, which a timer does not follow through a suspension.
        let due = SystemTime::now() + wait;
        while let Ok(left) = due.duration_since(SystemTime::now())
            && left <= wait
            && !rejected.load(Relaxed)
        {
            sleep(left.min(RETRY)).await;
        }
        let mut sources = SOURCES.lock().expect("no holder panics");
        if latest.receiver_count() == 1 {
            sources.remove(&key);
            return;
        }
    }
}
