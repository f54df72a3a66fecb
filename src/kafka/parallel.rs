//! Runs blocking calls in parallel, so that their round trips to a distant broker overlap.

use std::panic::resume_unwind;
use std::thread::{self, ScopedJoinHandle};

/// Gives the results in the order of `items`, or the first error in that order.
pub fn in_parallel<T: Send, U: Send, E: Send>(
    items: impl IntoIterator<Item = T>,
    call: impl Fn(T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    thread::scope(|threads| {
        let calls = Vec::from_iter(items.into_iter().map(|item| threads.spawn(|| call(item))));
        calls.into_iter().map(join).collect()
    })
}

pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|threads| {
        let second = threads.spawn(second);
        (first(), join(second))
    })
}

fn join<T>(call: ScopedJoinHandle<T>) -> T {
    call.join().unwrap_or_else(|panic| resume_unwind(panic))
}
