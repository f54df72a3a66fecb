//! Writes records, and the progress records that account for them, together or not at all.
//!
//! ```text
//! client ─▶ accumulator ─▶ record_batch ─▶ protocol ─▶ wire
//! blocks    groups by      encodes and     decides,    sockets, TLS,
//!           partition      compresses      no I/O      SASL, versions
//! ```
//!
//! # Why no record is lost or written twice
//!
//! 1. A batch gets its producer id, epoch and sequence number once, and its bytes never change.
//!    A broker recognises a repeat of any of a partition's last five batches, and at most five are
//!    unacknowledged. So sending a batch again is always safe, to the same leader or to a new one.
//! 2. After an error or a lost answer, a partition sends again from its first unacknowledged
//!    batch, and ignores the answers to the earlier attempt. Acknowledgements thus come in order.
//!    A leader that may not know the producer id accepts any sequence, so it gets one batch first.
//! 3. `EndTxn` is sent only when every batch is acknowledged, and nothing is sent until it is
//!    answered. A late copy of a batch is therefore always a repeat, which the broker discards.
//! 4. A late copy of `EndTxn` could commit the next transaction when that is half written. In
//!    version 2 of the transaction protocol (KIP-890), each commit raises the epoch, so the copy is
//!    refused. In version 1, a lost answer to `EndTxn` ends the producer.
//! 5. Any other doubt ends the producer too, and it never aborts or repairs anything itself. Its
//!    successor takes the transactional id, which fences all that is still on its way and ends the
//!    open transaction. The progress topic then tells what was committed.
//!
//! Steps 1, 3 and 5 need the leader to remember the producer id, which it does for a day by default
//! (`producer.id.expiration.ms`). It cannot recognise or fence a batch that is later than that,
//! unless it asks the coordinator, as it does for transactions since Kafka 3.6.
//!
//! `pipeline::commit::simulation` checks this argument against a model of a cluster.

mod accumulator;
mod client;
pub mod network;
mod partitioner;
mod protocol;
mod record_batch;
mod settings;
mod wire;

pub use accumulator::{Records, Run};
pub use client::{Capacity, Producer};
pub use record_batch::{Headers, RecordWriter};
pub use settings::{
    Guarantee, ProducerSettings, check_producer_property, ignored_properties, parse_brokers,
};
