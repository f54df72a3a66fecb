//! Avro in Confluent's wire format: a zero, the schema's id, and the record in binary encoding.

use serde_json::json;

use super::scalar::{self, Resolution};
use super::table::{Form, Kind, OutputSchema, TableField, record_name};

/// The branches of a union with null, as they are encoded.
pub(super) const NULL: u8 = 0;
const PRESENT: u8 = 2;

pub fn schema(table: &OutputSchema, topic: &str) -> serde_json::Value {
    let field = |(field, name): (&TableField, String)| {
        let kind = schema_of(field);
        let mut entry = match field {
            TableField { nullable: true, .. } => {
                json!({"name": name, "type": ["null", kind], "default": null})
            }
            TableField { kind: Kind::Map, .. } => {
                json!({"name": name, "type": kind, "default": {}})
            }
            _ => json!({"name": name, "type": kind}),
        };
        if name != field.name {
            entry["doc"] = field.name.as_str().into();
        }
        entry
    };
    let fields: Vec<_> = table.fields().zip(table.plain_names()).map(field).collect();
    json!({"type": "record", "name": record_name(topic), "namespace": "tailsift", "fields": fields})
}

fn schema_of(field: &TableField) -> serde_json::Value {
    let logical = |base, name: &str| json!({"type": base, "logicalType": name});
    let (time_base, unit) = match field.form().resolution {
        Resolution::Milliseconds => ("int", "millis"),
        Resolution::Microseconds => ("long", "micros"),
    };
    match field.kind {
        Kind::String | Kind::Json => json!("string"),
        Kind::Integer => json!("long"),
        Kind::Number => json!("double"),
        Kind::Decimal { precision, scale } => {
            let mut schema = logical("bytes", "decimal");
            (schema["precision"], schema["scale"]) = (precision.into(), scale.into());
            schema
        }
        Kind::Boolean => json!("boolean"),
        Kind::Date => logical("int", "date"),
        Kind::Time => logical(time_base, &format!("time-{unit}")),
        Kind::Instant => logical("long", &format!("timestamp-{unit}")),
        Kind::LocalTimestamp => logical("long", &format!("local-timestamp-{unit}")),
        Kind::Map => json!({"type": "map", "values": ["null", "string"]}),
    }
}

/// The unit of the field `name` in a record's schema, if it has one.
pub(super) fn resolution_in(schema: &serde_json::Value, name: &str) -> Option<Resolution> {
    let field = schema["fields"].as_array()?.iter().find(|field| field["name"] == name)?;
    let kind = &field["type"];
    let branches = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
    branches.iter().find_map(|branch| match branch["logicalType"].as_str()?.rsplit_once('-')?.1 {
        "millis" => Some(Resolution::Milliseconds),
        "micros" => Some(Resolution::Microseconds),
        _ => None,
    })
}

pub fn write_header(schema_id: u32, out: &mut Vec<u8>) {
    out.push(0);
    out.extend_from_slice(&schema_id.to_be_bytes());
}

pub fn write_null(out: &mut Vec<u8>) {
    out.push(NULL);
}

#[inline(always)]
pub fn write_value(
    text: &str,
    Form { kind, nullable, resolution }: Form,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    if nullable {
        out.push(PRESENT);
    }
    match kind {
        Kind::String | Kind::Json | Kind::Map => write_bytes(text.as_bytes(), out),
        Kind::Integer => write_long(scalar::integer(text)?, out),
        Kind::Number => out.extend_from_slice(&scalar::double(text)?.to_le_bytes()),
        Kind::Decimal { .. } => scalar::unscaled(text, |bytes| write_bytes(bytes, out)),
        Kind::Boolean => out.push(u8::from(text == "true")),
        Kind::Date => write_long(scalar::days(text)?, out),
        Kind::Time | Kind::Instant | Kind::LocalTimestamp => {
            write_long(scalar::ticks(text, kind, resolution, Resolution::Microseconds)?, out);
        }
    }
    Ok(())
}

/// Writes what stands before the value of entry `index` in a map of `count`.
pub fn write_map_key(name: &str, index: usize, count: usize, out: &mut Vec<u8>) {
    if index == 0 {
        write_long(count as i64, out);
    }
    write_bytes(name.as_bytes(), out);
}

/// A block of no entries ends a map, and is all of an empty one.
pub fn end_map(out: &mut Vec<u8>) {
    write_long(0, out);
}

#[inline(always)]
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline(always)]
fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
