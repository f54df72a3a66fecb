//! The columns without which no record of a file with a header may pass.

use foldhash::HashMap;

use super::{Binding, FieldSource, FilePlan, Slot};
use crate::record::{Fault, FaultKind};
use crate::text::{guess_name, quote};

/// Such a header may be a row of data, and a failed file's reason is logged, so it quotes no name.
pub const NO_NAME_MATCHES: &str =
    "the file's header has none of the names in columns; `tailsift infer FILE` shows its names";

/// Fails unless it is certain which fields are protected. The `names` may be a record's values
/// until then, so no message has them.
pub fn check_protected(plan: &FilePlan, names: &[String]) -> Result<(), Fault> {
    let (schema, format) = (&plan.conversion.schema, &plan.conversion.format);
    if schema.protection().is_none() {
        return Ok(());
    }
    let is_by_position = plan.layout.table().is_some() && format.header == Some(false);
    if let Some(table) = plan.layout.table() {
        // A quote that is not closed where it should be takes in the rows below.
        let holds_rows =
            |name: &String| name.contains(['\n', '\r']) && name.contains(&table.dialect.delimiter);
        let reason = match table.header {
            None if is_by_position => None,
            None => Some(
                "the file has no header to find the protected columns by; if its fields are in the \
                 order of columns, set format.header = false",
            ),
            Some(_) => names.iter().any(holds_rows).then_some(
                "a name in the header has a line break and a delimiter, so it may hold protected \
                 values of the rows below; check its quotes",
            ),
        };
        reason.map_or(Ok(()), |reason| Err(Fault::new(FaultKind::UnreadableFile, reason)))?;
    }
    let found = schema.find_declared(&schema.column_names.apply(names), names);
    let missing = schema.columns.iter().zip(found).find(|(column, found)| {
        column.protect.is_some() && column.value.is_none() && found.is_none()
    });
    missing.map_or(Ok(()), |(column, _)| {
        let remedy = match is_by_position {
            true => "the rows have too few fields to reach it, so check format.delimiter",
            false => "add the file's name for it to the column's from",
        };
        let reason =
            format!("this protected column is missing, and another may hold its values; {remedy}");
        Err(Fault::in_column(FaultKind::UnreadableFile, &column.name, reason))
    })
}

/// Fails if a column without `protect` has found the field of one with it. Their names can differ
/// until `column_names` restyles those of the file.
pub fn check_shared_fields(declared: &[Slot]) -> Result<(), Fault> {
    let fields = |is_protected: bool| {
        declared.iter().filter_map(move |slot| match slot.from {
            FieldSource::Field(index) if slot.column.protect.is_some() == is_protected => {
                Some((index, &slot.column.name))
            }
            _ => None,
        })
    };
    let protected = HashMap::from_iter(fields(true));
    let shared = fields(false).find_map(|(index, name)| Some((name, protected.get(&index)?)));
    shared.map_or(Ok(()), |(name, other)| {
        let reason = format!(
            "this column reads the field of the protected column {other}, so it needs protect too"
        );
        Err(Fault::in_column(FaultKind::FieldCount, name, reason))
    })
}

/// Fails for a column that is required, that `tombstone_when` tests, or that a setting names and
/// `columns` does not declare.
pub fn check_needed(plan: &FilePlan, binding: &Binding, names: &[String]) -> Result<(), Fault> {
    let Binding { slots, key, inputs, .. } = binding;
    let declared = plan.conversion.schema.columns.len();
    // One known name shows that the row is a header, and not a record.
    let mut known = slots[..declared].iter().chain(inputs.iter().map(|&index| &slots[index]));
    let is_header = known.any(Slot::is_from_file);
    let missing = |slot: &Slot, reason: String| {
        Err(Fault::in_column(FaultKind::UnreadableFile, &slot.column.name, reason))
    };

    let required = slots.iter().filter(|slot| slot.column.rules.required);
    let mut needed = required.chain(key.iter().map(|&index| &slots[index]));
    if let Some(slot) = needed.find(|slot| slot.is_missing() && slot.column.default.is_none()) {
        let found = match is_header {
            true => format!("the file has {}", quote(&names.join(", "))),
            false => NO_NAME_MATCHES.into(),
        };
        return missing(slot, format!("this required column is missing; {found}"));
    }
    for (&index, input) in inputs.iter().zip(&plan.conversion.shaping.inputs) {
        if index >= declared && slots[index].is_missing() {
            let known = slots.iter().filter(|slot| !slot.is_missing());
            let known = Vec::from_iter(known.map(|slot| &*slot.column.name));
            let hint = guess_name(&input.name, &known).unwrap_or_else(|| {
                "correct the name, or declare the column in columns if files may lack it".into()
            });
            let setting = input.setting;
            return missing(
                &slots[index],
                format!("{setting} names this column, but the file lacks it; {hint}"),
            );
        }
    }
    let shaping = &plan.conversion.shaping;
    let tests = shaping.tombstone_when.iter().flat_map(|condition| condition.0.iter().flatten());
    let tested = binding.with_sources(shaping, tests.map(|(input, _)| inputs[input.0]));
    let mut tested = tested.into_iter().map(|index| &slots[index]);
    if let Some(slot) = tested.find(|slot| slot.is_missing() && slot.column.default.is_none()) {
        let reason = "tombstone_when needs this column to tell deletions, but the file lacks it; add \
                      the file's name for it to the column's from, or give the column a default";
        return missing(slot, reason.into());
    }
    Ok(())
}
