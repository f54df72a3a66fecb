//! Where a record came from.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::Value;

/// The identifier of one reading of one file. It stays the same when the file is renamed.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub struct FileId(pub u64);

impl FileId {
    /// The low bits hold a hash of the path, so that the id alone tells the file's lane.
    pub fn new(random: u64, path: &str) -> Self {
        Self(random << 16 | crc_fast::crc64_nvme(path.as_bytes()) & 0xffff)
    }

    /// Appends this id, a colon and `offset`. Formatting them would take as long as parsing a row.
    pub fn write_record_id(self, offset: u64, out: &mut String) {
        let digit =
            |index: u32| char::from(b"0123456789abcdef"[(self.0 >> (4 * index)) as usize & 0xf]);
        out.reserve(32);
        out.extend((0..16).rev().map(digit));
        out.extend([":", itoa::Buffer::new().format(offset)]);
    }

    pub fn lane(self, lanes: u16) -> u16 {
        self.0 as u16 % lanes
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for FileId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl From<FileId> for String {
    fn from(id: FileId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for FileId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The pipeline, host and file that records come from.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub pipeline: Arc<str>,
    pub node: Arc<str>,
    pub file: FileId,
    pub path: Arc<str>,
}

/// A record's place in its decompressed file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordLocation {
    pub offset: u64,
    /// Counted from 1.
    pub line: u64,
}

/// A fact about a record that is not in the record, for `output.fields` and `output.headers`.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Deserialize, EnumCount, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MetadataField {
    Path,
    FileName,
    Line,
    Offset,
    Id,
    Node,
    IngestedAt,
}

impl MetadataField {
    /// Whether the records of one batch differ in it.
    pub fn is_per_record(self) -> bool {
        matches!(self, Self::Line | Self::Offset | Self::Id)
    }

    /// `time` is when the record was read, in RFC 3339.
    pub fn value<'a>(
        self,
        origin: &'a Origin,
        location: RecordLocation,
        time: &'a str,
        scratch: &'a mut String,
    ) -> Value<'a> {
        scratch.clear();
        match self {
            Self::Path => Value::Text(&origin.path),
            Self::FileName => Value::Text(origin.path.rsplit('/').next().unwrap_or_default()),
            Self::Node => Value::Text(&origin.node),
            Self::IngestedAt => Value::Temporal(time),
            Self::Line | Self::Offset => {
                let number = if self == Self::Line { location.line } else { location.offset };
                scratch.push_str(itoa::Buffer::new().format(number));
                Value::Number(scratch)
            }
            Self::Id => {
                origin.file.write_record_id(location.offset, scratch);
                Value::Text(scratch)
            }
        }
    }
}
