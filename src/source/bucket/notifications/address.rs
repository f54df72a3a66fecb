//! The URL of an SQS queue.

use std::fmt;

use reqwest::Url;

/// What is left of a Kafka topic's name for the queue's path.
const MAX_PATH_BYTES: usize = 200;

/// A URL such as `https://sqs.eu-west-1.amazonaws.com/123456789012/exports`. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueAddress(pub(super) Url);

impl QueueAddress {
    pub fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
        let is_valid = ["https", "http"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
            && url.path().len() <= MAX_PATH_BYTES
            && url.path().bytes().all(is_plain)
            && !url.path().ends_with('/');
        is_valid.then_some(Self(url))
    }

    /// The account and the name, as in `123456789012.exports`. Every endpoint gives the same.
    pub fn name(&self) -> String {
        self.0.path().trim_start_matches('/').replace('/', ".")
    }

    /// Nothing for a server that is not Amazon's.
    pub(super) fn region(&self) -> Option<&str> {
        let host = self.0.host_str()?;
        let (rest, _) = host.split_once(".amazonaws.com").or(host.split_once(".api.aws"))?;
        // The older form is `REGION.queue.amazonaws.com`, with none for the first region.
        let mut labels = rest.rsplit('.').filter(|label| !["vpce", "queue"].contains(label));
        Some(labels.next().unwrap_or("us-east-1"))
    }
}

impl fmt::Display for QueueAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_comes_from_amazons_hosts_only() {
        for (host, region) in [
            ("sqs.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("sqs.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("sqs.eu-west-1.api.aws", Some("eu-west-1")),
            ("vpce-1a.sqs.us-east-2.vpce.amazonaws.com", Some("us-east-2")),
            ("eu-west-1.queue.amazonaws.com", Some("eu-west-1")),
            ("queue.amazonaws.com", Some("us-east-1")),
            ("sqs.example.com:9324", None),
        ] {
            let address = QueueAddress::parse(&format!("https://{host}/12/a.fifo")).unwrap();
            assert_eq!((address.region(), &*address.name()), (region, "12.a.fifo"));
        }
    }

    #[test]
    fn what_is_not_a_queues_url_is_refused() {
        let wrong = "arn:aws:sqs:eu-west-1:12:a a https://host https://host/12/ ftp://host/12/a \
                     https://id:key@host/12/a https://host/12/a?token=1 https://host/12/a%20b";
        assert!(wrong.split(' ').all(|text| QueueAddress::parse(text).is_none()));
    }
}
