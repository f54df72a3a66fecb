//! The commands that need no server, through the binary.

mod columns;
mod compression;
mod configuration;
mod csv;
mod dev;
mod examples;
mod exports;
mod formats;
mod guesses;
mod infer;
mod inference;
mod limits;
mod logs;
mod manual;
mod outputs;
mod policies;
mod preview;
mod protection;
mod shaping;
mod support;
mod validate;
mod xml;
