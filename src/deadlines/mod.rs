//! The `expect` setting: when files are due, and whether one is missing.
//!
//! Nothing here has a clock or does I/O. The answer depends only on the schedule, the arrivals and
//! the time that is passed in, so all instances of a pipeline give the same one.

mod expectation;
mod schedule;
#[cfg(test)]
mod tests;
mod watch;

pub use expectation::{Expectation, PathGroup};
pub use schedule::{Rule, Schedule};
pub use watch::Watch;
