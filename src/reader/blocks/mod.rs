//! From a file's content to blocks of whole records.

mod cutter;
mod holes;
mod reader;

pub use cutter::{Block, Cutter};
pub use reader::BlockReader;
