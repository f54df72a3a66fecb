//! Everything needed to go on reading a file where an earlier reading stopped.

use serde::{Deserialize, Serialize};

use super::{ContentId, Counts, Fingerprint, is_default};

/// The place in a file up to which it has been read, with the counts and checksums so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub cursor: Cursor,
    /// Covers every byte that is accounted for. It reaches past the cursor when a last record
    /// without a line end was published: that record is framed again to see whether it grew.
    pub fingerprint: Fingerprint,
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: RestartPoint,
    /// How many records the file's trailer announced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub announced: Option<u64>,
    /// Records were passed over unread, so the counts leave them out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncounted: bool,
    /// Set only if the fingerprint reaches past the last record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_record_end: Option<RecordEnd>,
    /// It is set in a package: the part that the cursor is in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub part: Option<PartStart>,
    /// The records of the parts before that one. A trailer counts those of its own part.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier_records: u64,
    /// It is set in a package.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stamp: Option<PackageStamp>,
    /// It is set in an archive: the fingerprint's bytes without the names of the members.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_names: Option<ContentId>,
}

/// What a package is known by if its content cannot be made again, since the settings have changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageStamp {
    /// A digest of the settings that its content was made under. Nothing if they changed on the way.
    pub settings: Option<u32>,
    /// The same for the columns that are read. It matters only once there has been a Parquet file.
    pub columns: Option<u32>,
    pub has_parquet: bool,
    /// A checksum of its size and of its first and last stored bytes.
    pub ends: u64,
}

/// The most archives that a file may be inside.
pub const MAX_NESTING: usize = 4;

/// The start of one of the files that a package holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartStart {
    /// Its number in each archive around it, from the outermost. All members count, so the numbers
    /// do not depend on `format.members`.
    pub place: [u32; MAX_NESTING],
    /// In the package's content.
    pub offset: u64,
}

/// A bookmark as it stood after the last record. A writer that adds records may write again what
/// follows it, such as closing brackets or a trailer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordEnd {
    pub cursor: Cursor,
    pub fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "is_default")]
    pub announced: Option<u64>,
}

impl Bookmark {
    pub fn has_records(&self) -> bool {
        self.counts.read() > 0 || self.uncounted
    }

    /// Where the last record ends, if there is one.
    pub fn record_end(&self) -> Option<RecordEnd> {
        let Self { cursor, fingerprint, announced, .. } = *self;
        let here = RecordEnd { cursor, fingerprint, announced };
        self.has_records().then(|| self.last_record_end.unwrap_or(here))
    }

    /// This bookmark without the bytes that follow the last record, if it covers any.
    pub fn without_ending(&self) -> Option<Self> {
        let RecordEnd { cursor, fingerprint, announced } = self.last_record_end?;
        let restart = RestartPoint::default();
        Some(Self { cursor, fingerprint, announced, restart, last_record_end: None, ..*self })
    }
}

/// A place between two records of a decompressed file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub offset: u64,
    /// The line ends before the offset.
    pub lines: u64,
    /// The last byte was a CR, so an LF that follows is part of the same line end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_cr: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub nesting: Nesting,
}

/// A cursor's place in the JSON document that surrounds the records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nesting {
    /// Open arrays and objects.
    pub depth: u8,
    /// How many of those, from the outside, lie on the way to the records.
    pub on_path: u8,
    /// A key has been read in an object on that way, and its value has not.
    pub after_key: bool,
    /// The last key was the next step on that way.
    pub at_key: bool,
    /// The records' place has been reached at least once.
    pub found: bool,
}

/// The start of a compressed member, where decompression can begin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartPoint {
    pub stored: u64,
    pub decompressed: u64,
}
