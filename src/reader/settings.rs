//! The reader's settings.

use regex::Regex;
use serde::Deserialize;

use crate::format::{Format, FormatType, Layout, Shape};
use crate::output::{AvroDecoder, Output, OutputSchema, OutputType, PolicyEffects};
use crate::record::FaultKind;
use crate::schema::{Column, ExtraColumns, Schema};

/// A little under 1 MiB.
pub(super) const DEFAULT_MESSAGE_BYTES: usize = 1_043_186;

/// All of a pipeline's settings for turning bytes into messages.
#[derive(Debug, Clone, Default)]
pub struct ConversionSettings {
    pub format_type: Option<FormatType>,
    pub format: Format,
    pub schema: Schema,
    pub output: Output,
    pub on_error: ErrorPolicy,
    pub on_violation: ErrorPolicy,
    /// Its named groups become columns.
    pub path_pattern: Option<Regex>,
    pub limits: SizeLimits,
}

impl ConversionSettings {
    pub fn policy_for(&self, fault: FaultKind) -> ErrorPolicy {
        if fault == FaultKind::RuleViolation { self.on_violation } else { self.on_error }
    }

    /// Whether each record is one line of text, with no columns in it.
    pub fn is_plain_text(&self, layout: &Layout) -> bool {
        layout.shape == Shape::Lines && self.format.pattern.is_none()
    }

    /// Whether the undeclared columns of a file with this layout get types.
    pub fn infers(&self, layout: &Layout) -> bool {
        self.schema.infer.unwrap_or(!layout.is_json()) && !self.is_plain_text(layout)
    }

    /// A decoder to show messages to people, unless the messages are text already.
    pub fn decoder(&self) -> Option<AvroDecoder> {
        (self.output.kind == OutputType::Avro).then(|| AvroDecoder::new(&self.table(&[])))
    }

    /// The fields of a message. A typed one has the `undeclared` columns in its `_extra`.
    pub fn table(&self, undeclared: &[Column]) -> OutputSchema {
        let keeps_extras = self.schema.extra_columns == ExtraColumns::Keep;
        let policies = [self.on_error, self.on_violation];
        let effects = PolicyEffects {
            extra_columns: keeps_extras || self.path_pattern.is_some(),
            rescued_text: policies.contains(&ErrorPolicy::Permissive),
            null_when_required: policies.iter().any(|policy| policy.publishes()),
        };
        let declared = self.schema.columns.iter().map(|column| &**column);
        let others = undeclared.iter().filter(|_| !self.output.kind.is_typed());
        self.output.schema(declared.chain(others), effects)
    }
}

/// The action taken for a bad record. If several apply, the last in this list wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorPolicy {
    Warn,
    Permissive,
    Drop,
    #[default]
    DeadLetter,
    Fail,
}

impl ErrorPolicy {
    /// Whether the record reaches the data topic all the same.
    pub fn publishes(self) -> bool {
        self <= Self::Permissive
    }

    /// This policy, as it applies to a record of which nothing can be published.
    pub fn without_publishing(self) -> Self {
        if self.publishes() { Self::DeadLetter } else { self }
    }
}

/// The sizes that the topics and the network allow. A message's bytes are its key, value and headers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SizeLimits {
    pub record_bytes: usize,
    pub dead_letter_bytes: usize,
    /// A file's position holds its layout, header and all.
    pub position_bytes: usize,
    /// The most bytes of a file in one batch, unless a single record is larger.
    pub block_bytes: usize,
    /// The topic refuses a message without a key.
    pub requires_key: bool,
}

impl Default for SizeLimits {
    /// These hold until the limits of the topics are known.
    fn default() -> Self {
        Self {
            record_bytes: DEFAULT_MESSAGE_BYTES,
            dead_letter_bytes: DEFAULT_MESSAGE_BYTES,
            position_bytes: DEFAULT_MESSAGE_BYTES,
            block_bytes: 512 << 10,
            requires_key: false,
        }
    }
}
