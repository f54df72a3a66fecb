//! A condition: `skip_when`, `tombstone_when`, or the `when` of a route.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::de::DeValue;

use super::rules::{WrittenRules, published};
use super::shaping::Inputs;
use crate::config::deserializer::{Unread, deserialize};
use crate::config::error::{ConfigError, Result};
use crate::config::place::Place;
use crate::config::values::{Literal, Number, Pattern};
use crate::format::MAX_FRAME_BYTES;
use crate::reader::{Condition, ErrorPolicy};
use crate::schema::{Column, ColumnRules, Type, ValueTest};

const EXAMPLE: &str = "a table from columns to tests, such as { status = \"test\" }";
const ONLY_TOP_LEVEL: &str =
    "a nested key cannot be tested: in JSON, only top-level keys are columns";
/// The keys of `TestTable`.
const TESTS: [&str; 8] =
    ["required", "min", "max", "min_length", "max_length", "pattern", "one_of", "not"];

/// A table from columns to tests, or a list of such tables.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(description = "", extend("type" = ["object", "array"]))]
pub struct ConditionTable(#[schemars(with = "serde_json::Value")] Unread);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TestTable {
    required: Option<bool>,
    min: Option<Literal>,
    max: Option<Literal>,
    min_length: Option<Number<0, MAX_FRAME_BYTES>>,
    max_length: Option<Number<0, MAX_FRAME_BYTES>>,
    pattern: Option<Pattern>,
    one_of: Option<Unread>,
    not: Option<Unread>,
}

pub fn resolve_condition(
    at: &Place,
    setting: &'static str,
    inputs: &mut Inputs,
) -> Result<Condition> {
    let mut alternatives = Vec::new();
    for at in at.items() {
        let mut tests = Vec::new();
        for (name, at) in at.entries() {
            let column = inputs.declared(name);
            let test = resolve_test(&at, column.filter(|column| column.kind.is_some()))?;
            if let Some(column) =
                column.filter(|_| inputs.conversion.on_violation != ErrorPolicy::Warn)
            {
                check_against(&test, column).map_err(|reason| at.error(never_holds(reason)))?;
            }
            tests.push((inputs.add(name, setting), test));
        }
        // It would hold for every record.
        if tests.is_empty() {
            return Err(at.error(format!("expected {EXAMPLE}")));
        }
        alternatives.push(tests);
    }
    match alternatives.is_empty() {
        true => Err(at.error(format!("expected {EXAMPLE}"))),
        false => Ok(Condition(alternatives)),
    }
}

fn never_holds(reason: String) -> String {
    format!("this test can never hold: {reason}")
}

/// `typed` is the column if it is declared with a type.
fn resolve_test(at: &Place, typed: Option<&Column>) -> Result<ValueTest> {
    let is_table = at.value.is_some_and(DeValue::is_table);
    // TOML reads `meta.op = "D"` as a table with the test `op`.
    let explain = |ConfigError(message)| match at.entries().all(|(key, _)| TESTS.contains(&key)) {
        true => ConfigError(message),
        false => ConfigError(format!("{message} ({ONLY_TOP_LEVEL})")),
    };
    let table: TestTable =
        if is_table { deserialize(at).map_err(explain)? } else { TestTable::default() };
    let TestTable { required, min, max, min_length, max_length, pattern, one_of, not } = table;
    let message =
        "this holds for every record; { not = { required = true } } finds those without a value";
    at.allow("required", required != Some(false), message)?;

    let listed = if is_table { one_of.map(|_| at.key("one_of")) } else { Some(at.clone()) };
    let values =
        listed.iter().flat_map(Place::items).map(|at| Ok((deserialize::<Literal>(&at)?.0, at)));
    let (empty, values): (Vec<_>, Vec<_>) =
        values.collect::<Result<Vec<_>>>()?.into_iter().partition(|(text, _)| text.is_empty());
    let bounds = [("min", &min), ("max", &max)];
    let bounds = bounds
        .iter()
        .filter_map(|(key, bound)| Some(type_of_bound(&bound.as_ref()?.0, &at.key(key))));
    let kind = bounds.chain(values.iter().map(|(_, at)| type_of(at))).reduce(common_type);
    let read_as = typed.is_none().then(|| kind.unwrap_or(Type::String));
    let column = typed.unwrap_or_else(|| Column::plain(kind.unwrap_or(Type::String)));
    for key in ["min", "max"] {
        let is_ordered = !matches!(column.kind, Some(Type::Boolean | Type::Json));
        at.allow(key, is_ordered, "the values of a boolean or json column have no order")?;
    }

    let written =
        WrittenRules { required, min, max, min_length, max_length, pattern, one_of: None };
    let mut rules = written.resolve(at, column)?;
    if listed.is_some() {
        rules.one_of = Some(
            values.iter().map(|(text, at)| published(text, at, column)).collect::<Result<_>>()?,
        );
    }
    let not = not.map(|_| resolve_test(&at.key("not"), typed)).transpose()?.map(Box::new);
    if !rules.any() && not.is_none() {
        return Err(at.error("expected a value, a list of values, or rules such as { min = 1 }"));
    }
    let test = ValueTest { read_as, rules, takes_null: !empty.is_empty(), not };
    check_rules(&test, column).map_err(|reason| at.error(never_holds(reason)))?;
    Ok(test)
}

/// The type that TOML gives a value.
fn type_of(at: &Place) -> Type {
    match at.value {
        Some(DeValue::Integer(_) | DeValue::Float(_)) => Type::Number,
        Some(DeValue::Boolean(_)) => Type::Boolean,
        Some(DeValue::Datetime(time)) if time.time.is_none() => Type::Date,
        Some(DeValue::Datetime(time)) if time.date.is_none() => Type::Time,
        Some(DeValue::Datetime(_)) => Type::Timestamp,
        _ => Type::String,
    }
}

/// A number or a date in quotes is still compared as one. As text, 9 would be above 10.
fn type_of_bound(text: &str, at: &Place) -> Type {
    let fits = |&kind: &Type| published(text, at, Column::plain(kind)).is_ok();
    [Type::Number, Type::Date, Type::Timestamp, Type::Time]
        .into_iter()
        .find(fits)
        .unwrap_or_else(|| type_of(at))
}

fn common_type(one: Type, other: Type) -> Type {
    if one == other { one } else { Type::String }
}

/// Fails if the test's own rules contradict each other.
fn check_rules(test: &ValueTest, column: &Column) -> Result<(), String> {
    let rules = &test.rules;
    if rules.min_length.zip(rules.max_length).is_some_and(|(min, max)| min > max) {
        return Err("min_length is above max_length".into());
    }
    if rules.one_of.as_ref().is_some_and(|choices| choices.iter().next().is_none())
        && !test.takes_null
    {
        return Err("the list is empty".into());
    }
    check_overlap(test, rules, column)
}

/// A value that breaks its column's rules is a fault, and passes no test.
fn check_against(test: &ValueTest, column: &Column) -> Result<(), String> {
    let is_comparable = test.read_as.is_none_or(|kind| kind == Type::String);
    let checked = if is_comparable { check_overlap(test, &column.rules, column) } else { Ok(()) };
    let wants_null = test.not.as_ref().is_some_and(|not| not.is_only_required());
    if wants_null && (column.rules.required || column.default.is_some()) {
        return Err(
            "the column is required or has a default, so no valid record lacks a value".into()
        );
    }
    checked.map_err(|reason| {
        format!("{reason} by the column's own rules, and no test holds for a bad value")
    })
}

/// Fails if a value that the test lists, or its whole range, is outside `limits`.
fn check_overlap(test: &ValueTest, limits: &ColumnRules, column: &Column) -> Result<(), String> {
    let check = |text: &str, rules: &ColumnRules| {
        rules
            .broken_by(column.published(text))
            .map_or(Ok(()), |rule| Err(format!("{text} is not {rule}")))
    };
    let ColumnRules { min, max, one_of, .. } = &test.rules;
    one_of.iter().flat_map(|choices| choices.iter()).try_for_each(|text| check(text, limits))?;
    let up_to = ColumnRules { max: limits.max.clone(), ..ColumnRules::default() };
    let from = ColumnRules { min: limits.min.clone(), ..ColumnRules::default() };
    min.iter().try_for_each(|min| check(min, &up_to))?;
    max.iter().try_for_each(|max| check(max, &from))
}
