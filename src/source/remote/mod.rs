//! What the sources that are reached over the network share.

mod ranges;
mod rereads;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

pub use ranges::{Download, Fetch, HEAD_BYTES, RangeReader};

/// Its threads only move bytes between sockets and buffers.
const MAX_THREADS: usize = 4;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("remote").enable_all();
    builder.build().expect("threads can be started")
});
