//! Finds the rows that stand above a table.

use super::cell_kind::CellKind;
use super::names::{Evidence, header_evidence, known_names};
use super::sample::{SampleRow, TableSample, evenness, usual_width};
use super::units::unit_rows;
use crate::format::Head;

pub const MAX_TITLE_ROWS: usize = 30;

/// How many rows stand above the table.
pub fn title_rows(head: &Head, sample: &TableSample) -> usize {
    if head.format.header == Some(false) || head.format.skip_rows.is_some() {
        return 0;
    }
    let methods = [above_known_names, above_names, above_records];
    methods.iter().find_map(|method| method(head, sample)).unwrap_or(0)
}

fn candidates(sample: &TableSample) -> std::ops::Range<usize> {
    0..sample.rows.len().min(MAX_TITLE_ROWS)
}

fn above_known_names(head: &Head, sample: &TableSample) -> Option<usize> {
    let rows = &sample.rows;
    let first = rows.first()?;
    if known_names(head, first) == first.cells.len() && first.cells.len() >= sample.usual_width() {
        return Some(0);
    }
    let named = candidates(sample).rev().map(|at| (known_names(head, &rows[at]), at));
    let (_, at) = named.max_by_key(|(count, _)| *count).filter(|(count, _)| *count > 1)?;
    // Sorting a file puts its header among the records, which must not go as titles.
    let (width, below) = (rows[at].cells.len(), &rows[at + 1..]);
    let is_record = |row: &SampleRow| {
        row.cells.len() == width
            && row.filled().count() * 2 > width
            && !is_comment(row)
            && (below.is_empty() || !header_evidence(head, row, below).is_for_names())
    };
    // Rows under a header of their own are records too, whatever header follows them.
    let has_own_header = at > 1 && first.cells.len() == width && !is_title(first, &rows[at]);
    Some(if has_own_header || rows[..at].iter().any(is_record) { 0 } else { at })
}

/// The first row of names that is as wide as the table, and has only titles above it.
fn above_names(head: &Head, sample: &TableSample) -> Option<usize> {
    let rows = &sample.rows;
    candidates(sample).skip(1).find(|&at| {
        let (above, names, below) = (&rows[..at], &rows[at], &rows[at + 1..]);
        let width = names.cells.len();
        let heads_table = width > 1
            && names.filled().count() * 2 > names.filled_width()
            && !is_comment(names)
            && below.first().is_some_and(|next| next.cells.len() > 1)
            && usual_width(below).abs_diff(width) <= 1;
        if !heads_table || !above.iter().all(|row| is_title(row, names)) {
            return false;
        }
        // A row that is as wide as the table may be a header that lacks names, or a record.
        let is_sparse = |row: &SampleRow| row.filled().count() == 1 && width > 2;
        let is_plain = |row: &SampleRow| row.cells.len() * 2 <= width || is_sparse(row);
        let is_word = above[0].cells.len() == 1 && !above[0].written().contains(' ');
        let may_name_lists = is_word && evenness(&rows[at..]) < 1.0;
        let may_be_header = at == 1 && !is_comment(&above[0]) && (width == 2 || may_name_lists);
        match header_evidence(head, names, &below[unit_rows(below)..]) {
            Evidence::KnownNames | Evidence::TextAboveValues | Evidence::UsualNames => true,
            Evidence::Labels | Evidence::MostlyNames | Evidence::FewNames => {
                above.iter().all(is_plain)
            }
            Evidence::Nothing | Evidence::SomeName => {
                above.iter().all(|row| is_plain(row) || is_comment(row))
                    && names.filled().count() * 2 > width
                    && !may_be_header
            }
            Evidence::LikeRowsBelow | Evidence::MostlyValues | Evidence::Values => false,
        }
    })
}

/// Prose and pairs above a table that has no header.
fn above_records(head: &Head, sample: &TableSample) -> Option<usize> {
    let width = sample.rows.iter().take(MAX_TITLE_ROWS).map(SampleRow::filled_width).max()?;
    let is_short = |row: &&SampleRow| {
        let is_pair = row.filled_width() == 2 && width > 2;
        is_comment(row) || row.kinds()[0] == CellKind::Text && (row.filled_width() == 1 || is_pair)
    };
    let at = sample.rows.iter().take(MAX_TITLE_ROWS).take_while(is_short).count();
    let (above, records) = sample.rows.split_at(at);
    let (first, rest) = records.split_first().filter(|_| at > 0)?;
    let is_title = |row: &SampleRow| {
        let is_as_wide = row.cells.len() == first.cells.len();
        let is_word = !row.cells[0].contains(' ');
        let differs = |index: usize| {
            let is_alike =
                |record: &SampleRow| record.kinds().get(index) == Some(&row.kinds()[index]);
            !records.iter().any(is_alike)
        };
        match row.filled_width() {
            // A comment as wide as the table is its header, and so is one word above lists.
            _ if is_comment(row) => !is_as_wide,
            1 if is_word => !is_as_wide && first.cells.len() > 2,
            1 => {
                !is_as_wide
                    || differs(0)
                    || records
                        .iter()
                        .all(|record| record.filled_width() > 2 && !record.cells[0].contains(' '))
            }
            _ if !is_as_wide => row.kinds()[1].is_value() || row.cells[0].ends_with(':'),
            _ => row.kinds()[1].is_value() && (differs(0) || differs(1)),
        }
    };
    // `1,50` and `March 14, 2026` are one value each.
    let is_one_value = |row: &SampleRow| sample.dialect.delimiter == "," && row.is_one_value();
    let is_table = first.cells.len() > 1
        && evenness(records) > 0.5
        && usual_width(records) == first.cells.len()
        && !records.iter().all(is_one_value);
    let has_titles = is_table && above.iter().all(is_title);
    (has_titles && !header_evidence(head, first, rest).is_for_names()).then_some(at)
}

/// Such as `# station 12`. A cell of `#` alone names a column of numbers.
fn is_comment(row: &SampleRow) -> bool {
    row.cells[0].len() > 1 && row.written().starts_with('#')
}

/// Whether a row could not be part of the table that `names` heads.
fn is_title(row: &SampleRow, names: &SampleRow) -> bool {
    let (filled, width) = (row.filled().count(), names.filled_width());
    // The first line of a Campbell logger's table may be as wide as the table by chance.
    let describes_device = row.cells[0] == "TOA5" || row.filled_width() > names.cells.len() + 1;
    let is_pair = filled == 2 && (row.filled_width() < width || row.cells[0].ends_with(':'));
    let is_narrower = row.cells.len() + 1 < names.cells.len();
    is_comment(row) || describes_device || is_pair || is_narrower || filled * 2 <= width
}
