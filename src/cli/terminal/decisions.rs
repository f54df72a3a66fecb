//! The decisions that could be wrong, as `infer` and `validate` print them.

use std::io;

use indicatif::HumanCount;

use super::print::print_line;
use crate::reader::Decision;

/// Prints a paragraph with an empty line after it, or nothing.
pub fn print(decisions: &[Decision]) -> io::Result<()> {
    if decisions.is_empty() {
        return Ok(());
    }
    print_line("Decisions that could be wrong:")?;
    for Decision { path, message, count } in decisions {
        print_line(format_args!("  {path}{}: {message}", repeats(*count)))?;
    }
    print_line("")
}

/// What follows the first path of a decision that was made `count` times.
pub fn repeats(count: u64) -> String {
    if count > 1 { format!(" and {} more", HumanCount(count - 1)) } else { String::new() }
}
