//! A running lane: its event loop, and the tasks that list and read files for it.

pub mod event_loop;
mod events;
mod history;
mod job_settings;
mod lister;
mod stores;
mod workers;

pub use history::HistoryIndex;
pub use lister::Lister;
pub use stores::stored_types;
