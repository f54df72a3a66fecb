//! Tests of the binary against real servers, which `tests/run` starts.

pub mod support;

mod real_files;
