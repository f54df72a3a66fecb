//! Waiting files are sent in order.
