//! xls, which the library loads whole. So its size in memory is worked out first.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use calamine::{Data, DataRef, Reader, Sheet, Xls, XlsError, XlsOptions};
use indicatif::HumanCount;

use super::{DAMAGED, HAS_PASSWORD, Visit, Workbook};
use crate::reader::unwrap::package::blob::Blob;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// With the empty ones among them, and with each formula as one more.
const MAX_CELLS: usize = 4_000_000;
const MAX_CHARACTERS: u64 = 32_000_000;
const REMEDY: &str = "which is the limit for xls; deliver it as xlsx";

// The types of record.
const END: u16 = 0x0a;
const PASSWORD: u16 = 0x2f;
const CONTINUATION: u16 = 0x3c;
const SHARED_STRINGS: u16 = 0xfc;
const SHARED_STRING_CELL: u16 = 0xfd;

type Loaded = Xls<Cursor<Vec<u8>>>;

pub fn open(blob: &Blob) -> Result<Loaded> {
    ensure!(
        blob.size <= MAX_FILE_BYTES,
        "it has a password, or it is over {} MiB, {REMEDY} without a password",
        MAX_FILE_BYTES >> 20
    );
    let bytes = blob.head(blob.size as usize)?;
    check_records(&workbook_stream(&bytes)?)?;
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
