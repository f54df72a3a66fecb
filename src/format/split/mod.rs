//! One record's text to its fields.

mod csv;
mod fields;
mod fixed;
mod header;
mod json;

use regex::{CaptureLocations, Regex};

pub(super) use self::csv::CsvSplitter;
use self::fields::FieldSlot;
pub use self::fields::{Fields, Row};
use self::header::LaterHeader;
pub(super) use self::header::header_in_directive;
use super::{Format, Layout, Shape, Table};
use crate::record::{Fault, FaultKind, Span};
use crate::schema::{ColumnNames, Schema};

/// A splitter of records into fields, for one layout.
#[derive(Debug)]
pub struct Splitter {
    kind: Kind,
    /// The columns of every record, unless each record brings its own.
    names: Option<Vec<String>>,
}

#[derive(Debug)]
enum Kind {
    Csv(CsvSplitter, Table),
    Json,
    Fixed(fixed::FixedSplitter),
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
                let mut csv = CsvSplitter::new(table.dialect.clone());
                let header = table.header.as_ref().map(|header| csv.texts(header));
                let mut names = header.unwrap_or_else(|| declared().collect());
                if table.header.is_some() && format.later_headers != Some(false) {
                    csv.watch_for(&names);
                }
                names.resize(table.width, String::new());
                let unnamed = names.iter_mut().enumerate().filter(|(_, name)| name.is_empty());
                for (index, name) in unnamed {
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
                let fixed = fixed::FixedSplitter::new(extents, layout.encoding, format);
                (Kind::Fixed(fixed), Some(names))
            }
            (Shape::Lines, None) => (Kind::Line, Some(vec![Self::LINE.into()])),
            (Shape::Lines, Some(pattern)) => {
                let all = pattern.capture_names().enumerate();
                let named = all.filter_map(|(group, name)| Some((group, name?.to_owned())));
                let (groups, names) = named.unzip();
                let locations = pattern.capture_locations();
                (Kind::Pattern { pattern: pattern.clone(), groups, locations }, Some(names))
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
                    let message = "the line does not match format.pattern";
                    return Err(Fault::new(FaultKind::NoMatch, message));
                }
                let text = |(start, end)| FieldSlot::Text(Span::new(start, end));
                let places = groups.iter().map(|&group| locations.get(group));
                fields.slots.extend(places.map(|place| place.map_or(FieldSlot::Absent, text)));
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
