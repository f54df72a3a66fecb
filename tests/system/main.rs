//! Tests of the binary against real servers, which `tests/run` starts.

pub mod support;

mod after;
mod archives;
mod bad_input;
mod bucket_faults;
mod check;
mod cluster;
mod completeness;
mod confinement;
mod crashes;
mod credentials;
mod dead_letters;
mod directories;
mod file_changes;
mod file_order;
mod keys;
mod lanes;
mod monitoring;
mod moved_sources;
mod outages;
mod ownership;
mod panics;
mod positions;
mod real_files;
mod reload;
mod rewritten_ends;
mod rotation;
mod security;
mod settling;
mod slow_links;
mod sources;
mod status_page;
mod systemd;
mod topics;
mod typed_outputs;
mod upgrade;
