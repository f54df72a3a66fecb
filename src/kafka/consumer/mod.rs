//! Reads topics through librdkafka's consumer.

mod stall;
mod topic_reader;
mod topic_tail;

pub use topic_reader::{LogItem, ReadUntil, TopicReader};
pub use topic_tail::TopicTail;
