//! The rows of an Avro container file. Their binary encoding is turned straight into JSON.
//!
//! apache-avro is of no use here: it builds a tree for each row, has one limit on memory for the
//! whole process, and refuses schemas that other programs write, such as a name with a space in it.

mod container;
mod row;
mod schema;

use anyhow::{Context, ensure};

use self::container::Container;
use self::row::RowReader;
use self::schema::Schema;
use super::blob::Blob;
use super::walk::{expansion_limit, too_expanded};
use super::writer::RowWriter;
use crate::format::Unpacking;

pub fn read(blob: &Blob, settings: &Unpacking, rows: &mut RowWriter) -> anyhow::Result<()> {
    let (mut file, schema) = Container::open(blob).context("the header")?;
    let schema = Schema::parse(&schema)?;
    let (mut reader, mut data) = (RowReader::new(&schema), Vec::new());
    let (mut expanded, limit) = (0, expansion_limit(blob.size, settings));
    loop {
        let offset = file.offset()?;
        if offset == blob.size {
            return Ok(());
        }
        let mut read_block = || {
            let (count, size) = file.begin_block()?;
            if count > 0 && rows.skips(count) {
                return file.skip_block(size);
            }
            file.read_block(size, &mut data)?;
            expanded += data.len() as u64;
            ensure!(expanded <= limit, too_expanded(settings));
            reader.write_rows(&data, count, rows)
        };
        read_block().with_context(|| format!("the block at byte {offset}"))?;
    }
}

/// Reads a zigzag number of up to 64 bits.
#[inline(always)]
fn read_long<E>(mut next: impl FnMut() -> Result<u8, E>) -> Result<Option<i64>, E> {
    let mut bits = 0;
    for shift in (0..64).step_by(7) {
        let byte = next()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((shift < 63 || byte < 2).then(|| (bits >> 1) as i64 ^ -((bits & 1) as i64)));
        }
    }
    Ok(None)
}
