//! The extent of one column's published values, for `tailsift infer`.

use std::cmp::Ordering;

use super::{number, temporal};
use crate::record::Value;

const MAX_EXAMPLES: usize = 3;

type Order = fn(&str, &str) -> Ordering;

/// The counts, the range and some examples of a column's values.
#[derive(Debug, Clone, Default)]
pub struct ValueSummary {
    /// Those that are not null.
    pub values: u64,
    /// The values that are not of the column's type, under the name that `infer` prints.
    pub misfits: u64,
    /// In characters.
    pub longest: usize,
    /// The first few that differ.
    pub examples: Vec<String>,
    /// The least and the greatest, if the values have an order.
    pub range: Option<(String, String)>,
    /// The most digits before the decimal separator and after it, if the values are numbers.
    pub digits: Option<(usize, usize)>,
    /// Whether a time or a timestamp has more than three digits after the seconds.
    pub is_finer_than_milliseconds: bool,
    order: Option<Order>,
}

impl ValueSummary {
    pub fn add(&mut self, value: Value) {
        let Some(text) = value.text() else { return };
        self.values += 1;
        if text.len() > self.longest {
            self.longest = self.longest.max(text.chars().count());
        }
        self.add_example(text);
        match value {
            Value::Number(_) => {
                self.add_digits(number::digits(text));
                self.widen(text, number::compare);
            }
            Value::Temporal(_) => {
                let fraction = text.split_once('.').unwrap_or_default().1.bytes();
                let mut beyond = fraction.take_while(u8::is_ascii_digit).skip(3);
                self.is_finer_than_milliseconds |= beyond.any(|digit| digit != b'0');
                self.widen(text, temporal::compare);
            }
            Value::Text(_) | Value::Boolean(_) => self.widen(text, str::cmp),
            Value::Json(_) | Value::Null => {}
        }
    }

    pub fn merge(&mut self, later: &Self) {
        self.values += later.values;
        self.misfits += later.misfits;
        self.longest = self.longest.max(later.longest);
        self.is_finer_than_milliseconds |= later.is_finer_than_milliseconds;
        later.examples.iter().for_each(|example| self.add_example(example));
        later.digits.into_iter().for_each(|digits| self.add_digits(digits));
        if let Some(((least, greatest), order)) = later.range.as_ref().zip(later.order) {
            self.widen(least, order);
            self.widen(greatest, order);
        }
    }

    #[inline]
    fn add_example(&mut self, text: &str) {
        if self.examples.len() < MAX_EXAMPLES && !self.examples.iter().any(|seen| seen == text) {
            self.examples.push(text.into());
        }
    }

    fn add_digits(&mut self, (whole, fraction): (usize, usize)) {
        let most = self.digits.get_or_insert_default();
        *most = (most.0.max(whole), most.1.max(fraction));
    }

    #[inline(always)]
    fn widen(&mut self, text: &str, order: Order) {
        self.order = Some(order);
        let (least, greatest) = self.range.get_or_insert_with(|| (text.into(), text.into()));
        if order(text, greatest).is_gt() {
            text.clone_into(greatest);
        } else if order(text, least).is_lt() {
            text.clone_into(least);
        }
    }
}
