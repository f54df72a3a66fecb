//! What a column demands of a value beyond its type.

use std::fmt;

use foldhash::HashSet;
use itertools::Itertools;
use regex::Regex;

use super::{number, temporal};
use crate::record::{Reason, Value};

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
    pub one_of: Option<Choices>,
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

    /// The first rule that `value` breaks.
    #[inline]
    pub fn broken_by(&self, value: Value) -> Option<Rule<'_>> {
        let Some(text) = value.text() else { return self.required.then_some(Rule::Required) };
        let compare = |other: &str| match value {
            Value::Number(_) => number::compare(text, other),
            Value::Temporal(_) => temporal::compare(text, other),
            _ => text.cmp(other),
        };
        let is_too_long = |&max: &usize| text.len() > max && text.chars().count() > max;
        if let Some(min) = self.min.as_ref().filter(|min| compare(min).is_lt()) {
            Some(Rule::Min(min))
        } else if let Some(max) = self.max.as_ref().filter(|max| compare(max).is_gt()) {
            Some(Rule::Max(max))
        } else if let Some(min) = self.min_length.filter(|&min| text.chars().count() < min) {
            Some(Rule::MinLength(min))
        } else if let Some(max) = self.max_length.filter(is_too_long) {
            Some(Rule::MaxLength(max))
        } else if let Some((pattern, regex)) = &self.pattern
            && !regex.is_match(text)
        {
            Some(Rule::Pattern(pattern))
        } else if let Some(choices) = &self.one_of
            && !choices.texts.contains(text)
            && (choices.has_one_spelling(value)
                || !choices.texts.iter().any(|choice| compare(choice).is_eq()))
        {
            Some(Rule::OneOf(choices))
        } else {
            None
        }
    }
}

/// One rule of a column.
#[derive(Debug, Clone, Copy)]
pub enum Rule<'a> {
    Required,
    Min(&'a str),
    Max(&'a str),
    MinLength(usize),
    MaxLength(usize),
    Pattern(&'a str),
    OneOf(&'a Choices),
}

impl Rule<'_> {
    /// Why `value` breaks this rule.
    pub fn explain(self, value: Value) -> Reason {
        match value.text() {
            Some(text) => Reason::quoting(&format!("expected {self}, found "), text, ""),
            None => ColumnRules::MISSING.into(),
        }
    }
}

/// What the rule expects.
impl fmt::Display for Rule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LISTED: usize = 12;
        match self {
            Self::Required => write!(f, "a value"),
            Self::Min(min) => write!(f, "at least {min}"),
            Self::Max(max) => write!(f, "at most {max}"),
            Self::MinLength(min) => write!(f, "at least {min} characters"),
            Self::MaxLength(max) => write!(f, "at most {max} characters"),
            Self::Pattern(pattern) => write!(f, "a match of {pattern}"),
            Self::OneOf(Choices { texts, .. }) if texts.len() > MAX_LISTED => {
                write!(f, "one of the {} values in one_of", texts.len())
            }
            Self::OneOf(choices) => write!(f, "one of {}", choices.iter().sorted().format(", ")),
        }
    }
}

/// The values of `one_of`.
#[derive(Debug, Clone)]
pub struct Choices {
    texts: HashSet<String>,
    are_digits: bool,
}

impl Choices {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(String::as_str)
    }

    /// Whether `value` can equal a choice only by having the same text. `1.0` equals `1`.
    fn has_one_spelling(&self, value: Value) -> bool {
        match value {
            Value::Number(text) => self.are_digits && is_digits(text),
            Value::Temporal(text) => !text.contains(':'),
            _ => true,
        }
    }
}

impl FromIterator<String> for Choices {
    fn from_iter<T: IntoIterator<Item = String>>(texts: T) -> Self {
        let texts = HashSet::from_iter(texts);
        Self { are_digits: texts.iter().all(|text| is_digits(text)), texts }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
