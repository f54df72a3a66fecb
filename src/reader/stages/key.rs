//! Makes the message key. The key of one column is its text, and of several a JSON array.

use super::stage::Stage;
use crate::output::json;
use crate::reader::settings::ConversionSettings;
use crate::reader::typed_row::{Scratch, TypedRow, unquoted};
use crate::record::{Field, Value};

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage>> {
    (!settings.output.key.is_empty()).then(|| Box::new(SetKey) as _)
}

struct SetKey;

impl Stage for SetKey {
    fn apply(&self, row: &mut TypedRow) {
        let (slots, syntax) = (&row.decoded.binding.key, &row.decoded.plan.syntax);
        let Scratch { parse, bytes: array, .. } = &mut *row.scratch;
        array.clear();
        for slot in slots {
            let unescaped;
            let value = match slot.column.parse(row.decoded.field(slot.from), syntax, parse) {
                // Equal strings are one key, however they were escaped.
                Ok(Value::Json(string)) if string.starts_with('"') => {
                    unescaped = unquoted(Field::Json(string));
                    Value::Text(&unescaped)
                }
                parsed => parsed.unwrap_or(Value::Null),
            };
            if slots.len() == 1 {
                row.key = value.text().map(|key| &*row.arena.alloc_slice_copy(key.as_bytes()));
                return;
            }
            array.push(if array.is_empty() { b'[' } else { b',' });
            json::write_value(value, array);
        }
        array.push(b']');
        row.key = Some(row.arena.alloc_slice_copy(array));
    }

    fn uses_values(&self) -> bool {
        false
    }
}
