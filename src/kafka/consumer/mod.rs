//! The two uses of a consumer: reading a topic, and sharing lanes through a consumer group.

mod group;
mod stall;
mod topic_reader;

pub use group::ConsumerGroup;
pub use topic_reader::{LogItem, ReadUntil, TopicReader};
