//! What the progress topic stores. This is a stored format: every later release must read it.
//!
//! A key is `KIND/PIPELINE/…` and a value is a JSON object whose `v` is the format's version.
//!
//! All records are in partition 0, except that a node of a large fleet has its frequent ones in the
//! partition that its `FirstRun` names. Its positions in any other partition do not count.
//!
//! Hosts are upgraded one by one, so a release also reads what later ones write:
//!
//! - It ignores a field that it does not know.
//! - It skips a record of an unknown kind if the value has `"optional": true`, or if the record is
//!   a tombstone. Make a kind optional only if a host that skips it loses and repeats nothing.
//! - It rejects any other record of an unknown kind, and any later `v` of a kind that it knows.
//!
//! Release 0.1.0 rejects every unknown kind. While it may still be running, add fields instead.

mod history;
mod packed;
mod position;
mod record;
mod resolved;
mod state;
#[cfg(test)]
mod tests;
mod type_records;

pub use history::{HistoryEntry, HistoryEvent};
pub use packed::{PackedPosition, Packer};
pub use position::{FileFailure, FileState, FormerPath, Position};
pub use record::{
    Approval, Claim, DeadlineCheckpoint, FirstRun, Owner, ProgressKey, ProgressRecord, Scope,
    UnreadableRecord,
};
pub use resolved::{LetterId, Resolution, ResolvedLetters};
pub use state::ProgressState;
