//! What a cell looks like. This is less strict than a type: `-$12.50` and `03/04/26` are published
//! as text, but nobody names a column so.

use super::vocabulary::is_calendar_word;
use crate::schema::ValueSyntax;
use crate::schema::number::is_numeric;

/// The kind of value that a cell seems to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CellKind {
    /// Empty, or a usual spelling of null.
    Null,
    /// Also with a currency or a percent sign.
    Number,
    /// Also a time, or other groups of figures such as an IP address or a telephone number.
    Date,
    Boolean,
    /// A UUID or a hash.
    Identifier,
    /// An email address or a URL.
    Address,
    /// One word with a digit. Names such as `q1` are like this too.
    Code,
    Text,
}

impl CellKind {
    pub fn of(cell: &str) -> Self {
        let has_digit = cell.bytes().any(|byte| byte.is_ascii_digit());
        let is_word = !cell.contains(' ');
        if !has_digit && ValueSyntax::default().is_null(cell) {
            Self::Null
        } else if has_digit && is_amount(cell) {
            Self::Number
        } else if has_digit && is_identifier(cell) {
            Self::Identifier
        } else if has_digit && is_date(cell) {
            Self::Date
        } else if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(cell)) {
            Self::Boolean
        } else if is_word && is_address(cell) {
            Self::Address
        } else if is_word && has_digit && !cell.contains([',', ';', '|', '\t']) {
            Self::Code
        } else {
            Self::Text
        }
    }

    pub fn is_value(self) -> bool {
        !matches!(self, Self::Null | Self::Code | Self::Text)
    }
}

fn is_amount(cell: &str) -> bool {
    const SIGNS: &str = "$€£¥₹₽₩% \u{a0}\u{202f}";
    let is_currency = |word: &str| word.len() == 3 && word.bytes().all(|b| b.is_ascii_uppercase());
    let figures = match cell.rsplit_once([' ', '\u{a0}']) {
        Some((figures, currency)) if is_currency(currency) => figures,
        _ => cell,
    };
    // Spreadsheets write a code as a formula, to keep its leading zeros.
    let figures = figures.trim_start_matches('=').trim_matches('"');
    is_numeric(figures) || is_numeric(&figures.replace(|c| SIGNS.contains(c), ""))
}

fn is_date(cell: &str) -> bool {
    let words = cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let numbers = cell.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    let parts = words.clone().filter(|word| word.len() > 2).count() + numbers.count();
    let has_time = cell.contains(':');
    // A comma alone parts two fields, or the items of a list.
    let is_in_date = |c: char| {
        c.is_alphanumeric()
            || " -/.:+()".contains(c)
            || c == ',' && (has_time && cell.matches(',').count() == 1 || cell.contains(", "))
    };
    parts >= 2 && cell.chars().all(is_in_date) && words.into_iter().all(is_calendar_word)
}

fn is_identifier(cell: &str) -> bool {
    let bare = cell.trim_matches(['{', '}']);
    bare.len() >= 24 && bare.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn is_address(cell: &str) -> bool {
    let is_email =
        cell.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    let is_url = cell.starts_with("http://") || cell.starts_with("https://");
    (is_email || is_url) && !cell.contains([',', ';', '|', '\t'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_told_from_what_could_be_a_name() {
        for (kind, cells) in [
            (CellKind::Null, "|NULL|-|n/a"),
            (CellKind::Number, "7|-$12.50|1 234,5|12 %|3,50 EUR|=\"007\""),
            (
                CellKind::Date,
                "03/04/26|2026-03-14T08:00:00Z|8:05 PM|1-Jan-26|March 14, 2026|10.0.0.1",
            ),
            (CellKind::Boolean, "TRUE"),
            (CellKind::Identifier, "123e4567-e89b-12d3-a456-426614174000"),
            (CellKind::Address, "al@example.com|https://example.com/a"),
            (CellKind::Code, "q1|SKU-17|t2"),
            (CellKind::Text, "May|unit price|top 10|@timestamp|1,2,3"),
        ] {
            cells.split('|').for_each(|cell| assert_eq!(CellKind::of(cell), kind, "{cell}"));
        }
    }
}
