//! Why Kafka did not do as asked, and whether waiting can help.

use std::sync::Arc;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;

/// The result of a request to Kafka.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// An error from Kafka, classed by what can end it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The cause may go away by itself.
    #[error("{0}")]
    Unavailable(String),
    /// The cause lasts until someone fixes a topic, an ACL or a setting.
    #[error("{0}")]
    Refused(String),
    /// The broker says the same when it has timed a transaction out.
    #[error(
        "another process took over the transactional id, or a transaction timed out; this is \
         expected after `files rewind`, `files accept`, `schema forget` and `reset`"
    )]
    Fenced,
    /// A batch of several records was within the topic's limit as tailsift knew it.
    #[error("a broker refused a batch of {bytes} bytes for the topic {topic} as too large")]
    BatchTooLarge { topic: Arc<str>, bytes: usize },
}

impl Error {
    pub(super) fn new(code: Option<Code>, message: String) -> Self {
        match code {
            Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) => Self::Fenced,
            Some(
                Code::Authentication
                | Code::SaslAuthenticationFailed
                | Code::SSL
                | Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed
                | Code::InvalidTransactionTimeout
                | Code::InvalidSessionTimeout
                | Code::InconsistentGroupProtocol
                | Code::InvalidTopic
                | Code::InvalidRecord
                | Code::InvalidConfig
                | Code::InvalidPartitions
                | Code::InvalidReplicationFactor
                | Code::PolicyViolation
                | Code::UnsupportedFeature,
            ) => Self::Refused(message),
            _ => Self::Unavailable(message),
        }
    }
}

/// The code and the text of an error, without the name of the call that met it.
pub(super) fn unpack(error: &KafkaError) -> (Option<Code>, String) {
    match error {
        KafkaError::AdminOp(code) => (Some(*code), code.to_string()),
        other => {
            let code = other.rdkafka_error_code();
            (code, code.map_or_else(|| other.to_string(), |code| code.to_string()))
        }
    }
}

/// The same for an error code that a broker has sent, with the broker's own text if there is any.
pub(super) fn unpack_code(code: i16, message: Option<&str>) -> (Option<Code>, String) {
    let known = RDKafkaRespErr::try_from(i32::from(code)).ok().filter(|_| code > 0).map(Code::from);
    let name = known.map_or_else(|| format!("error {code}"), |known| known.to_string());
    match message.filter(|message| !message.is_empty()) {
        Some(message) => (known, format!("{name}: {message}")),
        None => (known, name),
    }
}
