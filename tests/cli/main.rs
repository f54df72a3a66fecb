//! The commands that need no server, through the binary.

mod columns;
mod compression;
mod configuration;
mod csv;
mod formats;
mod infer;
mod inference;
mod limits;
mod policies;
mod preview;
mod support;
mod validate;
