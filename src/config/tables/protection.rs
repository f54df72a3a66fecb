//! `protect_key`, and the settings through which a protected value could be published all the same.

use std::sync::Arc;

use regex_syntax::hir::{Hir, HirKind};

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::Text;
use crate::output::OutputType;
use crate::reader::ConversionSettings;
use crate::schema::{Column, ExtraColumns, ProtectKey, Protection, match_names};

pub fn resolve_key(
    at: &Place,
    current: Option<&Text>,
    previous: &[Text],
) -> Result<Option<Arc<ProtectKey>>> {
    at.allow("previous_protect_keys", current.is_some(), "this needs protect_key")?;
    let previous = Vec::from_iter(previous.iter().map(|key| &*key.0));
    Ok(current.map(|key| Arc::new(ProtectKey::new(&key.0, &previous))))
}

/// `at` is the pipeline's table.
pub fn check_withheld_columns(at: &Place, conversion: &ConversionSettings) -> Result<()> {
    let ConversionSettings { schema, output, .. } = conversion;
    let is_protected_name = schema.has_name_of(|column| column.protect.is_some());
    let protected = Vec::from_iter(schema.file_columns().filter(|column| column.protect.is_some()));
    for (column, at) in schema.columns.iter().zip(at.key("columns").items()) {
        for (key, changes) in [("protect", true), ("value", true), ("drop", column.drop)] {
            let message = "output.type = \"raw\" publishes each record as the file has it; choose another output.type";
            at.allow(key, !changes || output.kind != OutputType::Raw, message)?;
        }
        let message =
            "this needs protect_key, with which dead letters are sealed and values are hashed";
        at.allow("protect", schema.protect_key.is_some(), message)?;
        let message = "this column comes from the path, which logs and dead letters show";
        at.allow("protect", column.protect.is_none() || !conversion.is_from_path(column), message)?;
        if column.protect.is_none() && column.names_in_file().any(&is_protected_name) {
            return Err(at.error(
                "this column reads the field of a protected column, so it needs protect too",
            ));
        }
        if let Some(other) = protected.iter().find(|other| overlap(column, other))
            && column.protect.is_none()
        {
            return Err(at.error(format!(
                "this column overlaps the protected column {}, so it needs protect too",
                other.name
            )));
        }
    }
    let mut key = output.key.iter().filter_map(|name| schema.position(name));
    let is_hidden = key.any(|index| schema.columns[index].protect == Some(Protection::Drop));
    at.allow("key", !is_hidden, "a column with protect = \"drop\" cannot be the key; use \"hash\"")
}

fn overlap(one: &Column, other: &Column) -> bool {
    let extents = one.extent.as_ref().zip(other.extent.as_ref());
    extents.is_some_and(|(one, other)| one.start < other.end && other.start < one.end)
}

/// Fails if a message can show a group of `format.pattern` that shares text with a protected one.
pub fn check_nested_groups(at: &Place, conversion: &ConversionSettings) -> Result<()> {
    let ConversionSettings { schema, format, output, shaping, .. } = conversion;
    let Some(pattern) = format.pattern.as_ref().filter(|_| schema.protection().is_some()) else {
        return Ok(());
    };
    let at = at.key("format").key("pattern");
    let groups = Vec::from_iter(pattern.capture_names().flatten().map(String::from));
    let styled = schema.column_names.apply(&groups);
    let places = schema.find_declared(&styled, &groups);
    let inputs = shaping.inputs.iter().map(|input| &input.name);
    let named = Vec::from_iter(inputs.chain(&output.key));
    let is_named = |name: &str| match_names([name], &named)[0].is_some();
    let (mut protected, mut shown) = (Vec::new(), Vec::new());
    for (index, group) in groups.iter().enumerate() {
        let columns =
            schema.columns.iter().zip(&places).filter(|(_, place)| **place == Some(index));
        let columns = Vec::from_iter(columns.map(|(column, _)| column));
        if columns.iter().any(|column| column.protect.is_some()) {
            protected.push(group.as_str());
        } else if columns.iter().any(|column| column.is_published() || is_named(&column.name))
            || columns.is_empty()
                && (schema.extra_columns != ExtraColumns::Drop || is_named(&styled[index]))
        {
            shown.push(group.as_str());
        }
    }
    let syntax = regex_syntax::parse(pattern.as_str()).map_err(|error| at.error(error))?;
    let mut pairs = Vec::new();
    nested_groups(&syntax, &mut Vec::new(), &mut pairs);
    let mut pairs = pairs.into_iter().flat_map(|(outer, inner)| [(outer, inner), (inner, outer)]);
    match pairs.find(|(one, other)| shown.contains(one) && protected.contains(other)) {
        Some((one, other)) => Err(at.error(format!(
            "the group {one} shares text with the protected group {other}; declare it with protect \
             too, or change the pattern"
        ))),
        None => Ok(()),
    }
}

/// Adds each pair of a named group and one inside it.
fn nested_groups<'a>(
    syntax: &'a Hir,
    outer: &mut Vec<&'a str>,
    pairs: &mut Vec<(&'a str, &'a str)>,
) {
    let depth = outer.len();
    if let HirKind::Capture(group) = syntax.kind()
        && let Some(name) = group.name.as_deref()
    {
        pairs.extend(outer.iter().map(|outer| (*outer, name)));
        outer.push(name);
    }
    syntax.kind().subs().iter().for_each(|inner| nested_groups(inner, outer, pairs));
    outer.truncate(depth);
}
