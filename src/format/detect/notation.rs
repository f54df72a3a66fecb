//! Finds a CSV file's decimal mark.

use super::sample::SampleRow;
use crate::format::{Dialect, Format};
use crate::schema::number::{evident_mark, is_numeric};
use crate::schema::{Decimal, Notation};

/// `rows` are the records, without the header.
pub fn find(format: &Format, dialect: &Dialect, width: usize, rows: &[SampleRow]) -> Notation {
    let marks: Vec<_> = (0..width).map(|column| column_mark(rows, width, column)).collect();
    let has = |mark| marks.contains(&Some(mark));
    let numbers = || {
        rows.iter()
            .flat_map(|row| row.cells.iter().zip(&marks))
            .filter(|(cell, _)| is_numeric(cell))
    };
    // The list "1,2" or the version 1.100.200 must not turn another column's 1.250 into 1250.
    let is_telling = |cell: &String| {
        dialect.delimiter == ";"
            || cell.contains(',') && (dialect.delimiter != "," || cell.contains('.'))
    };
    let is_comma_risky = || {
        numbers().any(|(cell, mark)| mark.is_none() && cell.contains('.'))
            && !numbers().any(|(cell, _)| is_telling(cell))
    };
    let decimal = match (has(Decimal::Point), has(Decimal::Comma)) {
        _ if format.thousands == Some('.') => Decimal::Comma,
        _ if format.thousands == Some(',') => Decimal::Point,
        (true, false) => Decimal::Point,
        (false, true) if !is_comma_risky() => Decimal::Comma,
        // Semicolons are what spreadsheets write where the comma is the decimal mark.
        (false, false) if dialect.delimiter != ";" => Decimal::AssumedPoint,
        (true, true) if dialect.delimiter == "," => Decimal::AssumedPoint,
        _ => Decimal::Unknown,
    };
    let decimal = format.decimal.unwrap_or(decimal);
    Notation { decimal, thousands: format.thousands, ..Notation::default() }
}

/// The mark that a column of numbers gives away. A column with other figures in it has no say.
fn column_mark(rows: &[SampleRow], width: usize, column: usize) -> Option<Decimal> {
    let rows = rows.iter().filter(|row| row.cells.len() >= width);
    let figures = rows
        .filter_map(|row| row.cells.get(column))
        .filter(|cell| cell.bytes().any(|byte| byte.is_ascii_digit()));
    let others = || figures.clone().filter(|cell| !is_numeric(cell)).count();
    let mut marks = figures
        .clone()
        .filter(|cell| memchr::memchr2(b'.', b',', cell.as_bytes()).is_some())
        .filter_map(|cell| evident_mark(cell));
    let first = marks.next().filter(|_| others() * 10 <= figures.clone().count())?;
    marks.all(|mark| mark == first).then_some(first)
}
