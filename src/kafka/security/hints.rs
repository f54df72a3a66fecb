//! Turns the text of a failed connection into its likely cause and the remedy, without secrets.

use super::properties::{Mechanism, Properties};
use super::token::NO_TOKEN;
use super::token_source::TokenSource;
use crate::text::{head, redact};

/// The properties whose values are sent to a server, which might repeat them in an error.
const SECRETS: [&str; 2] = ["sasl.password", "sasl.oauthbearer.client.secret"];

const MAX_REASON_BYTES: usize = 1000;

/// librdkafka starts its errors with these words, and the producer does the same.
pub const HANDSHAKE_FAILED: &str = "SSL handshake failed";
pub const SIGN_IN_FAILED: &str = "SASL authentication error";

/// OpenSSL gives this text for an unknown CA, a wrong host name and an expired certificate alike.
pub const UNVERIFIED: &str = "certificate verify failed";

pub const ANOTHER_HOST: &str = "the broker's certificate is for another host; use a host name from \
                                the certificate in kafka.brokers and in advertised.listeners";

/// What librdkafka or a broker says about credentials that are not accepted.
const REJECTIONS: [&str; 4] =
    [SIGN_IN_FAILED, "invalid_token", "OAUTHBEARER authentication failed", "Authentication failed"];

/// Phrases and their hints. The first entry with a phrase that occurs in the error's text applies.
const HINTS: [(&[&str], &str); 7] = [
    (
        &["Required feature not supported"],
        "check that this port is a broker's, and not a controller's",
    ),
    (&["not valid in current SASL state"], "this port does not use SASL; check security.protocol"),
    (&["mechanism handshake failed"], "set sasl.mechanism to one that the broker offers"),
    (
        &[UNVERIFIED],
        "the broker's certificate cannot be verified; check that it has not expired, lists the \
         broker's host name, and is signed by a CA in ssl.ca.location",
    ),
    (
        &["certificate required", "bad certificate", "unknown ca", "certificate unknown"],
        "the broker requires a client certificate from a CA that it trusts; check \
         ssl.certificate.location and ssl.key.location",
    ),
    (&[HANDSHAKE_FAILED], "check that this port uses TLS, as security.protocol says"),
    (
        &["Disconnected", "Invalid response size"],
        "check that security.protocol is what this port expects",
    ),
];

/// What one client needs to know to explain its errors.
#[derive(Clone, Default)]
pub struct Explainer {
    pub brokers: String,
    mechanism: Option<Mechanism>,
    secrets: Vec<String>,
    tokens: Option<TokenSource>,
}

impl Explainer {
    pub fn new(properties: Properties, tokens: Option<TokenSource>) -> Self {
        let secrets = SECRETS.iter().filter_map(|name| properties.get(name)).map(String::from);
        Self {
            brokers: properties.brokers.into(),
            mechanism: properties.mechanism().unwrap_or_default(),
            secrets: secrets.collect(),
            tokens,
        }
    }

    pub fn redact(&self, text: &str) -> String {
        let token = self.tokens.as_ref().and_then(TokenSource::peek);
        redact(text, token.iter().map(|token| &token.value).chain(&self.secrets))
    }

    /// Every error passes through here, so this also has a rejected token replaced.
    pub fn explain(&self, reason: &str) -> String {
        // A secret that was cut first would no longer be found.
        let reason = head(&self.redact(reason), MAX_REASON_BYTES).to_string();
        if let Some(start) = reason.find(NO_TOKEN) {
            return reason[start..].into();
        }
        let is_rejection = REJECTIONS.iter().any(|phrase| reason.contains(phrase));
        if is_rejection && let Some(tokens) = &self.tokens {
            tokens.report_rejection();
        }
        match hint_for(&reason, &self.brokers) {
            Some(hint) => format!("{hint} ({reason})"),
            None if is_rejection => format!("{} ({reason})", self.rejection_hint()),
            None => reason,
        }
    }

    fn rejection_hint(&self) -> &'static str {
        match self.mechanism {
            Some(Mechanism::Oidc) => "the broker rejected the token",
            Some(Mechanism::MskIam) => {
                "the broker rejected the AWS credentials; check the region, and that their IAM \
                 policy allows kafka-cluster:Connect"
            }
            _ => "the broker rejected sasl.username or sasl.password",
        }
    }
}

/// `brokers` are the addresses in the settings.
fn hint_for(reason: &str, brokers: &str) -> Option<String> {
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| reason.contains(phrase));
    if !mentions(&["Failed to resolve", "Connect to ", "Connection setup timed out"]) {
        return HINTS.iter().find(|(phrases, _)| mentions(phrases)).map(|(_, hint)| (*hint).into());
    }
    let is_mentioned = |address: &str| reason.contains(address.trim());
    (!brokers.split(',').any(is_mentioned) && !reason.contains("/bootstrap")).then(|| {
        "the cluster advertises this address; if that broker is up, fix its advertised.listeners"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_secret_that_a_broker_repeats_is_hidden_whole() {
        let secret = "s3cr3t".repeat(400);
        let explainer = Explainer { secrets: vec![secret.clone()], ..Explainer::default() };
        assert_eq!(explainer.explain(&format!("bad token {secret}")), "bad token ***");
    }

    #[test]
    fn only_an_address_that_the_cluster_gave_is_called_advertised() {
        let hint = |reason| hint_for(reason, "front:9092, side:9092");
        assert_eq!(hint("side:9092/bootstrap: Failed to resolve 'side:9092'"), None);
        assert_eq!(hint("front:9092/1: Connect to ipv4#127.0.0.1:9092 failed"), None);
        assert!(hint("inner:9092/1: Failed to resolve").unwrap().contains("advertised"));
    }
}
