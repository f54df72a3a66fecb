//! The part of a dead letter's record that shows its fault.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::DeadLetter;
use crate::record::Span;
use crate::text::{head, tail};

/// The part of a bad record that is shown: the faulty field, and the text around it.
#[derive(Debug, Clone, Serialize)]
pub struct Excerpt {
    pub before: String,
    /// Empty where the fault has no place in the record.
    pub field: String,
    pub after: String,
}

impl Excerpt {
    /// Each part keeps at most `bytes`.
    pub fn of(dead_letter: &[u8], field: Option<Span>, bytes: usize) -> Self {
        let record = record_of(dead_letter).unwrap_or_default();
        let field = field.map(Span::range).filter(|field| record.get(field.clone()).is_some());
        let field = field.unwrap_or(0..0);
        Self {
            before: tail(&record[..field.start], bytes),
            after: head(&record[field.end..], bytes),
            field: head(&record[field], bytes),
        }
    }
}

/// Bytes that do not decode are spelt out.
fn record_of(dead_letter: &[u8]) -> Option<String> {
    let letter: DeadLetter = serde_json::from_slice(dead_letter).ok()?;
    let Some(encoded) = letter.record_base64 else { return letter.record.map(String::from) };
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let chunks = bytes.utf8_chunks();
    Some(
        chunks
            .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
            .collect(),
    )
}
