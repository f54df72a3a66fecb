//! JSON with its schema beside it, as Kafka Connect's `JsonConverter` reads it.

use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::scalar;
use super::template::{Placeholder, Syntax, Template};
use crate::output::schema::{FieldKind, OutputField, TimeUnit};
use crate::output::{Encoder, EncoderSettings, json};
use crate::record::{Reason, Value};

pub(super) fn encoder(settings: EncoderSettings) -> impl Encoder + use<> {
    let field = |field: &OutputField| {
        let mut entry = schema_of(field.kind);
        entry["optional"] = field.nullable.into();
        entry["field"] = field.name.as_str().into();
        entry
    };
    let fields: Vec<_> = settings.schema.fields().map(field).collect();
    let schema = json!({"type": "struct", "optional": false, "fields": fields});
    Template::<Connect>::new(format!(r#"{{"schema":{schema},"payload":"#).into(), settings)
}

#[derive(Debug)]
struct Connect;

impl Syntax for Connect {
    fn write_value(value: Value, field: &Placeholder, out: &mut Vec<u8>) -> Result<(), Reason> {
        match field.text(value, &mut String::new())? {
            Some(text) => write_text(text, field.field_type.kind, out)?,
            None => json::write_value(Value::Null, out),
        }
        Ok(())
    }

    fn end_record(fields: usize, out: &mut Vec<u8>) {
        json::end_object(fields, out);
        out.push(b'}');
    }
}

fn schema_of(kind: FieldKind) -> serde_json::Value {
    let logical = |base, name| {
        let name = format!("org.apache.kafka.connect.data.{name}");
        json!({"type": base, "name": name, "version": 1})
    };
    match kind {
        // Connect has no timestamp without a zone.
        FieldKind::String | FieldKind::Json | FieldKind::LocalTimestamp => {
            json!({"type": "string"})
        }
        FieldKind::Integer => json!({"type": "int64"}),
        FieldKind::Number => json!({"type": "double"}),
        FieldKind::Decimal { precision, scale } => {
            let mut schema = logical("bytes", "Decimal");
            schema["parameters"] = json!({
                "scale": scale.to_string(),
                "connect.decimal.precision": precision.to_string(),
            });
            schema
        }
        FieldKind::Boolean => json!({"type": "boolean"}),
        FieldKind::Date => logical("int32", "Date"),
        FieldKind::Time => logical("int32", "Time"),
        FieldKind::Instant => logical("int64", "Timestamp"),
        FieldKind::Map => json!({
            "type": "map",
            "keys": {"type": "string", "optional": false},
            "values": {"type": "string", "optional": true},
        }),
    }
}

fn write_text(text: &str, kind: FieldKind, out: &mut Vec<u8>) -> Result<(), Reason> {
    match kind {
        FieldKind::String | FieldKind::Json | FieldKind::LocalTimestamp | FieldKind::Map => {
            json::write_string(text, out)
        }
        FieldKind::Integer => json::write_integer(scalar::integer(text)?, out),
        FieldKind::Number => {
            scalar::double(text).map(|_| out.extend_from_slice(text.as_bytes()))?
        }
        FieldKind::Decimal { .. } => scalar::unscaled(text, |bytes| {
            write!(out, "\"{}\"", Base64Display::new(bytes, &BASE64_STANDARD))
                .expect("a vector takes any bytes");
        }),
        FieldKind::Boolean => out.extend_from_slice(text.as_bytes()),
        FieldKind::Date => json::write_integer(scalar::days(text)?, out),
        FieldKind::Time | FieldKind::Instant => {
            let only = TimeUnit::Milliseconds;
            json::write_integer(scalar::ticks(text, kind, only, only)?, out);
        }
    }
    Ok(())
}
