//! `store` for an SFTP source.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::SignedDuration;

use super::host_keys::HostKey;
use crate::text::{quote, suggest};

const NAMES: [&str; 6] =
    ["key_file", "passphrase", "password", "known_hosts", "host_key", "timeout"];
/// The options whose value is the name of a local file.
pub const FILE_OPTIONS: [&str; 2] = ["key_file", "known_hosts"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
pub const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// How to sign in to a server, and how to recognise it. It holds secrets, so it is not `Debug`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Options {
    pub key_file: Option<String>,
    pub passphrase: Option<String>,
    pub password: Option<String>,
    pub known_hosts: Option<String>,
    pub host_keys: Vec<HostKey>,
    /// How long the server may be silent while an answer is due.
    pub timeout: Duration,
}

impl Options {
    pub fn parse(store: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        if let Some(name) = store.keys().find(|name| !NAMES.contains(&name.as_str())) {
            bail!(
                "an SFTP source has no option {} in store; {}",
                quote(name),
                suggest(name, &NAMES)
            );
        }
        let [key_file, passphrase, password, known_hosts, host_key, timeout] =
            NAMES.map(|name| store.get(name).cloned());
        ensure!(
            key_file.is_some() || password.is_some(),
            "an SFTP source needs store.key_file or store.password"
        );
        ensure!(
            key_file.is_some() || passphrase.is_none(),
            "store.passphrase is that of a key, and needs store.key_file"
        );
        ensure!(
            known_hosts.is_none() || host_key.is_none(),
            "set store.known_hosts or store.host_key, but not both"
        );
        let host_keys = host_key.iter().flat_map(|keys| keys.trim().split([',', '\n']));
        let host_keys = host_keys.map(HostKey::parse).collect::<Option<_>>().context(
            "store.host_key must be a fingerprint such as \"SHA256:…\", or a public key such as \
             \"ssh-ed25519 AAAA…\"",
        )?;
        let timeout = timeout.as_deref().map_or(Some(DEFAULT_TIMEOUT), parse_timeout);
        let timeout = timeout.context("store.timeout must be a time from \"1s\" to \"1h\"")?;
        Ok(Self { key_file, passphrase, password, known_hosts, host_keys, timeout })
    }
}

fn parse_timeout(text: &str) -> Option<Duration> {
    let time = text.parse::<SignedDuration>().ok()?.try_into().ok();
    time.filter(|time| (Duration::from_secs(1)..=MAX_TIMEOUT).contains(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_without_its_value() {
        for (more, expected) in [
            (&[("pasword", "hidden")][..], "did you mean \"password\"?"),
            (&[("passphrase", "hidden")], "needs store.key_file"),
            (&[("host_key", "hidden")], "must be a fingerprint"),
            (&[("host_key", "")], "must be a fingerprint"),
            (&[("host_key", "hidden"), ("known_hosts", "hidden")], "not both"),
            (&[("timeout", "0s")], "must be a time"),
        ] {
            let store = more.iter().chain(&[("password", "hidden")]);
            let store = store.map(|&(name, value)| (name.into(), value.into())).collect();
            let error = format!("{:#}", Options::parse(&store).err().unwrap());
            assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
        }
    }
}
