//! Splits rows that the framer has found to be well quoted.

use super::header::{HeaderNames, LaterHeader, header_in_directive};
use super::{FieldSlot, Fields, Row};
use crate::format::search::{ByteFinder, Matches};
use crate::format::{Dialect, Table};
use crate::record::{Fault, FaultKind, Field};
use crate::schema::MAX_COLUMNS;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A splitter for delimited rows.
#[derive(Debug)]
pub struct CsvSplitter {
    dialect: Dialect,
    finder: ByteFinder,
    names: HeaderNames,
}

impl CsvSplitter {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, finder: ByteFinder::default(), names: HeaderNames::default() }
    }

    /// Makes a row of these names count as a header.
    pub(super) fn watch_for(&mut self, names: &[String]) {
        self.names = HeaderNames::new(names);
    }

    #[inline]
    pub(super) fn later_header(&mut self, row: &str, table: &Table) -> Option<LaterHeader> {
        // Files that were joined end to end repeat their byte-order mark along with their header.
        let row = row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row);
        if table.header.as_deref() == Some(row) {
            Some(LaterHeader::Repeat)
        } else if table.has_directives {
            let header = header_in_directive(row, &self.dialect.delimiter)?;
            (table.header.as_ref() != Some(&header)).then_some(LaterHeader::New(header))
        } else if self.names.may_begin(row, &self.dialect) {
            let cells = self.texts(row);
            self.names.compare(row, &cells)
        } else {
            None
        }
    }

    /// A row's fields, trimmed.
    pub fn texts(&mut self, row: &str) -> Vec<String> {
        let mut fields = Fields::default();
        self.split(row, &mut fields);
        fields.texts(row)
    }

    #[inline]
    pub(super) fn split_row(
        &mut self,
        row: &str,
        table @ &Table { width, ragged, has_directives, .. }: &Table,
        fields: &mut Fields,
    ) -> Result<Row, Fault> {
        match self.later_header(row, table) {
            Some(LaterHeader::New(_)) => return Ok(Row::Header),
            Some(LaterHeader::Repeat) => return Ok(Row::Skipped),
            None if has_directives && row.starts_with('#') => return Ok(Row::Skipped),
            None => {}
        }
        self.split(row, fields);
        if has_directives {
            let is_unset = |slot: &&mut FieldSlot| matches!(slot, FieldSlot::Text(span) if &row[span.range()] == "-");
            fields.slots.iter_mut().filter(is_unset).for_each(|slot| *slot = FieldSlot::Absent);
        }
        let is_empty = |index| match fields.get(index, row) {
            Field::Text(text) => text.bytes().all(|byte| byte == b' '),
            Field::Absent | Field::Json(_) => false,
        };
        let found = fields.slots.len();
        // A lone pair of quotes is how a file of one column writes an empty value.
        if (0..found).all(is_empty) && (found > 1 || width > 1) && found <= MAX_COLUMNS {
            Ok(Row::Skipped)
        } else if found > MAX_COLUMNS + 1 {
            let message =
                format!("expected {width} fields, found over {MAX_COLUMNS}, which is the limit");
            Err(Fault::new(FaultKind::FieldCount, message))
        } else if found < width && !ragged || !(width..found).all(is_empty) {
            let mut message = format!("expected {width} fields, found {found}");
            if found < width {
                message += "; if rows leave out empty last fields, set format.ragged";
            }
            Err(Fault::new(FaultKind::FieldCount, message))
        } else {
            Ok(Row::Record)
        }
    }

    /// Stops a little beyond `MAX_COLUMNS`.
    #[inline]
    fn split(&mut self, row: &str, fields: &mut Fields) {
        let (bytes, delimiter) = (row.as_bytes(), self.dialect.delimiter.as_bytes());
        let [quote, escape] = self.dialect.special_bytes();
        let mut matches = self.finder.find(bytes, [delimiter[0], quote, escape]);
        if self.dialect.quote.is_none() && self.dialect.escape.is_some() {
            return split_escaped(row, delimiter, escape, matches, fields);
        }
        let mut start = 0;
        while fields.slots.len() < MAX_COLUMNS + 2 {
            if self.dialect.padded {
                start = self.dialect.skip_padding(bytes, start);
                matches.seek(start);
            }
            let is_quoted = bytes.get(start) == Some(&quote);
            if is_quoted {
                push_quoted(row, start + 1, [quote, escape], &mut matches, fields);
            }
            let is_delimiter = |&at: &usize| {
                bytes[at] == delimiter[0]
                    && (delimiter.len() == 1 || at >= start && bytes[at..].starts_with(delimiter))
            };
            let end = matches.find(is_delimiter);
            if !is_quoted {
                fields.push_text(start..end.unwrap_or(bytes.len()));
            }
            let Some(end) = end else { return };
            start = end + delimiter.len();
        }
    }
}

/// Leaves `matches` after the closing quote.
#[inline]
fn push_quoted(
    row: &str,
    start: usize,
    [quote, escape]: [u8; 2],
    matches: &mut Matches,
    fields: &mut Fields,
) {
    let bytes = row.as_bytes();
    let rewritten_start = fields.rewritten.len();
    let (mut copied, mut end) = (start, bytes.len());
    matches.seek(start);
    while let Some(at) = matches.next() {
        let next = bytes.get(at + 1).copied();
        if bytes[at] == quote && next != Some(quote) {
            end = at;
            break;
        }
        if bytes[at] == quote
            || bytes[at] == escape && (next == Some(quote) || next == Some(escape))
        {
            fields.rewritten.push_str(&row[copied..at]);
            copied = at + 1;
            matches.seek(at + 2);
        }
    }
    if copied == start {
        fields.push_text(start..end);
    } else {
        fields.rewritten.push_str(&row[copied..end]);
        fields.push_rewritten(rewritten_start);
    }
}

/// For the text dumps of databases, which have escapes instead of quotes.
fn split_escaped(
    row: &str,
    delimiter: &[u8],
    escape: u8,
    mut matches: Matches,
    fields: &mut Fields,
) {
    let (bytes, mut start) = (row.as_bytes(), 0);
    while fields.slots.len() < MAX_COLUMNS + 2 {
        let (mut has_escape, mut end) = (false, None);
        while end.is_none()
            && let Some(at) = matches.next()
        {
            if bytes[at] == escape {
                has_escape = true;
                matches.seek(at + 2);
            } else if bytes[at..].starts_with(delimiter) {
                end = Some(at);
            }
        }
        let field = start..end.unwrap_or(bytes.len());
        if has_escape {
            push_unescaped(&row[field], escape.into(), fields);
        } else {
            fields.push_text(field);
        }
        let Some(end) = end else { return };
        start = end + delimiter.len();
        matches.seek(start);
    }
}

fn push_unescaped(field: &str, escape: char, fields: &mut Fields) {
    if field.strip_prefix(escape) == Some("N") {
        return fields.slots.push(FieldSlot::Absent);
    }
    let (start, mut characters) = (fields.rewritten.len(), field.chars());
    while let Some(character) = characters.next() {
        fields.rewritten.push(match (character == escape).then(|| characters.next()).flatten() {
            None => character,
            Some('0') => '\0',
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0b',
            Some('Z') => '\x1a',
            Some(other) => other,
        });
    }
    fields.push_rewritten(start);
}
