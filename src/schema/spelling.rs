//! How a column writes what could be read in two ways: `1,234` and `01/02/2026`.
//!
//! An inferred type rewrites such a value only on the evidence of its own column.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::number::{self, Decimal, Notation, NotationSource, NumberParts};
use super::{Type, ValueSyntax};

/// This many values with one comma each are unlikely to be lists that all have two items.
const MIN_COMMAS_TO_RULE_OUT_LISTS: u64 = 20;

const UNPROVEN_SEPARATOR: &str = "its separators can be read in two ways, and none of its own \
                                  values says which; to read numbers, set format.decimal";
const BARE_EXPONENT: &str =
    "an exponent among whole numbers looks like a code; to read numbers, declare the column";
const MAY_BE_LISTS: &str = "its commas may be decimal separators, or separate the items of lists; \
                            to read numbers, set format.decimal = \",\"";
const UNLIKELY_LISTS: &str = "its commas are read as decimal separators; if they separate the \
                              items of lists, set format.decimal = \".\"";

/// The spellings that a column's sample has proved. Declared columns, and types that 0.1.0 stored,
/// have neither field, and take any spelling.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    /// Those for which the order of day and month is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date_separators: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<Decimal>,
}

impl Spelling {
    #[inline]
    pub fn is_clear_date(&self, text: &str) -> bool {
        self.date_separators.as_ref().is_none_or(|known| {
            ShortDate::parse(text)
                .is_none_or(|date| !date.is_ambiguous() || known.contains(date.separator))
        })
    }

    /// Whether `text` is spelled like the dates whose order is known.
    pub fn covers_date(&self, text: &str) -> bool {
        ShortDate::parse(text).is_some_and(|date| {
            self.date_separators.as_ref().is_none_or(|known| known.contains(date.separator))
        })
    }

    pub fn is_clear_number(&self, text: &str, notation: Notation) -> bool {
        self.decimal.is_none_or(|own| own == notation.decimal) || !depends_on_guess(text, notation)
    }
}

/// Whether a separator that was not configured decides how `text` is rewritten.
fn depends_on_guess(text: &str, notation: Notation) -> bool {
    let is_rewritten = text.contains(',') || notation.decimal == Decimal::Comma;
    notation.source == NotationSource::Detected && is_rewritten && number::is_ambiguous(text)
}

/// The beginning of a date whose year comes last.
struct ShortDate {
    numbers: [u8; 2],
    separator: char,
}

impl ShortDate {
    fn parse(text: &str) -> Option<Self> {
        let separator = text.chars().take(3).find(|c| "./-".contains(*c))?;
        let mut parts = text.split(separator).map(|part| part.parse().ok());
        Some(Self { numbers: [parts.next()??, parts.next()??], separator })
    }

    fn shows_order(&self) -> bool {
        self.numbers.iter().any(|number| *number > 12)
    }

    fn is_ambiguous(&self) -> bool {
        !self.shows_order() && self.numbers[0] != self.numbers[1]
    }
}

/// The evidence that the values of a column have given about its spelling.
#[derive(Debug, Default)]
pub struct SpellingEvidence {
    proven_separators: BTreeSet<char>,
    ambiguous_separators: BTreeSet<char>,
    /// The file's separator, once a value of this column has shown it too.
    decimal: Option<Decimal>,
    has_guessed_number: bool,
    has_bare_exponent: bool,
    has_separator: bool,
    numbers: u64,
    /// In a file that commas separate: the numbers with a decimal comma, which may be lists.
    with_comma: u64,
    with_cents: u64,
    rules_out_lists: bool,
}

impl SpellingEvidence {
    pub fn add_date(&mut self, text: &str) {
        match ShortDate::parse(text) {
            Some(date) if date.shows_order() => self.proven_separators.insert(date.separator),
            Some(date) if date.is_ambiguous() => self.ambiguous_separators.insert(date.separator),
            _ => false,
        };
    }

    pub fn add_number(&mut self, text: &str, notation: Notation, syntax: &ValueSyntax) {
        self.numbers += 1;
        let has_separator = text.contains(['.', ',']);
        self.has_separator |= has_separator;
        self.has_bare_exponent |= notation.source != NotationSource::Json
            && text.contains(['e', 'E'])
            && NumberParts::parse(text, notation).is_some_and(|number| number.has_bare_exponent());
        if notation.source != NotationSource::Detected || !has_separator {
            return;
        }
        if self.decimal.is_none() {
            self.decimal = number::evident_separator(text);
            self.has_guessed_number |= depends_on_guess(text, notation);
        }
        if syntax.is_comma_separated
            && notation.decimal == Decimal::Comma
            && let Some(number) = NumberParts::parse(text, notation)
            && !number.fraction.is_empty()
        {
            self.with_comma += 1;
            self.with_cents += u64::from(number.fraction.len() == 2);
            self.rules_out_lists |= text.contains('.')
                || number.is_negative()
                || number.whole_digits().next().is_none()
                || number.fraction.starts_with('0');
        }
    }

    pub fn has_clear_dates(&self) -> bool {
        self.ambiguous_separators.is_subset(&self.proven_separators)
    }

    /// If a column of numbers may be something else: the type to infer, and the warning.
    pub fn number_doubt(&self) -> Option<(Type, &'static str)> {
        if self.decimal.is_none() && self.has_guessed_number {
            Some((Type::String, UNPROVEN_SEPARATOR))
        } else if self.has_bare_exponent && !self.has_separator {
            Some((Type::String, BARE_EXPONENT))
        } else if self.with_comma == 0 || self.rules_out_lists || self.with_cents == self.numbers {
            None
        } else if self.with_comma < MIN_COMMAS_TO_RULE_OUT_LISTS {
            Some((Type::String, MAY_BE_LISTS))
        } else {
            Some((Type::Number, UNLIKELY_LISTS))
        }
    }

    pub fn of_dates(&self) -> Spelling {
        let date_separators = Some(self.proven_separators.iter().collect());
        Spelling { date_separators, ..Spelling::default() }
    }

    pub fn of_numbers(&self) -> Spelling {
        Spelling { decimal: Some(self.decimal.unwrap_or(Decimal::Unknown)), ..Spelling::default() }
    }
}
