//! Finds the rows that stand above a table.

use super::Head;
use super::dialect::{Sample, SampleRow};
use super::names::{fits, is_data, is_year, known_names, typed_columns};
use crate::schema::Reading;

const MOST_TITLE_ROWS: usize = 30;

/// How many rows stand above the table. They are narrower than it, and a row of names follows.
pub fn title_rows(head: &Head, sample: &Sample) -> usize {
    if head.format.header == Some(false) || head.format.skip_rows.is_some() {
        return 0;
    }
    let rows = &sample.rows[..sample.rows.len().min(MOST_TITLE_ROWS)];
    let most_named = rows.iter().map(|row| known_names(head, row)).max().unwrap_or(0);
    let filled = |row: &SampleRow| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    if most_named > 1
        && let Some(at) = rows.iter().position(|row| known_names(head, row) == most_named)
    {
        // Sorting a file puts its header among the records, which must not go as titles.
        let width = rows[at].cells.len();
        let is_record = |row: &SampleRow| {
            row.cells.len() == width
                && filled(row) * 2 > width
                && (rows[at + 1..].is_empty()
                    || is_data(head, row, &rows[at + 1..], &Reading::default()))
        };
        return if rows[..at].iter().any(is_record) { 0 } else { at };
    }
    let width =
        sample.usual_width().max(sample.rows.last().map_or(0, |row| row.cells.len()).min(2));
    let is_title = |row: &&SampleRow| match filled(row) {
        _ if row.cells[0].starts_with('#') && row.cells.len() != width => true,
        1 => width > 1 && !row.cells[0].is_empty(),
        count => {
            count * 2 <= width && !row.cells[0].is_empty() && row.cells.len() != width
                || count == 2 && row.cells[0].ends_with(':')
        }
    };
    let mut titles = rows.iter().take_while(is_title).count();
    // A row that names groups of columns is mostly gaps, and the row that names each has none.
    if let [groups, names, rest @ ..] = &sample.rows[titles..]
        && filled(groups) * 2 <= width
        && filled(names) == width
        && typed_columns(names, rest, &Reading::default())
            .map(|(index, column)| !fits(&column, &names.cells[index], &Reading::default()))
            .reduce(|all, next| all && next)
            == Some(true)
    {
        titles += 1;
    }
    let Some((header, rest)) = sample.rows[titles..].split_first().filter(|_| titles > 0) else {
        return 0;
    };
    let is_name =
        |cell: &String| !cell.starts_with(|first: char| first.is_ascii_digit()) || is_year(cell);
    let has_names =
        header.cells.iter().all(is_name) || !is_data(head, header, rest, &Reading::default());
    // A header with an empty last name looks like a padded title, so that case needs a typed
    // column.
    let may_be_header = titles == 1 && rows[0].cells.len() == width && width == 2;
    let stands_out = typed_columns(header, rest, &Reading::default()).next().is_some();
    if has_names && !rest.is_empty() && filled(header) * 2 > width && (stands_out || !may_be_header)
    {
        titles
    } else {
        0
    }
}
