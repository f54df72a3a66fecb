//! What can be wrong with a record or a file.

use std::ops::{AddAssign, Index, IndexMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, EnumString, IntoStaticStr, VariantArray};

use super::Span;
use crate::text::quote;

/// The class of a fault. The names are stored in dead letters, and are labels of metrics.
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
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    RejectedFile,
}

impl FaultKind {
    /// Whether the fault is about a whole file, so that its dead letter holds no record.
    pub fn is_of_file(self) -> bool {
        matches!(self, Self::UnreadableFile | Self::RejectedFile)
    }
}

/// One thing that is wrong with a record. A fault that is read back has its kind as text, since a
/// later release may have written it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault<Kind = FaultKind> {
    pub kind: Kind,
    pub column: Option<Arc<str>>,
    /// `columns` names the column. Any other name comes from the file, and may be a record's data.
    #[serde(skip)]
    pub is_declared: bool,
    /// It may quote the record, so it must stay out of the log.
    pub message: String,
    /// Where the offending field is in the record's text, if it stands there as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<Span>,
    /// The part of the message that quotes the record.
    #[serde(skip)]
    quoted: Option<Span>,
}

/// The words for a fault. A value from a file gets into them only through `quoting`, so that it can
/// be taken out again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reason {
    text: String,
    quoted: Option<Span>,
}

impl Reason {
    pub fn quoting(before: &str, value: &str, after: &str) -> Self {
        let value = quote(value);
        let quoted = Some(Span::new(before.len(), before.len() + value.len()));
        Self { text: [before, &value, after].concat(), quoted }
    }
}

impl<T: Into<String>> From<T> for Reason {
    fn from(text: T) -> Self {
        Self { text: text.into(), quoted: None }
    }
}

impl Fault {
    pub fn new(kind: FaultKind, reason: impl Into<Reason>) -> Self {
        let Reason { text: message, quoted } = reason.into();
        Self { kind, column: None, is_declared: false, message, span: None, quoted }
    }

    pub fn in_column(kind: FaultKind, column: &Arc<str>, reason: impl Into<Reason>) -> Self {
        let Reason { text, quoted } = reason.into();
        let message = [column, ": ", &text].concat();
        let shift = message.len() - text.len();
        let quoted = quoted.map(Span::range).map(|at| Span::new(at.start + shift, at.end + shift));
        Self { column: Some(column.clone()), quoted, ..Self::new(kind, message) }
    }

    /// Takes the record's value out of the message.
    pub fn hide_value(&mut self) {
        if let Some(quoted) = self.quoted.take() {
            self.message.replace_range(quoted.range(), "[hidden]");
        }
    }
}

/// Such as `type_mismatch in quantity`. Unlike the message, this holds nothing from the file.
pub fn fault_label(kind: FaultKind, column: &Option<Arc<str>>, is_declared: bool) -> String {
    match column.as_ref().filter(|_| is_declared) {
        Some(column) => format!("{kind} in {column}"),
        None => kind.to_string(),
    }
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
