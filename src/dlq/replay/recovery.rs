//! Gets back from a dead letter what the reader needs: the record's bytes and the file's layout.

use super::corrections::RecordContent;
use crate::dlq::Letter;
use crate::format::{FormatType, Layout, Shape, encode};
use crate::reader::ConversionSettings;
use crate::record::{Fault, FaultKind};

/// The record that a replay converts for a dead letter.
pub enum RecoveredRecord {
    /// Text as it was decoded when the letter was made, which may have been wrongly.
    Stored(String),
    Corrected(String),
    Bytes(Vec<u8>),
}

impl RecoveredRecord {
    /// Fails for a letter whose record must not be published as it stands.
    pub fn of(
        letter: &Letter,
        kind: FaultKind,
        correction: Option<RecordContent>,
    ) -> Result<Self, Fault> {
        let keep_open = |advice: &str| Err(Fault::new(kind, advice));
        let stored = RecordContent::of(letter.record.as_deref(), letter.record_base64.as_deref());
        let is_chosen = correction.is_some();
        match (correction.filter(|content| Some(content) != stored.as_ref()), stored) {
            _ if kind.is_of_file() => keep_open(
                "this dead letter is for a whole file, and closes when that is loaded; fix the \
                 file, or use `tailsift files accept` if it was rejected",
            ),
            (Some(RecordContent::Text(text)), _) => Ok(Self::Corrected(text)),
            (Some(RecordContent::Bytes(bytes)), _) => Ok(Self::Bytes(bytes)),
            _ if letter.truncated => keep_open(
                "the dead letter holds only part of the record; give all of it with --from",
            ),
            _ if kind == FaultKind::SplitRecord && !is_chosen => keep_open(
                "the start of this line was already read as a record; to also publish the whole \
                 line, use --from",
            ),
            (None, Some(RecordContent::Text(text))) => Ok(Self::Stored(text)),
            (None, Some(RecordContent::Bytes(bytes))) => Ok(Self::Bytes(bytes)),
            (None, None) => keep_open("the dead letter holds no record; give one with --from"),
        }
    }

    /// The bytes that the file had, or would have with the correction in it.
    pub fn into_bytes(self, then: &Layout, now: &Layout) -> Result<Vec<u8>, Fault> {
        let (text, encoding) = match self {
            Self::Bytes(bytes) => return Ok(bytes),
            Self::Stored(text) => (text, then.encoding),
            Self::Corrected(text) => (text, now.encoding),
        };
        encode(&then.record_from_letter(text)?, encoding).ok_or_else(|| {
            let reason = format!("the record has a character that is not in {}", encoding.name());
            Fault::new(FaultKind::InvalidEncoding, reason)
        })
    }
}

/// The layout that the file would get under today's settings, as far as `then` can tell.
pub fn layout_now(then: &Layout, conversion: &ConversionSettings) -> Result<Layout, &'static str> {
    const UNKNOWN_HEADER: &str =
        "the file was read without a header, but now needs one; use `tailsift files rewind`";
    let ConversionSettings { format, schema, .. } = conversion;
    let container = format.container.and_then(|setting| setting.container().or(then.container));
    let container = container.filter(|_| !then.is_converted());
    let mut now = Layout { container, ..then.clone() }.under(format);
    now.shape = match (conversion.format_type, now.shape) {
        (_, shape) if then.is_converted() => shape,
        (None, _) if container.is_some() => Shape::Lines,
        (None, shape) | (Some(FormatType::Csv), shape @ Shape::Csv(_)) => shape,
        (Some(kind), _) => kind.shape().ok_or(UNKNOWN_HEADER)?,
    };
    if let (Some(old), Some(table)) = (then.table(), now.shape.table_mut()) {
        table.header.take_if(|_| format.header == Some(false));
        if table.header.is_none() && format.header == Some(true) {
            return Err(UNKNOWN_HEADER);
        }
        if table.header.is_none() && table.dialect != old.dialect && !schema.columns.is_empty() {
            table.width = schema.columns.len();
        }
    }
    Ok(now)
}
