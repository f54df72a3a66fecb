//! Which format a file has.

use super::extension::{format_extension, last_extension};
use super::head::{Head, HeadText, Proposal, Undetected, is_lf};
use super::table::delimiter::{self, Candidate};
use super::table::names::{Evidence, header_evidence};
use super::table::sample::{SampleRow, TableSample};
use super::table::{MAX_TITLE_ROWS, row_labels, unit_rows};
use super::{directives, json, table, unsupported};
use crate::format::{FormatType, Guess, Input, Shape};

const NOT_A_TABLE: &str = "the file is not a table, as the pipeline's other files are; add it to \
                     exclude, or read it in a pipeline with format.type = \"lines\"";
/// After this many lines, a log has shown whether it is JSON.
const MAX_BANNER_LINES: usize = 10;

pub fn find(head: &Head, text: &HeadText) -> Result<Proposal, Undetected> {
    let kind = match head.format_type {
        Some(FormatType::Json) if is_table_beside_xml(head, text) => Some(FormatType::Csv),
        Some(kind) => Some(kind),
        None => by_name_and_opening(head, text)?,
    };
    let Some(kind) = kind else { return by_content(head, text) };
    match kind.shape() {
        _ if kind.is_converted() => {
            Err(format!("format.type is \"{kind}\", but the file is not of that format").into())
        }
        Some(shape @ (Shape::Json | Shape::Jsonl)) => as_json(head, text, shape),
        Some(shape) => as_lines(head, text, shape),
        None => {
            unsupported::reject_markup(text.content())?;
            directives::find(head, text)?
                .map_or_else(|| table::find(head, text, delimiter::choose(head, text)), Ok)
        }
    }
}

/// `format.records` chooses JSON, but it may have been set for another partner's XML.
fn is_table_beside_xml(head: &Head, text: &HeadText) -> bool {
    !head.format.records.is_empty()
        && matches!(format_extension(head.path).as_deref(), Some("csv" | "tsv" | "psv"))
        && !matches!(text.content().trim_ascii_start().first(), None | Some(b'{' | b'['))
}

fn by_name_and_opening(head: &Head, text: &HeadText) -> Result<Option<FormatType>, Undetected> {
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
fn by_content(head: &Head, text: &HeadText) -> Result<Proposal, Undetected> {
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
    if let Some(proposal) = directives::find(head, text)? {
        return Ok(proposal);
    }
    let may_be_banner = head.memory.json_extensions.contains(&extension)
        && text.lines().count() <= MAX_BANNER_LINES;
    if may_be_banner && head.awaits_rows() {
        return Err(Undetected::NotYet);
    }
    if extension == "log" {
        return as_lines(head, text, Shape::Lines);
    }
    unsupported::reject_markup(text.content())?;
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
        return Err(NOT_A_TABLE.into());
    }
    as_lines_with_hint(head, text, sample)
}

fn as_lines_with_hint(
    head: &Head,
    text: &HeadText,
    sample: &TableSample,
) -> Result<Proposal, Undetected> {
    let mut proposal = as_lines(head, text, Shape::Lines)?;
    let is_delimited = sample.rows.len() > 1 && sample.usual_width() > 1 && sample.is_even();
    proposal.guesses.extend(is_delimited.then(|| Guess::Lines(sample.dialect.delimiter.clone())));
    Ok(proposal)
}

fn reason_for_table(head: &Head, choice: &Candidate, extension: &str) -> Option<&'static str> {
    let sample = &choice.sample;
    let rows = &sample.rows[choice.titles..];
    let (first, rest) = rows.split_first()?;
    let has_labels = row_labels::are_possible(first, rest);
    let width = first.cells.len();
    let is_even = |row: &&SampleRow| (has_labels || row.cells.len() == width) && row.is_well_quoted;
    let even = rows.iter().filter(is_even).count();
    // Tabs also indent text, and then the first cell is empty.
    let is_indented = rows.iter().all(|row| row.cells[0].is_empty());
    if width < 2 || even * 2 <= rows.len() || is_indented {
        return None;
    }
    let is_control = |delimiter: &str| delimiter == "\x01" || delimiter == "\t" && even > 1;
    match header_evidence(head, first, &rest[unit_rows(rest)..]) {
        Evidence::KnownNames => Some("its first row has the pipeline's names"),
        _ if head.memory.table_extensions.contains(extension) => {
            Some("earlier files with its extension were tables")
        }
        Evidence::TextAboveValues if !sample.dialect.is_spaced() || first.starts_quoted() => {
            Some("its first row has names and the later rows have values")
        }
        _ if is_control(&sample.dialect.delimiter) && even * 10 >= rows.len() * 9 => {
            Some("tabs or control characters split its rows evenly")
        }
        _ => None,
    }
}

/// Whether the only row so far could be a header, or the first of a dump.
fn may_become_table(sample: &TableSample) -> bool {
    matches!(&sample.rows[..], [row] if row.cells.len() > 1
        && !sample.dialect.padded
        && (sample.dialect.delimiter == "\t" || !row.has_values()))
}

fn as_json(head: &Head, text: &HeadText, shape: Shape) -> Result<Proposal, Undetected> {
    unsupported::reject_markup(text.content())?;
    let mut proposal = Proposal::new(text, shape);
    // Each line of a growing log, and of a file that is named so, is meant to be a record.
    let may_be_document = proposal.layout.shape == Shape::Json
        || head.input == Input::Sealed && format_extension(head.path).is_none();
    if may_be_document && head.format.records.is_empty() {
        proposal.guesses.extend(json::wrapped_array(text.content()).map(Guess::OneDocument));
    }
    Ok(proposal)
}

fn as_lines(head: &Head, text: &HeadText, shape: Shape) -> Result<Proposal, Undetected> {
    let content = text.content();
    let first_end = memchr::memchr2(b'\n', b'\r', content).unwrap_or(content.len());
    let has_lines = head.format.record_bytes.is_none();
    let mut proposal = Proposal::new(text, shape);
    proposal.layout.ends_lines_with_lf = has_lines && is_lf(head, &content[first_end..])?;
    Ok(proposal)
}
