//! Avro in Confluent's wire format: a zero, the schema's id, and the record in binary encoding.

use jiff::SignedDuration;
use jiff::civil::Time;
use serde_json::json;

use super::json;
use super::scalar::{self, EPOCH, Resolution};
use super::table::{Kind, Table, TableField, record_name};
use crate::record::Value;

/// The branches of a union with null, as they are encoded.
const NULL: u8 = 0;
const PRESENT: u8 = 2;

pub fn schema(table: &Table, topic: &str) -> serde_json::Value {
    let field = |(field, name): (&TableField, String)| {
        let kind = schema_of(field.kind);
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

fn schema_of(kind: Kind) -> serde_json::Value {
    let logical = |base, name| json!({"type": base, "logicalType": name});
    match kind {
        Kind::String | Kind::Json => json!("string"),
        Kind::Integer => json!("long"),
        Kind::Number => json!("double"),
        Kind::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Kind::Boolean => json!("boolean"),
        Kind::Date => logical("int", "date"),
        Kind::Time => logical("long", "time-micros"),
        Kind::Instant => logical("long", "timestamp-micros"),
        Kind::LocalTimestamp => logical("long", "local-timestamp-micros"),
        Kind::Map => json!({"type": "map", "values": ["null", "string"]}),
    }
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
    kind: Kind,
    nullable: bool,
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
            write_long(scalar::ticks(text, kind, Resolution::Microseconds)?, out);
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

/// Shows people what a consumer would read from the messages of one table.
#[derive(Debug)]
pub struct Decoder {
    fields: Vec<TableField>,
}

impl Decoder {
    pub fn new(table: &Table) -> Self {
        let rename = |(field, name): (&TableField, _)| TableField { name, ..*field };
        Self { fields: table.fields().zip(table.plain_names()).map(rename).collect() }
    }

    /// One line of JSON, or nothing if `message` was not written for this table.
    pub fn to_json(&self, message: &[u8]) -> Option<Vec<u8>> {
        let (mut unread, mut out) = (Unread(message), Vec::new());
        unread.take(1 + size_of::<u32>())?;
        for (index, field) in self.fields.iter().enumerate() {
            json::write_key(&field.name, index == 0, &mut out);
            unread.value(field.kind, field.nullable, &mut out)?;
        }
        json::end_object(self.fields.len(), &mut out);
        unread.0.is_empty().then_some(out)
    }
}

struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn long(&mut self) -> Option<i64> {
        let length = self.0.iter().take(10).position(|&byte| byte < 0x80)? + 1;
        let groups = self.take(length)?.iter();
        let zigzag = groups.rfold(0, |zigzag, byte| zigzag << 7 | u64::from(byte & 0x7f));
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?.try_into().ok()?;
        self.take(length)
    }

    fn string(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    fn moment(&mut self, kind: Kind) -> Option<String> {
        let microseconds = if kind == Kind::Date { 86_400_000_000 } else { 1 };
        let since_1970 = SignedDuration::from_micros(self.long()?.checked_mul(microseconds)?);
        let moment = EPOCH.to_datetime(Time::midnight()).checked_add(since_1970).ok()?;
        Some(match kind {
            Kind::Date => moment.date().to_string(),
            Kind::Time => moment.time().to_string(),
            Kind::Instant => format!("{moment}Z"),
            _ => moment.to_string(),
        })
    }

    fn value(&mut self, kind: Kind, nullable: bool, out: &mut Vec<u8>) -> Option<()> {
        if nullable && self.take(1)? == [NULL] {
            json::write_value(Value::Null, out);
            return Some(());
        }
        match kind {
            Kind::String | Kind::Json => json::write_string(self.string()?, out),
            Kind::Integer => json::write_integer(self.long()?, out),
            Kind::Number => {
                let double = f64::from_le_bytes(*self.take(8)?.first_chunk()?);
                serde_json::to_writer(out, &double).ok()?;
            }
            Kind::Decimal { scale, .. } => {
                out.extend(scalar::decimal_text(self.bytes()?, scale as usize).bytes());
            }
            Kind::Boolean => json::write_value(Value::Boolean(self.take(1)? != [0]), out),
            Kind::Date | Kind::Time | Kind::Instant | Kind::LocalTimestamp => {
                json::write_string(&self.moment(kind)?, out);
            }
            Kind::Map => {
                let count = self.long()?.try_into().ok()?;
                for index in 0..count {
                    json::write_key(self.string()?, index == 0, out);
                    self.value(Kind::String, true, out)?;
                }
                self.take(usize::from(count > 0))?;
                json::end_object(count, out);
            }
        }
        Some(())
    }
}
