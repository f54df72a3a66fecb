//! A dead letter as it is read back from its topic.

use std::ops::Deref;

use crate::output::DeadLetter;
use crate::progress::Mark;
use crate::record::{FaultKind, FileId};

pub struct Letter<'a> {
    content: DeadLetter<'a>,
    /// As it is on the topic.
    pub json: &'a [u8],
    pub mark: Mark,
    /// It has not been replayed, dismissed or rewound.
    pub is_open: bool,
}

impl<'a> Letter<'a> {
    pub(super) fn parse(json: &'a [u8]) -> Option<Self> {
        let content: DeadLetter =
            serde_json::from_str(simdutf8::basic::from_utf8(json).ok()?).ok()?;
        let (file, offset) = parse_id(&content.id)?;
        let variant = match content.kind {
            // A file can fail at one place for one reason after another.
            FaultKind::UnreadableFile => crc_fast::crc64_nvme(content.message.as_bytes()),
            _ => content.length,
        };
        Some(Self { content, json, mark: Mark { file, offset, variant }, is_open: true })
    }
}

impl<'a> Deref for Letter<'a> {
    type Target = DeadLetter<'a>;

    fn deref(&self) -> &DeadLetter<'a> {
        &self.content
    }
}

/// The file and the offset in a dead letter's id.
pub(super) fn parse_id(id: &str) -> Option<(FileId, u64)> {
    let (file, offset) = id.split_once(':')?;
    Some((file.parse().ok()?, offset.parse().ok()?))
}
