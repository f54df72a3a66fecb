//! Finds a CSV file's decimal separator.

use super::sample::SampleRow;
use crate::format::{Dialect, Format};
use crate::schema::number::{evident_separator, is_numeric};
use crate::schema::{Decimal, Notation};

/// `rows` are the records, without the header.
pub fn find(format: &Format, dialect: &Dialect, width: usize, rows: &[SampleRow]) -> Notation {
    let separators = Vec::from_iter((0..width).map(|at| column_separator(rows, width, at)));
    let has = |separator| separators.contains(&Some(separator));
    let cells = || rows.iter().flat_map(|row| row.cells.iter().zip(&separators));
    let numbers = || cells().filter(|(cell, _)| is_numeric(cell));
    // The list "1,2" or the version 1.100.200 must not turn another column's 1.250 into 1250.
    let is_telling = |cell: &String| {
        dialect.delimiter == ";"
            || cell.contains(',') && (dialect.delimiter != "," || cell.contains('.'))
    };
    let is_comma_risky = || {
        numbers().any(|(cell, separator)| separator.is_none() && cell.contains('.'))
            && !numbers().any(|(cell, _)| is_telling(cell))
    };
    let decimal = match (has(Decimal::Point), has(Decimal::Comma)) {
        _ if format.thousands == Some('.') => Decimal::Comma,
        _ if format.thousands == Some(',') => Decimal::Point,
        (true, false) => Decimal::Point,
        (false, true) if !is_comma_risky() => Decimal::Comma,
        // Semicolons are what spreadsheets write where the comma is the decimal separator.
        (false, false) if dialect.delimiter != ";" => Decimal::AssumedPoint,
        (true, true) if dialect.delimiter == "," => Decimal::AssumedPoint,
        _ => Decimal::Unknown,
    };
    let decimal = format.decimal.unwrap_or(decimal);
    Notation { decimal, thousands: format.thousands, ..Notation::default() }
}

/// The decimal separator that a column of numbers shows. A column with other figures shows none.
fn column_separator(rows: &[SampleRow], width: usize, column: usize) -> Option<Decimal> {
    let rows = rows.iter().filter(|row| row.cells.len() >= width);
    let cells = rows.filter_map(|row| row.cells.get(column));
    let figures = cells.filter(|cell| cell.bytes().any(|byte| byte.is_ascii_digit()));
    let others = || figures.clone().filter(|cell| !is_numeric(cell)).count();
    let has_separator = |cell: &&String| memchr::memchr2(b'.', b',', cell.as_bytes()).is_some();
    let with_separator = figures.clone().filter(has_separator);
    let mut separators = with_separator.filter_map(|cell| evident_separator(cell));
    let first = separators.next().filter(|_| others() * 10 <= figures.clone().count())?;
    separators.all(|separator| separator == first).then_some(first)
}
