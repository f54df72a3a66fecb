//! Logs that name their columns in a `#Fields:` line, as those of IIS, CloudFront and Zeek do.

use super::head::{Head, HeadText, Proposal, Undetected, skip_lines};
use crate::format::formats::csv::CsvSplitter;
use crate::format::formats::later_header::header_in_directive;
use crate::format::{Dialect, Format, Input, Shape, Table, decode};
use crate::schema::{Decimal, MAX_COLUMNS};

/// Nothing for any other file.
pub fn find(head: &Head, text: &HeadText) -> Result<Option<Proposal>, Undetected> {
    let Format { header, header_rows, skip_rows, comment, .. } = head.format;
    let is_overruled =
        *header == Some(false) || header_rows.or(*skip_rows).is_some() || comment.is_some();
    if is_overruled || !text.content().starts_with(b"#") {
        return Ok(None);
    }
    let (mut start, mut names) = (text.start, None);
    let first_record = loop {
        let rest = &text.units.bytes[start..];
        let length = skip_lines(rest, 1);
        let end = start + length.unwrap_or(rest.len());
        let raw = &text.raw[start * text.units.width..end * text.units.width];
        let line = decode(raw, text.encoding).unwrap_or_default();
        let line = line.trim_end_matches(['\r', '\n']).to_owned();
        if length.is_none() && head.input != Input::Sealed {
            break None;
        } else if !matches!(rest.first(), Some(b'#' | b'\r' | b'\n')) {
            break (!rest.is_empty()).then_some(line);
        } else if header_in_directive(&line, " ").is_some() {
            names = Some(line);
        }
        start = end;
    };
    let (names, record) = match (names, first_record) {
        (Some(names), Some(record)) => (names, record),
        (Some(_), None) => return Err(Undetected::NotYet),
        (None, None) if head.awaits_rows() => return Err(Undetected::NotYet),
        (None, _) => return Ok(None),
    };
    let dialect = dialect_of(head.format, &names, &record);
    let header = header_in_directive(&names, &dialect.delimiter);
    let width =
        CsvSplitter::new(dialect.clone()).texts(header.as_deref().unwrap_or_default()).len();
    if width > MAX_COLUMNS {
        return Err(super::table::too_wide());
    }
    let table =
        Table { dialect, header, width, ragged: false, has_directives: true, first_column: 0 };
    // Reading starts at the top, where the directives are skipped like any later ones.
    let mut proposal = Proposal::new(text, Shape::Csv(table));
    proposal.layout.notation.decimal = Decimal::Point;
    Ok(Some(proposal))
}

fn dialect_of(format: &Format, names: &str, record: &str) -> Dialect {
    let delimiter = match &format.delimiter {
        Some(delimiter) => delimiter,
        None if record.contains('\t') => "\t",
        None if names.contains(',') => ",",
        None => " ",
    };
    // IIS and Zeek write a client's quotes as they came.
    let has_quoted_spaces = delimiter == " "
        && record.contains('"')
        && record.split(' ').count() >= names.split(' ').count();
    let quote = (delimiter == "," || has_quoted_spaces).then_some('"');
    Dialect { delimiter: delimiter.into(), quote, escape: None, padded: false }
}
