//! The `output` table of a pipeline, and the schema that follows from it.

use super::schema::{EXTRA, FieldKind, OutputField, OutputSchema, RESCUED, TimeUnit, TimeUnits};
use super::{OutputType, Registry};
use crate::record::MetadataField;
use crate::schema::Column;

/// A pipeline's settings for what it publishes.
#[derive(Debug, Clone, Default)]
pub struct Output {
    pub kind: OutputType,
    /// Added to every record, each under its name.
    pub fields: Vec<(String, MetadataField)>,
    /// All metadata goes into headers.
    pub headers: bool,
    /// The columns of the message key.
    pub key: Vec<String>,
    pub registry: Option<Registry>,
    pub registered_time_units: TimeUnits,
}

/// The ways in which a pipeline's settings change the fields of a message.
#[derive(Debug, Clone, Copy, Default)]
pub struct PolicyEffects {
    pub extra_columns: bool,
    pub rescued_text: bool,
    pub null_when_required: bool,
}

impl Output {
    /// The fields of a message that has these columns.
    pub fn schema<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a Column>,
        effects: PolicyEffects,
    ) -> OutputSchema {
        let is_typed = self.kind.is_typed();
        let field = |name: &str, kind, nullable| OutputField {
            name: name.into(),
            kind,
            nullable,
            time_unit: None,
        };
        let columns = columns.into_iter().filter_map(Column::as_published).map(|column| {
            let nullable = !column.rules.required || effects.null_when_required;
            let kind = FieldKind::of_column(&column);
            let digits = column.precision.filter(|_| kind.has_clock());
            let time_unit = digits.and_then(TimeUnit::of_digits);
            OutputField { time_unit, ..field(&column.name, kind, nullable) }
        });
        let extra =
            (is_typed && effects.extra_columns).then(|| field(EXTRA, FieldKind::Map, false));
        // Nullable, so that adding one is a compatible change.
        let metadata =
            self.fields.iter().map(|(name, source)| field(name, FieldKind::of(*source), true));
        let rescued = effects.rescued_text.then(|| field(RESCUED, FieldKind::Map, !is_typed));
        let mut schema = OutputSchema {
            columns: columns.collect(),
            extra,
            metadata: metadata.collect(),
            rescued,
        };
        for field in schema.columns.iter_mut().chain(&mut schema.metadata) {
            let registered = self.registered_time_units.get(&field.name);
            field.time_unit = field.time_unit.or(registered.copied());
        }
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_names_are_legal_and_distinct_and_leave_legal_ones_alone() {
        let columns = ["a b", "a_b", "a_b_2", "A_B", "1st", "", "größe", " extra"]
            .map(|name| Column::named(name, None));
        let output = Output { kind: OutputType::Avro, ..Output::default() };
        let effects = PolicyEffects { extra_columns: true, ..PolicyEffects::default() };
        assert_eq!(
            output.schema(&columns, effects).plain_names(),
            ["a_b_4", "a_b", "a_b_2", "A_B_3", "_1st", "_", "gr__e", "_extra_2", "_extra"]
        );
    }
}
