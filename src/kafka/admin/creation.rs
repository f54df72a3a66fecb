//! The settings of a new topic, and what to ask for next if the brokers reject them.

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::kafka::client::{AdminError, NewTopic};
use crate::kafka::{TopicPurpose, TopicSpec};

/// How long a compacted topic keeps tombstones and commit markers. A replica that is away for
/// longer misses them, and every start reads them. This is Kafka's default.
pub const DELETE_RETENTION_MS: &str = "86400000";
const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
const DELETE: (&str, &str) = ("cleanup.policy", "delete");

/// How many replicas a progress or dead-letter topic should have.
#[derive(Debug, Clone, Copy)]
pub struct Replicas {
    pub wanted: u16,
    /// The data topic's number of replicas, if that topic exists.
    pub min: Option<u16>,
}

impl Replicas {
    pub fn new(brokers: u16, of_data_topic: Option<u16>) -> Self {
        Self { wanted: brokers.min(3).max(of_data_topic.unwrap_or(1)), min: of_data_topic }
    }
}

/// Calls `send` with fewer settings or replicas each time, for as long as the brokers object to
/// what is optional. Managed services allow only some topic settings, and some only one number of
/// replicas. `cleanup_policy` is for a route's topic.
pub fn create(
    TopicSpec { name, purpose, .. }: TopicSpec,
    replicas: Replicas,
    cleanup_policy: Option<&str>,
    validate_only: bool,
    mut send: impl FnMut(NewTopic) -> Result<(), AdminError>,
) -> Result<(), AdminError> {
    let retention_ms;
    let cleanup_policy = cleanup_policy.map(|policy| ("cleanup.policy", policy));
    let (all, required): (&[_], &[_]) = match purpose {
        TopicPurpose::Records => (&[], &[]),
        TopicPurpose::Route => (cleanup_policy.as_slice(), cleanup_policy.as_slice()),
        TopicPurpose::DeadLetters => (&[("retention.ms", "2592000000")], &[]),
        TopicPurpose::Hints => {
            (&[DELETE, ("retention.ms", "3600000"), ("segment.ms", "3600000")], &[])
        }
        TopicPurpose::History { retention } => {
            retention_ms = retention.as_millis().to_string();
            (&[DELETE, ("retention.ms", retention_ms.as_str())], &[DELETE])
        }
        TopicPurpose::Progress { .. } => (
            &[
                COMPACT,
                ("delete.retention.ms", DELETE_RETENTION_MS),
                // The newest segment is never compacted, so a small one keeps restarts short.
                ("segment.bytes", "52428800"),
                ("segment.ms", "14400000"),
            ],
            &[COMPACT],
        ),
    };
    let partitions = match purpose {
        TopicPurpose::Progress { lanes } => Some(lanes),
        TopicPurpose::History { .. } | TopicPurpose::Hints => Some(1),
        TopicPurpose::Records | TopicPurpose::Route | TopicPurpose::DeadLetters => None,
    };
    let mut choices = Vec::new();
    if matches!(purpose, TopicPurpose::Records | TopicPurpose::Route) {
        choices.push((None, all));
    } else {
        choices.extend([(Some(replicas.wanted), all), (Some(replicas.wanted), required)]);
        if replicas.min != Some(replicas.wanted) {
            choices.extend([(replicas.min, all), (replicas.min, required)]);
        }
    }
    let mut outcome: Result<(), AdminError> = Ok(());
    for (replicas, settings) in choices {
        let earlier = outcome.err();
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        outcome = send(NewTopic { name: name.into(), partitions, replicas, settings });
        match (&outcome, earlier) {
            (Err(error), _) if is_about_the_request(error.code) => continue,
            (Ok(()), Some(AdminError { reason, .. })) if !validate_only => tracing::warn!(
                "created the topic {name} with fewer settings or replicas than usual, because the \
                 brokers rejected the usual ones: {reason}"
            ),
            _ => {}
        }
        break;
    }
    outcome
}

fn is_about_the_request(code: Code) -> bool {
    matches!(
        code,
        Code::InvalidConfig
            | Code::InvalidRequest
            | Code::InvalidReplicationFactor
            | Code::PolicyViolation
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The replicas and the number of settings of a progress topic, on brokers with this policy.
    fn created(policy: impl Fn(&NewTopic) -> Option<Code>) -> Result<(Option<u16>, usize), Code> {
        let wanted =
            TopicSpec { name: "p", purpose: TopicPurpose::Progress { lanes: 1 }, data_topic: "d" };
        let mut last = (None, 0);
        let outcome = create(wanted, Replicas::new(5, Some(1)), None, false, |topic| {
            assert!(topic.settings.contains(&(COMPACT.0.into(), COMPACT.1.into())));
            last = (topic.replicas, topic.settings.len());
            policy(&topic).map_or(Ok(()), |code| Err(code.into()))
        });
        outcome.map(|()| last).map_err(|error| error.code)
    }

    #[test]
    fn only_what_the_brokers_refuse_is_left_out() {
        let no_settings =
            |topic: &NewTopic| (topic.settings.len() > 1).then_some(Code::InvalidConfig);
        let one_replica =
            |topic: &NewTopic| (topic.replicas > Some(1)).then_some(Code::PolicyViolation);
        let no_acl =
            |topic: &NewTopic| no_settings(topic).and(Some(Code::TopicAuthorizationFailed));
        assert_eq!(created(|_| None), Ok((Some(3), 4)));
        assert_eq!(created(no_settings), Ok((Some(3), 1)));
        assert_eq!(created(one_replica), Ok((Some(1), 4)));
        assert_eq!(created(no_acl), Err(Code::TopicAuthorizationFailed));
    }

    #[test]
    fn replicas_are_up_to_three_and_no_fewer_than_the_data_topics() {
        let cases = [(1, None), (2, Some(1)), (9, Some(1)), (9, Some(5)), (2, Some(3))];
        assert_eq!(
            cases.map(|(brokers, data)| Replicas::new(brokers, data).wanted),
            [1, 2, 3, 5, 3]
        );
    }
}
