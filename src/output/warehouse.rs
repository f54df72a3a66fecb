//! `CREATE TABLE` statements, with the names and the types that the warehouses' sinks write to.

use super::OutputType;
use super::table::{Kind, OutputSchema, TableField, plain_name};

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
        let column = |(field, name): (&TableField, String)| {
            let kind = match self {
                Self::Snowflake => snowflake_type(field.kind, output),
                Self::BigQuery => bigquery_type(field.kind, output),
            };
            let constraint =
                if field.nullable || field.kind == Kind::Map { "" } else { " NOT NULL" };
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

fn snowflake_type(kind: Kind, output: OutputType) -> String {
    match kind {
        Kind::Decimal { precision: precision @ ..=38, scale: scale @ ..=37 } => {
            return format!("NUMBER({precision}, {scale})");
        }
        Kind::Json if !output.is_typed() => "VARIANT",
        Kind::String | Kind::Json | Kind::Decimal { .. } => "VARCHAR",
        Kind::Integer => "NUMBER(38, 0)",
        Kind::Number => "DOUBLE",
        Kind::Boolean => "BOOLEAN",
        Kind::Date => "DATE",
        Kind::Time => "TIME",
        Kind::Instant => "TIMESTAMP_TZ",
        Kind::LocalTimestamp => "TIMESTAMP_NTZ",
        Kind::Map => "VARIANT",
    }
    .into()
}

fn bigquery_type(kind: Kind, output: OutputType) -> String {
    match kind {
        Kind::Decimal { precision, scale } => {
            return match (precision.saturating_sub(scale), scale) {
                (..=29, ..=9) => format!("NUMERIC({precision}, {scale})"),
                (..=38, ..=38) => format!("BIGNUMERIC({precision}, {scale})"),
                _ => "STRING".into(),
            };
        }
        Kind::Json | Kind::Map if !output.is_typed() => "JSON",
        Kind::String | Kind::Json => "STRING",
        Kind::Integer => "INT64",
        Kind::Number => "FLOAT64",
        Kind::Boolean => "BOOL",
        Kind::Date => "DATE",
        Kind::Time => "TIME",
        Kind::Instant => "TIMESTAMP",
        Kind::LocalTimestamp => "DATETIME",
        Kind::Map => "ARRAY<STRUCT<`key` STRING, `value` STRING>>",
    }
    .into()
}
