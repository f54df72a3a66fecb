//! The rows of a Parquet file.
//!
//! ```text
//! footer ─▶ fetch ─▶ pages ─▶ column: levels, and each value's JSON ─▶ field ─▶ row
//! ```
//!
//! The library builds the schema and decodes values. The footer and the pages are read here, because
//! the library holds all row groups' metadata at once and decompresses a page without a limit.
//!
//! Memory holds one page and one dictionary for each open column. If that is too much, the row group
//! is read some columns at a time, and `spill` keeps their JSON until the last ones are open.

mod column;
mod fetch;
mod field;
mod footer;
mod memory;
mod pages;
mod runs;
mod schema;
mod spill;
mod thrift;
mod types;

use anyhow::{Context, ensure};

use self::fetch::Fetcher;
use self::field::{FieldReader, RowFault};
use self::footer::{Footer, RowGroup};
use self::memory::Memory;
use self::schema::Field;
use self::spill::Spill;
use super::blob::Blob;
use super::writer::RowWriter;
use crate::format::{MAX_FRAME_BYTES, Unpacking};

/// Once the open columns take this much, they are spilled before another is opened.
const OPEN_COLUMN_BYTES: usize = 80 << 20;
/// A row is cut here. It is too large for a record by then.
const CUT_ROW_BYTES: usize = MAX_FRAME_BYTES + 1024;
/// A small file may spill this much, whatever `format.max_expansion` is.
const MIN_SPILL_BYTES: u64 = 1 << 30;

pub fn read(blob: &Blob, settings: &Unpacking, rows: &mut RowWriter) -> anyhow::Result<()> {
    let footer = Footer::read(blob)?;
    let fields = schema::fields(&footer, &settings.columns)?;
    let groups = Vec::from_iter(
        (0..footer.groups.len())
            .filter(|&index| footer.groups[index].rows > 0)
            .skip_while(|&index| rows.skips(footer.groups[index].rows)),
    );
    let leaves = fields.iter().flat_map(|field| &field.leaves);
    let columns = Vec::from_iter(leaves.map(|leaf| leaf.index));
    let mut fetcher = Fetcher::new(blob, &footer, &groups, &columns)?;
    let max_spill_bytes = MIN_SPILL_BYTES.max(blob.size.saturating_mul(settings.max_expansion));
    for index in groups {
        write_group(&footer.group(index)?, &fields, &mut fetcher, max_spill_bytes, rows)
            .with_context(|| format!("in row group {}", index + 1))?;
    }
    Ok(())
}

fn write_group(
    group: &RowGroup,
    fields: &[Field],
    fetcher: &mut Fetcher,
    max_spill_bytes: u64,
    rows: &mut RowWriter,
) -> anyhow::Result<()> {
    ensure!(!fields.is_empty(), "it has rows, but no columns");
    let memory = Memory::default();
    let mut spill = Spill::new(max_spill_bytes, &memory);
    let (mut open, mut open_bytes) = (Vec::new(), 0);
    for field in fields {
        if open_bytes > OPEN_COLUMN_BYTES {
            spill.add(group.rows, |out| write_fields(&mut open, out.len(), out))?;
            open.drain(..).try_for_each(FieldReader::finish)?;
            open_bytes = 0;
        }
        let reader = FieldReader::open(field, group, fetcher, &memory)?;
        open_bytes += reader.expected_bytes();
        open.push(reader);
    }
    for _ in 0..group.rows {
        let start = rows.out.len();
        let earlier = spill.write_next(&mut rows.out)?;
        let later = write_fields(&mut open, start, &mut rows.out)?;
        rows.out.push(b'}');
        match earlier.or(later) {
            None => rows.end_row()?,
            Some(RowFault { column, reason }) => rows.end_bad_row(column, reason)?,
        }
    }
    open.into_iter().try_for_each(FieldReader::finish)
}

/// Appends the next value of each field to the row that begins at `start`.
#[inline]
fn write_fields<'a>(
    fields: &mut [FieldReader<'a>],
    start: usize,
    out: &mut Vec<u8>,
) -> anyhow::Result<Option<RowFault<'a>>> {
    let mut fault = None;
    for field in fields {
        field.write_next(start + CUT_ROW_BYTES, out, &mut fault)?;
    }
    Ok(fault)
}
