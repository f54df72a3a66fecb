//! The properties for security, read by librdkafka's rules so that all clients agree on them.

use std::collections::BTreeMap;

use itertools::Itertools;
use strum::VariantArray;

use crate::kafka::settings::FALSE;

/// The grant type that trades an assertion for a token (RFC 7523).
pub const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// Properties and their other names.
const ALIASES: [(&str, &str); 3] = [
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"),
    ("sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"),
];

/// A value of `sasl.mechanism`.
#[derive(Clone, Copy, PartialEq, Eq, VariantArray)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    Oidc,
    MskIam,
}

impl Mechanism {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::Oidc => "OAUTHBEARER",
            Self::MskIam => "AWS_MSK_IAM",
        }
    }
}

/// A view of `kafka.brokers` and `kafka.properties`.
#[derive(Clone, Copy)]
pub struct Properties<'a> {
    pub brokers: &'a str,
    pub all: &'a BTreeMap<String, String>,
}

impl<'a> Properties<'a> {
    /// librdkafka drops the white space at the start of a value, even of a password.
    pub fn get(self, name: &str) -> Option<&'a str> {
        let alias = || self.all.get(ALIASES.iter().find(|(main, _)| *main == name)?.1);
        Some(self.all.get(name).or_else(alias)?.trim_ascii_start())
    }

    pub fn non_empty(self, name: &str) -> Option<&'a str> {
        self.get(name).filter(|value| !value.is_empty())
    }

    pub fn require(self, name: &str, mechanism: Mechanism) -> Result<&'a str, String> {
        self.get(name).ok_or_else(|| format!("{} needs {name}", mechanism.name()))
    }

    pub fn is_one_of(self, name: &str, values: &[&str]) -> bool {
        self.get(name).is_some_and(|found| values.iter().any(|one| one.eq_ignore_ascii_case(found)))
    }

    pub fn uses_tls(self) -> bool {
        self.is_one_of("security.protocol", &["ssl", "sasl_ssl"])
    }

    /// Nothing if `security.protocol` has no SASL.
    pub fn mechanism(self) -> Result<Option<Mechanism>, String> {
        let uses_sasl = self.is_one_of("security.protocol", &["sasl_plaintext", "sasl_ssl"]);
        let name = self.get("sasl.mechanism");
        match Mechanism::VARIANTS.iter().copied().find(|known| Some(known.name()) == name) {
            // MSK has no other listener for IAM, and whoever reads a token can sign in with it.
            Some(Mechanism::MskIam) if !(uses_sasl && self.uses_tls()) => {
                Err("AWS_MSK_IAM needs security.protocol = \"SASL_SSL\"".into())
            }
            Some(known) => Ok(uses_sasl.then_some(known)),
            None if name.is_none() && !uses_sasl => Ok(None),
            None => {
                let names = Mechanism::VARIANTS.iter().map(|known| known.name()).join(", ");
                Err(format!("set sasl.mechanism to one of {names}"))
            }
        }
    }
}

/// Whether only the token source reads this property. librdkafka is built without it.
pub fn is_for_tokens(name: &str) -> bool {
    name.starts_with("sasl.oauthbearer.") || name.starts_with("https.")
}

/// Checks a property that librdkafka cannot judge for us. Nothing if it can.
pub fn check_own_property(name: &str, value: &str) -> Option<Result<(), String>> {
    const USE_OIDC: &str = "get tokens from sasl.oauthbearer.token.endpoint.url, with a client \
                            secret or with sasl.oauthbearer.assertion.file";
    let is = |values: &[&str]| values.iter().any(|one| one.eq_ignore_ascii_case(value.trim()));
    let unsupported = |what, remedy| Err(format!("tailsift does not support {what}; {remedy}"));
    Some(match name {
        "ssl.engine.location" | "ssl.engine.id" | "ssl.providers" => unsupported(
            "OpenSSL engines and providers as properties",
            "load them in the file that the variable OPENSSL_CONF names",
        ),
        "ssl.ca.certificate.stores" => {
            unsupported("the certificate stores of Windows", "set ssl.ca.location")
        }
        "enable.sasl.oauthbearer.unsecure.jwt" if !is(&FALSE) => {
            unsupported("unsecured tokens", USE_OIDC)
        }
        "sasl.oauthbearer.config" => unsupported("this property", USE_OIDC),
        "sasl.oauthbearer.metadata.authentication.type" if !is(&["none"]) => {
            unsupported("tokens from a metadata service", USE_OIDC)
        }
        "sasl.oauthbearer.method" if !is(&["default", "oidc"]) => Err("expected \"oidc\"".into()),
        "sasl.oauthbearer.grant.type" if !is(&["client_credentials", JWT_BEARER]) => {
            Err(format!("expected \"client_credentials\" or \"{JWT_BEARER}\""))
        }
        "https.ca.location"
        | "https.ca.pem"
        | "sasl.oauthbearer.assertion.file"
        | "sasl.oauthbearer.client.credentials.client.id"
        | "sasl.oauthbearer.client.credentials.client.secret"
        | "sasl.oauthbearer.client.id"
        | "sasl.oauthbearer.client.secret"
        | "sasl.oauthbearer.extensions"
        | "sasl.oauthbearer.grant.type"
        | "sasl.oauthbearer.metadata.authentication.type"
        | "sasl.oauthbearer.method"
        | "sasl.oauthbearer.scope"
        | "sasl.oauthbearer.sub.claim.name"
        | "sasl.oauthbearer.token.endpoint.url" => Ok(()),
        _ if name.starts_with("sasl.oauthbearer.assertion.") => {
            unsupported("signing an assertion itself", USE_OIDC)
        }
        _ => return None,
    })
}
