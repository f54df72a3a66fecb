//! A whole Kafka message as one JSON object, for `preview --metadata`.

use std::borrow::Cow;

use jiff::Timestamp;
use strum::VariantArray;

use crate::output::{AvroDecoder, OutputType, json};
use crate::reader::ConversionSettings;
use crate::record::{Batch, Message, MetadataField, Value};

/// A message without a time of its own has null for it. A raw value is shown as a string.
pub fn whole_message(
    batch: &Batch,
    message: &Message,
    conversion: &ConversionSettings,
    decoder: Option<&AvroDecoder>,
) -> Vec<u8> {
    let mut out = Vec::new();
    let write_text = |name: &str, is_first, bytes: Option<&[u8]>, out: &mut Vec<u8>| {
        json::write_key(name, is_first, out);
        json::write_value(
            bytes.map(String::from_utf8_lossy).as_deref().map_or(Value::Null, Value::Text),
            out,
        );
    };
    write_text("topic", true, Some(conversion.topics[message.topic()].name.as_bytes()), &mut out);
    write_text("key", false, batch.key(message), &mut out);
    let time = message.time().and_then(|time| Timestamp::from_millisecond(time).ok());
    write_text(
        "timestamp",
        false,
        time.map(|time| format!("{time:.3}")).as_deref().map(str::as_bytes),
        &mut out,
    );

    json::write_key("headers", false, &mut out);
    let (mut count, mut scratch) = (0, String::new());
    for (index, value) in batch.headers(message) {
        write_text(&conversion.shaping.headers[index].0, count == 0, Some(value), &mut out);
        count += 1;
    }
    for field in MetadataField::VARIANTS.iter().filter(|_| conversion.output.headers) {
        let value = field.value(&batch.origin, message.location, &batch.time, &mut scratch);
        write_text(field.into(), count == 0, value.text().map(str::as_bytes), &mut out);
        count += 1;
    }
    json::end_object(count, &mut out);

    match batch.value(message).filter(|_| conversion.output.kind != OutputType::Raw) {
        Some(value) => {
            json::write_key("value", false, &mut out);
            out.extend_from_slice(
                &decoder
                    .and_then(|decoder| decoder.to_json(value))
                    .map_or(Cow::from(value), Cow::from),
            );
        }
        None => write_text("value", false, batch.value(message), &mut out),
    }
    out.push(b'}');
    out
}
