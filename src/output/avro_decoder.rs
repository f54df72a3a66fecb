//! Shows people what a consumer would read from the Avro messages of one schema.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde_json::json;

use super::encoders::scalar::{self, EPOCH};
use super::{OutputSchema, avro, json};

/// Confluent's wire format starts with a zero and the schema's id.
const HEADER_BYTES: usize = 1 + size_of::<u32>();

/// A converter from Avro messages to JSON.
#[derive(Debug)]
pub struct AvroDecoder {
    schema: Schema,
    /// For each field, the scale that it has if it is a decimal.
    scales: Vec<usize>,
}

impl AvroDecoder {
    pub fn new(output: &OutputSchema) -> Self {
        let mut schema = avro::schema(output, "message");
        let mut scales = Vec::new();
        for field in schema["fields"].as_array_mut().into_iter().flatten() {
            let scale = field.pointer("/type/scale").or(field.pointer("/type/1/scale"));
            scales.push(scale.and_then(|scale| scale.as_u64()).unwrap_or(0) as usize);
            // apache-avro forgets the order of a map. An array of pairs has the same encoding.
            if let Some(values) = field["type"].get("values") {
                let pair = json!([{"name": "k", "type": "string"}, {"name": "v", "type": values}]);
                let name = format!("Pair{}", scales.len());
                let items = json!({"type": "record", "name": name, "fields": pair});
                *field = json!({"name": field["name"], "type": {"type": "array", "items": items}});
            }
        }
        Self { schema: Schema::parse(schema).expect("the encoder's schema is valid"), scales }
    }

    /// One line of JSON, or nothing if `message` was not written with this schema.
    pub fn to_json(&self, message: &[u8]) -> Option<Vec<u8>> {
        let mut unread = message.get(HEADER_BYTES..)?;
        let reader = GenericDatumReader::builder(&self.schema).build().ok()?;
        let Value::Record(fields) = reader.read_value(&mut unread).ok()? else { return None };
        let mut out = Vec::new();
        for (index, (name, value)) in fields.iter().enumerate() {
            json::write_key(name, index == 0, &mut out);
            write(value, self.scales[index], &mut out)?;
        }
        json::end_object(fields.len(), &mut out);
        unread.is_empty().then_some(out)
    }
}

fn write(value: &Value, scale: usize, out: &mut Vec<u8>) -> Option<()> {
    match value {
        Value::Union(_, value) => write(value, scale, out)?,
        Value::Null => out.extend(b"null"),
        Value::Boolean(truth) => serde_json::to_writer(out, truth).ok()?,
        Value::Long(integer) => json::write_integer(*integer, out),
        Value::Double(double) => serde_json::to_writer(out, double).ok()?,
        Value::String(text) => json::write_string(text, out),
        Value::Decimal(decimal) => {
            out.extend(scalar::decimal_text(&Vec::try_from(decimal).ok()?, scale).bytes());
        }
        Value::Array(pairs) => {
            for (index, pair) in pairs.iter().enumerate() {
                let Value::Record(pair) = pair else { return None };
                let [(_, Value::String(key)), (_, value)] = &pair[..] else { return None };
                json::write_key(key, index == 0, out);
                write(value, 0, out)?;
            }
            json::end_object(pairs.len(), out);
        }
        temporal => json::write_string(&temporal_text(temporal)?, out),
    }
    Some(())
}

fn temporal_text(value: &Value) -> Option<String> {
    let after_epoch = |duration| DateTime::from(EPOCH).checked_add(duration).ok();
    let millis = |count| after_epoch(SignedDuration::from_millis(count));
    let micros = |count| after_epoch(SignedDuration::from_micros(count));
    Some(match *value {
        Value::Date(days) => millis(i64::from(days) * 86_400_000)?.date().to_string(),
        Value::TimeMillis(count) => millis(count.into())?.time().to_string(),
        Value::TimeMicros(count) => micros(count)?.time().to_string(),
        Value::TimestampMillis(count) => format!("{}Z", millis(count)?),
        Value::TimestampMicros(count) => format!("{}Z", micros(count)?),
        Value::LocalTimestampMillis(count) => millis(count)?.to_string(),
        Value::LocalTimestampMicros(count) => micros(count)?.to_string(),
        _ => return None,
    })
}
