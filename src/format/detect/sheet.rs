//! Finds the table in a sheet. The first rows are written as CSV, and detected as that.

use encoding_rs::UTF_8;

use super::Detected;
use super::head::{Head, HeadText, MAX_ROWS, Proposal, Undetected};
use super::table::delimiter::Candidate;
use super::table::sample::TableSample;
use super::table::{self, MAX_TITLE_ROWS, too_wide};
use crate::format::formats::excel::{as_csv, delimiter, is_blank, join, skip_margin, split};
use crate::format::{
    CodeUnits, Dialect, Format, FormatMemory, Guess, Input, Layout, MAX_FRAME_BYTES, Row, Shape,
    Table,
};
use crate::record::{Cursor, Field};
use crate::schema::MAX_COLUMNS;

/// A row that has a filled cell.
struct SheetRow<'a> {
    /// From 0.
    line: usize,
    text: &'a str,
    /// The columns from its first filled cell to its last.
    start: usize,
    end: usize,
    filled: usize,
}

impl<'a> SheetRow<'a> {
    fn new(line: usize, bytes: &'a [u8]) -> Option<Self> {
        let (text, mut row) = (str::from_utf8(bytes.trim_ascii()).ok()?, Row::default());
        // Most lines of a sheet can be empty.
        text.starts_with('[').then(|| split(text, &mut row).ok())??;
        let cells = 0..row.cells.len();
        let filled = Vec::from_iter(cells.filter(|&index| !is_blank(row.text(index, text))));
        Some(Self {
            line,
            text,
            start: *filled.first()?,
            end: filled.last()? + 1,
            filled: filled.len(),
        })
    }

    fn cells(&self, first_column: usize) -> Row {
        let mut row = Row::default();
        split(self.text, &mut row).expect("it was split before");
        skip_margin(&mut row, self.text, first_column);
        row
    }

    fn is_comment_or_trailer(&self, format: &Format, first_column: usize) -> bool {
        let joined = join(&self.cells(first_column), self.text, delimiter(format));
        format.comment.as_ref().is_some_and(|comment| joined.starts_with(comment))
            || format.trailer_count(&joined).is_some()
    }

    /// One line of at least `width` fields.
    fn csv(&self, first_column: usize, width: usize) -> String {
        let row = self.cells(first_column);
        if self.end <= first_column {
            // As one cell, it is not taken for a row of the table.
            let title = join(&row, self.text, " ").replace(['\r', '\n'], " ");
            return as_csv(&[title.trim()]) + &",".repeat(width.saturating_sub(1));
        }
        let field = |index| match row.get(index, self.text) {
            // A number's point says nothing about the separator in the text cells.
            Field::Number(number) => number.replace('.', ""),
            _ => row.text(index, self.text).replace(['\r', '\n'], " "),
        };
        as_csv(&Vec::from_iter((0..width.max(row.cells.len())).map(field)))
    }
}

pub fn find(head: &Head) -> Result<(Detected, Vec<Guess>), Undetected> {
    let lines = || head.bytes.split_inclusive(|byte| *byte == b'\n');
    let (rows, margin) = sample(head, lines())?;

    // A spreadsheet's own CSV has all rows equally wide.
    let widths = rows.iter().map(|row| row.end.saturating_sub(margin));
    let width = widths.filter(|width| *width <= MAX_COLUMNS).max().unwrap_or(0);
    let csv_rows = Vec::from_iter(rows.iter().map(|row| row.csv(margin, width)));
    let (mut csv, mut line) = (String::new(), 0);
    for (row, text) in rows.iter().zip(&csv_rows) {
        csv.extend([&"\n".repeat(row.line - line), text.as_str(), "\n"]);
        line = row.line + 1;
    }
    let Proposal { layout, records_start, skipped, guesses, is_worth_remembering } =
        detect_csv(head, &csv)?;

    let first_line = memchr::memchr_iter(b'\n', &csv.as_bytes()[..records_start]).count();
    let (above, records) = rows.split_at(rows.partition_point(|row| row.line < first_line));
    let found = layout.table().expect("a table was looked for");
    let header = above.iter().zip(&csv_rows).find(|(_, text)| found.header.as_ref() == Some(*text));
    let table = place_table(head, header.map(|(row, _)| row), records, found.dialect.clone());
    if table.width > MAX_COLUMNS {
        return Err(too_wide());
    }
    let layout = Layout { shape: Shape::Excel(table), ends_lines_with_lf: true, ..layout };
    let layout = layout.under(head.format);
    let offset = lines().take(first_line).map(<[u8]>::len).sum::<usize>() as u64;
    let cursor = Cursor { offset, lines: first_line as u64, ..Cursor::default() };
    let observed = is_worth_remembering.then(|| FormatMemory::of(head.path, &layout));
    Ok((Detected { layout, cursor, skipped, observed: observed.unwrap_or_default() }, guesses))
}

/// The first rows that could be part of a table, and the number of empty columns beside them.
fn sample<'a>(
    head: &Head,
    lines: impl Iterator<Item = &'a [u8]>,
) -> Result<(Vec<SheetRow<'a>>, usize), Undetected> {
    let format = head.format;
    let wanted = MAX_ROWS + format.header_rows.unwrap_or(1);
    let lines = lines.enumerate().skip(format.skip_rows.unwrap_or(0));
    let mut all = lines.filter_map(|(line, bytes)| SheetRow::new(line, bytes));
    let first = Vec::from_iter(all.by_ref().take(wanted));
    let margin = margin(&first);
    let rows =
        first.into_iter().chain(all).filter(|row| !row.is_comment_or_trailer(format, margin));
    let rows = Vec::from_iter(rows.take(wanted));
    let may_see_more = head.input != Input::Sealed && head.bytes.len() < MAX_FRAME_BYTES;
    if rows.len() < wanted && may_see_more {
        return Err(Undetected::NotYet);
    }
    Ok((rows, margin))
}

/// The first column of the table. Lone cells may be titles, and so may rows that lie wholly to the
/// left of all below them.
fn margin(rows: &[SheetRow]) -> usize {
    let start = |rows: &[SheetRow]| {
        let starts =
            |least| rows.iter().filter(move |row| row.filled >= least).map(|row| row.start);
        starts(2).min().or(starts(1).min()).unwrap_or(0)
    };
    let below_titles = (0..rows.len().saturating_sub(1).min(MAX_TITLE_ROWS)).filter_map(|titles| {
        let start = start(&rows[titles..]);
        rows[..titles].iter().all(|row| row.end <= start).then_some(start)
    });
    below_titles.max().unwrap_or_else(|| start(rows))
}

/// The rows that the settings pass over are blank lines in `csv`.
fn detect_csv(head: &Head, csv: &str) -> Result<Proposal, Undetected> {
    let Format { decimal, thousands, header, header_rows, skip_rows, .. } = *head.format;
    let format = &Format {
        delimiter: Some(",".into()),
        decimal,
        thousands,
        header,
        header_rows,
        skip_rows,
        ..Format::default()
    };
    let (raw, input) = (csv.as_bytes(), Input::Sealed);
    let head = &Head { format, bytes: raw, input, predecessor: None, ..*head };
    let text = &HeadText { raw, units: &CodeUnits::of(raw, UTF_8), encoding: UTF_8, start: 0 };
    let dialect = Dialect { delimiter: ",".into(), quote: Some('"'), ..Dialect::default() };
    let sample = TableSample::new(head, text, dialect, true);
    table::find(head, text, Candidate::of(head, sample, None))
}

/// Finds the columns that the table is in. Without a header they count from A, since its first
/// columns may only happen to be empty.
fn place_table(
    head: &Head,
    header: Option<&SheetRow>,
    records: &[SheetRow],
    dialect: Dialect,
) -> Table {
    let sorted = |edge: fn(&SheetRow) -> usize| itertools::sorted(records.iter().map(edge));
    let Some(header) = header else {
        let ends = sorted(|row| row.end);
        let widest = ends.clone().rfind(|end| *end <= MAX_COLUMNS).or(ends.max()).unwrap_or(0);
        return Table::new(dialect, None, widest.max(head.schema.file_columns().count()));
    };
    // A column without a name belongs to the table if most rows reach it.
    let start = sorted(|row| row.start).nth(records.len() / 2).unwrap_or(usize::MAX);
    let end = sorted(|row| row.end).nth_back(records.len() / 2).unwrap_or(0);
    let (first_column, end) = (start.min(header.start), end.max(header.end));
    let names = as_csv(&header.cells(first_column).texts(header.text));
    Table { first_column, ..Table::new(dialect, Some(names), end - first_column) }
}
