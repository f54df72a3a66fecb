//! The fields of a pipeline's messages, as a schema or a warehouse sees them.

use foldhash::HashSet;
use heck::ToUpperCamelCase;

use super::{Output, Resolution};
use crate::record::MetadataField;
use crate::schema::{Column, Type};

/// The field of a typed message that holds the columns which `columns` lacks.
pub const EXTRA: &str = "_extra";
/// The field that holds the text of unfit values under `on_error = "permissive"`.
pub const RESCUED: &str = "_rescued";

#[derive(Debug, Clone)]
pub struct OutputSchema {
    pub columns: Vec<TableField>,
    /// Without it, other columns stand beside the declared ones.
    pub extra: Option<TableField>,
    pub facts: Vec<TableField>,
    pub rescued: Option<TableField>,
}

#[derive(Debug, Clone)]
pub struct TableField {
    /// As the settings spell it. An encoding may have to change it.
    pub name: String,
    pub kind: Kind,
    pub nullable: bool,
    /// For a time or a timestamp in Avro, if the settings or the registry have decided it.
    pub resolution: Option<Resolution>,
}

/// All that an encoder needs to know about a field.
#[derive(Debug, Clone, Copy)]
pub struct Form {
    pub kind: Kind,
    pub nullable: bool,
    pub resolution: Resolution,
}

impl Form {
    /// Of the values in `_extra` and `_rescued`.
    pub const TEXT: Self =
        Self { kind: Kind::String, nullable: true, resolution: Resolution::Milliseconds };
}

impl TableField {
    pub(super) fn form(&self) -> Form {
        // Kafka Connect's types count milliseconds, and its sinks misread a finer unit.
        let resolution = self.resolution.unwrap_or(Resolution::Milliseconds);
        Form { kind: self.kind, nullable: self.nullable, resolution }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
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

/// What a pipeline's policies let into a message.
#[derive(Debug, Clone, Copy, Default)]
pub struct PolicyEffects {
    pub extra_columns: bool,
    pub rescued_text: bool,
    pub null_when_required: bool,
}

impl OutputSchema {
    pub fn new<'a>(
        columns: impl IntoIterator<Item = &'a Column>,
        output: &Output,
        leeway: PolicyEffects,
    ) -> Self {
        let is_typed = output.kind.is_typed();
        let field = |name: &str, kind, nullable| TableField {
            name: name.into(),
            kind,
            nullable,
            resolution: None,
        };
        let columns = columns.into_iter().map(|column| {
            let nullable = !column.rules.required || leeway.null_when_required;
            let kind = Kind::of_column(column);
            let digits = column.precision.filter(|_| kind.has_clock());
            let resolution = digits.and_then(Resolution::of_digits);
            TableField { resolution, ..field(&column.name, kind, nullable) }
        });
        let extra = (is_typed && leeway.extra_columns).then(|| field(EXTRA, Kind::Map, false));
        // Nullable, so that adding one is a compatible change.
        let facts = output.fields.iter().map(|(name, fact)| field(name, Kind::of(*fact), true));
        let rescued = leeway.rescued_text.then(|| field(RESCUED, Kind::Map, !is_typed));
        let mut table = Self { columns: columns.collect(), extra, facts: facts.collect(), rescued };
        for field in table.columns.iter_mut().chain(&mut table.facts) {
            let registered = output.registered_resolutions.get(&field.name);
            field.resolution = field.resolution.or(registered.copied());
        }
        table
    }

    /// In the order of a message.
    pub fn fields(&self) -> impl Iterator<Item = &TableField> {
        self.columns.iter().chain(&self.extra).chain(&self.facts).chain(&self.rescued)
    }

    /// The fields' names in the letters, digits and underscores that Avro allows.
    pub fn plain_names(&self) -> Vec<String> {
        self.distinct_names(plain_name)
    }

    /// The times and timestamps whose unit is not decided, each with its plain name.
    pub fn without_resolution(&self) -> Vec<(&TableField, String)> {
        let named = self.fields().zip(self.plain_names());
        named.filter(|(field, _)| field.kind.has_clock() && field.resolution.is_none()).collect()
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

impl Kind {
    fn has_clock(self) -> bool {
        matches!(self, Self::Time | Self::Instant | Self::LocalTimestamp)
    }

    fn of_column(column: &Column) -> Self {
        match (column.kind.unwrap_or(Type::String), column.precision.zip(column.scale)) {
            (Type::String, _) => Self::String,
            (Type::Decimal, Some((precision, scale))) => Self::Decimal { precision, scale },
            // An inferred integer also takes fractions.
            (Type::Integer, _) if !column.inferred => Self::Integer,
            (Type::Integer | Type::Number | Type::Decimal, _) => Self::Number,
            (Type::Boolean, _) => Self::Boolean,
            (Type::Date, _) => Self::Date,
            (Type::Time, _) => Self::Time,
            (Type::Timestamp, _) if column.zone.is_absent(&column.format) => Self::LocalTimestamp,
            (Type::Timestamp, _) => Self::Instant,
            (Type::Json, _) => Self::Json,
        }
    }

    fn of(fact: MetadataField) -> Self {
        match fact {
            MetadataField::Path
            | MetadataField::FileName
            | MetadataField::Id
            | MetadataField::Node => Self::String,
            MetadataField::Line | MetadataField::Offset => Self::Integer,
            MetadataField::IngestedAt => Self::Instant,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::OutputType;

    #[test]
    fn plain_names_are_legal_and_distinct_and_leave_legal_ones_alone() {
        let columns = ["a b", "a_b", "a_b_2", "A_B", "1st", "", "größe", " extra"]
            .map(|name| Column::named(name, None));
        let output = Output { kind: OutputType::Avro, ..Output::default() };
        let leeway = PolicyEffects { extra_columns: true, ..PolicyEffects::default() };
        assert_eq!(
            OutputSchema::new(&columns, &output, leeway).plain_names(),
            ["a_b_4", "a_b", "a_b_2", "A_B_3", "_1st", "_", "gr__e", "_extra_2", "_extra"]
        );
    }
}
