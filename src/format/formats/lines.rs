//! Lines of text, whole or split by the named groups of `format.pattern`.

use regex::{CaptureLocations, Regex};

use crate::format::decoder::{Decoder, RowKind};
use crate::format::row::{Cell, Row};
use crate::format::settings::FileSettings;
use crate::record::{Fault, FaultKind, Span};

/// The name of the field that holds a whole line.
pub const LINE: &str = "line";

/// The decoder of `format.type = "lines"`.
pub struct Lines {
    pattern: Option<(Regex, CaptureLocations)>,
    names: Vec<String>,
    /// The number of the group that has each name.
    groups: Vec<usize>,
}

impl Lines {
    pub fn new(file: FileSettings) -> Self {
        let Some(pattern) = &file.format.pattern else {
            return Self { pattern: None, names: vec![LINE.into()], groups: Vec::new() };
        };
        let named = |(group, name): (_, Option<&str>)| Some((group, name?.to_owned()));
        let (groups, names) = pattern.capture_names().enumerate().filter_map(named).unzip();
        Self { pattern: Some((pattern.clone(), pattern.capture_locations())), names, groups }
    }
}

impl Decoder for Lines {
    fn field_names(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn decode(&mut self, text: &str, _: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        let Some((pattern, locations)) = &mut self.pattern else {
            row.push_text(0..text.len());
            return Ok(RowKind::Record);
        };
        if pattern.captures_read(locations, text).is_none() {
            return Err(Fault::new(FaultKind::NoMatch, "the line does not match format.pattern"));
        }
        row.cells.extend(self.groups.iter().map(|&group| match locations.get(group) {
            Some((start, end)) => Cell::Text(Span::new(start, end)),
            None => Cell::Absent,
        }));
        Ok(RowKind::Record)
    }
}
