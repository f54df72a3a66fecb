//! The `format` settings of a pipeline.

use std::time::Duration;

use encoding_rs::Encoding;
use regex::Regex;
use serde::Deserialize;

use super::{ContainerSetting, Preset};
use crate::schema::{Decimal, Schema};

/// A pipeline's `format` settings, other than the type. What is not set is detected for each file.
#[derive(Debug, Clone, Default)]
pub struct Format {
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<String>,
    /// `Some(None)` turns quoting off.
    pub quote: Option<Option<u8>>,
    /// `Some(None)` says that quotes are doubled.
    pub escape: Option<Option<u8>>,
    pub decimal: Option<Decimal>,
    pub thousands: Option<char>,
    pub header: Option<bool>,
    /// The row of names, and those between it and the records.
    pub header_rows: Option<usize>,
    /// A row in mid-file that has all of the header's names is a header.
    pub later_headers: Option<bool>,
    pub ragged: Option<bool>,
    /// If it is set, no further row is taken for a title.
    pub skip_rows: Option<usize>,
    pub comment: Option<String>,
    pub trailer: Option<Regex>,
    /// The keys that lead to the array of records in a JSON document.
    pub records: Vec<String>,
    pub width_unit: WidthUnit,
    pub record_bytes: Option<usize>,
    pub pattern: Option<Regex>,
    pub record_start: Option<regex::bytes::Regex>,
    pub record_timeout: Option<Duration>,
    pub preset: Option<Preset>,
    pub container: Option<ContainerSetting>,
    /// In a container's log, each line is read as a JSON object if it is one.
    pub detects_json: bool,
}

impl Format {
    const COUNT_GROUP: &str = "count";

    /// Nothing unless `record` is a trailer. Then the count in it, if it has one.
    #[inline]
    pub fn trailer_count(&self, record: &str) -> Option<Option<u64>> {
        let trailer = self.trailer.as_ref().filter(|trailer| trailer.is_match(record))?;
        let count = trailer.captures(record)?.name(Self::COUNT_GROUP);
        Some(count.and_then(|count| {
            count.as_str().trim().replace([',', '.', '\'', ' '], "").parse().ok()
        }))
    }

    /// Whether a file must have a trailer that says how many records it has.
    pub fn counts_records(&self) -> bool {
        let mut groups = self.trailer.iter().flat_map(Regex::capture_names);
        groups.any(|name| name == Some(Self::COUNT_GROUP))
    }

    /// The sum of the trailers' counts in a file that has no layout, since it has no record.
    pub fn announced_in(&self, content: &[u8]) -> Option<u64> {
        let (text, ..) = self.encoding.unwrap_or(encoding_rs::UTF_8).decode(content);
        let lines = text.split(['\r', '\n', '\x1a']);
        lines.filter_map(|line| self.trailer_count(line)?).reduce(u64::saturating_add)
    }
}

/// The unit in which fixed widths are counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WidthUnit {
    #[default]
    Characters,
    Bytes,
}

/// The settings and the findings that a decoder is made from.
#[derive(Clone, Copy)]
pub struct FileSettings<'a> {
    pub format: &'a Format,
    pub schema: &'a Schema,
    pub encoding: &'static Encoding,
    pub ends_lines_with_lf: bool,
}
