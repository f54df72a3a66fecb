//! A sheet's row as a dead letter holds it: a JSON object under the header's names.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::value::RawValue;

use super::csv::name_unnamed;
use super::excel::{NOT_A_ROW, header_cells, is_blank, skip_margin, split};
use crate::format::{Row, Table};
use crate::record::{Fault, FaultKind, Field, Reason, Span};
use crate::schema::ColumnNames;
use crate::schema::temporal::is_iso;

fn keys(table: &Table) -> Vec<String> {
    ColumnNames::Keep.apply(&name_unnamed(header_cells(table), table.width))
}

fn is_date(text: &str) -> bool {
    is_iso(text) && text.bytes().all(|byte| byte.is_ascii_digit() || b"-+:.TZ".contains(&byte))
}

/// Nothing unless the row fits under a header. The spans of `faults` move with their cells.
pub fn to_object(table: &Table, text: &str, faults: &mut [Fault]) -> Option<String> {
    table.header.as_ref()?;
    let mut row = Row::default();
    split(text, &mut row).ok()?;
    let fits = skip_margin(&mut row, text, table.first_column) == table.first_column
        && (table.width..row.cells.len()).all(|index| is_blank(row.text(index, text)));
    fits.then_some(())?;
    let old_spans = Vec::from_iter(faults.iter_mut().map(|fault| fault.span.take()));
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let mut object = String::new();
    for (index, key) in keys(table).iter().enumerate() {
        let (before, value, after) = match row.get(index, text) {
            Field::Absent => ("", "null".into(), ""),
            Field::Number(number) | Field::Json(number) => ("", number.into(), ""),
            Field::Error(error) => (r#"{"error":"#, quoted(error), "}"),
            Field::Text(text) if is_date(text) => (r#"{"text":"#, quoted(text), "}"),
            Field::Text(text) | Field::Temporal(text) => ("", quoted(text), ""),
        };
        object.extend([if index == 0 { "{" } else { "," }, &quoted(key), ":", before]);
        for (fault, old) in faults.iter_mut().zip(&old_spans) {
            if old.is_some() && *old == row.span(index) {
                fault.span = Some(Span::new(object.len(), object.len() + value.len()));
            }
        }
        object.extend([&value, after]);
    }
    Some(object + "}")
}

/// The lines for one or more rows, each an object or an array.
pub fn to_lines(table: &Table, text: &str) -> Result<String, Fault> {
    let invalid = |_| Fault::new(FaultKind::InvalidJson, NOT_A_ROW);
    let (keys, mut lines) = (keys(table), Vec::new());
    for row in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let row = row.map_err(invalid)?.get();
        if !row.starts_with('{') {
            lines.push(row.replace(['\r', '\n'], " "));
            continue;
        }
        let mut members: BTreeMap<String, &RawValue> =
            serde_json::from_str(row).map_err(invalid)?;
        let mut cells = vec!["null".to_owned(); table.first_column];
        cells.extend(keys.iter().map(
            |key| match members.remove(key).map_or("null", RawValue::get) {
                value if is_date(value.trim_matches('"')) => format!(r#"{{"date":{value}}}"#),
                value => value.replace(['\r', '\n'], " "),
            },
        ));
        if let Some(key) = members.keys().next() {
            let reason = Reason::quoting("the sheet's header has no column ", key, "");
            return Err(Fault::new(FaultKind::FieldCount, reason));
        }
        while cells.pop_if(|cell| cell == "null").is_some() {}
        lines.push(format!("[{}]", cells.iter().format(",")));
    }
    Ok(lines.join("\n"))
}
