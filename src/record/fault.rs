//! Why a record or a file was refused.

use std::borrow::Cow;
use std::ops::{AddAssign, Index, IndexMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumCount,
    EnumString,
    IntoStaticStr,
    VariantArray,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum FaultKind {
    FieldCount,
    BadQuoting,
    TypeMismatch,
    RuleViolation,
    InvalidJson,
    NotAnObject,
    InvalidEncoding,
    NoMatch,
    TooLarge,
    SplitRecord,
    UnreadableFile,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub column: Option<Arc<str>>,
    pub message: String,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, column: None, message: message.into() }
    }

    pub fn in_column(kind: FaultKind, column: &Arc<str>, reason: &str) -> Self {
        Self { kind, column: Some(column.clone()), message: [column, ": ", reason].concat() }
    }
}

/// Users' text as a message shows it: quoted, escaped and short.
pub fn quote(text: &str) -> String {
    const SHOWN_BYTES: usize = 80;
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    let ellipsis = if shown.len() < text.len() { "…" } else { "" };
    if is_plain_ascii(shown) && !shown.bytes().any(|byte| matches!(byte, b'"' | b'\\')) {
        return ["\"", shown, "\"", ellipsis].concat();
    }
    format!("{shown:?}{ellipsis}")
}

/// Users' text with the characters escaped that could steer a terminal or forge a line of a log.
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain_ascii(text) || !text.contains(steers_terminal) {
        return text.into();
    }
    text.chars()
        .map(|c| if steers_terminal(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// Has no early exit, so that the compiler turns it into vector instructions.
fn is_plain_ascii(text: &str) -> bool {
    text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'))
}

pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A count for each kind of fault.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KindCounts([u64; FaultKind::COUNT]);

impl KindCounts {
    pub fn iter(&self) -> impl Iterator<Item = (FaultKind, u64)> {
        FaultKind::VARIANTS.iter().copied().zip(self.0)
    }
}

impl Index<FaultKind> for KindCounts {
    type Output = u64;

    fn index(&self, kind: FaultKind) -> &u64 {
        &self.0[kind as usize]
    }
}

impl IndexMut<FaultKind> for KindCounts {
    fn index_mut(&mut self, kind: FaultKind) -> &mut u64 {
        &mut self.0[kind as usize]
    }
}

impl AddAssign for KindCounts {
    fn add_assign(&mut self, other: Self) {
        other.iter().for_each(|(kind, count)| self[kind] += count);
    }
}
