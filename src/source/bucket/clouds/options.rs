//! `store` and the environment, merged into one cloud's options.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use foldhash::HashMap;
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::text::{redact, suggest};

/// A request that has been silent for this long is made again, from the byte that it reached.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// Few, so that an error is soon reported. The caller tries again later.
const MAX_RETRIES: usize = 5;
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// The options that a misspelt one is compared with. object_store has no list of its own.
const USUAL_NAMES: &str = "access_key access_key_id account_key account_name allow_http \
    application_credentials base_url bearer_token client_id client_secret connect_timeout \
    endpoint proxy_url read_timeout region request_payer role_arn sas_token secret_access_key \
    service_account service_account_key session_token skip_signature tenant_id timeout \
    use_azure_cli virtual_hosted_style_request";

/// One of object_store's types of configuration key.
pub trait OptionKey: FromStr + AsRef<str> + Copy + Eq + Hash + 'static {
    /// What the names of the cloud's variables start with.
    const PREFIX: &str;
    /// Variables of the cloud's own tools that object_store does not know.
    const VARIABLES: &[(&str, Self)];
    /// The options that say who is asking. They are taken from one place only.
    const CREDENTIALS: &[Self];
    const ENDPOINTS: &[Self];
    /// Options that object_store ignores unless another is set too. It would then sign in as
    /// whoever it finds next, such as the instance's role.
    const NEEDS: &[(Self, Self)] = &[];
}

/// The `store` setting, as it is written.
pub type StoreSettings = BTreeMap<String, String>;

/// One cloud's options, under object_store's keys. They hold secrets, so they are not `Debug`.
pub struct CloudOptions<K>(HashMap<K, String>);

pub fn client_defaults() -> (RetryConfig, ClientOptions) {
    let backoff = BackoffConfig { max_backoff: MAX_BACKOFF, ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: MAX_RETRIES, ..RetryConfig::default() };
    (retry, ClientOptions::new().with_timeout_disabled().with_read_timeout(READ_TIMEOUT))
}

/// The three builders have the same methods, but no trait in common.
macro_rules! configured {
    ($builder:ty, $connector:expr, $options:expr) => {{
        let (retry, client) = super::options::client_defaults();
        let builder = <$builder>::new().with_http_connector($connector);
        let builder = builder.with_retry(retry).with_client_options(client);
        $options.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value))
    }};
}
pub(super) use configured;

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl<K: OptionKey> CloudOptions<K> {
    pub fn new(pairs: impl IntoIterator<Item = (K, Option<String>)>) -> Self {
        let set = pairs.into_iter().filter_map(|(key, value)| Some((key, value?.trim().into())));
        Self(set.collect())
    }

    pub fn from_store(store: &StoreSettings) -> anyhow::Result<Self> {
        let pairs = store.iter().map(|(name, value)| Ok((Self::key(name)?, Some(value.clone()))));
        Ok(Self::new(pairs.collect::<anyhow::Result<Vec<_>>>()?))
    }

    fn key(name: &str) -> anyhow::Result<K> {
        name.parse().map_err(|_| {
            let known = USUAL_NAMES.split(' ').filter(|known| known.parse::<K>().is_ok());
            let advice = suggest(name, &Vec::from_iter(known));
            anyhow!("store.{name} is not an option of this cloud; {advice}")
        })
    }

    pub fn from_environment() -> Self {
        let aliased = K::VARIABLES.iter().map(|(name, key)| (*key, variable(name)));
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let known = names
            .filter(|name| name.starts_with(K::PREFIX))
            .filter_map(|name| Some((name.to_ascii_lowercase().parse().ok()?, variable(&name))));
        Self::new(aliased.chain(known))
    }

    pub fn get(&self, key: K) -> Option<&str> {
        self.0.get(&key).map(String::as_str)
    }

    pub fn insert(&mut self, key: K, value: String) {
        self.0.insert(key, value);
    }

    /// Rejects an option of `store` that would be ignored because another is missing.
    pub fn check_needs(&self, store: &StoreSettings) -> anyhow::Result<()> {
        for name in store.keys() {
            let key = Self::key(name)?;
            for (_, needed) in K::NEEDS.iter().filter(|(option, _)| *option == key) {
                let (is_set, needed) = (self.0.contains_key(needed), needed.as_ref());
                ensure!(is_set, "store.{name} has no effect alone; set store.{needed} too");
            }
        }
        Ok(())
    }

    pub fn has_credentials(&self) -> bool {
        self.has_any(K::CREDENTIALS)
    }

    fn has_any(&self, keys: &[K]) -> bool {
        keys.iter().any(|key| self.0.contains_key(key))
    }

    /// Fills the gaps from a weaker place. Credentials are never mixed: a session token from one
    /// place would spoil a key from another.
    pub fn or(mut self, mut weaker: Self) -> Self {
        for group in [K::CREDENTIALS, K::ENDPOINTS].into_iter().filter(|group| self.has_any(group))
        {
            weaker.0.retain(|key, _| !group.contains(key));
        }
        weaker.0.extend(self.0.drain());
        weaker
    }

    /// Gives every option to `build`, whose error may quote a value.
    pub fn build<T>(
        &self,
        build: impl FnOnce(Vec<(K, String)>) -> object_store::Result<T>,
    ) -> anyhow::Result<T> {
        let mut pairs = Vec::new();
        for (&key, value) in &self.0 {
            let is_document = value.starts_with(['{', '-']);
            let has_control = !is_document && value.contains(char::is_control);
            ensure!(!has_control, "{} contains a control character", key.as_ref());
            if K::ENDPOINTS.contains(&key) {
                let url = reqwest::Url::parse(value).ok();
                let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
                ensure!(
                    url.is_some_and(|url| url.password().is_none() && url.query().is_none()),
                    "store.endpoint must be like https://host:port, with no password or query"
                );
                // An endpoint with `http://` allows plain HTTP.
                if value.starts_with("http:") {
                    pairs.extend("allow_http".parse().map(|key| (key, "true".into())));
                }
            }
        }
        pairs.extend(self.0.iter().map(|(key, value)| (*key, value.clone())));
        build(pairs)
            .map_err(|error| anyhow!("store: {}", redact(&error.to_string(), self.secrets())))
    }

    fn secrets(&self) -> impl Iterator<Item = &String> {
        const SIGNS: [&str; 4] = ["key", "secret", "token", "proxy_url"];
        // A key's text is easily given in place of its path.
        let is_secret = |key: &K, value: &str| {
            SIGNS.iter().any(|sign| key.as_ref().contains(sign)) || value.starts_with('{')
        };
        self.0.iter().filter(move |(key, value)| is_secret(key, value)).map(|(_, value)| value)
    }
}
