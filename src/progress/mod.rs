//! What the progress topic stores. This is a stored format: every later release must read it.
//!
//! A key is `KIND/PIPELINE/…` and a value is a JSON object whose `v` is the format's version.

mod ledger;
mod note;
mod packed;
mod position;
mod settled;
#[cfg(test)]
mod tests;

pub use ledger::Ledger;
pub use note::{Beginning, Claim, Key, Note, Owner, Scope, Unreadable};
pub use packed::{Packed, Packer};
pub use position::{Failure, Former, Position, State};
pub use settled::{Mark, Settled, Settlement};
