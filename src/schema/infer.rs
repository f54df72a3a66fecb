//! Chooses a column's type from a sample of its values.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::number::{self, Notation, NumberParts};
use super::spelling::SpellingEvidence;
use super::temporal::DateFormat;
use super::{Column, Spelling, Type, ValueSyntax, json};
use crate::record::{Field, Value};

/// More digits than this do not fit the 64-bit integers of most consumers.
const MAX_INTEGER_DIGITS: usize = 18;
const MAX_DISTINCT_MISMATCHES: usize = 3;
/// The only one of a spreadsheet's error values that has a digit.
const SPREADSHEET_ERROR: &str = "#DIV/0!";
/// A type needs this many values that fit it to win in spite of some that do not.
const MIN_FITS: u64 = 4;
/// Without it, a column of two words would be tried as every type to the end of the sample.
const MAX_UNTIL_A_FIT: u64 = 2000;

/// The types to try, the first that wins being taken.
static CANDIDATES: LazyLock<Vec<Column>> = LazyLock::new(|| {
    use DateFormat::{DayFirst, MonthFirst, Pattern, YearFirst};
    let plain = [Type::Number, Type::Boolean, Type::Time].map(|kind| (kind, YearFirst));
    let orders = [Type::Date, Type::Timestamp]
        .map(|kind| [YearFirst, DayFirst, MonthFirst].map(|order| (kind, order)));
    let dates = ["%d-%b-%Y", "%d %b %Y", "%b %d %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"]
        .map(|pattern| (Type::Date, pattern));
    let timestamps = ["%d/%b/%Y:%H:%M:%S %z", "%a, %d %b %Y %H:%M:%S %z"]
        .map(|pattern| (Type::Timestamp, pattern));
    let named_months =
        dates.into_iter().chain(timestamps).map(|(kind, pattern)| (kind, Pattern(pattern.into())));
    let all = plain.into_iter().chain(orders.into_iter().flatten()).chain(named_months);
    all.map(|(kind, format)| Column { format, inferred: true, ..Column::named("", Some(kind)) })
        .collect()
});

/// A type that was inferred. It is stored, so that later files and other instances agree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inferred {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(default, skip_serializing_if = "crate::record::is_default")]
    pub format: DateFormat,
    #[serde(flatten)]
    pub spelling: Spelling,
}

impl Inferred {
    pub fn column(&self) -> Column {
        Column {
            format: self.format.clone(),
            inferred: true,
            spelling: self.spelling.clone(),
            ..Column::named(&self.name, Some(self.kind))
        }
    }
}

/// The type that was chosen for a column, with any doubt about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TypeChoice {
    pub inferred: Inferred,
    /// Why another type was near, with the configuration that decides it. It is logged, so it
    /// quotes no value.
    pub warning: Option<String>,
}

/// The evidence that the values of one column have given about its type.
#[derive(Debug)]
pub struct ColumnProfile {
    /// The candidates that can still win.
    trials: Vec<TypeTrial>,
    values: u64,
    has_fraction: bool,
    has_structure: bool,
    /// While all values are numbers of some sort: why one of them cannot be taken as an amount.
    doubt: Option<&'static str>,
    all_numeric: bool,
    spelling: SpellingEvidence,
    buffer: String,
}

#[derive(Debug)]
struct TypeTrial {
    candidate: &'static Column,
    mismatches: u64,
    distinct: Vec<String>,
}

impl Default for ColumnProfile {
    fn default() -> Self {
        let untried = |candidate| TypeTrial { candidate, mismatches: 0, distinct: Vec::new() };
        Self {
            trials: CANDIDATES.iter().map(untried).collect(),
            values: 0,
            has_fraction: false,
            has_structure: false,
            doubt: None,
            all_numeric: true,
            spelling: SpellingEvidence::default(),
            buffer: String::new(),
        }
    }
}

impl ColumnProfile {
    /// Whether `field` says anything about its column's type.
    pub fn is_evidence(field: Field, syntax: &ValueSyntax) -> bool {
        match field {
            Field::Absent | Field::Json("null") | Field::Error(_) => false,
            Field::Number(text) | Field::Temporal(text) => !syntax.lists_as_null(text),
            Field::Text(text) => syntax.unless_null(text).is_some(),
            Field::Json(json) => {
                !json.starts_with('"')
                    || syntax.unless_null(json::text(json, &mut String::new())).is_some()
            }
        }
    }

    pub fn add(&mut self, field: Field, syntax: &ValueSyntax) {
        match field {
            Field::Absent | Field::Json("null") | Field::Error(_) => {}
            Field::Number(text) | Field::Temporal(text) if syntax.lists_as_null(text) => {}
            Field::Number(text) => self.add_text(text, Notation::JSON, syntax),
            Field::Temporal(text) => self.add_temporal(text),
            // It is text for good.
            Field::Text(_) if self.trials.is_empty() && !self.all_numeric => {}
            Field::Text(text) => self.add_written(text, syntax),
            Field::Json(json) if json.starts_with('"') => {
                self.add_written(json::text(json, &mut String::new()), syntax);
            }
            Field::Json(json) => {
                self.has_structure |= json.starts_with(['{', '[']);
                self.add_text(json, Notation::JSON, syntax);
            }
        }
    }

    /// A workbook's date fits any format, and may be a timestamp at midnight.
    fn add_temporal(&mut self, text: &str) {
        let (has_day, has_time) = (text.get(4..5) == Some("-"), text.contains(':'));
        (self.values, self.all_numeric) = (self.values + 1, false);
        self.trials.retain(|trial| match trial.candidate.kind {
            Some(Type::Date) => has_day && !has_time,
            Some(Type::Time) => !has_day,
            Some(Type::Timestamp) => has_day,
            _ => false,
        });
    }

    fn add_written(&mut self, text: &str, syntax: &ValueSyntax) {
        if let Some(text) = syntax.unless_null(text) {
            self.add_text(text, syntax.notation, syntax);
        }
    }

    fn add_text(&mut self, text: &str, notation: Notation, syntax: &ValueSyntax) {
        self.values += 1;
        let mut is_amount = false;
        self.trials.retain_mut(|trial| {
            if trial.distinct.iter().any(|seen| seen == text) {
                trial.mismatches += 1;
                return trial.mismatches < self.values || trial.mismatches < MAX_UNTIL_A_FIT;
            }
            let kind = trial.candidate.kind.unwrap_or(Type::String);
            match trial.candidate.fit(text, kind, notation, &mut self.buffer) {
                Some(Value::Number(number)) => {
                    let is_whole = !number.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
                    self.has_fraction |= !is_whole;
                    is_amount =
                        !is_whole || number.trim_start_matches('-').len() <= MAX_INTEGER_DIGITS;
                    is_amount
                }
                // Without seconds it may as well be a duration or a score.
                Some(_) if kind == Type::Time => text.matches(':').count() == 2,
                Some(_) => true,
                None => trial.add_mismatch(text),
            }
        });
        if is_amount {
            self.spelling.add_number(text, notation, syntax);
        } else {
            self.spelling.add_date(text);
        }
        if !is_amount && self.all_numeric {
            self.all_numeric = number::is_numeric(text);
            self.doubt.get_or_insert_with(|| match NumberParts::parse(text, notation) {
                None => "its separators can be read in two ways; set format.decimal",
                Some(number) if number.looks_like_code() => {
                    "a value looks like a code, by its sign or a leading zero"
                }
                Some(_) => "a value has over 18 digits",
            });
        }
    }

    /// Nothing, if no value has been seen.
    pub fn choose_type(&self, name: &str) -> Option<TypeChoice> {
        let declare = |kind, format: &DateFormat| {
            Column { format: format.clone(), ..Column::named(name, Some(kind)) }.declaration()
        };
        let plain = &DateFormat::YearFirst;
        let mut winners = self.trials.iter().filter(|trial| trial.wins(self.values));
        let (kind, format, warning) = match (winners.next(), winners.next()) {
            _ if self.values == 0 => return None,
            _ if self.has_structure => (Type::Json, plain, None),
            (Some(first), second)
                if first.has_order() && (second.is_some() || !self.spelling.has_clear_dates()) =>
            {
                let declaration = declare(first.candidate.kind?, &DateFormat::DayFirst);
                let problem = "day and month cannot be told apart";
                let warning = format!("{problem}; to read the day first, declare {declaration}");
                (Type::String, plain, Some(warning))
            }
            (Some(winner), _)
                if winner.candidate.kind == Some(Type::Number)
                    && let Some((kind, reason)) = self.spelling.number_doubt() =>
            {
                (kind, plain, Some(reason.into()))
            }
            (Some(winner), _) => {
                let (count, values) = (winner.mismatches, self.values);
                let warning = (count > 0).then(|| {
                    let text = declare(Type::String, plain);
                    format!("{count} of {values} values do not fit; to keep them, declare {text}")
                });
                let kind = winner.candidate.kind?;
                let is_integer = kind == Type::Number && !self.has_fraction;
                (if is_integer { Type::Integer } else { kind }, &winner.candidate.format, warning)
            }
            (None, _) => {
                let is_near = |trial: &&TypeTrial| self.values - trial.mismatches >= MIN_FITS;
                let near = self.trials.iter().find(is_near);
                let number = declare(Type::Number, plain);
                let warning = match (self.doubt.filter(|_| self.all_numeric), near) {
                    (Some(doubt), _) => Some(format!("{doubt}; to read numbers, declare {number}")),
                    (None, Some(near)) => Some(format!(
                        "{} of {} values are of another type than the rest, which is too many to \
                         be mistakes; to make them dead letters, declare {}",
                        near.mismatches,
                        self.values,
                        declare(near.candidate.kind?, &near.candidate.format)
                    )),
                    (None, None) => None,
                };
                (Type::String, plain, warning)
            }
        };
        let spelling = match (kind, format) {
            (Type::Integer | Type::Number, _) => self.spelling.of_numbers(),
            (_, DateFormat::DayFirst | DateFormat::MonthFirst) => self.spelling.of_dates(),
            _ => Spelling::default(),
        };
        let inferred = Inferred { name: name.into(), kind, format: format.clone(), spelling };
        Some(TypeChoice { inferred, warning })
    }
}

impl TypeTrial {
    fn has_order(&self) -> bool {
        matches!(self.candidate.format, DateFormat::DayFirst | DateFormat::MonthFirst)
    }

    /// Counts a new mismatch, and says whether the candidate can still win.
    fn add_mismatch(&mut self, text: &str) -> bool {
        self.mismatches += 1;
        // A sign such as `+` is a grade, not a mistake.
        let is_word = text.contains(char::is_alphabetic) && !text.contains(char::is_numeric);
        if !is_word && text != SPREADSHEET_ERROR {
            return false;
        }
        self.distinct.push(text.into());
        self.distinct.len() <= MAX_DISTINCT_MISMATCHES
    }

    fn wins(&self, values: u64) -> bool {
        // A word that fills more than a fifth of a column is one of its values, not a mistake.
        let are_few = match self.distinct.len() {
            1 => self.mismatches * 5 <= values,
            _ => self.mismatches * 100 < values,
        };
        self.mismatches == 0 || values - self.mismatches >= MIN_FITS && are_few
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_wins_only_when_nothing_else_can_have_been_meant() {
        for (values, expected) in [
            ("1|2|NA|-", Some(Type::Integer)),
            ("1|2.5", Some(Type::Number)),
            ("1|2|3|4|ten", Some(Type::Integer)),
            ("1|2|3|ten", Some(Type::String)),
            ("1|2|3|4|5a", Some(Type::String)),
            ("1|2|3|4|#DIV/0!", Some(Type::Integer)),
            ("1|2|3|4|５", Some(Type::String)),
            ("1|2|3|4|ten|ten", Some(Type::String)),
            ("1|2-|(3)", Some(Type::String)),
            ("1|2|3|4|+", Some(Type::String)),
            ("1204|12E5", Some(Type::String)),
            ("1|1E10|1.5e3", Some(Type::Number)),
            ("29.12.2026|01/02/2027", Some(Type::String)),
            ("1|007", Some(Type::String)),
            ("+49301234", Some(Type::String)),
            ("1234567890123456789", Some(Type::String)),
            ("192.168.100.101", Some(Type::String)),
            ("1,234", Some(Type::String)),
            ("TRUE|false", Some(Type::Boolean)),
            ("01/02/2026|03/04/2026", Some(Type::String)),
            ("01/02/2026|13/04/2026", Some(Type::Date)),
            ("2026-01-02 03:04", Some(Type::Timestamp)),
            ("12:30", Some(Type::String)),
            ("1-Jan-26", Some(Type::String)),
            ("|NULL", None),
        ] {
            let mut profile = ColumnProfile::default();
            values
                .split('|')
                .for_each(|value| profile.add(Field::Text(value), &ValueSyntax::default()));
            assert_eq!(
                profile.choose_type("a").map(|choice| choice.inferred.kind),
                expected,
                "{values}"
            );
        }
    }
}
