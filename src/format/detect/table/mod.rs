//! Finds a table's header, its width, and where its records begin.

mod cell_kind;
pub mod delimiter;
pub mod names;
mod notation;
pub mod protection;
mod quoting;
pub mod row_labels;
pub mod sample;
mod titles;
mod units;
mod vocabulary;

use self::cell_kind::CellKind;
use self::delimiter::Candidate;
use self::names::{Evidence, header_evidence};
use self::sample::{SampleRow, TableSample, usual_width};
pub use self::titles::MAX_TITLE_ROWS;
use self::units::may_hold_units;
pub use self::units::unit_rows;
use super::head::{Head, HeadText, Proposal, Undetected, is_lf, skip_lines};
use crate::format::{
    Dialect, Guess, Input, Layout, LineCounter, MAX_FRAME_BYTES, Shape, Table, undecodable,
};
use crate::schema::{ColumnNames, MAX_COLUMNS};

const HEADER_EXPECTED: &str = "the first row is data, but earlier files had a header; declare \
                               columns to read by position, or set format.header";
const HEADER_UNCLEAR: &str = "the first row has none of the names in columns or in earlier files, \
                              and may be a record; set format.header to true or false";

pub fn too_wide() -> Undetected {
    format!("the file has over {MAX_COLUMNS} columns, which is the limit").into()
}

pub fn find(head: &Head, text: &HeadText, choice: Candidate) -> Result<Proposal, Undetected> {
    let Candidate { sample, titles, mut guesses } = choice;
    let units = &text.units.bytes;
    let is_trailer = |row: &SampleRow| head.format.trailer_count(row.written()).is_some();
    if sample.is_whole && sample.rows.iter().all(is_trailer) {
        return Err(Undetected::NotYet);
    }
    let rows = &sample.rows[titles..];
    let (first, rest) = rows.split_first().ok_or(Undetected::NotYet)?;
    if first.filled_width() > MAX_COLUMNS || first.cells.len() > MAX_COLUMNS + 1 {
        return Err(too_wide());
    }
    let configured = head.format.header.or(head.format.header_rows.map(|_| true));
    let extra_rows = match head.format.header_rows {
        Some(_) => 0,
        None if configured == Some(false) => 0,
        None => unit_rows(rest),
    };
    let evidence = configured.is_none().then(|| header_evidence(head, first, &rest[extra_rows..]));
    if head.awaits_rows() && sample.is_whole && !is_clear(head, &sample, titles, evidence) {
        return Err(Undetected::NotYet);
    }
    let has_header = match evidence {
        Some(evidence) => has_header(head, first, evidence, &mut guesses)?,
        None => configured == Some(true),
    };
    if head.schema.protection().is_some() {
        if has_header {
            // A growing file's header is judged when it has a row below it.
            if rest.is_empty() && head.input != Input::Sealed && head.bytes.len() < MAX_FRAME_BYTES
            {
                return Err(Undetected::NotYet);
            }
            protection::check_header(head, first, rest, evidence.is_some())?;
        } else if configured.is_some() {
            protection::check_positions(head, first)?;
        }
    }
    let lines_before = |position: usize| {
        let mut counter = LineCounter::new(0, false);
        counter.advance(text.content(), position - text.start);
        counter.lines
    };
    let mut skipped = lines_before(first.range.start);
    guesses.extend((titles > 0).then_some(Guess::Titles(skipped + 1)));

    let (table, records_start) = if has_header {
        let after_lines = |start: usize, count| Some(start + skip_lines(&units[start..], count)?);
        let names_end = match after_lines(first.range.end, 1) {
            Some(end) => end,
            None if head.input == Input::Sealed => return Err(Undetected::OnlyHeader(guesses)),
            None => return Err(Undetected::NotYet),
        };
        let records_start = match (head.format.header_rows, rest[..extra_rows].last()) {
            (Some(count), _) => after_lines(names_end, count - 1),
            (None, Some(last)) => after_lines(last.range.end, 1),
            (None, None) => Some(names_end),
        };
        let records_start = records_start.ok_or(Undetected::NotYet)?;
        skipped += lines_before(records_start) - lines_before(names_end);
        guesses.extend((extra_rows > 0).then_some(Guess::HeaderRows(extra_rows + 1)));
        let records = &rest[rest.partition_point(|row| row.range.start < records_start)..];
        // A lone row may be a title, and says nothing about quoting or numbers. No record waits.
        let may_see_more = head.input != Input::Sealed && head.bytes.len() < MAX_FRAME_BYTES;
        if may_see_more && sample.is_whole && records.is_empty() {
            return Err(Undetected::NotYet);
        }
        (with_header(text, &sample.dialect, first, records)?, records_start)
    } else {
        (without_header(head, &sample.dialect, rows)?, first.range.start)
    };
    let records = &rows[rows.partition_point(|row| row.range.start < records_start)..];
    let may_be_numbers = head.format.delimiter.is_none()
        && sample.dialect.delimiter == ","
        && (!has_header || first.written().contains(", "))
        && table.width > 1
        && records.iter().all(|row| CellKind::of(row.written()) == CellKind::Number);
    guesses.extend((may_be_numbers && !records.is_empty()).then_some(Guess::SplitNumbers));
    let width = if has_header { first.filled_width() } else { table.width };
    let layout = Layout {
        notation: notation::find(head.format, &sample.dialect, width.min(table.width), records),
        ends_lines_with_lf: sample.ends_lines_with_lf && is_lf(head, &units[first.range.end..])?,
        ..Layout::new(text.encoding, Shape::Csv(table))
    };
    let is_worth_remembering = !records.is_empty() || evidence.is_none_or(Evidence::is_strong);
    Ok(Proposal { layout, records_start, skipped, guesses, is_worth_remembering })
}

/// Whether more rows could hardly change the outcome. A configured header has no `evidence`.
fn is_clear(head: &Head, sample: &TableSample, titles: usize, evidence: Option<Evidence>) -> bool {
    let rows = &sample.rows[titles..];
    let (first, width) = (&rows[0], rows[0].cells.len());
    let has_no_titles = head.format.skip_rows.is_some() || head.format.header == Some(false);
    let is_full = width > 1 && first.filled().count() * 2 > width;
    let fits_next = rows.get(1).is_some_and(|next| next.cells.len() >= width);
    let has_records =
        head.format.header_rows.is_some() || rows.iter().skip(1).any(|row| !may_hold_units(row));
    let is_expected = head.memory.unnamed_widths.contains(&width)
        || head.schema.file_columns().count() == width
        || inherited(head, width).is_some();
    sample.rows.len() >= MAX_TITLE_ROWS
        || match evidence {
            None if head.format.header == Some(false) => true,
            Some(Evidence::KnownNames | Evidence::TextAboveValues) if width == 1 => has_records,
            Some(Evidence::KnownNames) => has_records,
            None | Some(Evidence::TextAboveValues | Evidence::UsualNames | Evidence::Labels) => {
                has_records && (has_no_titles || is_full && fits_next)
            }
            // Pairs such as `From;01.03.2026` stand above many tables.
            Some(Evidence::Values) if has_no_titles || is_full && width > 2 => true,
            Some(_) => is_expected,
        }
}

/// Weighs weak evidence against what the pipeline has seen.
fn has_header(
    head: &Head,
    first: &SampleRow,
    evidence: Evidence,
    guesses: &mut Vec<Guess>,
) -> Result<bool, Undetected> {
    let (width, memory) = (first.cells.len(), head.memory);
    let had_names = memory.named_widths.contains(&width)
        || memory.named_widths.is_empty() && knows_names(head) && head.inferred.len() == width;
    let had_none = !had_names
        && (memory.unnamed_widths.contains(&width)
            || !knows_names(head) && head.inferred.len() == width);
    match evidence {
        Evidence::Nothing if inherited(head, width).is_some() => Ok(false),
        _ if had_none && !evidence.is_strong() && evidence != Evidence::SomeName => {
            let guess = Guess::NoHeader("earlier files of its width had no header");
            guesses.extend(evidence.is_for_names().then_some(guess));
            Ok(false)
        }
        Evidence::TextAboveValues | Evidence::UsualNames if had_none => {
            let reason = "it looks like one, although earlier files of its width had none";
            guesses.push(Guess::Header(reason));
            Ok(true)
        }
        Evidence::Nothing if had_names || head.schema.file_columns().count() == width => {
            Err(HEADER_UNCLEAR.into())
        }
        _ => {
            guesses.extend(evidence.guess());
            Ok(evidence.is_for_names())
        }
    }
}

fn with_header(
    text: &HeadText,
    dialect: &Dialect,
    names: &SampleRow,
    records: &[SampleRow],
) -> Result<Table, Undetected> {
    if !names.is_well_quoted {
        let reason = "a quote in the header is not closed; set format.quote or format.skip_rows";
        return Err(reason.into());
    }
    let header = names.text.as_ref();
    let header = header.ok_or_else(|| format!("in the header, {}", undecodable(text.encoding)))?;
    // A delimiter at the end of every row does not make a column.
    let mut as_wide = records.iter().filter(|row| row.cells.len() == names.cells.len());
    let is_surplus = names.filled_width() + 1 == names.cells.len()
        && as_wide.all(|row| row.filled_width() < row.cells.len());
    let unnamed = usize::from(row_labels::are_certain(names, records, dialect));
    let header = format!("\"\"{}", dialect.delimiter).repeat(unnamed) + header;
    let width = names.cells.len() - usize::from(is_surplus) + unnamed;
    let ragged = is_ragged(names, records);
    Ok(Table { ragged, ..Table::new(dialect.clone(), Some(header), width) })
}

/// Whether the writer leaves out empty last fields. Most rows must be short, by varying amounts,
/// and end in a value of its column's type, which shows that nothing is missing before it.
fn is_ragged(header: &SampleRow, rows: &[SampleRow]) -> bool {
    const MIN_SHORT_ROWS: usize = 10;
    let short: Vec<_> = rows.iter().filter(|row| row.cells.len() < header.filled_width()).collect();
    let ends_in_place = |row: &&SampleRow| {
        let (last, kind) = (row.cells.len() - 1, row.kinds()[row.cells.len() - 1]);
        let column = rows.iter().filter_map(|other| other.kinds().get(last));
        let filled = column.filter(|other| **other != CellKind::Null);
        kind.is_value()
            && filled.clone().filter(|other| **other == kind).count() * 2 > filled.count()
    };
    short.len() >= MIN_SHORT_ROWS
        && short.len() * 2 > rows.len()
        && short.iter().any(|row| row.cells.len() != short[0].cells.len())
        && short.iter().all(ends_in_place)
}

/// The table that this file was before it was truncated, if it had a header and this width.
fn inherited<'a>(head: &'a Head, width: usize) -> Option<&'a Table> {
    let table = head.predecessor.and_then(|layout| layout.table());
    table.filter(|table| table.header.is_some() && table.width == width)
}

fn knows_names(head: &Head) -> bool {
    let is_unnamed = |name: &str| {
        let number = name.rsplit('_').next().and_then(|number| number.parse::<usize>().ok());
        number.is_some_and(|number| ColumnNames::unnamed(number.saturating_sub(1)) == name)
    };
    !head.memory.names.is_empty() || head.inferred.iter().any(|known| !is_unnamed(&known.name))
}

fn without_header(head: &Head, dialect: &Dialect, rows: &[SampleRow]) -> Result<Table, Undetected> {
    let width = usual_width(rows);
    let is_guessed = head.format.header.is_none();
    let is_usual = head.memory.unnamed_widths.contains(&width);
    let (header, width) = match (inherited(head, width), head.schema.file_columns().count()) {
        (Some(table), _) if is_guessed => (table.header.clone(), width),
        (_, 0) if is_guessed && !is_usual && knows_names(head) => {
            return Err(HEADER_EXPECTED.into());
        }
        (_, 0) if !dialect.is_spaced() => (None, width),
        (_, declared) => {
            let even = rows.iter().filter(|row| row.cells.len() == width);
            let filled = even.map(SampleRow::filled_width).max().unwrap_or(0);
            (None, filled.max(declared.min(width)))
        }
    };
    Ok(Table::new(dialect.clone(), header, width))
}
