//! Finds a CSV file's header, its width, and where its records begin.

use super::dialect::{Sample, SampleRow, best_sample, sep_line};
use super::names::{column_type, fits, is_data};
use super::titles::title_rows;
use super::{Head, Text, notation, skip_lines};
use crate::format::MAX_FRAME_BYTES;
use crate::format::{Dialect, Input, LineCounter, Table, undecodable};
use crate::record::Field;
use crate::schema::{ColumnNames, MAX_COLUMNS, Notation, Profile, Reading};

const HEADER_EXPECTED: &str = "the first row is data, but earlier files had a header; declare \
                               columns to read by position, or set format.header";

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
    let is_trailer = |row: &SampleRow| {
        row.text.as_deref().is_some_and(|text| head.format.trailer_count(text).is_some())
    };
    if sample.is_whole && sample.rows.iter().all(is_trailer) {
        return Ok(None);
    }
    let rows = &sample.rows[title_rows(head, &sample)..];
    let Some((first, rest)) = rows.split_first() else { return Ok(None) };
    // A lone row may be a title, and says nothing about quoting or numbers. No record waits on it.
    let may_see_more = head.input != Input::Sealed && head.bytes.len() < MAX_FRAME_BYTES;
    let awaits_more = may_see_more && sample.is_whole && rest.is_empty();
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
            "{}: the rows above line {} are skipped as titles; to read them, set \
             format.skip_rows = 0",
            head.path,
            above.lines + 1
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
    let knows_names = head.inferred.iter().any(|inferred| !is_unnamed(&inferred.name));
    match (inherited, head.schema.columns.len()) {
        (Some(table), _) if head.format.header.is_none() => Ok((table.header.clone(), width)),
        (_, 0) if head.format.header.is_none() && knows_names => Err(HEADER_EXPECTED.into()),
        (_, 0) if !sample.dialect.is_spaced() => Ok((None, width)),
        (_, declared) => {
            let filled = sample
                .rows
                .iter()
                .filter(|row| row.cells.len() == width)
                .map(SampleRow::filled_width)
                .max();
            Ok((None, filled.unwrap_or(0).max(declared.min(width))))
        }
    }
}
