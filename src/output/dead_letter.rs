//! The dead letter: a record's bytes, its place and the reason. This is a stored format.

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::record::{
    Batch, DeadLetterMessage, Destination, Fault, FaultKind, Message, Origin, RecordLocation, Span,
    is_default,
};
use crate::schema::{ProtectKey, SealedWith};

/// The first byte of a sealed record says whether the rest is text.
const TEXT: u8 = b't';
const BYTES: u8 = b'b';

/// The layout that a replay needs besides the record. It is opaque here.
pub type ReplayContext = Box<RawValue>;

/// A letter that this release has written.
pub type DeadLetter<'a> = StoredLetter<'a, FaultKind>;
/// A letter of any release, with its kinds as text.
pub type AnyDeadLetter<'a> = StoredLetter<'a, Arc<str>>;

/// The JSON value of a dead letter. A later release may add kinds and fields. A letter of a new
/// kind has a `length` of 0 if it is about a whole file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredLetter<'a, Kind: Clone> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub pipeline: Cow<'a, str>,
    #[serde(borrow)]
    pub node: Cow<'a, str>,
    #[serde(borrow)]
    pub path: Cow<'a, str>,
    pub line: u64,
    pub offset: u64,
    pub length: u64,
    /// For a whole file: that of the content which `accept` has judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    #[serde(borrow)]
    pub time: Cow<'a, str>,
    pub kind: Kind,
    pub column: Option<Arc<str>>,
    #[serde(borrow)]
    pub message: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_base64: Option<String>,
    /// In place of the two above, for a pipeline with protected columns: the base64 of what
    /// `ProtectKey::seal` makes of `TEXT` or `BYTES`, followed by the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_sealed: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// All of them, when there are several.
    #[serde(default = "Cow::default", skip_serializing_if = "<[_]>::is_empty")]
    pub faults: Cow<'a, [Fault<Kind>]>,
    #[serde(borrow, default, skip_serializing_if = "Option::is_none")]
    pub context: Option<&'a RawValue>,
}

impl<Kind: Clone> StoredLetter<'_, Kind> {
    /// The message and the place of each fault. The one that decided the letter comes first.
    pub fn reasons(&self) -> impl Iterator<Item = (&str, Option<Span>)> {
        let others = self.faults.iter().skip(1).map(|fault| (&*fault.message, fault.span));
        std::iter::once((&*self.message, self.span)).chain(others)
    }

    /// Puts the record of a sealed letter in the clear.
    pub fn unseal(&mut self, key: Option<&ProtectKey>) -> Result<SealedWith, WrongKey> {
        let sealed = self.record_sealed.take().unwrap_or_default();
        let sealed = BASE64_STANDARD.decode(sealed).unwrap_or_default();
        let wrong_key = || WrongKey(self.id.to_string());
        let (content, sealed_with) =
            key.and_then(|key| key.open(&self.id, &sealed)).ok_or_else(wrong_key)?;
        match &content[..] {
            [TEXT, text @ ..] => {
                self.record = Some(String::from_utf8_lossy(text).into_owned().into())
            }
            [BYTES, bytes @ ..] => self.record_base64 = Some(BASE64_STANDARD.encode(bytes)),
            _ => return Err(wrong_key()),
        }
        Ok(sealed_with)
    }
}

/// The error for a sealed letter that none of the pipeline's keys opens.
#[derive(Debug, thiserror::Error)]
#[error(
    "the dead letter {0} was not sealed with this pipeline's protect_key; set the right key, add \
     the earlier one to previous_protect_keys, or dismiss the dead letter if that key is lost"
)]
pub struct WrongKey(String);

/// A record, or a whole file, that is not published.
#[derive(Debug, Clone, Copy)]
pub struct BadRecord<'a> {
    pub location: RecordLocation,
    /// In the file. It is more than `raw` holds if the record was too large to keep.
    pub length: u64,
    /// That of a whole file which `accept` has judged.
    pub checksum: Option<u64>,
    pub raw: &'a [u8],
    /// Nothing if `raw` does not decode.
    pub text: Option<&'a str>,
    /// At least one.
    pub faults: &'a [Fault],
}

/// An encoder for the dead letters of one file.
#[derive(Debug)]
pub struct DeadLetterWriter {
    pub origin: Arc<Origin>,
    pub context: Option<ReplayContext>,
    /// What the dead-letter topic accepts.
    pub max_bytes: usize,
    /// With a key, records are sealed.
    pub key: Option<Arc<ProtectKey>>,
}

impl DeadLetterWriter {
    /// Room for Kafka headers, apart from the message that one of them repeats.
    const HEADER_BYTES: usize = 160;

    pub fn add(&self, bad: BadRecord, batch: &mut Batch) {
        let Origin { pipeline, node, file, path } = &*self.origin;
        let mut id = String::new();
        file.write_record_id(bad.location.offset, &mut id);
        let mut fault = bad.faults[0].clone();
        let mut letter = DeadLetter {
            id: id.into(),
            pipeline: Cow::Borrowed(pipeline),
            node: Cow::Borrowed(node),
            path: Cow::Borrowed(path),
            line: bad.location.line,
            offset: bad.location.offset,
            length: bad.length,
            checksum: bad.checksum.map(|checksum| format!("{checksum:016x}")),
            time: Cow::Borrowed(&batch.time),
            kind: fault.kind,
            column: fault.column.clone(),
            message: Cow::Borrowed(&bad.faults[0].message),
            span: fault.span,
            record: None,
            record_base64: None,
            record_sealed: None,
            truncated: false,
            faults: Cow::Borrowed(if bad.faults.len() > 1 { bad.faults } else { &[] }),
            context: self.context.as_deref(),
        };
        let start = batch.bytes.len();
        batch.bytes.extend_from_slice(letter.id.as_bytes());
        let key = Span::new(start, batch.bytes.len());
        let whole = bad.text.map_or(bad.raw.len(), str::len);
        let mut kept = whole.min(self.max_bytes);
        loop {
            let text = bad.text.map(|text| &text[..text.floor_char_boundary(kept)]);
            match (&self.key, text) {
                (None, Some(text)) => letter.record = Some(text.into()),
                (None, None) => {
                    letter.record_base64 = Some(BASE64_STANDARD.encode(&bad.raw[..kept]))
                }
                (Some(key), _) => {
                    let content = match text {
                        Some(text) => [&[TEXT], text.as_bytes()].concat(),
                        None => [&[BYTES], &bad.raw[..kept]].concat(),
                    };
                    letter.record_sealed =
                        Some(BASE64_STANDARD.encode(key.seal(&letter.id, content)));
                }
            }
            letter.truncated |= kept < whole || bad.length > bad.raw.len() as u64;
            batch.bytes.truncate(key.range().end);
            serde_json::to_writer(&mut batch.bytes, &letter).expect("a vector takes any bytes");
            let size = batch.bytes.len() - start
                + Self::HEADER_BYTES
                + pipeline.len()
                + fault.message.len();
            if size <= self.max_bytes
                || !shrink(&mut letter, &mut kept, size - self.max_bytes, &mut fault)
            {
                break;
            }
        }
        batch.truncated |= letter.truncated;
        let value = Span::new(key.range().end, batch.bytes.len());
        let message = Message::new(Destination::DeadLetters, Some(key), value, bad.location);
        let other_faults = bad.faults[1..].to_vec();
        batch.dead_letters.push(DeadLetterMessage { message, fault, other_faults });
    }
}

/// Gives up the least useful part that is left. Returns false if there is none.
fn shrink(letter: &mut DeadLetter, kept: &mut usize, excess: usize, header: &mut Fault) -> bool {
    const SHORTEST_TEXT: usize = 60;
    let shorten = |text: &str| text[..text.floor_char_boundary(SHORTEST_TEXT)].to_owned();
    if !letter.faults.is_empty() {
        letter.faults = Cow::Borrowed(&[]);
    } else if *kept > 0 && letter.context.is_none_or(|context| context.get().len() < *kept) {
        // Escapes make a record longer than it is, so the excess can overstate what has to go.
        *kept = kept.saturating_sub(excess).max(*kept / 2);
    } else if letter.context.take().is_some() {
        letter.truncated = true;
    } else if letter.message.len() > SHORTEST_TEXT {
        header.message = shorten(&letter.message);
        letter.message = header.message.clone().into();
        letter.column = letter.column.as_deref().map(|column| shorten(column).into());
    } else if letter.path.len() > SHORTEST_TEXT {
        let start = letter.path.ceil_char_boundary(letter.path.len() - SHORTEST_TEXT);
        letter.path = letter.path[start..].to_owned().into();
    } else {
        return false;
    }
    true
}
