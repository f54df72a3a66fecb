//! What the producer, the consumers and the admin client have in common.

pub mod acls;
pub mod admin_api;
mod context;
mod pool;
mod probe;
mod token_feed;

pub use admin_api::{AdminError, NewTopic};
pub use context::{Context, KafkaClient, TIMEOUT};
pub use probe::Probe;
