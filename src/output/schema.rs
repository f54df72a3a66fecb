//! The fields of a pipeline's messages, as a schema or a warehouse sees them.

use std::collections::BTreeMap;

use foldhash::HashSet;
use heck::ToUpperCamelCase;

use crate::record::MetadataField;
use crate::schema::{Column, Type};

/// The field of a typed message that holds the columns which `columns` lacks.
pub const EXTRA: &str = "_extra";
/// The field that holds the text of invalid values under `on_error = "permissive"`.
pub const RESCUED: &str = "_rescued";

/// The list of fields in each message.
#[derive(Debug, Clone)]
pub struct OutputSchema {
    pub columns: Vec<OutputField>,
    /// Without it, other columns stand beside the declared ones.
    pub extra: Option<OutputField>,
    pub metadata: Vec<OutputField>,
    pub rescued: Option<OutputField>,
}

/// One field of a message.
#[derive(Debug, Clone)]
pub struct OutputField {
    /// As the settings spell it. An encoding may have to change it.
    pub name: String,
    pub kind: FieldKind,
    pub nullable: bool,
    /// For a time or a timestamp in Avro, if the settings or the registry have decided it.
    pub time_unit: Option<TimeUnit>,
}

/// All that an encoder needs to know about a field.
#[derive(Debug, Clone, Copy)]
pub struct FieldType {
    pub kind: FieldKind,
    pub nullable: bool,
    pub time_unit: TimeUnit,
}

impl FieldType {
    /// The type of the values in `_extra` and `_rescued`.
    pub const TEXT: Self =
        Self { kind: FieldKind::String, nullable: true, time_unit: TimeUnit::Milliseconds };
}

impl OutputField {
    pub(super) fn field_type(&self) -> FieldType {
        // Kafka Connect's types count milliseconds, and its sinks misread a finer unit.
        let time_unit = self.time_unit.unwrap_or(TimeUnit::Milliseconds);
        FieldType { kind: self.kind, nullable: self.nullable, time_unit }
    }
}

/// The type of a field, in terms that all outputs share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldKind {
    String,
    Integer,
    Number,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Boolean,
    Date,
    Time,
    Instant,
    /// A date and a time, in no zone.
    LocalTimestamp,
    Json,
    /// From names to text or null: `_extra` and `_rescued`.
    Map,
}

impl OutputSchema {
    /// In the order of a message.
    pub fn fields(&self) -> impl Iterator<Item = &OutputField> {
        self.columns.iter().chain(&self.extra).chain(&self.metadata).chain(&self.rescued)
    }

    /// The fields' names in the letters, digits and underscores that Avro allows.
    pub fn plain_names(&self) -> Vec<String> {
        self.distinct_names(plain_name)
    }

    /// The times and timestamps whose unit is not decided, each with its plain name.
    pub fn without_time_unit(&self) -> Vec<(&OutputField, String)> {
        let named = self.fields().zip(self.plain_names());
        named.filter(|(field, _)| field.kind.has_clock() && field.time_unit.is_none()).collect()
    }

    /// The fields' names as `respell` has them, numbered where they would differ in case alone or
    /// not at all. A name that needs no respelling has the first claim.
    pub fn distinct_names(&self, respell: impl Fn(&str) -> String) -> Vec<String> {
        let given: Vec<&str> = self.fields().map(|field| field.name.as_str()).collect();
        let mut names: Vec<String> = given.iter().map(|name| respell(name)).collect();
        let mut order: Vec<usize> = (0..names.len()).collect();
        order.sort_by_key(|&index| names[index] != given[index]);
        let mut taken = HashSet::default();
        order.retain(|&index| !taken.insert(names[index].to_lowercase()));
        for index in order {
            let mut numbered = (2..).map(|number| format!("{}_{number}", names[index]));
            let free = numbered.find(|name| taken.insert(name.to_lowercase()));
            names[index] = free.expect("numbers do not run out");
        }
        names
    }
}

/// The same replacements as BigQuery's sink makes under `sanitizeFieldNames`.
pub fn plain_name(name: &str) -> String {
    let needs_prefix = name.chars().next().is_none_or(|first| first.is_ascii_digit());
    let plain =
        name.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
    needs_prefix.then_some('_').into_iter().chain(plain).collect()
}

/// The capital keeps it from being the name of one of Avro's own types.
pub fn record_name(topic: &str) -> String {
    plain_name(&topic.to_upper_camel_case())
}

impl FieldKind {
    pub(super) fn has_clock(self) -> bool {
        matches!(self, Self::Time | Self::Instant | Self::LocalTimestamp)
    }

    pub(super) fn of_column(column: &Column) -> Self {
        match (column.kind.unwrap_or(Type::String), column.precision.zip(column.scale)) {
            (Type::String, _) => Self::String,
            (Type::Decimal, Some((precision, scale))) => Self::Decimal { precision, scale },
            // An inferred integer also takes fractions.
            (Type::Integer, _) if !column.inferred => Self::Integer,
            (Type::Integer | Type::Number | Type::Decimal, _) => Self::Number,
            (Type::Boolean, _) => Self::Boolean,
            (Type::Date, _) => Self::Date,
            (Type::Time, _) => Self::Time,
            (Type::Timestamp, _) if column.lacks_zone() => Self::LocalTimestamp,
            (Type::Timestamp, _) => Self::Instant,
            (Type::Json, _) => Self::Json,
        }
    }

    pub(super) fn of(source: MetadataField) -> Self {
        match source {
            MetadataField::Path
            | MetadataField::FileName
            | MetadataField::Id
            | MetadataField::Node => Self::String,
            MetadataField::Line | MetadataField::Offset => Self::Integer,
            MetadataField::IngestedAt => Self::Instant,
        }
    }
}

/// A map from the names of time and timestamp fields to their units in the registry.
pub type TimeUnits = BTreeMap<String, TimeUnit>;

/// The unit in which an output counts time, in digits after the seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeUnit {
    Milliseconds = 3,
    Microseconds = 6,
}

impl TimeUnit {
    /// For a column's `precision`.
    pub fn of_digits(digits: u32) -> Option<Self> {
        [Self::Milliseconds, Self::Microseconds].into_iter().find(|own| *own as u32 == digits)
    }
}
