//! A dead letter as it is read back from its topic.

use std::borrow::Cow;
use std::ops::Deref;

use crate::kafka::LogItem;
use crate::output::{AnyDeadLetter, WrongKey};
use crate::pipeline::Pipeline;
use crate::progress::LetterId;
use crate::record::{FaultKind, FileId};
use crate::schema::SealedWith;

/// A dead letter from the topic, with its identity and whether it is open.
#[derive(Clone)]
pub struct Letter<'a> {
    content: AnyDeadLetter<'a>,
    /// As it is on the topic.
    pub json: &'a [u8],
    pub letter_id: LetterId,
    /// When it was sent to the topic, in milliseconds since 1970.
    pub sent: Option<i64>,
    /// It has not been replayed, dismissed or rewound, nor has its whole file been loaded since.
    pub is_open: bool,
    /// It has been unsealed, with one of `previous_protect_keys`.
    pub(super) has_previous_key: bool,
}

impl<'a> Letter<'a> {
    pub(super) fn parse(item: LogItem<'a>) -> Option<Self> {
        let json = item.value?;
        let content: AnyDeadLetter =
            serde_json::from_str(simdutf8::basic::from_utf8(json).ok()?).ok()?;
        let (file, offset) = parse_id(&content.id)?;
        let variant = match content.length {
            // A file can fail at one place for one reason after another, and with other content.
            0 => {
                let checksum = content.checksum.as_deref().unwrap_or_default();
                crc_fast::crc64_nvme([&content.message, checksum].concat().as_bytes())
            }
            length => length,
        };
        let letter_id = LetterId { file, offset, variant };
        Some(Self {
            content,
            json,
            letter_id,
            sent: item.timestamp,
            is_open: true,
            has_previous_key: false,
        })
    }

    /// This letter with its record in the clear. `json` stays as it is on the topic.
    pub fn unsealed(&self, pipeline: &Pipeline) -> Result<Cow<'_, Self>, WrongKey> {
        let mut letter = Cow::Borrowed(self);
        if self.record_sealed.is_some() {
            let (letter, key) = (letter.to_mut(), &pipeline.conversion.schema.protect_key);
            letter.has_previous_key =
                letter.content.unseal(key.as_deref())? == SealedWith::PreviousKey;
        }
        Ok(letter)
    }

    /// Nothing for a kind that a later release has added.
    pub(super) fn known_kind(&self) -> Option<FaultKind> {
        self.kind.parse().ok()
    }
}

impl<'a> Deref for Letter<'a> {
    type Target = AnyDeadLetter<'a>;

    fn deref(&self) -> &Self::Target {
        &self.content
    }
}

/// The file and the offset in a dead letter's id.
pub(super) fn parse_id(id: &str) -> Option<(FileId, u64)> {
    let (file, offset) = id.split_once(':')?;
    Some((file.parse().ok()?, offset.parse().ok()?))
}
