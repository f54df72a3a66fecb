//! The work that waits for a job or for a time.

mod inspections;
mod read_queue;
mod searches;
mod strict_order;
mod timers;

pub use inspections::{Inspections, MAX_INSPECT_JOBS, Priority};
pub use read_queue::{ReadQueue, Round, SortedRead, kind_for};
pub use searches::Searches;
pub use strict_order::StrictOrder;
pub use timers::{Timers, Wake};
