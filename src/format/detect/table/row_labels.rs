//! Recognises R's row labels: a first column that has no name, so that each row is one cell wider
//! than the header. R quotes the names and the labels, unless it is told not to.

use super::sample::SampleRow;
use crate::format::Dialect;

/// Whether labels could explain the wider rows. That is enough to call the rows even.
pub fn are_possible(header: &SampleRow, rows: &[SampleRow]) -> bool {
    rows.iter().all(|row| row.cells.len() == header.cells.len() + 1)
}

/// Whether the table begins as R's do. That is enough to take spaces for its delimiter.
pub fn are_likely(header: &SampleRow, rows: &[SampleRow]) -> bool {
    let is_wider = |row: &SampleRow| row.filled_width() == header.filled_width() + 1;
    header.starts_quoted() && rows.first().is_some_and(is_wider)
}

/// Whether every row has a quoted label. Only then does the header get another column.
pub fn are_certain(header: &SampleRow, rows: &[SampleRow], dialect: &Dialect) -> bool {
    let is_labelled =
        |row: &SampleRow| row.starts_quoted() && row.filled_width() == header.cells.len() + 1;
    let counts_up = rows.iter().zip(1..).all(|(row, number)| row.cells[0].parse() == Ok(number));
    header.starts_quoted()
        && !rows.is_empty()
        && rows.iter().all(is_labelled)
        && (counts_up || dialect.is_spaced())
}
