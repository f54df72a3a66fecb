//! The reader's settings.

use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use super::shaping::{HeaderSource, Shaping};
use crate::format::{Format, FormatType, Layout, Shape, Unpacking};
use crate::output::{AvroDecoder, Output, OutputSchema, OutputType, PolicyEffects};
use crate::record::{FaultKind, MetadataField, Origin};
use crate::schema::{Column, ExtraColumns, Protection, Schema, match_names};

/// A little under 1 MiB.
pub(super) const DEFAULT_MESSAGE_BYTES: usize = 1_043_186;

/// All of a pipeline's settings for turning bytes into messages.
#[derive(Debug, Clone)]
pub struct ConversionSettings {
    pub format_type: Option<FormatType>,
    pub format: Format,
    pub unpacking: Arc<Unpacking>,
    pub schema: Schema,
    pub output: Output,
    pub on_error: ErrorPolicy,
    pub on_violation: ErrorPolicy,
    /// Its named groups become columns.
    pub path_pattern: Option<Regex>,
    pub shaping: Shaping,
    /// `topic`, and then those of `routes`.
    pub topics: Vec<DataTopic>,
    pub limits: SizeLimits,
}

impl Default for ConversionSettings {
    fn default() -> Self {
        Self {
            format_type: None,
            format: Format::default(),
            unpacking: Arc::default(),
            schema: Schema::default(),
            output: Output::default(),
            on_error: ErrorPolicy::default(),
            on_violation: ErrorPolicy::default(),
            path_pattern: None,
            shaping: Shaping::default(),
            topics: vec![DataTopic::assumed("".into())],
            limits: SizeLimits::default(),
        }
    }
}

impl ConversionSettings {
    pub fn policy_for(&self, fault: FaultKind) -> ErrorPolicy {
        if fault == FaultKind::RuleViolation { self.on_violation } else { self.on_error }
    }

    /// Whether each record is one line of text, with no columns in it.
    pub fn is_plain_text(&self, layout: &Layout) -> bool {
        layout.shape == Shape::Lines && self.format.pattern.is_none() && !self.types_lines(layout)
    }

    /// Whether a file of lines is split into values that have their own types.
    fn types_lines(&self, layout: &Layout) -> bool {
        let has_objects = self.format.detects_json && layout.container.is_some();
        layout.shape == Shape::Lines && (self.format.preset.is_some() || has_objects)
    }

    /// Whether the undeclared columns of a file with this layout get types.
    pub fn infers(&self, layout: &Layout) -> bool {
        let has_types = layout.is_json() && layout.shape != Shape::Xml;
        self.schema.infer.unwrap_or(!has_types && !self.types_lines(layout))
            && !self.is_plain_text(layout)
    }

    /// Whether a group of `path_pattern` has one of the column's names.
    pub fn is_from_path(&self, column: &Column) -> bool {
        let groups =
            Vec::from_iter(self.path_pattern.iter().flat_map(Regex::capture_names).flatten());
        match_names(column.names_in_file(), &groups).iter().any(Option::is_some)
    }

    /// Whether a message's key depends on `protect_key`.
    pub fn hashes_key(&self) -> bool {
        let mut columns = self.output.key.iter().filter_map(|name| self.schema.position(name));
        columns.any(|index| self.schema.columns[index].protect == Some(Protection::Hash))
    }

    /// Whether a key's last record on the topic stands for its present value.
    pub fn has_latest_values(&self, topic: &DataTopic) -> bool {
        topic.requires_key || self.shaping.tombstone_when.is_some()
    }

    /// Whether good records need their line number, which is not free to count.
    pub fn shows_lines(&self) -> bool {
        let in_headers = HeaderSource::Metadata(MetadataField::Line);
        self.output.headers
            || self.output.fields.iter().any(|(_, source)| *source == MetadataField::Line)
            || self.shaping.headers.iter().any(|(_, source)| *source == in_headers)
    }

    /// The most that headers add to a message, apart from the values that its batch holds.
    pub fn header_bytes(&self, origin: &Origin) -> usize {
        /// The names and the short values of `output.headers = true`.
        const METADATA_BYTES: usize = 200;
        match self.output.headers {
            true => METADATA_BYTES + 2 * origin.path.len() + origin.node.len(),
            false => self.shaping.headers.iter().map(|(name, _)| name.len()).sum(),
        }
    }

    /// Leaves out all that decides what a message looks like, and where it goes.
    pub fn forget_messages(&mut self) {
        (self.output, self.shaping) = Default::default();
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

/// What a topic for records accepts.
#[derive(Debug, Clone)]
pub struct DataTopic {
    pub name: Arc<str>,
    /// The limit for a message's key, value and headers together.
    pub max_bytes: usize,
    /// It refuses a message without a key.
    pub requires_key: bool,
    pub times: TimeLimits,
    /// The Avro schema's id in the topic's subject. It stays 0 where nothing is published.
    pub schema_id: u32,
}

impl DataTopic {
    /// What holds until the topic's own settings are known. Its retention could be anything.
    pub fn assumed(name: Arc<str>) -> Self {
        let times =
            TimeLimits { max_ahead: Some(Duration::from_secs(3600)), ..TimeLimits::default() };
        Self { name, max_bytes: DEFAULT_MESSAGE_BYTES, requires_key: false, times, schema_id: 0 }
    }
}

/// How far from the present a topic lets a message's time be.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimeLimits {
    /// It deletes a message of this age.
    pub retention: Option<Duration>,
    /// It refuses an older message.
    pub max_age: Option<Duration>,
    pub max_ahead: Option<Duration>,
}

/// The sizes that the other topics and the network allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SizeLimits {
    pub dead_letter_bytes: usize,
    /// A file's position holds its layout, header and all.
    pub position_bytes: usize,
    /// The most bytes of a file in one batch, unless a single record is larger.
    pub block_bytes: usize,
}

impl Default for SizeLimits {
    /// These hold until the limits of the topics are known.
    fn default() -> Self {
        Self {
            dead_letter_bytes: DEFAULT_MESSAGE_BYTES,
            position_bytes: DEFAULT_MESSAGE_BYTES,
            block_bytes: 512 << 10,
        }
    }
}
