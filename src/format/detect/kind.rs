//! Which format a file has.

use super::delimiter::Choice;
use super::extension::{format_extension, last_extension};
use super::names::{Evidence, judge};
use super::sample::{Sample, SampleRow};
use super::titles::MAX_TITLE_ROWS;
use super::units::unit_rows;
use super::{Found, Head, Text, Undetected, delimiter, directives, foreign, is_lf, json, table};
use crate::format::{FormatType, Guess, Input, Shape};
use crate::schema::Notation;

const STRAY: &str = "the file is not a table, as the pipeline's other files are; add it to \
                     exclude, or read it in a pipeline with format.type = \"lines\"";
/// After this many lines, a log has shown whether it is JSON.
const MAX_BANNER_LINES: usize = 10;

pub fn find(head: &Head, text: &Text) -> Result<Found, Undetected> {
    let kind = match head.format.kind {
        Some(kind) => Some(kind),
        None => by_name_and_opening(head, text)?,
    };
    match kind {
        Some(FormatType::Csv) => {
            foreign::refuse_markup(text.content())?;
            directives::find(head, text)?
                .map_or_else(|| table::find(head, text, delimiter::choose(head, text)), Ok)
        }
        Some(FormatType::Jsonl) => as_json(head, text, Shape::Jsonl),
        Some(FormatType::Json) => as_json(head, text, Shape::Json),
        Some(FormatType::Fixed) => as_lines(head, text, Shape::Fixed),
        Some(FormatType::Lines) => as_lines(head, text, Shape::Lines),
        None => by_content(head, text),
    }
}

fn by_name_and_opening(head: &Head, text: &Text) -> Result<Option<FormatType>, Undetected> {
    let content = text.content().trim_ascii_start();
    let mut tokens = content.iter().filter(|unit| !unit.is_ascii_whitespace() && **unit != 0);
    let opening = (tokens.next(), tokens.next());
    let first_line = memchr::memchr2(b'\n', b'\r', content).map(|end| content[..end].trim_ascii());
    let is_indented = first_line == Some(b"{");
    Ok(Some(match (format_extension(head.path).as_deref(), opening) {
        (Some("csv" | "tsv" | "psv"), _) => FormatType::Csv,
        (Some("json"), _) => FormatType::Json,
        (_, (None, _) | (Some(b'{' | b'['), None)) if head.input != Input::Sealed => {
            return Err(Undetected::NotYet);
        }
        (Some(_), (Some(b'['), Some(b'{'))) => FormatType::Json,
        (Some(_), _) | (None, (Some(b'{'), Some(b'"'))) if is_indented => FormatType::Json,
        (Some(_), _) => FormatType::Jsonl,
        (None, (Some(b'{'), Some(b'"' | b'}'))) if !is_indented => {
            if json::is_joined_objects(content) { FormatType::Json } else { FormatType::Jsonl }
        }
        _ => return Ok(None),
    }))
}

/// For a file whose name says nothing, and that does not begin with a JSON object.
fn by_content(head: &Head, text: &Text) -> Result<Found, Undetected> {
    let extension = last_extension(head.path);
    if head.memory.keeps_all_lines || text.lines().next().is_none() {
        return as_lines(head, text, Shape::Lines);
    }
    if head.memory.has_lines(&extension) {
        return as_lines_with_hint(head, text, &delimiter::choose(head, text).sample);
    }
    if json::is_array_of_objects(text.content()) {
        return as_json(head, text, Shape::Json);
    }
    if json::is_mostly_objects(text) {
        return Ok(as_json(head, text, Shape::Jsonl)?.with(Guess::JsonLines));
    }
    if let Some(found) = directives::find(head, text)? {
        return Ok(found);
    }
    let may_be_banner =
        head.memory.has_json(&extension) && text.lines().count() <= MAX_BANNER_LINES;
    if may_be_banner && head.awaits_rows() {
        return Err(Undetected::NotYet);
    }
    if extension == "log" {
        return as_lines(head, text, Shape::Lines);
    }
    foreign::refuse_markup(text.content())?;
    let choice = delimiter::choose(head, text);
    let sample = &choice.sample;
    if let Some(reason) = reason_for_table(head, &choice, &extension) {
        return Ok(table::find(head, text, choice)?.with(Guess::Table(reason)));
    }
    let is_feed_of_tables = head.memory.is_feed_of_tables();
    let is_short = sample.is_whole && sample.rows.len() < MAX_TITLE_ROWS;
    if head.awaits_rows() && is_short && (is_feed_of_tables || may_become_table(sample)) {
        return Err(Undetected::NotYet);
    }
    if is_feed_of_tables {
        return Err(STRAY.into());
    }
    as_lines_with_hint(head, text, sample)
}

fn as_lines_with_hint(head: &Head, text: &Text, sample: &Sample) -> Result<Found, Undetected> {
    let mut found = as_lines(head, text, Shape::Lines)?;
    let is_delimited = sample.rows.len() > 1 && sample.usual_width() > 1 && sample.is_even();
    found.guesses.extend(is_delimited.then(|| Guess::Lines(sample.dialect.delimiter.clone())));
    Ok(found)
}

fn reason_for_table(head: &Head, choice: &Choice, extension: &str) -> Option<&'static str> {
    let sample = &choice.sample;
    let rows = &sample.rows[choice.titles..];
    let (first, rest) = rows.split_first()?;
    // R has no name for its column of labels.
    let has_labels = rest.iter().all(|row| row.cells.len() == first.cells.len() + 1);
    let width = first.cells.len();
    let is_even = |row: &&SampleRow| (has_labels || row.cells.len() == width) && row.is_well_quoted;
    let even = rows.iter().filter(is_even).count();
    // Tabs also indent text, and then the first cell is empty.
    let is_indented = rows.iter().all(|row| row.cells[0].is_empty());
    if width < 2 || even * 2 <= rows.len() || is_indented {
        return None;
    }
    let is_control = |delimiter: &str| delimiter == "\x01" || delimiter == "\t" && even > 1;
    match judge(head, first, &rest[unit_rows(rest)..]) {
        Evidence::KnownNames => Some("its first row has the pipeline's names"),
        _ if head.memory.has_tables(extension) => Some("earlier files of its kind were tables"),
        Evidence::TextAboveValues if !sample.dialect.is_spaced() || first.starts_quoted() => {
            Some("a row of names stands above values")
        }
        _ if is_control(&sample.dialect.delimiter) && even * 10 >= rows.len() * 9 => {
            Some("tabs or control characters part its rows evenly")
        }
        _ => None,
    }
}

/// Whether the only row so far could be a header, or the first of a dump.
fn may_become_table(sample: &Sample) -> bool {
    matches!(&sample.rows[..], [row] if row.cells.len() > 1
        && !sample.dialect.padded
        && (sample.dialect.delimiter == "\t" || !row.has_values()))
}

fn as_json(head: &Head, text: &Text, shape: Shape) -> Result<Found, Undetected> {
    foreign::refuse_markup(text.content())?;
    let mut found = Found::new(text, shape);
    // Each line of a growing log, and of a file that is named so, is meant to be a record.
    let may_be_document = found.shape == Shape::Json
        || head.input == Input::Sealed && format_extension(head.path).is_none();
    if may_be_document && head.format.records.is_empty() {
        found.guesses.extend(json::wrapped_array(text.content()).map(Guess::OneDocument));
    }
    Ok(found)
}

fn as_lines(head: &Head, text: &Text, shape: Shape) -> Result<Found, Undetected> {
    let content = text.content();
    let first_end = memchr::memchr2(b'\n', b'\r', content).unwrap_or(content.len());
    let has_lines = head.format.record_bytes.is_none();
    let ends_lines_with_lf = has_lines && is_lf(head, &content[first_end..])?;
    Ok(Found { ends_lines_with_lf, ..Found::new(text, shape) })
}

impl Found {
    pub(super) fn new(text: &Text, shape: Shape) -> Self {
        Self {
            shape,
            notation: Notation::default(),
            ends_lines_with_lf: false,
            records_start: text.start,
            skipped: 0,
            guesses: Vec::new(),
            is_worth_remembering: text.lines().next().is_some(),
        }
    }

    fn with(mut self, guess: Guess) -> Self {
        self.guesses.insert(0, guess);
        self
    }
}
