//! What each event does to the tracker's state. `listing` and `reports` take the events,
//! `reconcile` ties tracks to files, `schedule` queues their work, and `dispatch` hands it out.

pub mod dispatch;
mod find_relatives;
pub mod listing;
mod reconcile;
pub mod reports;
pub mod schedule;
