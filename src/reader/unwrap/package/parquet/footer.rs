//! The end of a Parquet file, which has its schema and says where each column's pages are.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::HumanCount;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::SchemaDescriptor;

use super::fetch::read_range;
use super::thrift::{Damaged, Thrift};
use crate::reader::unwrap::package::blob::Blob;

const MAX_FOOTER_BYTES: u64 = 64 << 20;
/// Of groups within groups. A list or a map is two of them.
const MAX_DEPTH: usize = 100;
const MAX_SCHEMA_ELEMENTS: usize = 50_000;
/// The library copies the names of all its parents into each column.
const MAX_PATH_BYTES: usize = 16 << 20;
const MAX_ROW_GROUPS: usize = 1_000_000;
const MAGIC_BYTES: u64 = 4;
/// The footer's length, and the magic.
const TAIL_BYTES: u64 = 8;
const DAMAGED: &str = "its footer is damaged; have the file written again";
const ENCRYPTED: &str = "it uses Parquet's own encryption, which tailsift does not read; have it \
                         written without that, or encrypted as a whole with OpenPGP";

/// The footer. A row group's columns are parsed only when they are needed.
pub struct Footer {
    bytes: Vec<u8>,
    /// The offset of the footer in the file.
    start: u64,
    pub schema: Arc<SchemaDescriptor>,
    /// The types that Arrow's writers add, in base64.
    pub arrow_schema: Option<String>,
    pub groups: Vec<GroupEntry>,
}

pub struct GroupEntry {
    pub rows: u64,
    /// Its offset in the footer.
    at: usize,
}

pub struct RowGroup {
    pub rows: u64,
    /// One for each of the schema's columns.
    pub chunks: Vec<Chunk>,
}

/// The pages of one column in one row group.
#[derive(Default)]
pub struct Chunk {
    pub range: Range<u64>,
    pub codec: i64,
    pub uncompressed_bytes: usize,
    is_elsewhere: bool,
}

impl Footer {
    pub fn read(blob: &Blob) -> anyhow::Result<Self> {
        let (start, bytes) = read_bytes(blob)?;
        let (mut schema, mut arrow_schema, mut groups) = (&[][..], None, Vec::new());
        let (mut rows, mut is_encrypted) = (0u64, false);
        let parsed = Thrift::new(&bytes).fields(|field, id| match id {
            2 => {
                let before = field.rest;
                field.skip().map(|()| schema = &before[..before.len() - field.rest.len()])
            }
            3 => field.size().map(|count| rows = count),
            4 => field.list(|group| {
                let mut entry = GroupEntry { rows: 0, at: bytes.len() - group.rest.len() };
                group.fields(|field, id| match id {
                    3 => field.size().map(|count| entry.rows = count),
                    _ => field.skip(),
                })?;
                groups.extend((groups.len() <= MAX_ROW_GROUPS).then_some(entry));
                Ok(())
            }),
            5 => field.list(|pair| {
                let mut key = &[][..];
                pair.fields(|field, id| match id {
                    1 => field.binary().map(|bytes| key = bytes),
                    2 if key == b"ARROW:schema" => {
                        field.binary().map(|value| arrow_schema = str::from_utf8(value).ok())
                    }
                    _ => field.skip(),
                })
            }),
            _ => {
                is_encrypted |= id == 8;
                field.skip()
            }
        });
        ensure!(parsed.is_ok(), DAMAGED);
        ensure!(!is_encrypted, ENCRYPTED);
        ensure!(
            groups.len() <= MAX_ROW_GROUPS,
            "it has over {} row groups, which is the limit",
            HumanCount(MAX_ROW_GROUPS as u64)
        );
        let counted = groups.iter().try_fold(0u64, |sum, group| sum.checked_add(group.rows));
        ensure!(counted == Some(rows), DAMAGED);
        let (schema, arrow_schema) = (parse_schema(schema)?, arrow_schema.map(String::from));
        Ok(Self { bytes, start, schema, arrow_schema, groups })
    }

    pub fn group(&self, index: usize) -> anyhow::Result<RowGroup> {
        let GroupEntry { rows, at } = self.groups[index];
        let (mut chunks, columns) = (Vec::new(), self.schema.num_columns());
        let parsed = Thrift::new(&self.bytes[at..]).fields(|field, id| match id {
            1 => field.list(|chunk| {
                chunks.push(Chunk::parse(chunk)?);
                if chunks.len() > columns { Err(Damaged) } else { Ok(()) }
            }),
            _ => field.skip(),
        });
        ensure!(parsed.is_ok() && chunks.len() == columns, DAMAGED);
        ensure!(
            !chunks.iter().any(|chunk| chunk.is_elsewhere),
            "it only describes other files, as a _metadata file does; add it to exclude"
        );
        let fits =
            |chunk: &Chunk| chunk.range.start >= MAGIC_BYTES && chunk.range.end <= self.start;
        ensure!(chunks.iter().all(fits), DAMAGED);
        Ok(RowGroup { rows, chunks })
    }
}

impl Chunk {
    fn parse(thrift: &mut Thrift) -> Result<Self, Damaged> {
        let (mut chunk, mut length, mut data, mut dictionary) = (Self::default(), 0u64, 0u64, 0);
        thrift.fields(|field, id| match id {
            1 => field.binary().map(|path| chunk.is_elsewhere = !path.is_empty()),
            3 => field.fields(|field, id| match id {
                4 => field.integer().map(|codec| chunk.codec = codec),
                6 => field.size().map(|bytes| chunk.uncompressed_bytes = bytes),
                7 => field.size().map(|bytes| length = bytes),
                9 => field.size().map(|offset| data = offset),
                11 => field.size().map(|offset| dictionary = offset),
                _ => field.skip(),
            }),
            _ => field.skip(),
        })?;
        // Some writers give 0 for a dictionary that does not exist.
        let start = if dictionary > 0 { data.min(dictionary) } else { data };
        Ok(Self { range: start..start + length, ..chunk })
    }
}

/// The footer's offset and its bytes.
fn read_bytes(blob: &Blob) -> anyhow::Result<(u64, Vec<u8>)> {
    let end = blob.size.saturating_sub(TAIL_BYTES);
    let length = match read_range(blob, end..blob.size)?[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => bail!(ENCRYPTED),
        _ => bail!("it has no footer, so it is cut short or was never closed; have it sent again"),
    };
    let start = end.checked_sub(length).filter(|&start| start >= MAGIC_BYTES).context(DAMAGED)?;
    ensure!(
        length <= MAX_FOOTER_BYTES,
        "its footer is over {} MiB, which is the limit; have it written with fewer row groups",
        MAX_FOOTER_BYTES >> 20
    );
    Ok((start, read_range(blob, start..end)?))
}

/// `elements` is the list of the schema's groups and columns, each before its children.
fn parse_schema(elements: &[u8]) -> anyhow::Result<Arc<SchemaDescriptor>> {
    /// The head of a list that is the field 2.
    const SCHEMA_FIELD: u8 = 0x29;
    let footer = [&[SCHEMA_FIELD], elements, &[0]].concat();
    // Each open group's children that are still to come, and the size of its path.
    let (mut open, mut count, mut path_bytes, mut depth) = (Vec::<(u64, usize)>::new(), 0, 0, 0);
    let parsed = Thrift::new(&footer).fields(|list, _| {
        list.list(|element| {
            let (mut children, mut path) = (0, open.last().map_or(0, |parent| parent.1));
            element.fields(|field, id| match id {
                4 => field.binary().map(|name| path += name.len() + size_of::<String>()),
                5 => field.size().map(|count| children = count),
                1..=9 => field.integer().map(drop),
                _ => field.skip(),
            })?;
            if let Some(parent) = open.last_mut() {
                parent.0 -= 1;
            }
            (count, path_bytes, depth) = (count + 1, path_bytes + path, depth.max(open.len()));
            open.push((children, path));
            while open.pop_if(|group| group.0 == 0).is_some() {}
            if depth > MAX_DEPTH { Err(Damaged) } else { Ok(()) }
        })
    });
    ensure!(depth <= MAX_DEPTH, "its schema is nested over {MAX_DEPTH} deep, which is the limit");
    ensure!(parsed.is_ok(), DAMAGED);
    ensure!(
        count <= MAX_SCHEMA_ELEMENTS && path_bytes <= MAX_PATH_BYTES,
        "its schema has over {} fields or {} MiB of paths, which is the limit",
        HumanCount(MAX_SCHEMA_ELEMENTS as u64),
        MAX_PATH_BYTES >> 20
    );
    ParquetMetaDataReader::decode_schema(&footer).map_err(|error| {
        anyhow!("the schema in its footer is damaged: {}", crate::text::quote(&error.to_string()))
    })
}
