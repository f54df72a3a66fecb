//! Adds the values of `output.fields`, such as the path and the line.

use super::stage::Stage;
use crate::reader::settings::ConversionSettings;
use crate::reader::typed_row::TypedRow;

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    (!settings.output.fields.is_empty()).then(|| Box::new(AddMetadata) as _)
}

struct AddMetadata;

impl Stage for AddMetadata {
    fn apply(&self, row: &mut TypedRow) {
        let plan = row.decoded.plan;
        for (_, field) in &plan.conversion.output.fields {
            let value = field.value(plan.origin(), row.location, row.time, &mut row.scratch.text);
            row.values.push(value.map_text(|text| row.arena.alloc_str(text)));
        }
    }
}
