//! What a command prints: tables, lines and JSON on stdout, and logs on stderr.

pub mod decisions;
pub mod logs;
mod message;
mod print;

pub use message::whole_message;
pub use print::{LineWriter, PROGRESS, print_json, print_line, print_routed, print_table};
