//! Turns librdkafka's account of a failed connection into its likely cause and the remedy.

/// OpenSSL says this of an unknown authority, another host's name and a past date alike.
const UNVERIFIED: &str = "certificate verify failed";

pub const ANOTHER_HOST: &str = "the broker's certificate is for another host; use a name that it \
                                lists, in kafka.brokers and in advertised.listeners";

/// The first entry with one of its signs in the account applies.
const ADVICE: [(&[&str], &str); 9] = [
    (
        &["Failed to acquire SASL OAUTHBEARER token"],
        "check sasl.oauthbearer.token.endpoint.url, .client.id and .client.secret",
    ),
    (&["not valid in current SASL state"], "this port takes no SASL; check security.protocol"),
    (&["mechanism handshake failed"], "set sasl.mechanism to one that the broker offers"),
    (&["invalid_token", "OAUTHBEARER authentication failed"], "the broker refuses the token"),
    (&["SASL authentication error"], "the broker refuses sasl.username or sasl.password"),
    (
        &[UNVERIFIED],
        "the broker's certificate cannot be verified; check that it is in date, lists this host, \
         and is signed by an authority in ssl.ca.location",
    ),
    (
        &["certificate required", "bad certificate", "unknown ca", "certificate unknown"],
        "the broker wants a client certificate from an authority that it trusts; check \
         ssl.certificate.location and ssl.key.location",
    ),
    (&["SSL handshake failed"], "check that this port speaks TLS, as security.protocol says"),
    (
        &["Disconnected", "Invalid response size"],
        "check that security.protocol is what this port expects",
    ),
];

pub fn is_unverified(account: &str) -> bool {
    account.contains(UNVERIFIED)
}

/// `brokers` are the addresses in the settings.
pub fn advise(account: &str, brokers: &str) -> Option<String> {
    let shows = |signs: &[&str]| signs.iter().any(|sign| account.contains(sign));
    if !shows(&["Failed to resolve", "Connect to ", "Connection setup timed out"]) {
        return ADVICE.iter().find(|(signs, _)| shows(signs)).map(|(_, advice)| (*advice).into());
    }
    let is_ours = |address: &str| account.contains(address.trim());
    (!brokers.split(',').any(is_ours) && !account.contains("/bootstrap")).then(|| {
        "the cluster advertises this address; if that broker is up, mend its advertised.listeners"
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_the_cluster_gave_is_called_advertised() {
        let advice = |account| advise(account, "front:9092, side:9092");
        assert_eq!(advice("side:9092/bootstrap: Failed to resolve 'side:9092'"), None);
        assert_eq!(advice("front:9092/1: Connect to ipv4#127.0.0.1:9092 failed"), None);
        assert!(advice("inner:9092/1: Failed to resolve").unwrap().contains("advertised"));
    }
}
