//! Delimited text, in rows that the framer has found to be well quoted.

use super::later_header::{HeaderNames, LaterHeader, header_in_directive};
use super::protected_header::KnownColumns;
use crate::format::decoder::{Decoder, RowKind};
use crate::format::frame::Framer;
use crate::format::row::{Cell, Row};
use crate::format::search::{ByteFinder, Matches};
use crate::format::settings::FileSettings;
use crate::format::{Dialect, Table};
use crate::record::{Fault, FaultKind, Field};
use crate::schema::{ColumnNames, MAX_COLUMNS};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The decoder of `format.type = "csv"`.
pub struct Csv {
    table: Table,
    splitter: CsvSplitter,
    field_names: Vec<String>,
    /// A row of these names counts as a header.
    header_names: HeaderNames,
    /// With protected columns, a row that names most of these counts as a header too.
    known_columns: Option<Box<KnownColumns>>,
    is_protected: bool,
}

impl Csv {
    pub fn new(table: &Table, file: FileSettings) -> Self {
        let (field_names, header_names, known_columns) = field_names(table, file);
        let splitter = CsvSplitter::new(table.dialect.clone());
        let is_protected = file.schema.protection().is_some();
        Self {
            table: table.clone(),
            splitter,
            field_names,
            header_names,
            known_columns,
            is_protected,
        }
    }

    #[inline(always)]
    fn later_header(&mut self, text: &str) -> Option<LaterHeader> {
        let table = &self.table;
        // Files that were joined end to end repeat their byte-order mark along with their header.
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        if table.header.as_deref() == Some(text) {
            Some(LaterHeader::Repeat)
        } else if table.has_directives {
            let header = header_in_directive(text, &table.dialect.delimiter)?;
            (table.header.as_ref() != Some(&header)).then_some(LaterHeader::New(header))
        } else if let Some(known) = &mut self.known_columns
            && known.are_named_in(text, &table.dialect)
        {
            let header = self.header_names.compare(text, &self.splitter.texts(text));
            header.or_else(|| Some(LaterHeader::New(text.into())))
        } else if self.header_names.may_begin(text, &table.dialect) {
            let cells = self.splitter.texts(text);
            self.header_names.compare(text, &cells)
        } else {
            None
        }
    }

    /// A stray quote in each of two rows makes one field of all that lies between them.
    fn may_hold_two_rows(&self, text: &str, row: &Row) -> bool {
        let Table { dialect, width, .. } = &self.table;
        let has_line_break = |text: &str| memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
        let holds_row = |index| {
            matches!(row.get(index, text), Field::Text(field)
                if has_line_break(field) && field.matches(&dialect.delimiter).count() + 1 >= *width)
        };
        *width > 1 && has_line_break(text) && (0..row.cells.len()).any(holds_row)
    }
}

/// The names of a table's fields, and those by which a later header is known.
pub(super) fn field_names(
    table: &Table,
    FileSettings { format, schema, .. }: FileSettings,
) -> (Vec<String>, HeaderNames, Option<Box<KnownColumns>>) {
    let names = match &table.header {
        Some(header) => CsvSplitter::new(table.dialect.clone()).texts(header),
        None => schema.file_columns().map(|column| column.name_in_file().into()).collect(),
    };
    let finds_headers = table.header.is_some() && format.later_headers != Some(false);
    let header_names =
        if finds_headers { HeaderNames::new(&names) } else { HeaderNames::default() };
    let known_columns = (schema.protection().is_some() && finds_headers)
        .then(|| Box::new(KnownColumns::new(&names, schema)));
    (name_unnamed(names, table.width), header_names, known_columns)
}

pub(super) fn name_unnamed(mut names: Vec<String>, width: usize) -> Vec<String> {
    names.resize(width, String::new());
    for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
        *name = ColumnNames::unnamed(index);
    }
    names
}

impl Decoder for Csv {
    fn field_names(&self) -> Option<&[String]> {
        Some(&self.field_names)
    }

    fn framer(&self, file: FileSettings) -> Framer {
        let dialect = Some(&self.table.dialect);
        Framer::for_lines(dialect, file)
    }

    fn new_header(&mut self, text: &str) -> Option<String> {
        match self.later_header(text)? {
            LaterHeader::New(header) => Some(header),
            LaterHeader::Repeat => None,
        }
    }

    fn decode(&mut self, text: &str, _: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        let Table { width, ragged, has_directives, .. } = self.table;
        match self.later_header(text) {
            Some(LaterHeader::New(_)) => return Ok(RowKind::Header),
            Some(LaterHeader::Repeat) => return Ok(RowKind::Skipped),
            None if has_directives && text.starts_with('#') => return Ok(RowKind::Skipped),
            None => {}
        }
        self.splitter.split(text, row);
        if has_directives {
            for cell in &mut row.cells {
                if matches!(cell, Cell::Text(span) if &text[span.range()] == "-") {
                    *cell = Cell::Absent;
                }
            }
        }
        let is_empty = |index| match row.get(index, text) {
            Field::Text(text) => text.bytes().all(|byte| byte == b' '),
            _ => false,
        };
        let found = row.cells.len();
        // A lone pair of quotes is how a file of one column writes an empty value.
        if (0..found).all(is_empty) && (found > 1 || width > 1) && found <= MAX_COLUMNS {
            Ok(RowKind::Skipped)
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
        } else if self.is_protected && self.may_hold_two_rows(text, row) {
            let message = "a field has a line break and as many delimiters as a row, so it may hold \
                           protected values of two rows; check its quotes";
            Err(Fault::new(FaultKind::BadQuoting, message))
        } else {
            Ok(RowKind::Record)
        }
    }
}

/// A splitter for the rows of one dialect, whatever their width.
pub struct CsvSplitter {
    dialect: Dialect,
    finder: ByteFinder,
}

impl CsvSplitter {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, finder: ByteFinder::default() }
    }

    /// A row's fields, trimmed.
    pub fn texts(&mut self, text: &str) -> Vec<String> {
        let mut row = Row::default();
        self.split(text, &mut row);
        row.texts(text)
    }

    /// Stops a little beyond `MAX_COLUMNS`.
    #[inline]
    fn split(&mut self, text: &str, row: &mut Row) {
        let (bytes, delimiter) = (text.as_bytes(), self.dialect.delimiter.as_bytes());
        let [quote, escape] = self.dialect.special_bytes();
        let mut matches = self.finder.find(bytes, [delimiter[0], quote, escape]);
        if self.dialect.quote.is_none() && self.dialect.escape.is_some() {
            return split_escaped(text, delimiter, escape, matches, row);
        }
        let mut start = 0;
        while row.cells.len() < MAX_COLUMNS + 2 {
            if self.dialect.padded {
                start = self.dialect.skip_padding(bytes, start);
                matches.seek(start);
            }
            let is_quoted = bytes.get(start) == Some(&quote);
            if is_quoted {
                push_quoted(text, start + 1, [quote, escape], &mut matches, row);
            }
            let is_delimiter = |&at: &usize| {
                bytes[at] == delimiter[0]
                    && (delimiter.len() == 1 || at >= start && bytes[at..].starts_with(delimiter))
            };
            let end = matches.find(is_delimiter);
            if !is_quoted {
                row.push_text(start..end.unwrap_or(bytes.len()));
            }
            let Some(end) = end else { return };
            start = end + delimiter.len();
        }
    }
}

/// Leaves `matches` after the closing quote.
#[inline]
fn push_quoted(
    text: &str,
    start: usize,
    [quote, escape]: [u8; 2],
    matches: &mut Matches,
    row: &mut Row,
) {
    let bytes = text.as_bytes();
    let rewritten_start = row.rewritten.len();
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
            row.rewritten.push_str(&text[copied..at]);
            copied = at + 1;
            matches.seek(at + 2);
        }
    }
    if copied == start {
        row.push_text(start..end);
    } else {
        row.rewritten.push_str(&text[copied..end]);
        row.push_rewritten(rewritten_start);
    }
}

/// For the text dumps of databases, which have escapes instead of quotes.
fn split_escaped(text: &str, delimiter: &[u8], escape: u8, mut matches: Matches, row: &mut Row) {
    let (bytes, mut start) = (text.as_bytes(), 0);
    while row.cells.len() < MAX_COLUMNS + 2 {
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
            push_unescaped(&text[field], escape.into(), row);
        } else {
            row.push_text(field);
        }
        let Some(end) = end else { return };
        start = end + delimiter.len();
        matches.seek(start);
    }
}

fn push_unescaped(field: &str, escape: char, row: &mut Row) {
    if field.strip_prefix(escape) == Some("N") {
        return row.cells.push(Cell::Absent);
    }
    let (start, mut characters) = (row.rewritten.len(), field.chars());
    while let Some(character) = characters.next() {
        row.rewritten.push(match (character == escape).then(|| characters.next()).flatten() {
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
    row.push_rewritten(start);
}
