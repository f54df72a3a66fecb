//! Tests of the binary against real servers, which `tests/run` starts.
