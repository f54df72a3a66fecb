//! A column's `value`.

use super::rules::published;
use super::shaping::Inputs;
use crate::config::error::Result;
use crate::config::place::Place;
use crate::reader::TemplatePart;

/// `index` is the place of the template's column among the declared ones.
pub fn resolve_template(
    template: &str,
    at: &Place,
    index: usize,
    inputs: &mut Inputs,
) -> Result<Vec<TemplatePart>> {
    let schema = &inputs.conversion.schema;
    let column = &schema.columns[index];
    let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), template);
    while let Some(brace) = rest.find(['{', '}']) {
        text.push_str(&rest[..brace]);
        rest = &rest[brace..];
        if let Some(after) = rest.strip_prefix("{{").or(rest.strip_prefix("}}")) {
            text.push_str(&rest[..1]);
            rest = after;
            continue;
        }
        let (name, after) = rest
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'))
            .filter(|(name, _)| !name.is_empty() && !name.contains('{'))
            .ok_or_else(|| {
                at.error("expected a column's name in braces; write {{ and }} for plain braces")
            })?;
        if let Some(position) = schema.position(name) {
            let other = &schema.columns[position];
            if other.value.is_some() && position >= index {
                let reason = "is computed too, so it must be declared above this column; to use a field of that name, declare it under another with from";
                return Err(at.error(format!("{name} {reason}")));
            } else if other.protect.is_some() && column.protect.is_none() {
                return Err(
                    at.error(format!("{name} is protected, so this column needs protect too"))
                );
            }
        }
        parts.extend((!text.is_empty()).then(|| TemplatePart::Text(std::mem::take(&mut text))));
        parts.push(TemplatePart::Column(inputs.add(name, "a column's value")));
        rest = after;
    }
    text.push_str(rest);
    if !parts.is_empty() {
        parts.extend((!text.is_empty()).then_some(TemplatePart::Text(text)));
        return Ok(parts);
    }
    let constant = published(&text, at, column)?;
    match column.rules.broken_by(column.published(&constant)) {
        Some(rule) => Err(at.error(format!("expected {rule}, by the column's own rules"))),
        None => Ok(vec![TemplatePart::Constant(constant)]),
    }
}
