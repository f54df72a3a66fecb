//! A malformed, cut or oversized answer is an error: never a panic, a hang or a large allocation.

mod allocator;
mod answers;
mod mutation;
mod socket;
