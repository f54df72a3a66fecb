//! The doubts about a table's first row that fail a file with protected columns.
//!
//! Names reach the log, the events and the progress topic, so no value may be taken for a name.
//! For the same reason, no message here quotes a cell.

use itertools::Itertools;

use super::cell_kind::CellKind;
use super::names::{Evidence, MAX_ROWS_BELOW, by_content, declared_places, is_year};
use super::sample::{SampleRow, usual_width};
use super::vocabulary::is_usual_name;
use crate::format::Head;

const DOUBTFUL: &str = "the first row may be a record, and protected columns need a sure header \
                        to be found by; set format.header to true or false";
const HOLDS_RECORD: &str = "the header is wider than the rows, and may hold a record with protected \
                            values; check that it has a line end, or declare all of its names in \
                            columns";
const MISPLACED: &str = "format.header is false, but the first row has a protected column's name in \
                         another column's place; if it is a header, remove format.header, and if \
                         not, give the protected column another name";

/// Whether a cell is a value that hardly names a column.
pub fn looks_like_value(cell: &str) -> bool {
    CellKind::of(cell).is_value() && !cell.parse().is_ok_and(is_year)
}

/// Fails if the first row, which is to be the header, may be a record or have one in it.
pub fn check_header(
    head: &Head,
    first: &SampleRow,
    rest: &[SampleRow],
    is_guessed: bool,
) -> Result<(), &'static str> {
    let places = Vec::from_iter(declared_places(head, first).into_iter().flatten().unique());
    let is_trailer = |row: &SampleRow| head.format.trailer_count(row.written()).is_some();
    let rows = &rest[..rest.iter().rposition(|row| !is_trailer(row)).map_or(0, |last| last + 1)];
    if is_guessed && !is_beyond_doubt(head, first, rows, &places) {
        Err(DOUBTFUL)
    } else if holds_record(head, first, rows, &places) {
        Err(HOLDS_RECORD)
    } else {
        Ok(())
    }
}

/// Fails if the first row, which is to be a record, shows that the columns have another order.
pub fn check_positions(head: &Head, first: &SampleRow) -> Result<(), &'static str> {
    let places = head.schema.columns.iter().zip(declared_places(head, first));
    let mut places = places.filter(|(column, _)| column.value.is_none()).enumerate();
    let is_misplaced = places.any(|(position, (column, place))| {
        column.protect.is_some() && place.is_some_and(|place| place != position)
    });
    if is_misplaced { Err(MISPLACED) } else { Ok(()) }
}

/// A record can have a column's name as a value, as in `7,email,al@example.com`. `places` are the
/// cells with declared names.
fn is_beyond_doubt(head: &Head, first: &SampleRow, rest: &[SampleRow], places: &[usize]) -> bool {
    match *places {
        [_, _, _, ..] => true,
        _ if first.has_values() => false,
        [place] => is_one_name_enough(head, first, rest, place),
        _ => true,
    }
}

fn is_one_name_enough(head: &Head, first: &SampleRow, rest: &[SampleRow], place: usize) -> bool {
    let records = rest.iter().filter(|row| row.has_values() || row.cells != first.cells);
    let mut below =
        records.take(MAX_ROWS_BELOW).filter_map(|row| Some((row, row.cells.get(place)?)));
    if below.clone().any(|(_, cell)| *cell == first.cells[place]) {
        return false;
    }
    let others = first.cells.iter().enumerate().filter(|(index, _)| *index != place);
    let others = Vec::from_iter(others.map(|(_, cell)| cell).filter(|cell| !cell.is_empty()));
    let is_name = |cell: &String| head.memory.names.contains(cell) || is_usual_name(cell);
    let names = others.iter().filter(|cell| is_name(cell)).count();
    // `email` above `phone` is a value like it, unless that row is a later header.
    let is_above_names = below.any(|(row, cell)| {
        cell.chars().all(char::is_alphabetic)
            && is_name(cell)
            && declared_places(head, row).iter().all(Option::is_none)
    });
    let has_evidence = names * 2 >= others.len()
        || others.iter().all(|cell| is_name(cell) || cell.contains('_'))
        || matches!(by_content(first, rest, &[]), Evidence::TextAboveValues | Evidence::FewNames);
    names == others.len() || has_evidence && !is_above_names
}

/// A header without its line end has the first record in it, as in `id,ssn,note1,123,x`.
fn holds_record(head: &Head, first: &SampleRow, rows: &[SampleRow], places: &[usize]) -> bool {
    let width = if rows.is_empty() { 0 } else { usual_width(rows) };
    let is_unknown = |index: &usize| {
        let cell = &first.cells[*index];
        !cell.is_empty() && !places.contains(index) && !head.memory.names.contains(cell)
    };
    let surplus = Vec::from_iter((width..first.cells.len()).filter(is_unknown));
    if surplus.iter().any(|&index| looks_like_value(&first.cells[index])) {
        return true;
    }
    let is_about_twice = width > 1 && 4 * (first.cells.len() + 1) >= 7 * width;
    let is_ever_filled = rows.iter().any(|row| row.cells.len() >= first.filled_width());
    if surplus.is_empty() || !is_about_twice || is_ever_filled {
        return false;
    }
    // One row alone may just be short, unless the header's end has digits where that row has them.
    let Ok(row) = rows.iter().filter(|row| row.cells.len() == width).exactly_one() else {
        return true;
    };
    let has_digit = |cell: &String| cell.contains(|c: char| c.is_ascii_digit());
    let mut pairs = (width - 1..first.cells.len()).zip(&row.cells);
    pairs.any(|(index, cell)| {
        is_unknown(&index) && has_digit(&first.cells[index]) && has_digit(cell)
    })
}
