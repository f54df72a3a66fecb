//! The test of one column in a condition. It is made of the column rules.

use super::{Column, ColumnRules, ParseBuffers, Type, TypeMismatch, ValueSyntax};
use crate::record::{Field, Value};

/// What a condition asks of one column's value.
#[derive(Debug, Clone, Default)]
pub struct ValueTest {
    /// For a column without a declared type: the type of the values in `rules`. The column's
    /// values are read as that type, so that `true` also finds `yes`, and `min = 10` compares
    /// numbers.
    pub read_as: Option<Type>,
    /// Unlike in a column, null breaks each of them.
    pub rules: ColumnRules,
    /// The empty text is among the listed values.
    pub takes_null: bool,
    pub not: Option<Box<ValueTest>>,
}

impl ValueTest {
    /// Whether it holds for every value, and not for null.
    pub fn is_only_required(&self) -> bool {
        let others = ColumnRules { required: false, ..self.rules.clone() };
        self.rules.required && !others.any() && self.not.is_none()
    }

    /// Fails with the expected type for a value that cannot be compared with `min`, `max` or a boolean.
    #[inline]
    pub fn holds(
        &self,
        value: Value,
        syntax: &ValueSyntax,
        buffers: &mut ParseBuffers,
    ) -> Result<bool, Type> {
        if self.rules.any() && !self.keeps_rules(value, syntax, buffers)? {
            return Ok(false);
        }
        self.not.as_ref().map_or(Ok(true), |not| not.holds_not(value, syntax, buffers))
    }

    /// It is apart from `holds`, so that `holds` can be inlined.
    fn holds_not(
        &self,
        value: Value,
        syntax: &ValueSyntax,
        buffers: &mut ParseBuffers,
    ) -> Result<bool, Type> {
        self.holds(value, syntax, buffers).map(|holds| !holds)
    }

    #[inline]
    fn keeps_rules(
        &self,
        value: Value,
        syntax: &ValueSyntax,
        buffers: &mut ParseBuffers,
    ) -> Result<bool, Type> {
        let value = match self.read_as {
            None => value,
            Some(kind) => match read_as(value, kind, syntax, buffers) {
                Ok(value) => value,
                // An unknown word for true must not pass for false.
                Err(_) if kind == Type::Boolean => return Err(kind),
                Err(_) if self.rules.min.is_some() || self.rules.max.is_some() => return Err(kind),
                Err(_) => return Ok(false),
            },
        };
        Ok(match value {
            Value::Null | Value::Text("") => self.takes_null,
            value => self.rules.broken_by(value).is_none(),
        })
    }
}

/// `value` as one of `kind`. A date passes for a timestamp, and a timestamp for a date.
#[inline]
pub fn read_as<'a>(
    value: Value<'a>,
    kind: Type,
    syntax: &ValueSyntax,
    buffers: &'a mut ParseBuffers,
) -> Result<Value<'a>, TypeMismatch> {
    let Some(text) = value.text() else { return Ok(Value::Null) };
    let kind = match (value, kind) {
        (_, Type::String) => return Ok(Value::Text(text)),
        (Value::Number(_), Type::Number)
        | (Value::Boolean(_), Type::Boolean)
        | (Value::Temporal(_), Type::Date | Type::Time | Type::Timestamp) => return Ok(value),
        (_, Type::Date | Type::Timestamp) if text.contains(':') => Type::Timestamp,
        (_, Type::Date | Type::Timestamp) => Type::Date,
        _ => kind,
    };
    Column::plain(kind).parse(Field::Text(text), syntax, buffers)
}
