//! One record's text to its fields.

mod csv;
mod fixed;
mod header;
mod json;

use std::ops::Range;

use regex::{CaptureLocations, Regex};

pub(super) use self::csv::Csv;
use self::header::LaterHeader;
pub(super) use self::header::header_in_directive;
use super::{Format, Layout, Shape, Table};
use crate::record::{Fault, FaultKind, Field, Span};
use crate::schema::{ColumnNames, Schema};

/// What a frame turned out to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Row {
    Record,
    /// Blank, or a repeat of the header.
    Skipped,
    /// Another header than the one in force.
    Header,
}

/// The fields of one record, as places in its text. Reused from record to record.
#[derive(Debug, Default)]
pub struct Fields {
    slots: Vec<Slot>,
    /// Holds the fields whose text is not in the record as it stands.
    rewritten: String,
    /// A JSON object's keys, each a JSON string, one after another.
    keys: String,
}

#[derive(Debug, Clone, Copy)]
enum Slot {
    Absent,
    Text(Span),
    Rewritten(Span),
    Json(Span),
}

impl Fields {
    #[inline(always)]
    pub fn get<'a>(&'a self, index: usize, record: &'a str) -> Field<'a> {
        match self.slots.get(index) {
            Some(Slot::Text(span)) => Field::Text(&record[span.range()]),
            Some(Slot::Rewritten(span)) => Field::Text(&self.rewritten[span.range()]),
            Some(Slot::Json(span)) => Field::Json(&record[span.range()]),
            Some(Slot::Absent) | None => Field::Absent,
        }
    }

    pub fn span(&self, index: usize) -> Option<Span> {
        match self.slots.get(index)? {
            Slot::Text(span) | Slot::Json(span) => Some(*span),
            Slot::Absent | Slot::Rewritten(_) => None,
        }
    }

    /// The same for all JSON objects that have the same keys in the same order.
    pub fn signature(&self) -> &str {
        &self.keys
    }

    pub fn keys(&self) -> Result<Vec<String>, Fault> {
        let keys =
            serde_json::Deserializer::from_str(&self.keys).into_iter().collect::<Result<_, _>>();
        keys.map_err(|error| {
            Fault::new(FaultKind::InvalidJson, format!("a key is not valid: {error}"))
        })
    }

    pub(super) fn texts(&self, record: &str) -> Vec<String> {
        let text = |index| {
            if let Field::Text(text) = self.get(index, record) {
                text.trim().into()
            } else {
                String::new()
            }
        };
        (0..self.slots.len()).map(text).collect()
    }

    #[inline]
    fn clear(&mut self) {
        self.slots.clear();
        self.rewritten.clear();
        self.keys.clear();
    }

    #[inline]
    fn push_text(&mut self, range: Range<usize>) {
        self.slots.push(Slot::Text(Span::new(range.start, range.end)));
    }
}

#[derive(Debug)]
pub struct Splitter {
    kind: Kind,
    /// The columns of every record, unless each record brings its own.
    names: Option<Vec<String>>,
}

#[derive(Debug)]
enum Kind {
    Csv(Csv, Table),
    Json,
    Fixed(fixed::Fixed),
    Line,
    Pattern { pattern: Regex, groups: Vec<usize>, locations: CaptureLocations },
}

impl Splitter {
    /// The name of the only column of plain lines.
    pub const LINE: &str = "line";

    pub fn new(layout: &Layout, format: &Format, schema: &Schema) -> Self {
        let declared = || schema.columns.iter().map(|column| column.name_in_file().to_owned());
        let (kind, names) = match (&layout.shape, &format.pattern) {
            (Shape::Csv(table), _) => {
                let mut csv = Csv::new(table.dialect.clone());
                let mut names = table
                    .header
                    .as_ref()
                    .map_or_else(|| declared().collect(), |header| csv.texts(header));
                if table.header.is_some() && format.later_headers != Some(false) {
                    csv.watch_for(&names);
                }
                names.resize(table.width, String::new());
                for (index, name) in
                    names.iter_mut().enumerate().filter(|(_, name)| name.is_empty())
                {
                    *name = ColumnNames::unnamed(index);
                }
                (Kind::Csv(csv, table.clone()), Some(names))
            }
            (Shape::Json | Shape::Jsonl, _) => (Kind::Json, None),
            (Shape::Fixed, _) => {
                let placed = schema.columns.iter().filter_map(|column| {
                    Some((column.name_in_file().to_owned(), column.extent.clone()?))
                });
                let (names, extents) = placed.unzip();
                (Kind::Fixed(fixed::Fixed::new(extents, layout.encoding, format)), Some(names))
            }
            (Shape::Lines, None) => (Kind::Line, Some(vec![Self::LINE.into()])),
            (Shape::Lines, Some(pattern)) => {
                let named = pattern
                    .capture_names()
                    .enumerate()
                    .filter_map(|(group, name)| Some((group, name?.to_owned())));
                let (groups, names) = named.unzip();
                (
                    Kind::Pattern {
                        pattern: pattern.clone(),
                        groups,
                        locations: pattern.capture_locations(),
                    },
                    Some(names),
                )
            }
        };
        Self { kind, names }
    }

    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// `record` is the decoded form of `raw`.
    #[inline]
    pub fn split(&mut self, record: &str, raw: &[u8], fields: &mut Fields) -> Result<Row, Fault> {
        fields.clear();
        if is_blank(record) {
            return Ok(Row::Skipped);
        }
        match &mut self.kind {
            Kind::Csv(csv, table) => return csv.split_row(record, table, fields),
            Kind::Json => json::split(record, fields)?,
            Kind::Fixed(fixed) => fixed.split(record, raw, fields)?,
            Kind::Line => fields.push_text(0..record.len()),
            Kind::Pattern { pattern, groups, locations } => {
                if pattern.captures_read(locations, record).is_none() {
                    return Err(Fault::new(
                        FaultKind::NoMatch,
                        "the line does not match format.pattern",
                    ));
                }
                let slot = |&group| {
                    locations
                        .get(group)
                        .map_or(Slot::Absent, |(start, end)| Slot::Text(Span::new(start, end)))
                };
                fields.slots.extend(groups.iter().map(slot));
            }
        }
        Ok(Row::Record)
    }

    /// The header that a row holds, if it is another than the one in force.
    pub fn new_header(&mut self, row: &str) -> Option<String> {
        let Kind::Csv(csv, table) = &mut self.kind else { return None };
        match csv.later_header(row, table)? {
            LaterHeader::New(header) => Some(header),
            LaterHeader::Repeat => None,
        }
    }

    /// Checks a JSON record whose fields nobody needs.
    pub fn check_object(record: &str) -> Result<Row, Fault> {
        if is_blank(record) { Ok(Row::Skipped) } else { json::check(record).map(|()| Row::Record) }
    }
}

#[inline]
fn is_blank(record: &str) -> bool {
    record.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\x1a'))
}
