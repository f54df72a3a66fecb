//! librdkafka's consumers and admin client, and what they have in common.

pub mod acls;
pub mod admin_api;
mod context;
pub mod pool;
mod probe;
mod token_feed;

pub use admin_api::{AdminError, NewTopic};
pub use context::{Context, KafkaClient, TIMEOUT};
pub use probe::Probe;
