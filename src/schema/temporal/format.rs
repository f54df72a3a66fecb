//! The formats in which dates are read, and the one in which they are written.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// The format in which a column writes its dates.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateFormat {
    /// ISO 8601 and its relatives with `/` or `.`, or with a space before the time.
    #[default]
    YearFirst,
    DayFirst,
    MonthFirst,
    /// Directives as for `strptime`.
    #[serde(untagged)]
    Pattern(String),
}

impl std::fmt::Display for DateFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub(super) fn write_date(date: Date, out: &mut String) -> Option<()> {
    let year = u16::try_from(date.year()).ok()?;
    write_pairs(&[year / 100], "", out);
    write_pairs(&[year % 100, date.month() as u16, date.day() as u16], "-", out);
    Some(())
}

pub(super) fn write_pairs(pairs: &[u16], separator: &str, out: &mut String) {
    for (index, pair) in pairs.iter().enumerate() {
        out.push_str(if index > 0 { separator } else { "" });
        out.extend([pair / 10, pair % 10].map(|digit| char::from(b'0' + digit as u8)));
    }
}
