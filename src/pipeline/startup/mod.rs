//! What a lane does before it reads: it checks the stored positions, and takes ownership of them.

mod file_match;
pub mod first_run;
mod ownership;
mod partition;
mod relocation;
mod rename_guard;
pub mod scope;

pub use ownership::{EarlierRead, Ownership, Startup};
pub use scope::stored_here;
