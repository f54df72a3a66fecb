//! The uses of a consumer: reading or following a topic, and sharing lanes through a consumer group.

mod group;
mod stall;
mod topic_reader;
mod topic_tail;

pub use group::ConsumerGroup;
pub use topic_reader::{LogItem, ReadUntil, TopicReader};
pub use topic_tail::TopicTail;
