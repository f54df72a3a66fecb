//! Makes the message key. The key of one column is its text, and of several a JSON array.

use super::stage::Stage;
use crate::output::json;
use crate::reader::settings::ConversionSettings;
use crate::reader::typed_row::TypedRow;

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    (!settings.output.key.is_empty()).then(|| Box::new(SetKey) as _)
}

struct SetKey;

impl Stage for SetKey {
    fn apply(&self, row: &mut TypedRow) {
        row.key = match &row.decoded.binding.key[..] {
            [slot] => row.protected(*slot).text().map(str::as_bytes),
            slots => {
                row.scratch.bytes.clear();
                for (position, &slot) in slots.iter().enumerate() {
                    let value = row.protected(slot);
                    row.scratch.bytes.push(if position == 0 { b'[' } else { b',' });
                    json::write_value(value, &mut row.scratch.bytes);
                }
                row.scratch.bytes.push(b']');
                Some(row.arena.alloc_slice_copy(&row.scratch.bytes))
            }
        };
    }

    fn needs_all_values(&self) -> bool {
        false
    }
}
