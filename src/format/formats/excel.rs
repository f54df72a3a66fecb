//! The rows of a sheet. Each is a JSON array of its cells, from column A to the last that is filled:
//!
//! ```text
//! [null,"text",1.5,true,{"date":"2026-03-14T08:00:00"},{"error":"#DIV/0!"}]
//! ```
//!
//! The table's header is kept as a row of CSV.

use std::borrow::Cow;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::csv::{CsvSplitter, field_names};
use super::later_header::{HeaderNames, LaterHeader};
use super::protected_header::KnownColumns;
use crate::format::row::{Cell, Row};
use crate::format::settings::FileSettings;
use crate::format::{Decoder, Format, Framer, RowKind, Table};
use crate::record::{Fault, FaultKind, Span};
use crate::schema::json;

/// Above the width of any sheet.
const MAX_CELLS: usize = 1 << 15;

/// The decoder of `format.type = "excel"`.
pub struct Excel {
    table: Table,
    field_names: Vec<String>,
    header: Vec<String>,
    /// A row of these names counts as a header.
    header_names: HeaderNames,
    /// With protected columns, a row that names most of these counts as a header too.
    known_columns: Option<Box<KnownColumns>>,
    comment: Option<String>,
    delimiter: String,
}

impl Excel {
    pub fn new(table: &Table, file: FileSettings) -> Self {
        let (field_names, header_names, known_columns) = field_names(table, file);
        Self {
            table: table.clone(),
            field_names,
            header: header_cells(table),
            header_names,
            known_columns,
            comment: file.format.comment.clone(),
            delimiter: delimiter(file.format).into(),
        }
    }

    /// `row` begins with the table's first column.
    #[inline]
    fn later_header(&mut self, row: &Row, text: &str) -> Option<LaterHeader> {
        let first = row.text(0, text).trim();
        let is_named = self
            .known_columns
            .as_mut()
            .is_some_and(|known| known.are_named_in(&join(row, text, ","), &self.table.dialect));
        if !is_named
            && self.header.first()? != first
            && !self.header_names.may_begin(first, &self.table.dialect)
        {
            return None;
        }
        let cells = row.texts(text);
        if cells == self.header {
            return Some(LaterHeader::Repeat);
        }
        let csv = as_csv(&cells);
        self.header_names.compare(&csv, &cells).or(is_named.then_some(LaterHeader::New(csv)))
    }

    fn is_comment(&self, row: &Row, text: &str) -> bool {
        self.comment.as_ref().is_some_and(|comment| {
            let first = row.text(0, text);
            first.starts_with(comment)
                || comment.starts_with(first)
                    && join(row, text, &self.delimiter).starts_with(comment)
        })
    }
}

impl Decoder for Excel {
    fn field_names(&self) -> Option<&[String]> {
        Some(&self.field_names)
    }

    fn framer(&self, file: FileSettings) -> Framer {
        Framer::for_lines(None, FileSettings { format: &Format::default(), ..file })
    }

    fn new_header(&mut self, text: &str) -> Option<String> {
        let mut row = Row::default();
        if self.decode(text, &[], &mut row) != Ok(RowKind::Header) {
            return None;
        }
        Some(as_csv(&row.texts(text)))
    }

    fn decode(&mut self, text: &str, _: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        let Table { first_column, width, .. } = self.table;
        split(text, row)?;
        let start = skip_margin(row, text, first_column);
        let is_empty = |index| is_blank(row.text(index, text));
        if (0..row.cells.len()).all(is_empty) || self.is_comment(row, text) {
            return Ok(RowKind::Skipped);
        }
        let outside = match self.later_header(row, text) {
            _ if start < first_column => Some(start),
            Some(LaterHeader::Repeat) => return Ok(RowKind::Skipped),
            Some(LaterHeader::New(_)) => return Ok(RowKind::Header),
            None => (width..row.cells.len()).find(|&index| !is_empty(index)).map(|at| start + at),
        };
        let Some(column) = outside else { return Ok(RowKind::Record) };
        let [column, first, last] =
            [column, first_column, first_column + width.max(1) - 1].map(column_letters);
        let reason =
            format!("column {column} is filled, but the table is in columns {first} to {last}");
        Err(Fault::new(FaultKind::FieldCount, reason))
    }
}

fn column_letters(index: usize) -> String {
    let before = (index / 26).checked_sub(1).map(column_letters).unwrap_or_default();
    format!("{before}{}", char::from(b'A' + (index % 26) as u8))
}

#[inline]
pub(in crate::format) fn is_blank(cell: &str) -> bool {
    cell.bytes().all(|byte| byte == b' ')
}

/// The names in the header, trimmed, up to the last that is not empty.
pub(super) fn header_cells(table: &Table) -> Vec<String> {
    let Some(header) = &table.header else { return Vec::new() };
    let mut names = CsvSplitter::new(table.dialect.clone()).texts(header);
    while names.pop_if(|name| name.is_empty()).is_some() {}
    names
}

pub(in crate::format) fn as_csv(cells: &[impl AsRef<str>]) -> String {
    let quoted = |cell: &str| format!("\"{}\"", cell.replace('"', "\"\""));
    let fields =
        cells.iter().map(AsRef::as_ref).map(|cell| match cell.contains([',', '"', '\r', '\n']) {
            true => Cow::from(quoted(cell)),
            false => cell.into(),
        });
    fields.format(",").to_string()
}

pub(in crate::format) fn delimiter(format: &Format) -> &str {
    format.delimiter.as_deref().unwrap_or(",")
}

/// The text that `format.trailer` and `format.comment` are matched with.
pub(in crate::format) fn join(row: &Row, text: &str, delimiter: &str) -> String {
    (0..row.cells.len()).map(|index| row.text(index, text)).join(delimiter)
}

/// Nothing unless the row is a trailer. Then the count in it, if it has one.
pub(in crate::format) fn trailer_count(
    table: &Table,
    format: &Format,
    text: &str,
) -> Option<Option<u64>> {
    format.trailer.as_ref()?;
    let mut row = Row::default();
    split(text, &mut row).ok()?;
    skip_margin(&mut row, text, table.first_column);
    format.trailer_count(&join(&row, text, delimiter(format)))
}

/// Takes out the empty cells before `first_column`, and gives the column that the row then begins in.
#[inline]
pub(in crate::format) fn skip_margin(row: &mut Row, text: &str, first_column: usize) -> usize {
    let margin = 0..first_column.min(row.cells.len());
    let start = margin.take_while(|&index| is_blank(row.text(index, text))).count();
    row.cells.drain(..start);
    start
}

pub(in crate::format) fn split(text: &str, row: &mut Row) -> Result<(), Fault> {
    let mut parser = serde_json::Deserializer::from_str(text);
    parser
        .deserialize_seq(Cells { text, row })
        .and_then(|()| parser.end())
        // The parser's own message may quote a value.
        .map_err(|_| Fault::new(FaultKind::InvalidJson, NOT_A_ROW))
}

pub(super) const NOT_A_ROW: &str =
    "a row of a workbook is a JSON object or array of text, numbers, booleans and nulls";

/// A cell that JSON has no type for.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged<'a> {
    Date(&'a str),
    Error(&'a RawValue),
    /// In a dead letter, it would otherwise be taken for a date.
    Text(&'a str),
}

struct Cells<'a> {
    text: &'a str,
    row: &'a mut Row,
}

impl Cells<'_> {
    #[inline]
    fn push(&mut self, value: &str) -> Option<()> {
        let span = |part: &str| {
            let start = part.as_ptr().addr() - self.text.as_ptr().addr();
            Span::new(start, start + part.len())
        };
        let cell = match value.as_bytes()[0] {
            b'"' if value.contains('\\') => {
                let start = self.row.rewritten.len();
                self.row.rewritten.push_str(json::unquote(value, &mut String::new())?);
                self.row.push_rewritten(start);
                return Some(());
            }
            b'"' => Cell::Text(span(&value[1..value.len() - 1])),
            b'n' => Cell::Absent,
            b't' | b'f' => Cell::Text(span(value)),
            b'{' => match serde_json::from_str(value).ok()? {
                Tagged::Date(date) => Cell::Temporal(span(date)),
                Tagged::Error(error) => Cell::Error(span(error.get().trim_matches('"'))),
                Tagged::Text(text) => Cell::Text(span(text)),
            },
            b'[' => return None,
            _ => Cell::Number(span(value)),
        };
        self.row.cells.push(cell);
        Some(())
    }
}

impl<'de> Visitor<'de> for Cells<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut cells: S) -> Result<(), S::Error> {
        while let Some(value) = cells.next_element::<&RawValue>()? {
            if self.push(value.get()).is_none() || self.row.cells.len() > MAX_CELLS {
                return Err(S::Error::custom(NOT_A_ROW));
            }
        }
        Ok(())
    }
}
