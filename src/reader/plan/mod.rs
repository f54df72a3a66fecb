//! What is decided about a file before its first record.

mod binding;
mod cache;
mod doubts;
mod file_plan;
mod missing;

pub use binding::{Binding, FieldSource, Slot};
pub use cache::PlanCache;
pub use file_plan::{FilePlan, MAX_INFERRED_COLUMNS};
