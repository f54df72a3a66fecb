//! xls, which the library loads whole. So its size in memory is worked out first.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use calamine::{Data, DataRef, Reader, Sheet, Xls, XlsError, XlsOptions};
use foldhash::HashSet;
use indicatif::HumanCount;

use super::{DAMAGED, HAS_PASSWORD, Visit, Workbook};
use crate::reader::unwrap::package::blob::Blob;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// With the empty ones among them, and with each formula as one more.
const MAX_CELLS: usize = 4_000_000;
const MAX_CHARACTERS: u64 = 32_000_000;
const MAX_FORMULA_BYTES: u64 = 256 << 20;
const REMEDY: &str = "which is the limit for xls; deliver it as xlsx";

// The types of record.
const FORMULA: u16 = 0x06;
const END: u16 = 0x0a;
const NAME: u16 = 0x18;
const PASSWORD: u16 = 0x2f;
const CONTINUATION: u16 = 0x3c;
const SHEET: u16 = 0x85;
const SHARED_STRINGS: u16 = 0xfc;
const SHARED_STRING_CELL: u16 = 0xfd;
const ARRAY_FORMULA: u16 = 0x221;
const SHARED_FORMULA: u16 = 0x4bc;
const BEGIN: u16 = 0x809;

type Loaded = Xls<Cursor<Vec<u8>>>;

pub fn open(blob: &Blob) -> Result<Loaded> {
    ensure!(
        blob.size <= MAX_FILE_BYTES,
        "it has a password, or it is over {} MiB, {REMEDY} without a password",
        MAX_FILE_BYTES >> 20
    );
    let bytes = blob.head(blob.size as usize)?;
    let stream = workbook_stream(&bytes)?;
    check_records(&stream)
        .and_then(|()| check_sheets(&stream))
        .and_then(|()| check_formulas(&stream))?;
    drop(stream);
    let mut options = XlsOptions::default();
    options.max_cells = MAX_CELLS;
    Xls::new_with_options(Cursor::new(bytes), options).map_err(|error| match error {
        XlsError::CellLimitExceeded { .. } => {
            anyhow!("its sheets span over {} cells, {REMEDY}", HumanCount(MAX_CELLS as u64))
        }
        _ => anyhow!(DAMAGED),
    })
}

fn workbook_stream(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(|_| anyhow!(DAMAGED))?;
    ensure!(!file.exists("EncryptedPackage"), HAS_PASSWORD);
    let Some(name) = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name)) else {
        bail!("the file is a compound file, such as a Word document, but not a workbook");
    };
    let mut stream = Vec::new();
    let read = file
        .open_stream(name)
        .and_then(|found| found.take(bytes.len() as u64).read_to_end(&mut stream));
    read.map(|_| stream).map_err(|_| anyhow!(DAMAGED))
}

/// The library copies a shared string into each cell that has it, and leaves a cell empty whose
/// string is missing.
fn check_records(stream: &[u8]) -> Result<()> {
    let (mut records, mut lengths) = (Records(stream), Vec::new());
    let (mut characters, mut last) = (0, 0);
    while let Some((kind, data)) = records.next() {
        match kind {
            PASSWORD => bail!(HAS_PASSWORD),
            SHARED_STRINGS => lengths = string_lengths(data, records.clone()),
            SHARED_STRING_CELL => {
                let index = data.get(6..).and_then(<[u8]>::first_chunk).context(DAMAGED)?;
                let length = lengths.get(u32::from_le_bytes(*index) as usize).context(DAMAGED)?;
                characters += u64::from(*length);
            }
            // Zeros pad the stream.
            0 => continue,
            _ => {}
        }
        last = kind;
    }
    ensure!(last == END, DAMAGED);
    ensure!(
        characters <= MAX_CHARACTERS,
        "its cells hold over {} characters, {REMEDY}",
        HumanCount(MAX_CHARACTERS)
    );
    Ok(())
}

/// Cells that several sheets share would be counted once, and loaded for each.
fn check_sheets(stream: &[u8]) -> Result<()> {
    let (mut records, mut depth) = (Records(stream), 0u32);
    let (mut starts, mut claimed) = (HashSet::default(), Vec::new());
    while let (offset, Some((kind, data))) = (stream.len() - records.0.len(), records.next()) {
        match kind {
            SHEET => claimed.push(u32::from_le_bytes(*data.first_chunk().context(DAMAGED)?)),
            BEGIN => {
                starts.extend((depth == 0).then_some(offset as u32));
                depth += 1;
            }
            END => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    ensure!(claimed.iter().all(|start| starts.remove(start)), DAMAGED);
    Ok(())
}

/// The library spells out each formula, and a shared one for each cell that has it.
fn check_formulas(stream: &[u8]) -> Result<()> {
    const TOKENS_AT: usize = 22;
    const SHARED_TOKEN: u8 = 1;
    let (mut own_bytes, mut sharers, mut longest_shared, mut longest_name) = (0, 0, 0, 16);
    for (kind, data) in Records(stream) {
        match kind {
            FORMULA if data.get(TOKENS_AT) == Some(&SHARED_TOKEN) => sharers += 1,
            FORMULA => own_bytes += data.len().saturating_sub(TOKENS_AT) as u64,
            SHARED_FORMULA | ARRAY_FORMULA => {
                longest_shared = longest_shared.max(data.len() as u64)
            }
            NAME => longest_name = longest_name.max(*data.get(3).context(DAMAGED)?),
            SHEET => longest_name = longest_name.max(*data.get(6).context(DAMAGED)?),
            _ => {}
        }
    }
    // A token of four bytes or more stands for a name.
    let bytes = (own_bytes + sharers * longest_shared) * u64::from(longest_name) / 4;
    ensure!(
        bytes <= MAX_FORMULA_BYTES,
        "its formulas may take over {} MiB, {REMEDY}",
        MAX_FORMULA_BYTES >> 20
    );
    Ok(())
}

/// The type and the data of each record.
#[derive(Clone)]
struct Records<'a>(&'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = (u16, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (&[a, b, c, d], rest) = self.0.split_first_chunk()?;
        let (data, rest) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
        self.0 = rest;
        Some((u16::from_le_bytes([a, b]), data))
    }
}

/// The number of characters in each shared string.
fn string_lengths(data: &[u8], later: Records) -> Vec<u16> {
    const COUNTS_BYTES: usize = 8;
    let mut table = StringTable { data: data.get(COUNTS_BYTES..).unwrap_or_default(), later };
    std::iter::from_fn(|| table.skip_string()).collect()
}

/// The rest of the shared strings, which may go on in later records.
struct StringTable<'a> {
    data: &'a [u8],
    later: Records<'a>,
}

impl StringTable<'_> {
    fn byte(&mut self) -> Option<u8> {
        while self.data.is_empty() {
            self.data = self.later.next().filter(|(kind, _)| *kind == CONTINUATION)?.1;
        }
        self.data.split_off_first().copied()
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        (0..bytes).try_fold(0, |sum, at| Some(sum | usize::from(self.byte()?) << (8 * at)))
    }

    fn skip_string(&mut self) -> Option<u16> {
        let (length, mut flags) = (self.number(2)?, self.byte()?);
        let font_changes = self.number(if flags & 8 == 0 { 0 } else { 2 })?;
        let phonetic_bytes = self.number(if flags & 4 == 0 { 0 } else { 4 })?;
        let mut left = length;
        loop {
            let width = 1 + usize::from(flags & 1);
            let here = left.min(self.data.len() / width);
            (self.data, left) = (&self.data[here * width..], left - here);
            if left == 0 {
                break;
            }
            // Each record says anew how wide its characters are.
            self.data = &[];
            flags = self.byte()?;
        }
        (0..4 * font_changes + phonetic_bytes).try_for_each(|_| self.byte().map(drop))?;
        Some(length as u16)
    }
}

impl Workbook for Loaded {
    fn sheets(&self) -> &[Sheet] {
        self.sheets_metadata()
    }

    fn counts_from_1904(&self) -> bool {
        self.has_1904_epoch()
    }

    fn visit(&mut self, sheet: usize, visit: Visit) -> Result<()> {
        let name = self.sheets()[sheet].name.clone();
        let range = self.worksheet_range(&name).map_err(|_| anyhow!(DAMAGED))?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            let value = match value {
                Data::Empty => DataRef::Empty,
                Data::Int(integer) => DataRef::Int(*integer),
                Data::Float(number) => DataRef::Float(*number),
                Data::Bool(truth) => DataRef::Bool(*truth),
                Data::String(text) => DataRef::SharedString(text),
                Data::DateTime(days) => DataRef::DateTime(*days),
                Data::DateTimeIso(text) | Data::DurationIso(text) => {
                    DataRef::DateTimeIso(text.clone())
                }
                Data::Error(error) => DataRef::Error(error.clone()),
            };
            if !visit((top + row as u32, left + column as u32), &value)? {
                break;
            }
        }
        Ok(())
    }
}
