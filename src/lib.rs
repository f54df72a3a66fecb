//! Tails files and buckets into Kafka, record by record and exactly once.
//!
//! `docs/architecture.md` shows how the modules depend on each other.

// The formats that can be left out share their settings and helpers with the others.
#![cfg_attr(not(all(feature = "excel", feature = "parquet", feature = "pgp")), allow(dead_code))]

mod catalog;
pub mod cli;
mod config;
mod deadlines;
mod dlq;
mod format;
mod kafka;
mod monitor;
mod output;
mod pipeline;
mod progress;
mod reader;
mod record;
mod schema;
#[cfg(test)]
mod seeds;
/// It is public only for its contract tests, which need real servers.
pub mod source;
mod tasks;
mod text;
mod tracker;
