//! What tailsift asks of Kafka, and the ACL that each request needs.

use std::fmt;

use rdkafka::error::RDKafkaErrorCode as Code;

use super::Error;

/// A kind of request to Kafka. Its text completes "cannot …".
#[derive(Debug, Clone, Copy)]
pub enum Operation<'a> {
    Connect,
    Describe(&'a str),
    ReadSettings(&'a str),
    Create(&'a str),
    AddPartitions(&'a str),
    Read(&'a str),
    Write(&'a str),
    TakeId(&'a str),
    Join(&'a str),
    Transact(&'static str),
}

impl Operation<'_> {
    /// The ACL that the request needs, and the error code if that ACL is missing.
    fn acl(self) -> Option<(String, Code)> {
        let on_topic = |operation, topic| {
            (format!("{operation} on topic {topic}"), Code::TopicAuthorizationFailed)
        };
        Some(match self {
            Self::Describe(topic) => on_topic("Describe (which Write includes)", topic),
            Self::ReadSettings(topic) => on_topic("DescribeConfigs", topic),
            Self::Create(topic) => on_topic("Create", topic),
            Self::AddPartitions(topic) => on_topic("Alter", topic),
            Self::Read(topic) => on_topic("Read", topic),
            Self::Write(topic) => on_topic("Write", topic),
            Self::TakeId(id) => (
                format!("Write on transactional id {id}"),
                Code::TransactionalIdAuthorizationFailed,
            ),
            Self::Join(group) => (format!("Read on group {group}"), Code::GroupAuthorizationFailed),
            Self::Connect | Self::Transact(_) => return None,
        })
    }

    pub(super) fn is_forbidden_by(self, code: Option<Code>) -> bool {
        self.acl().is_some_and(|(_, missing)| code == Some(missing))
    }

    pub(super) fn forbidden(self) -> Error {
        Error::Refused(match self.acl() {
            Some((acl, _)) => format!("missing ACL: {acl}"),
            None => format!("missing ACL: not authorized to {self}"),
        })
    }
}

impl fmt::Display for Operation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connect => write!(f, "reach Kafka"),
            Self::Describe(topic) => write!(f, "describe the topic {topic}"),
            Self::ReadSettings(topic) => write!(f, "read the settings of the topic {topic}"),
            Self::Create(topic) => write!(f, "create the topic {topic}"),
            Self::AddPartitions(topic) => write!(f, "add partitions to the topic {topic}"),
            Self::Read(topic) => write!(f, "read the topic {topic}"),
            Self::Write(topic) => write!(f, "write to the topic {topic}"),
            Self::TakeId(id) => write!(f, "take the transactional id {id}"),
            Self::Join(group) => write!(f, "join the consumer group {group}"),
            Self::Transact(step) => f.write_str(step),
        }
    }
}
