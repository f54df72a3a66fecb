//! Bytes to records to fields. Nothing here does I/O.
//!
//! `detect` looks at a file's head once and gives a `Layout`. Under it, the format's
//! `Decoder` frames the records and splits each into a `Row`.

mod compression;
mod container;
mod decoder;
mod detect;
mod dialect;
mod escapes;
mod formats;
mod frame;
mod guess;
#[cfg(feature = "pgp")]
mod keyring;
mod kind;
mod layout;
mod memory;
mod row;
mod row_fault;
mod search;
mod settings;
mod text;
mod unpacking;

pub use compression::{Compression, skip_padding};
pub use container::{Container, ContainerSetting};
pub use decoder::{Decoder, RowKind};
pub use detect::{Detected, Head, detect, names_format};
pub use dialect::{Dialect, Table};
pub use formats::json::check_json_object;
pub use formats::presets::Preset;
pub use formats::protected_header::check_later_header;
pub use formats::{FormatType, Shape};
pub use frame::{Frame, FrameKind, Framer, Input, MAX_FRAME_BYTES};
pub use guess::Guess;
#[cfg(feature = "pgp")]
pub use keyring::Keyring;
pub use kind::FileKind;
pub use layout::Layout;
pub use memory::FormatMemory;
pub use row::Row;
pub use row_fault::{read_row_fault, write_row_fault};
pub use settings::{Format, WidthUnit};
pub use text::{CodeUnits, LineCounter, decode, encode, undecodable};
pub use unpacking::{NeededColumns, SheetChoice, Unpacking};
