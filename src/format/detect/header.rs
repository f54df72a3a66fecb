//! Tells a CSV file's header from its titles and its data.

use super::dialect::{Sample, SampleRow, best_sample, sep_line};
use super::{Head, Text, notation, skip_lines};
use crate::format::{Dialect, Input, LineCounter, Table, undecodable};
use crate::record::Field;
use crate::schema::number::is_numeric;
use crate::schema::{
    Column, ColumnNames, MAX_COLUMNS, Notation, Profile, Reading, Scratch, Type, match_names,
};
use crate::text::quote;

const MOST_TITLE_ROWS: usize = 30;

pub struct FoundTable {
    pub table: Table,
    pub notation: Notation,
    pub records_start: usize,
    pub skipped: u64,
}

pub fn find_table(head: &Head, text: &Text, start: usize) -> Result<Option<FoundTable>, String> {
    let units = &text.units.bytes;
    let sep = sep_line(&units[start..]);
    let sample =
        best_sample(head, text, start + sep.as_ref().map_or(0, |sep| sep.1), sep.map(|sep| sep.0));
    let rows = &sample.rows[title_rows(head, &sample)..];
    let Some((first, rest)) = rows.split_first() else { return Ok(None) };
    // A lone row may be a title, and says nothing about quoting or numbers. No record waits on it.
    let awaits_more = head.input != Input::Sealed && sample.is_whole && rest.is_empty();
    if first.filled_width() > MAX_COLUMNS || first.cells.len() > MAX_COLUMNS + 1 {
        return Err(format!("the file has over {MAX_COLUMNS} columns, which is the limit"));
    }
    let notation = notation::find(head.format, &sample.dialect, rows);
    let has_header = head
        .format
        .header
        .unwrap_or_else(|| !is_data(head, first, rest, &head.schema.reading(notation)));
    if has_header && awaits_more {
        return Ok(None);
    }
    let mut above = LineCounter::new(0, false);
    above.advance(&units[start..], first.range.start - start);
    // A delimiter at the end of every row does not make a column.
    let is_as_wide = |row: &&SampleRow| row.cells.len() == first.cells.len();
    let is_surplus = first.filled_width() + 1 == first.cells.len()
        && rows.iter().filter(is_as_wide).all(|row| row.filled_width() < row.cells.len());
    let width = first.cells.len() - usize::from(is_surplus);

    let (header, width, records_start) = if has_header {
        if !first.is_well_quoted {
            return Err(
                "a quote in the header is not closed; set format.quote or format.skip_rows".into(),
            );
        }
        let header = first
            .text
            .clone()
            .ok_or_else(|| format!("in the header, {}", undecodable(text.encoding)))?;
        let Some(line_end) = skip_lines(&units[first.range.end..], 1) else { return Ok(None) };
        let unnamed = usize::from(has_row_names(first, rest, &sample.dialect));
        let header = format!("\"\"{}", sample.dialect.delimiter).repeat(unnamed) + &header;
        (Some(header), width + unnamed, first.range.end + line_end)
    } else {
        let (header, width) = without_header(head, &sample)?;
        (header, width, first.range.start)
    };
    if rows.len() < sample.rows.len() {
        tracing::info!(
            "{}: the rows above {} are skipped as titles; to read them, set format.skip_rows = 0",
            head.path,
            quote(first.text.as_deref().unwrap_or_default())
        );
    }
    let ragged = has_header && is_ragged(first, rest, &head.schema.reading(notation));
    Ok(Some(FoundTable {
        table: Table { dialect: sample.dialect, header, width, ragged },
        notation,
        records_start,
        skipped: above.lines,
    }))
}

/// R quotes all names, and has none for a first column that holds each row's quoted label.
fn has_row_names(header: &SampleRow, rows: &[SampleRow], dialect: &Dialect) -> bool {
    let is_labelled =
        |row: &SampleRow| row.starts_quoted() && row.filled_width() == header.cells.len() + 1;
    let counts_up = rows.iter().zip(1..).all(|(row, number)| row.cells[0].parse() == Ok(number));
    header.starts_quoted()
        && !rows.is_empty()
        && rows.iter().all(is_labelled)
        && (counts_up || dialect.is_spaced())
}

/// Whether the writer leaves out empty last fields. Most rows must be short, by varying amounts,
/// and end in a value of its column's type, which shows that nothing is missing before it.
fn is_ragged(header: &SampleRow, rows: &[SampleRow], reading: &Reading) -> bool {
    const FEWEST_ROWS: usize = 10;
    let short: Vec<_> = rows.iter().filter(|row| row.cells.len() < header.filled_width()).collect();
    let ends_in_place = |row: &&SampleRow| {
        let last = row.cells.len() - 1;
        column_type(last, rows.iter(), reading).is_some_and(|column| {
            Profile::is_evidence(Field::Text(&row.cells[last]), reading)
                && fits(&column, &row.cells[last], reading)
        })
    };
    short.len() >= FEWEST_ROWS
        && short.len() * 2 > rows.len()
        && short.iter().any(|row| row.cells.len() != short[0].cells.len())
        && short.iter().all(ends_in_place)
}

/// How many rows stand above the table. They are narrower than it, and a row of names follows.
fn title_rows(head: &Head, sample: &Sample) -> usize {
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
    // A header with an empty last name looks like a padded title, so that case needs a typed column.
    let may_be_header = titles == 1 && rows[0].cells.len() == width && width == 2;
    let stands_out = typed_columns(header, rest, &Reading::default()).next().is_some();
    if has_names && !rest.is_empty() && filled(header) * 2 > width && (stands_out || !may_be_header)
    {
        titles
    } else {
        0
    }
}

/// How many of a row's cells are names that the pipeline knows.
fn known_names(head: &Head, row: &SampleRow) -> usize {
    let declared = head.schema.columns.iter().map(|column| column.name_in_file());
    let known = declared.chain(head.inferred.iter().map(|inferred| inferred.name.as_str()));
    match_names(known, &head.schema.column_names.apply(&row.cells)).iter().flatten().count()
}

fn is_data(head: &Head, first: &SampleRow, rest: &[SampleRow], reading: &Reading) -> bool {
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

/// The columns that have a type in `rows`, each with its index.
fn typed_columns(
    first: &SampleRow,
    rows: &[SampleRow],
    reading: &Reading,
) -> impl Iterator<Item = (usize, Column)> {
    let width = first.filled_width();
    let rows = rows.iter().filter(move |row| row.cells.len() >= width);
    (0..first.cells.len())
        .filter_map(move |index| Some((index, column_type(index, rows.clone(), reading)?)))
}

fn column_type<'a>(
    index: usize,
    rows: impl Iterator<Item = &'a SampleRow>,
    reading: &Reading,
) -> Option<Column> {
    let mut profile = Profile::default();
    rows.filter_map(|row| row.cells.get(index))
        .for_each(|cell| profile.add(Field::Text(without_currency(cell)), reading));
    profile.likeliest()
}

fn fits(column: &Column, cell: &str, reading: &Reading) -> bool {
    column.kind == Some(Type::Number) && is_numeric(without_currency(cell))
        || column.parse(Field::Text(cell), reading, &mut Scratch::default()).is_ok()
}

/// A price is published as text, but is no more a name than a number is.
fn without_currency(cell: &str) -> &str {
    cell.trim_matches(['$', '€', '£', '¥', ' '])
}

fn is_typed(kind: Option<Type>) -> bool {
    !matches!(kind, None | Some(Type::String))
}

fn is_year(cell: &str) -> bool {
    cell.len() == 4 && cell.parse().is_ok_and(|year: u16| (1800..=2200).contains(&year))
}

/// The header to go by, if any, and the width, for a file that starts with data.
fn without_header(head: &Head, sample: &Sample) -> Result<(Option<String>, usize), String> {
    let width = sample.usual_width();
    let inherited = head
        .predecessor
        .and_then(|layout| layout.table())
        .filter(|table| table.header.is_some() && table.width == width);
    let is_unnamed = |name: &str| {
        (0..width.max(head.inferred.len())).any(|index| ColumnNames::unnamed(index) == name)
    };
    match (inherited, head.schema.columns.len()) {
        (Some(table), _) if head.format.header.is_none() => Ok((table.header.clone(), width)),
        (_, 0) if head.format.header.is_none() && head.inferred.iter().any(|inferred| !is_unnamed(&inferred.name)) => Err(
            "the first row is data, but earlier files had a header; declare columns to read by position, or set format.header".into(),
        ),
        (_, 0) if !sample.dialect.is_spaced() => Ok((None, width)),
        (_, declared) => {
            let filled = sample.rows.iter().filter(|row| row.cells.len() == width).map(SampleRow::filled_width).max();
            Ok((None, filled.unwrap_or(0).max(declared.min(width))))
        }
    }
}
