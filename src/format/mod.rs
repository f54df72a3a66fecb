//! Bytes to records to fields. Nothing here does I/O.
//!
//! `detect` looks at a file's head once and gives a `Layout`. Under it, a `Framer` finds the
//! records and a `Splitter` their fields.

mod compression;
mod detect;
mod dialect;
mod frame;
mod guess;
mod layout;
mod memory;
mod search;
mod settings;
mod split;
mod text;

pub use compression::Compression;
pub use detect::{Detected, Head, detect, names_format};
pub use dialect::{Dialect, Table};
pub use frame::{Frame, FrameKind, Framer, Input, MAX_FRAME_BYTES};
pub use guess::Guess;
pub use layout::{Layout, Shape};
pub use memory::FormatMemory;
pub use settings::{Format, FormatType, WidthUnit};
pub use split::{Fields, Row, Splitter};
pub use text::{CodeUnits, LineCounter, decode, encode, undecodable};
