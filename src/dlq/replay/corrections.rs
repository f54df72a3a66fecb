//! Records that a person has corrected, in the form of `dlq list --json`.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::dlq::letter::{Letter, parse_id};
use crate::progress::LetterId;
use crate::record::FileId;
use crate::text::quote;

/// The corrected records of `--from`. The location and the layout come from the stored letter.
pub struct Corrections {
    /// By address.
    entries: Vec<Entry>,
    /// The records, one after another, since they need not fit in memory.
    spool: File,
}

struct Entry {
    address: Address,
    start: u64,
    size: u32,
    is_text: bool,
    /// The variant of the letter that has taken it.
    taken_by: Option<u64>,
}

/// An id, and the length that tells apart two letters of one id.
type Address = (FileId, u64, Option<u64>);

/// A record as a dead letter or a correction holds it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecordContent {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct Correction(Address, RecordContent);

#[derive(Deserialize)]
#[serde(expecting = "a dead letter")]
struct Written {
    id: String,
    length: Option<u64>,
    record: Option<String>,
    record_base64: Option<String>,
}

impl TryFrom<Written> for Correction {
    type Error = String;

    fn try_from(Written { id, length, record, record_base64 }: Written) -> Result<Self, String> {
        let (file, offset) = parse_id(&id)
            .ok_or_else(|| format!("{} is not the id of a dead letter", quote(&id)))?;
        let content = RecordContent::of(record.as_deref(), record_base64.as_deref())
            .ok_or_else(|| format!("{id} has neither a record nor a valid record_base64"))?;
        Ok(Self((file, offset, length), content))
    }
}

impl RecordContent {
    /// Text comes first, so that a record which did not decode can be corrected by adding it.
    pub fn of(text: Option<&str>, base64: Option<&str>) -> Option<Self> {
        match text {
            Some(text) => Some(Self::Text(text.into())),
            None => BASE64_STANDARD.decode(base64?).ok().map(Self::Bytes),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

impl Corrections {
    /// Reads all corrections first, so that a mistake anywhere is found before anything is
    /// published.
    pub fn read(input: impl Read) -> anyhow::Result<Self> {
        const NO_ROOM: &str = "cannot write a temporary file in TMPDIR";
        let mut spool = BufWriter::new(tempfile::tempfile().context(NO_ROOM)?);
        let (mut entries, mut start) = (Vec::new(), 0);
        for correction in serde_json::Deserializer::from_reader(input).into_iter() {
            let Correction(address, content) = correction?;
            spool.write_all(content.bytes()).context(NO_ROOM)?;
            let size = content.bytes().len().try_into()?;
            let is_text = matches!(content, RecordContent::Text(_));
            entries.push(Entry { address, start, size, is_text, taken_by: None });
            start += u64::from(size);
        }
        let spool = spool.into_inner().context(NO_ROOM)?;
        entries.sort_unstable_by_key(|entry| entry.address);
        for [left, right] in entries.array_windows() {
            if left.address == right.address && left.content(&spool)? != right.content(&spool)? {
                let (file, offset, _) = left.address;
                bail!("{file}:{offset} has two different corrections; keep only one");
            }
        }
        entries.dedup_by_key(|entry| entry.address);
        Ok(Self { entries, spool })
    }

    /// Each correction goes to one letter, so one without a `length` goes to the first letter of
    /// its id.
    pub(super) fn take(&mut self, letter: &Letter) -> anyhow::Result<Option<RecordContent>> {
        let LetterId { file, offset, variant } = letter.letter_id;
        let find = |length| {
            let address = (file, offset, length);
            let index = self.entries.binary_search_by_key(&address, |entry| entry.address).ok();
            index.filter(|&index| self.entries[index].taken_by.is_none_or(|other| other == variant))
        };
        let Some(index) = find(Some(letter.length)).or_else(|| find(None)) else { return Ok(None) };
        self.entries[index].taken_by = Some(variant);
        self.entries[index].content(&self.spool).map(Some)
    }

    /// The ids of the corrections that no letter has taken.
    pub fn unmatched(&self) -> impl Iterator<Item = String> {
        let left = self.entries.iter().filter(|entry| entry.taken_by.is_none());
        left.map(|Entry { address: (file, offset, _), .. }| format!("{file}:{offset}"))
    }
}

impl Entry {
    fn content(&self, spool: &File) -> anyhow::Result<RecordContent> {
        let mut bytes = vec![0; self.size as usize];
        spool.read_exact_at(&mut bytes, self.start)?;
        Ok(if self.is_text {
            RecordContent::Text(bytes.try_into()?)
        } else {
            RecordContent::Bytes(bytes)
        })
    }
}
