//! Tells a row of names from a row of data, by the types of the values below it.

use super::Head;
use super::dialect::SampleRow;
use crate::record::Field;
use crate::schema::number::is_numeric;
use crate::schema::{Column, Profile, Reading, Scratch, Type, match_names};

pub fn is_data(head: &Head, first: &SampleRow, rest: &[SampleRow], reading: &Reading) -> bool {
    let named = known_names(head, first);
    if named > 0 && (named * 2 >= first.cells.len() || !head.schema.columns.is_empty()) {
        return false;
    }
    let declared = head.schema.columns.iter().take(first.cells.len()).enumerate();
    let mut typed: Vec<(usize, Column)> = declared
        .filter(|(_, column)| is_typed(column.kind))
        .map(|(index, column)| (index, Column::clone(column)))
        .collect();
    // A single row has only itself to be compared with.
    let below = if rest.is_empty() { std::slice::from_ref(first) } else { rest };
    if typed.is_empty() {
        typed = typed_columns(first, below, reading).collect();
    }
    typed.retain(|(index, _)| Profile::is_evidence(Field::Text(&first.cells[*index]), reading));
    // A year is a name, unless more of them stand below it.
    let is_label = |index: usize| {
        let cells = || rest.iter().filter_map(|row| row.cells.get(index));
        is_year(&first.cells[index])
            && cells().filter(|cell| is_year(cell)).count() * 2
                <= cells().filter(|cell| !cell.is_empty()).count()
    };
    let fitting =
        typed.iter().filter(|(index, column)| fits(column, &first.cells[*index], reading));
    let fitting: Vec<usize> = fitting.map(|(index, _)| *index).collect();
    let mut names = first.cells.iter().filter(|cell| !cell.is_empty()).zip(0..);
    let counts_up = first.cells.len() > 1 && names.all(|(cell, number)| cell.parse() == Ok(number));
    // One bad value must not turn a row into names, and one number must not turn names into a row.
    fitting.len() * 3 >= typed.len().max(1) * 2
        && !fitting.iter().all(|&index| is_label(index))
        && !counts_up
}

/// How many of a row's cells are names that the pipeline knows.
pub fn known_names(head: &Head, row: &SampleRow) -> usize {
    let declared = head.schema.columns.iter().map(|column| column.name_in_file());
    let known = declared.chain(head.inferred.iter().map(|inferred| inferred.name.as_str()));
    match_names(known, &head.schema.column_names.apply(&row.cells)).iter().flatten().count()
}

/// The columns that have a type in `rows`, each with its index.
pub fn typed_columns(
    first: &SampleRow,
    rows: &[SampleRow],
    reading: &Reading,
) -> impl Iterator<Item = (usize, Column)> {
    let width = first.filled_width();
    let rows = rows.iter().filter(move |row| row.cells.len() >= width);
    (0..first.cells.len())
        .filter_map(move |index| Some((index, column_type(index, rows.clone(), reading)?)))
}

pub fn column_type<'a>(
    index: usize,
    rows: impl Iterator<Item = &'a SampleRow>,
    reading: &Reading,
) -> Option<Column> {
    let mut profile = Profile::default();
    rows.filter_map(|row| row.cells.get(index))
        .for_each(|cell| profile.add(Field::Text(without_currency(cell)), reading));
    profile.likeliest()
}

pub fn fits(column: &Column, cell: &str, reading: &Reading) -> bool {
    column.kind == Some(Type::Number) && is_numeric(without_currency(cell))
        || column.parse(Field::Text(cell), reading, &mut Scratch::default()).is_ok()
}

pub fn is_year(cell: &str) -> bool {
    cell.len() == 4 && cell.parse().is_ok_and(|year: u16| (1800..=2200).contains(&year))
}

/// A price is published as text, but is no more a name than a number is.
fn without_currency(cell: &str) -> &str {
    cell.trim_matches(['$', '€', '£', '¥', ' '])
}

fn is_typed(kind: Option<Type>) -> bool {
    !matches!(kind, None | Some(Type::String))
}
