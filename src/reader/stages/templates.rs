//! Computes the columns that have a `value`.

use super::stage::Stage;
use crate::reader::settings::ConversionSettings;
use crate::reader::shaping::TemplatePart;
use crate::reader::typed_row::TypedRow;
use crate::record::{FaultKind, Field, Value};
use crate::schema::{Type, ValueSyntax};

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    let templates = &settings.shaping.templates;
    (!templates.is_empty())
        .then(|| Box::new(Compute { templates, syntax: ValueSyntax::exact() }) as _)
}

struct Compute<'s> {
    templates: &'s [(usize, Vec<TemplatePart>)],
    /// Values are filled in as they are published, and not as the file writes them.
    syntax: ValueSyntax,
}

impl Stage for Compute<'_> {
    fn apply(&self, row: &mut TypedRow) {
        for (index, parts) in self.templates {
            let column = &row.decoded.binding.slots[*index].column;
            let Some(text) = fill(parts, row) else { continue };
            if matches!(
                (&parts[..], column.kind),
                ([TemplatePart::Constant(_)], _) | (_, None | Some(Type::String))
            ) {
                row.values[*index] = column.published(text);
                continue;
            }
            match column.parse(Field::Text(text), &self.syntax, &mut row.scratch.parse) {
                Ok(value) => row.values[*index] = value.map_text(|text| row.arena.alloc_str(text)),
                Err(_) => {
                    row.add_fault(
                        *index,
                        FaultKind::TypeMismatch,
                        column.explain(text, &self.syntax),
                    );
                    // The file has no field to rescue.
                    row.faults.rescued.entry(*index).and_modify(|rescued| rescued.1 = text.into());
                }
            }
        }
    }
}

/// Nothing if one of the columns is null.
#[inline]
fn fill<'a>(parts: &[TemplatePart], row: &mut TypedRow<'a>) -> Option<&'a str> {
    const USUAL_BYTES: usize = 64;
    let mut text = bumpalo::collections::String::with_capacity_in(USUAL_BYTES, row.arena);
    for part in parts {
        text.push_str(match part {
            TemplatePart::Text(text) | TemplatePart::Constant(text) => text,
            TemplatePart::Column(input) => Value::text(row.scalar(row.slot_of(*input)))?,
        });
    }
    Some(text.into_bump_str())
}
