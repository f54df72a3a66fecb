//! The real network: one task for each connection, on threads that the whole process shares.

mod codec;
mod exchange;
mod sockets;
#[cfg(test)]
mod tests;

pub use sockets::Sockets;
