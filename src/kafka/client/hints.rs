//! Turns librdkafka's text about a failed connection into its likely cause and the remedy.

/// OpenSSL gives this text for an unknown CA, a wrong host name and an expired certificate alike.
pub const UNVERIFIED: &str = "certificate verify failed";

pub const ANOTHER_HOST: &str = "the broker's certificate is for another host; use a host name from \
                                the certificate in kafka.brokers and in advertised.listeners";

/// Phrases and their hints. The first entry with a phrase that occurs in the error's text applies.
const HINTS: [(&[&str], &str); 9] = [
    (
        &["Failed to acquire SASL OAUTHBEARER token"],
        "check sasl.oauthbearer.token.endpoint.url, .client.id and .client.secret",
    ),
    (&["not valid in current SASL state"], "this port does not use SASL; check security.protocol"),
    (&["mechanism handshake failed"], "set sasl.mechanism to one that the broker offers"),
    (&["invalid_token", "OAUTHBEARER authentication failed"], "the broker rejected the token"),
    (&["SASL authentication error"], "the broker rejected sasl.username or sasl.password"),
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
    (&["SSL handshake failed"], "check that this port uses TLS, as security.protocol says"),
    (
        &["Disconnected", "Invalid response size"],
        "check that security.protocol is what this port expects",
    ),
];

/// `brokers` are the addresses in the settings.
pub fn hint_for(reason: &str, brokers: &str) -> Option<String> {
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
    fn only_an_address_that_the_cluster_gave_is_called_advertised() {
        let hint = |reason| hint_for(reason, "front:9092, side:9092");
        assert_eq!(hint("side:9092/bootstrap: Failed to resolve 'side:9092'"), None);
        assert_eq!(hint("front:9092/1: Connect to ipv4#127.0.0.1:9092 failed"), None);
        assert!(hint("inner:9092/1: Failed to resolve").unwrap().contains("advertised"));
    }
}
