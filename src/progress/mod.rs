//! What the progress topic stores. This is a stored format: every later release must read it.
//!
//! A key is `KIND/PIPELINE/…` and a value is a JSON object whose `v` is the format's version.
//!
//! Hosts are upgraded one by one, so a release also reads what later ones write:
//!
//! - It ignores a field that it does not know.
//! - It skips a record of an unknown kind if the value has `"optional": true`, or if the record is
//!   a tombstone. Mark a new kind so only if a host that ignores it loses and repeats nothing.
//! - It refuses any other record of an unknown kind, and any later `v` of a kind that it knows.
//!
//! Release 0.1.0 refuses every unknown kind. While it may still be running, add fields instead.

mod ledger;
mod note;
mod packed;
mod position;
mod settled;
#[cfg(test)]
mod tests;

pub use ledger::ProgressState;
pub use note::{Claim, FirstRun, Key, Owner, ProgressRecord, Scope, Unreadable};
pub use packed::{PackedPosition, Packer};
pub use position::{FileFailure, FileState, Former, Position};
pub use settled::{LetterId, Settled, Settlement};
