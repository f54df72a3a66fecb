//! What a column demands of a value beyond its type.

use foldhash::HashSet;
use itertools::Itertools;
use regex::Regex;

use super::{number, temporal};
use crate::record::Value;
use crate::text::quote;

/// The rules of one column. Bounds and choices are written as its values are published.
#[derive(Debug, Clone, Default)]
pub struct ColumnRules {
    pub required: bool,
    pub min: Option<String>,
    pub max: Option<String>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    /// The pattern as the user wrote it, and compiled to match a whole value.
    pub pattern: Option<(String, Regex)>,
    pub one_of: Option<HashSet<String>>,
}

impl ColumnRules {
    pub const MISSING: &str = "a value is required";

    /// Whether a value can break any of them.
    pub fn any(&self) -> bool {
        let Self { required, min, max, min_length, max_length, pattern, one_of } = self;
        let bounded =
            min.is_some() || max.is_some() || min_length.is_some() || max_length.is_some();
        *required || bounded || pattern.is_some() || one_of.is_some()
    }

    /// Says which rule `value` breaks first.
    pub fn check(&self, value: Value) -> Result<(), String> {
        let Some(text) = value.text() else {
            return if self.required { Err(Self::MISSING.into()) } else { Ok(()) };
        };
        let compare = |other: &str| match value {
            Value::Number(_) => number::compare(text, other),
            Value::Temporal(_) => temporal::compare(text, other),
            _ => text.cmp(other),
        };
        let is_too_long = |&max: &usize| text.len() > max && text.chars().count() > max;
        let expected = if let Some(min) = self.min.as_ref().filter(|min| compare(min).is_lt()) {
            format!("at least {min}")
        } else if let Some(max) = self.max.as_ref().filter(|max| compare(max).is_gt()) {
            format!("at most {max}")
        } else if let Some(min) = self.min_length.filter(|&min| text.chars().count() < min) {
            format!("at least {min} characters")
        } else if let Some(max) = self.max_length.filter(is_too_long) {
            format!("at most {max} characters")
        } else if let Some((pattern, regex)) = &self.pattern
            && !regex.is_match(text)
        {
            format!("a match of {pattern}")
        } else if let Some(choices) = &self.one_of
            && !choices.contains(text)
            && (matches!(value, Value::Text(_))
                || !choices.iter().any(|choice| compare(choice).is_eq()))
        {
            describe(choices)
        } else {
            return Ok(());
        };
        Err(format!("expected {expected}, found {}", quote(text)))
    }
}

fn describe(choices: &HashSet<String>) -> String {
    const MAX_LISTED: usize = 12;
    if choices.len() > MAX_LISTED {
        return format!("one of the {} values in one_of", choices.len());
    }
    format!("one of {}", choices.iter().sorted().join(", "))
}
