//! The rows of a Avro file.

use super::blob::Blob;
use super::writer::RowWriter;
use crate::format::Unpacking;

pub fn read(_: &Blob, _: &Unpacking, _: &mut RowWriter) -> anyhow::Result<()> {
    anyhow::bail!("tailsift does not read Avro")
}
