//! Avro in Confluent's wire format: a zero, the schema's id, and the record in binary encoding.

use serde_json::json;

use super::scalar;
use super::template::{Placeholder, Syntax, Template};
use crate::output::encoder::{Encoder, EncoderSettings};
use crate::output::schema::{
    FieldKind, FieldType, OutputField, OutputSchema, TimeUnit, record_name,
};
use crate::record::{Reason, Value};

/// The branches of a union with null, as they are encoded.
pub const NULL: u8 = 0;
const PRESENT: u8 = 2;

pub fn schema(schema: &OutputSchema, topic: &str) -> serde_json::Value {
    let field = |(field, name): (&OutputField, String)| {
        let kind = schema_of(field);
        let mut entry = match field {
            OutputField { nullable: true, .. } => {
                json!({"name": name, "type": ["null", kind], "default": null})
            }
            OutputField { kind: FieldKind::Map, .. } => {
                json!({"name": name, "type": kind, "default": {}})
            }
            _ => json!({"name": name, "type": kind}),
        };
        if name != field.name {
            entry["doc"] = field.name.as_str().into();
        }
        entry
    };
    let fields: Vec<_> = schema.fields().zip(schema.plain_names()).map(field).collect();
    json!({"type": "record", "name": record_name(topic), "namespace": "tailsift", "fields": fields})
}

fn schema_of(field: &OutputField) -> serde_json::Value {
    let logical = |base, name: &str| json!({"type": base, "logicalType": name});
    let (time_base, unit) = match field.field_type().time_unit {
        TimeUnit::Milliseconds => ("int", "millis"),
        TimeUnit::Microseconds => ("long", "micros"),
    };
    match field.kind {
        FieldKind::String | FieldKind::Json => json!("string"),
        FieldKind::Integer => json!("long"),
        FieldKind::Number => json!("double"),
        FieldKind::Decimal { precision, scale } => {
            let mut schema = logical("bytes", "decimal");
            (schema["precision"], schema["scale"]) = (precision.into(), scale.into());
            schema
        }
        FieldKind::Boolean => json!("boolean"),
        FieldKind::Date => logical("int", "date"),
        FieldKind::Time => logical(time_base, &format!("time-{unit}")),
        FieldKind::Instant => logical("long", &format!("timestamp-{unit}")),
        FieldKind::LocalTimestamp => logical("long", &format!("local-timestamp-{unit}")),
        FieldKind::Map => json!({"type": "map", "values": ["null", "string"]}),
    }
}

/// The unit of the field `name` in a record's schema, if it has one.
pub fn time_unit_in(schema: &serde_json::Value, name: &str) -> Option<TimeUnit> {
    let field = schema["fields"].as_array()?.iter().find(|field| field["name"] == name)?;
    let kind = &field["type"];
    let branches = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
    branches.iter().find_map(|branch| match branch["logicalType"].as_str()?.rsplit_once('-')?.1 {
        "millis" => Some(TimeUnit::Milliseconds),
        "micros" => Some(TimeUnit::Microseconds),
        _ => None,
    })
}

pub(super) fn encoder(settings: EncoderSettings) -> impl Encoder + use<> {
    let header = [&[0][..], &settings.schema_id.to_be_bytes()].concat();
    Template::<Avro>::new(header, settings)
}

#[derive(Debug)]
struct Avro;

impl Syntax for Avro {
    fn write_field_name(_: &str, _: bool, _: &mut Vec<u8>) {}

    #[inline(always)]
    fn write_value(value: Value, field: &Placeholder, out: &mut Vec<u8>) -> Result<(), Reason> {
        match field.text(value, &mut String::new())? {
            Some(text) => write_text(text, field.field_type, out)?,
            None => out.push(NULL),
        }
        Ok(())
    }

    fn write_map_key(name: &str, index: usize, count: usize, out: &mut Vec<u8>) {
        if index == 0 {
            write_long(count as i64, out);
        }
        write_bytes(name.as_bytes(), out);
    }

    /// A block of no entries ends a map, and is all of an empty one.
    fn end_map(_: usize, out: &mut Vec<u8>) {
        write_long(0, out);
    }

    fn end_record(_: usize, _: &mut Vec<u8>) {}
}

#[inline(always)]
fn write_text(text: &str, field_type: FieldType, out: &mut Vec<u8>) -> Result<(), Reason> {
    let FieldType { kind, nullable, time_unit } = field_type;
    if nullable {
        out.push(PRESENT);
    }
    match kind {
        FieldKind::String | FieldKind::Json | FieldKind::Map => write_bytes(text.as_bytes(), out),
        FieldKind::Integer => write_long(scalar::integer(text)?, out),
        FieldKind::Number => out.extend_from_slice(&scalar::double(text)?.to_le_bytes()),
        FieldKind::Decimal { .. } => scalar::unscaled(text, |bytes| write_bytes(bytes, out)),
        FieldKind::Boolean => out.push(u8::from(text == "true")),
        FieldKind::Date => write_long(scalar::days(text)?, out),
        FieldKind::Time | FieldKind::Instant | FieldKind::LocalTimestamp => {
            write_long(scalar::ticks(text, kind, time_unit, TimeUnit::Microseconds)?, out);
        }
    }
    Ok(())
}

#[inline(always)]
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
