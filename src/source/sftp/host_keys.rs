//! Decides whether a server's host key is the one that is expected.
//!
//! russh's own reader of `known_hosts` knows neither wildcards nor revoked keys.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, bail};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use regex::Regex;
use russh::keys::{Algorithm, HashAlg, PublicKey, parse_public_key_base64};

use super::address::Account;
use super::options::Options;

const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";
const USER_FILE: &str = ".ssh/known_hosts";

/// A host key, as far as it is known.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HostKey {
    fingerprint: String,
    /// A fingerprint alone does not tell it.
    algorithm: Option<Algorithm>,
}

impl HostKey {
    /// Takes a fingerprint, or a public key as OpenSSH writes it.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(digest) = text.trim().trim_end_matches('=').strip_prefix("SHA256:") {
            BASE64_STANDARD_NO_PAD.decode(digest).ok().filter(|bytes| bytes.len() == 32)?;
            return Some(Self { fingerprint: format!("SHA256:{digest}"), algorithm: None });
        }
        let key = text.split_whitespace().find_map(|word| parse_public_key_base64(word).ok())?;
        Some(Self { fingerprint: fingerprint(&key), algorithm: Some(key.algorithm()) })
    }
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// An RSA key serves several algorithms, which differ in their hash.
pub fn share_keys(one: &Algorithm, other: &Algorithm) -> bool {
    one == other || matches!((one, other), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}

/// The keys that one server may have.
#[derive(Default)]
pub struct ExpectedKeys {
    server: String,
    /// Where the keys are from, for messages.
    origin: String,
    trusted: Vec<HostKey>,
    revoked: Vec<HostKey>,
}

impl ExpectedKeys {
    pub fn load(account: &Account, options: &Options) -> anyhow::Result<Self> {
        let mut keys = Self { server: account.server_name(), ..Self::default() };
        if !options.host_keys.is_empty() {
            let (origin, trusted) = ("store.host_key".into(), options.host_keys.clone());
            return Ok(Self { origin, trusted, ..keys });
        }
        let usual = env::home_dir().map(|home| home.join(USER_FILE));
        let files: Vec<PathBuf> = match &options.known_hosts {
            Some(file) => vec![file.into()],
            None => usual.into_iter().chain([SYSTEM_FILE.into()]).collect(),
        };
        for file in &files {
            match fs::read(file) {
                Err(error)
                    if error.kind() == ErrorKind::NotFound && options.known_hosts.is_none() => {}
                read => {
                    let text = read.with_context(|| format!("cannot read {}", file.display()))?;
                    keys.add_known_hosts(&String::from_utf8_lossy(&text));
                }
            }
        }
        keys.origin = itertools::join(files.iter().map(|file| file.display()), " or ");
        Ok(keys)
    }

    /// Like OpenSSH, it skips lines that it cannot use.
    fn add_known_hosts(&mut self, text: &str) {
        for line in text.lines() {
            let (keys, hosts, key) = match Vec::from_iter(line.split_whitespace())[..] {
                ["@revoked", hosts, _, key, ..] => (&mut self.revoked, hosts, key),
                [hosts, _, key, ..] if !hosts.starts_with(['#', '@']) => {
                    (&mut self.trusted, hosts, key)
                }
                _ => continue,
            };
            if names_server(hosts, &self.server) {
                keys.extend(HostKey::parse(key));
            }
        }
    }

    /// Whether a trusted key is known to be of this algorithm.
    pub fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        self.trusted.iter().flat_map(|key| &key.algorithm).any(|own| share_keys(own, algorithm))
    }

    /// Whether a trusted key could be of any algorithm.
    pub fn has_bare_fingerprint(&self) -> bool {
        self.trusted.iter().any(|key| key.algorithm.is_none())
    }

    pub fn verify(&self, key: &PublicKey) -> anyhow::Result<()> {
        let (Self { origin, trusted, revoked, .. }, found) = (self, fingerprint(key));
        let is_among = |keys: &[HostKey]| keys.iter().any(|key| key.fingerprint == found);
        let shown = format!("its {} host key {found}", key.algorithm());
        if is_among(revoked) {
            bail!("{shown} is revoked in {origin}");
        } else if trusted.is_empty() {
            bail!(
                "{shown} is not in {origin}; if the server's owner confirms this fingerprint, set \
                 store.host_key to it"
            );
        } else if !is_among(trusted) {
            bail!(
                "{shown} differs from the one in {origin}, so this may be another server; if the \
                 server's owner confirms this fingerprint, replace the old key"
            );
        }
        Ok(())
    }
}

/// `hosts` is the first field of a line: a hashed name, or patterns with commas between them.
fn names_server(hosts: &str, server: &str) -> bool {
    if let Some((salt, hash)) = hosts.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
        let [salt, hash] =
            [salt, hash].map(|text| BASE64_STANDARD.decode(text).unwrap_or_default());
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt);
        return hmac::verify(&key, server.as_bytes(), &hash).is_ok();
    }
    let matches = |pattern: &str| {
        if !pattern.contains(['*', '?']) {
            return pattern.eq_ignore_ascii_case(server);
        }
        let pattern = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
        Regex::new(&format!("(?i)^{pattern}$")).is_ok_and(|pattern| pattern.is_match(server))
    };
    let mut exceptions = hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!'));
    hosts.split(',').any(matches) && !exceptions.any(matches)
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

    use super::*;

    #[test]
    fn known_hosts_has_patterns_exceptions_and_revoked_keys() {
        let [own, other] =
            [1, 2].map(|byte| PublicKey::from(KeyData::Ed25519(Ed25519PublicKey([byte; 32]))));
        for (lines, expected) in [
            ("a,[Files.example]:23\tOWN comment", ""),
            ("[*.exampl?]:23 OTHER\nnot a key\n[*.example]:23 OWN", ""),
            ("files.example OWN", "is not in"),
            ("*,![files.*]:23 OWN", "is not in"),
            ("# * OWN\n#,* OWN\n@cert-authority * OWN", "is not in"),
            ("* OTHER", "differs from"),
            ("* OWN\n@revoked * OWN", "is revoked"),
        ] {
            let text = lines.replace("OTHER", &other.to_openssh().unwrap());
            let server = "[files.example]:23".into();
            let mut keys = ExpectedKeys { server, ..ExpectedKeys::default() };
            keys.add_known_hosts(&text.replace("OWN", &own.to_openssh().unwrap()));
            let error = keys.verify(&own).err().map(|error| error.to_string()).unwrap_or_default();
            assert!(error.contains(expected) && error.is_empty() == expected.is_empty(), "{lines}");
        }
    }
}
