//! A column, and how it turns a field into a value.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::number::{self, Notation, NotationSource, Number};
use super::temporal::{self, DateFormat, Zone};
use super::{ColumnRules, Spelling, json};
use crate::record::{Field, Value};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Type {
    String,
    Integer,
    Number,
    Decimal,
    Boolean,
    Date,
    Time,
    Timestamp,
    Json,
}

#[derive(Debug, Clone, Default)]
pub struct Column {
    pub name: Arc<str>,
    /// The name in the file, if it is another.
    pub from: Option<String>,
    /// Without a type, text stays text and JSON stays as it is.
    pub kind: Option<Type>,
    pub format: DateFormat,
    pub zone: Zone,
    pub precision: Option<u32>,
    pub scale: Option<u32>,
    /// How many of the last digits are a fraction, when a number has no decimal mark.
    pub implied_scale: u32,
    /// Stands in for null. It is written as the column's values are published.
    pub default: Option<String>,
    pub rules: ColumnRules,
    /// The characters of a fixed-width record that hold the column, counted from 0.
    pub extent: Option<std::ops::Range<usize>>,
    /// The type is a guess, so it takes only what cannot have meant something else.
    pub inferred: bool,
    pub spelling: Spelling,
}

/// How one file writes its values.
#[derive(Debug, Clone, Default)]
pub struct ValueSyntax {
    pub notation: Notation,
    pub null_values: Option<Arc<[String]>>,
    pub trim: bool,
    /// A spreadsheet may have written it.
    pub is_table: bool,
    pub is_comma_separated: bool,
}

/// Room for values that have to be rewritten, kept between fields to save allocations.
#[derive(Debug, Default)]
pub struct ParseBuffers {
    unquoted: String,
    pub rewritten: String,
}

/// A field is not of its column's type. `Column::explain` has the words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypeMismatch;

impl ValueSyntax {
    /// Whether trimmed `text` means null in a column that is not text.
    pub fn is_null(&self, text: &str) -> bool {
        const SPELLINGS: [&str; 7] = ["NA", "N/A", "#N/A", "NULL", "None", "NaN", "\\N"];
        match &self.null_values {
            Some(spellings) => spellings.iter().any(|spelling| spelling == text),
            None => {
                text.chars().all(stands_for_nothing)
                    || SPELLINGS.iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
            }
        }
    }

    /// `text` trimmed, unless it means null in a column that is not text.
    #[inline]
    pub(super) fn unless_null<'a>(&self, text: &'a str) -> Option<&'a str> {
        let text = trim(text);
        // No usual spelling of null ends in a digit.
        let is_plain =
            self.null_values.is_none() && text.ends_with(|last: char| last.is_ascii_digit());
        (is_plain || !text.is_empty() && !self.is_null(text)).then_some(text)
    }

    /// `="00123"` is how a table keeps a spreadsheet from taking a code for a number.
    #[inline]
    fn without_formula<'a>(&self, text: &'a str) -> &'a str {
        let inner = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
        inner.filter(|inner| self.is_table && !inner.contains('"')).unwrap_or(text)
    }

    #[inline]
    fn text<'a>(&self, text: &'a str) -> Value<'a> {
        let text = self.without_formula(if self.trim { text.trim() } else { text });
        let is_null = if self.null_values.is_some() { self.is_null(text) } else { text.is_empty() };
        if is_null { Value::Null } else { Value::Text(text) }
    }
}

impl Column {
    pub fn named(name: &str, kind: Option<Type>) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }

    pub fn name_in_file(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.name)
    }

    #[inline(always)]
    pub fn parse<'a>(
        &'a self,
        field: Field<'a>,
        syntax: &ValueSyntax,
        buffers: &'a mut ParseBuffers,
    ) -> Result<Value<'a>, TypeMismatch> {
        let value = match (field, self.kind) {
            (Field::Absent, _) => Value::Null,
            (Field::Text(text), None | Some(Type::String)) => syntax.text(text),
            (Field::Text(text), Some(kind)) => {
                self.parse_typed(text, kind, syntax, &mut buffers.rewritten)?
            }
            (Field::Json(json), _) => self.parse_json(json, syntax, buffers)?,
        };
        Ok(match (value, &self.default) {
            (Value::Null, Some(default)) => self.published(default),
            _ => value,
        })
    }

    fn published<'a>(&self, text: &'a str) -> Value<'a> {
        match self.kind {
            None | Some(Type::String) => Value::Text(text),
            Some(Type::Integer | Type::Number | Type::Decimal) => Value::Number(text),
            Some(Type::Boolean) => Value::Boolean(text == "true"),
            Some(Type::Date | Type::Time | Type::Timestamp) => Value::Temporal(text),
            Some(Type::Json) => Value::Json(text),
        }
    }

    #[inline(always)]
    fn parse_typed<'a>(
        &self,
        text: &'a str,
        kind: Type,
        syntax: &ValueSyntax,
        out: &'a mut String,
    ) -> Result<Value<'a>, TypeMismatch> {
        let text = trim(text);
        let text = if self.inferred { text } else { syntax.without_formula(text) };
        // The usual spellings of null fit no type, so they need a look only after a misfit.
        if text.is_empty() || syntax.null_values.is_some() && syntax.is_null(text) {
            return Ok(Value::Null);
        }
        self.fit(text, kind, syntax.notation, out)
            .or_else(|| syntax.is_null(text).then_some(Value::Null))
            .ok_or(TypeMismatch)
    }

    /// Reads trimmed `text` as a value of `kind`.
    #[inline(always)]
    pub(super) fn fit<'a>(
        &self,
        text: &'a str,
        kind: Type,
        notation: Notation,
        out: &'a mut String,
    ) -> Option<Value<'a>> {
        match kind {
            Type::String => Some(Value::Text(text)),
            Type::Integer | Type::Number | Type::Decimal => match number::plain(text, notation) {
                Some(whole)
                    if self.implied_scale == 0
                        && (kind == Type::Number
                            || self.inferred
                            || whole && kind == Type::Integer) =>
                {
                    Some(Value::Number(text))
                }
                _ => self.rewrite_number(text, kind, notation, out).map(Value::Number),
            },
            Type::Boolean => self.boolean(text).map(Value::Boolean),
            Type::Timestamp if let Zone::Named(zone) = &self.zone => {
                temporal::parse_in_zone(text, &self.format, zone, out).map(Value::Temporal)
            }
            Type::Date | Type::Time | Type::Timestamp => {
                let parsed = temporal::parse(text, kind, &self.format, out);
                parsed.filter(|_| self.spelling.settles_date(text)).map(Value::Temporal)
            }
            Type::Json => {
                json::check(text).ok().map(|()| Value::Json(json::on_one_line(text, out)))
            }
        }
    }

    /// Whether a misfit shows that its file has day and month in the other order than was inferred.
    pub fn is_contradicted_by(&self, text: &str) -> bool {
        let other = match self.format {
            DateFormat::DayFirst => DateFormat::MonthFirst,
            DateFormat::MonthFirst => DateFormat::DayFirst,
            _ => return false,
        };
        let fits = |kind| temporal::parse(trim(text), kind, &other, &mut String::new()).is_some();
        self.inferred && self.spelling.covers_date(trim(text)) && self.kind.is_some_and(fits)
    }

    fn rewrite_number<'a>(
        &self,
        text: &str,
        kind: Type,
        notation: Notation,
        out: &'a mut String,
    ) -> Option<&'a str> {
        let may_be_code = self.inferred && notation.source != NotationSource::Json;
        let had_no_exponent =
            may_be_code && kind == Type::Integer && self.spelling.decimal.is_some();
        let number = Number::parse(text, notation)
            .filter(|number| !(had_no_exponent && number.has_bare_exponent()))
            .filter(|number| !(may_be_code && number.looks_like_code()))
            .filter(|_| self.spelling.settles_number(text, notation))?;
        let shift = if number.is_whole() { self.implied_scale } else { 0 };
        let scale = match kind {
            Type::Integer if !self.inferred => Some(0),
            _ => self.scale.or((shift > 0).then_some(shift)),
        };
        out.clear();
        match scale {
            Some(scale) => {
                let digits = number.write_scaled(shift, scale, out)? + scale as usize;
                self.precision.is_none_or(|precision| digits <= precision as usize).then_some(())?;
            }
            None => number.write(out),
        }
        Some(out)
    }

    #[inline]
    fn boolean(&self, text: &str) -> Option<bool> {
        const WORDS: [[&str; 2]; 6] =
            [["false", "true"], ["0", "1"], ["no", "yes"], ["n", "y"], ["f", "t"], ["off", "on"]];
        if let Ok(truth) = text.parse() {
            return Some(truth);
        }
        let words = if self.inferred { &WORDS[..1] } else { &WORDS };
        words
            .as_flattened()
            .iter()
            .position(|word| word.eq_ignore_ascii_case(text))
            .map(|index| index % 2 == 1)
    }

    fn parse_json<'a>(
        &self,
        json: &'a str,
        syntax: &ValueSyntax,
        buffers: &'a mut ParseBuffers,
    ) -> Result<Value<'a>, TypeMismatch> {
        let ParseBuffers { unquoted, rewritten } = buffers;
        let reads_text = self.rules.any() || syntax.trim || syntax.null_values.is_some();
        match (json.as_bytes().first(), self.kind) {
            (Some(b'n'), _) => Ok(Value::Null),
            (_, Some(Type::Json)) => Ok(Value::Json(json)),
            (_, None) if !reads_text => Ok(Value::Json(json)),
            (Some(b'"'), kind) => {
                match (json::unquote(json, unquoted).ok_or(TypeMismatch)?, kind) {
                    // JSON has its own null, so an empty string is a string.
                    ("", None | Some(Type::String)) if syntax.null_values.is_none() => {
                        Ok(Value::Text(""))
                    }
                    (text, None | Some(Type::String)) => Ok(syntax.text(text)),
                    (text, Some(kind)) => self.parse_typed(text, kind, syntax, rewritten),
                }
            }
            (_, None) => Ok(Value::Json(json)),
            (Some(b'{' | b'['), Some(_)) => Err(TypeMismatch),
            (_, Some(kind)) => self.fit(json, kind, Notation::JSON, rewritten).ok_or(TypeMismatch),
        }
    }
}

/// Tables mark a missing value with dashes, dots and the like. `+` and `<` say something.
fn stands_for_nothing(mark: char) -> bool {
    mark.is_ascii_punctuation() && !"+<>=!$%&@^~".contains(mark) || "–—…".contains(mark)
}

/// Nearly all text has nothing to trim, which two bytes show.
#[inline(always)]
fn trim(text: &str) -> &str {
    let is_bare = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if is_bare(text.as_bytes().first()) && is_bare(text.as_bytes().last()) {
        text
    } else {
        text.trim()
    }
}
