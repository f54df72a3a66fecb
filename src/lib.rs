//! Tails files and buckets into Kafka, record by record and exactly once.
//!
//! `docs/architecture.md` shows how the modules depend on each other.

pub mod cli;
pub mod config;
pub mod dlq;
pub mod format;
pub mod kafka;
pub mod monitor;
pub mod output;
pub mod pipeline;
pub mod progress;
pub mod reader;
pub mod record;
pub mod schema;
#[cfg(test)]
mod seeds;
pub mod source;
mod text;
pub mod tracker;
