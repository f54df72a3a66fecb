//! Tests of the binary against real servers, which `tests/run` starts.

pub mod support;

mod acceptance;
mod after;
mod archives;
mod avro_and_xml;
mod bad_input;
mod bucket_faults;
mod catalog;
mod check;
mod cluster;
mod completeness;
mod confinement;
mod crashes;
mod credentials;
mod dead_letters;
mod deadlines;
mod deliveries;
mod directories;
mod encrypted;
mod every_kind;
mod file_changes;
mod file_order;
mod guesses;
mod keys;
mod lanes;
mod logs;
mod monitoring;
mod moved_sources;
mod outages;
mod ownership;
#[cfg(feature = "parquet")]
mod parquet;
mod positions;
mod producer;
mod protection;
mod real_files;
mod reload;
mod rewritten_ends;
mod rotation;
mod security;
mod settling;
mod sftp;
mod shaping;
mod slow_links;
mod sources;
mod status_page;
mod stored_types;
mod systemd;
mod topics;
mod typed_outputs;
mod upgrade;
#[cfg(feature = "excel")]
mod workbooks;
mod zip_and_tar;
