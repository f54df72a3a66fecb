//! Tails files and buckets into Kafka, record by record and exactly once.
//!
//! `docs/architecture.md` shows how the modules depend on each other.

pub mod format;
pub mod output;
pub mod reader;
pub mod record;
pub mod schema;
