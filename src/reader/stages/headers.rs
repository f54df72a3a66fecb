//! Writes the headers that `output.headers` lists. A column that is null gives no header.

use super::stage::Stage;
use crate::reader::settings::ConversionSettings;
use crate::reader::shaping::HeaderSource;
use crate::reader::typed_row::TypedRow;
use crate::record::write_header;

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    let headers = &settings.shaping.headers;
    (!headers.is_empty()).then(|| Box::new(SetHeaders(headers)) as _)
}

struct SetHeaders<'s>(&'s [(String, HeaderSource)]);

impl Stage for SetHeaders<'_> {
    fn apply(&self, row: &mut TypedRow) {
        row.scratch.bytes.clear();
        for (index, (_, source)) in self.0.iter().enumerate() {
            let value = match *source {
                HeaderSource::Column(input) => row.scalar(row.slot_of(input)),
                HeaderSource::Metadata(field) => field.value(
                    row.decoded.plan.origin(),
                    row.location,
                    row.time,
                    &mut row.scratch.text,
                ),
            };
            if let Some(text) = value.text() {
                write_header(index, text, &mut row.scratch.bytes);
            }
        }
        row.headers = row.arena.alloc_slice_copy(&row.scratch.bytes);
    }

    fn needs_all_values(&self) -> bool {
        false
    }
}
