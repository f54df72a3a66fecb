//! From a batch to Kafka: the outbox, the committer and the topics that it writes to.

mod committer;
mod destinations;
mod heartbeat;
mod history_topic;
mod outbox;
mod publisher;
mod records;
mod schema_changes;
#[cfg(test)]
mod simulation;
mod takeover;

pub use committer::{Committed, Committer};
pub use destinations::{Destinations, check_compaction, check_schema};
pub use heartbeat::{MIN_HEARTBEAT_INTERVAL, heartbeat_interval};
pub use history_topic::{TopicUse, find_history, tolerate_refusal, without_history};
pub use outbox::{CommitItem, Outbox};
pub use publisher::Publisher;
pub use takeover::TakeoverCheck;
