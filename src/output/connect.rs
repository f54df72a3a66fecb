//! JSON with its schema beside it, as Kafka Connect's `JsonConverter` reads it.

use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::json;
use super::scalar::{self, Resolution};
use super::table::{Kind, OutputSchema, TableField};

/// Writes all that stands before the payload.
pub fn write_header(table: &OutputSchema, out: &mut Vec<u8>) {
    let field = |field: &TableField| {
        let mut entry = schema_of(field.kind);
        entry["optional"] = field.nullable.into();
        entry["field"] = field.name.as_str().into();
        entry
    };
    let fields: Vec<_> = table.fields().map(field).collect();
    json::write_key("schema", true, out);
    out.extend(json!({"type": "struct", "optional": false, "fields": fields}).to_string().bytes());
    json::write_key("payload", false, out);
}

fn schema_of(kind: Kind) -> serde_json::Value {
    let logical = |base, name| {
        let name = format!("org.apache.kafka.connect.data.{name}");
        json!({"type": base, "name": name, "version": 1})
    };
    match kind {
        // Connect has no timestamp without a zone.
        Kind::String | Kind::Json | Kind::LocalTimestamp => json!({"type": "string"}),
        Kind::Integer => json!({"type": "int64"}),
        Kind::Number => json!({"type": "double"}),
        Kind::Decimal { precision, scale } => {
            let mut schema = logical("bytes", "Decimal");
            schema["parameters"] = json!({
                "scale": scale.to_string(),
                "connect.decimal.precision": precision.to_string(),
            });
            schema
        }
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Date => logical("int32", "Date"),
        Kind::Time => logical("int32", "Time"),
        Kind::Instant => logical("int64", "Timestamp"),
        Kind::Map => json!({
            "type": "map",
            "keys": {"type": "string", "optional": false},
            "values": {"type": "string", "optional": true},
        }),
    }
}

pub fn write_value(text: &str, kind: Kind, out: &mut Vec<u8>) -> Result<(), String> {
    match kind {
        Kind::String | Kind::Json | Kind::LocalTimestamp | Kind::Map => {
            json::write_string(text, out)
        }
        Kind::Integer => json::write_integer(scalar::integer(text)?, out),
        Kind::Number => scalar::double(text).map(|_| out.extend_from_slice(text.as_bytes()))?,
        Kind::Decimal { .. } => scalar::unscaled(text, |bytes| {
            write!(out, "\"{}\"", Base64Display::new(bytes, &BASE64_STANDARD))
                .expect("a vector takes any bytes");
        }),
        Kind::Boolean => out.extend_from_slice(text.as_bytes()),
        Kind::Date => json::write_integer(scalar::days(text)?, out),
        Kind::Time | Kind::Instant => {
            let only = Resolution::Milliseconds;
            json::write_integer(scalar::ticks(text, kind, only, only)?, out);
        }
    }
    Ok(())
}
