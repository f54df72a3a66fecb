//! A package is a file that is more than text: an archive, an encrypted file, a workbook, or a table
//! in Parquet, Avro or XML. It is read only once it is complete.
//!
//! ```text
//! stored bytes ─▶ decrypt, decompress, open archives ─▶ parts ─▶ text, or a line of JSON for each row
//! ```
//!
//! A part is one of the innermost files. The package's content is, for each part, a line with its
//! name and then its text. So positions, checksums and dead letters work as they do for any file.
//! That content is part of the stored formats: the same file must give the same bytes in every
//! later release.
//!
//! A thread of its own walks through the layers, since the libraries borrow from their readers and
//! may panic. Each layer is checked whole before any of it is passed on, and none is written to
//! disk.

mod avro;
mod blob;
mod decoded;
#[cfg(feature = "excel")]
mod excel;
mod members;
#[cfg(feature = "pgp")]
mod openpgp;
#[cfg(feature = "parquet")]
mod parquet;
mod reader;
mod stamp;
mod stored;
mod tar;
mod values;
mod walk;
mod writer;
mod xml;
mod zip;

pub use reader::Package;
pub use stamp::{has_other_settings, is_known_by_stamp, stamp};
pub use walk::IN_MEMBER;
pub use writer::Part;
