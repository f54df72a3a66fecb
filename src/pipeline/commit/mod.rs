//! From a batch to Kafka: the outbox, the committer and the topics that it writes to.

mod committer;
mod destinations;
mod limits;
mod outbox;
mod publisher;
mod registered_schema;
mod takeover;

pub use committer::Committer;
pub use destinations::{Destinations, check_compaction};
pub use limits::SharedTransactionLimits;
pub use outbox::{CommitItem, Outbox};
pub use publisher::Publisher;
pub use registered_schema::RegisteredSchema;
pub use takeover::TakeoverCheck;
