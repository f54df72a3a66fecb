//! `CREATE TABLE` statements, with the names and the types that the warehouses' sinks write to.

use super::OutputType;
use crate::output::schema::{FieldKind, OutputField, OutputSchema, plain_name};

/// A database that `schema` can write a `CREATE TABLE` statement for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Warehouse {
    Snowflake,
    BigQuery,
}

impl Warehouse {
    pub fn create_table(self, table: &OutputSchema, topic: &str, output: OutputType) -> String {
        let names = if self == Self::BigQuery || output == OutputType::Avro {
            table.plain_names()
        } else {
            table.distinct_names(|name| name.replace(char::is_control, "_"))
        };
        let column = |(field, name): (&OutputField, String)| {
            let kind = match self {
                Self::Snowflake => snowflake_type(field.kind, output),
                Self::BigQuery => bigquery_type(field.kind, output),
            };
            let constraint =
                if field.nullable || field.kind == FieldKind::Map { "" } else { " NOT NULL" };
            format!("  {} {kind}{constraint}", self.quote(&name))
        };
        let mut columns: Vec<String> = table.fields().zip(names).map(column).collect();
        let metadata = self.quote("record_metadata");
        if self == Self::Snowflake && !columns.iter().any(|line| line[2..].starts_with(&metadata)) {
            // The sink keeps each record's topic, partition, offset and key here.
            columns.push(format!("  {metadata} VARIANT"));
        }
        format!("CREATE TABLE {} (\n{}\n);", self.quote(&plain_name(topic)), columns.join(",\n"))
    }

    fn quote(self, name: &str) -> String {
        match self {
            // In capitals it is what the sink looks for, and what a query finds without quotes.
            Self::Snowflake => format!("\"{}\"", name.to_uppercase().replace('"', "\"\"")),
            // Its names are plain, so only keywords need the quotes.
            Self::BigQuery => format!("`{name}`"),
        }
    }
}

fn snowflake_type(kind: FieldKind, output: OutputType) -> String {
    match kind {
        FieldKind::Decimal { precision: precision @ ..=38, scale: scale @ ..=37 } => {
            return format!("NUMBER({precision}, {scale})");
        }
        FieldKind::Json if !output.is_typed() => "VARIANT",
        FieldKind::String | FieldKind::Json | FieldKind::Decimal { .. } => "VARCHAR",
        FieldKind::Integer => "NUMBER(38, 0)",
        FieldKind::Number => "DOUBLE",
        FieldKind::Boolean => "BOOLEAN",
        FieldKind::Date => "DATE",
        FieldKind::Time => "TIME",
        FieldKind::Instant => "TIMESTAMP_TZ",
        FieldKind::LocalTimestamp => "TIMESTAMP_NTZ",
        FieldKind::Map => "VARIANT",
    }
    .into()
}

fn bigquery_type(kind: FieldKind, output: OutputType) -> String {
    match kind {
        FieldKind::Decimal { precision, scale } => {
            return match (precision.saturating_sub(scale), scale) {
                (..=29, ..=9) => format!("NUMERIC({precision}, {scale})"),
                (..=38, ..=38) => format!("BIGNUMERIC({precision}, {scale})"),
                _ => "STRING".into(),
            };
        }
        FieldKind::Json | FieldKind::Map if !output.is_typed() => "JSON",
        FieldKind::String | FieldKind::Json => "STRING",
        FieldKind::Integer => "INT64",
        FieldKind::Number => "FLOAT64",
        FieldKind::Boolean => "BOOL",
        FieldKind::Date => "DATE",
        FieldKind::Time => "TIME",
        FieldKind::Instant => "TIMESTAMP",
        FieldKind::LocalTimestamp => "DATETIME",
        FieldKind::Map => "ARRAY<STRUCT<`key` STRING, `value` STRING>>",
    }
    .into()
}
