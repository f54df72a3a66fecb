//! Records that a person has corrected, in the form of `dlq list --json`.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::Letter;
use super::queue::parse_id;
use crate::record::{FileId, quote};

/// Only the record is taken from a correction. Its place and its layout are the stored letter's.
#[derive(Debug, Default)]
pub struct Corrections(BTreeMap<Address, Content>);

/// An id, and the length that tells apart two letters of one id.
type Address = (FileId, u64, Option<u64>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Content {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct Correction(Address, Content);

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
        let (file, offset) =
            parse_id(&id).ok_or_else(|| format!("{} is not a dead letter's id", quote(&id)))?;
        let content = Content::of(record.as_deref(), record_base64.as_deref())
            .ok_or_else(|| format!("{id} has neither a record nor a valid record_base64"))?;
        Ok(Self((file, offset, length), content))
    }
}

impl Content {
    /// Text comes first, so that a record which did not decode can be corrected by adding it.
    pub fn of(text: Option<&str>, base64: Option<&str>) -> Option<Self> {
        match text {
            Some(text) => Some(Self::Text(text.into())),
            None => BASE64_STANDARD.decode(base64?).ok().map(Self::Bytes),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

impl Corrections {
    /// Reads all of them first, so that a mistake anywhere is found before anything is published.
    pub fn read(input: impl Read) -> anyhow::Result<Self> {
        let mut all = BTreeMap::new();
        for correction in serde_json::Deserializer::from_reader(input).into_iter() {
            let Correction(address @ (file, offset, _), content) = correction?;
            if all.insert(address, content).is_some_and(|earlier| earlier != all[&address]) {
                anyhow::bail!("{file}:{offset} is corrected twice, in different ways");
            }
        }
        Ok(Self(all))
    }

    /// Each is given out once, so one without a `length` always goes to the first letter of its id.
    pub(super) fn take(&mut self, letter: &Letter) -> Option<Content> {
        let mut take = |length| self.0.remove(&(letter.mark.file, letter.mark.offset, length));
        take(Some(letter.length)).or_else(|| take(None))
    }

    /// The ids of those that no letter has taken.
    pub fn unmatched(&self) -> impl Iterator<Item = String> {
        self.0.keys().map(|(file, offset, _)| format!("{file}:{offset}"))
    }
}
