//! The commands that need no server, through the binary.

mod columns;
mod compression;
mod configuration;
mod csv;
mod dev;
mod formats;
mod infer;
mod inference;
mod limits;
mod manual;
mod policies;
mod preview;
mod support;
mod validate;
