//! Tells a row of names from a record.

use itertools::Itertools;

use super::cell_kind::CellKind;
use super::sample::SampleRow;
use super::vocabulary::is_usual_name;
use crate::format::{Guess, Head};
use crate::record::Field;
use crate::schema::number::is_numeric;
use crate::schema::{Column, ParseBuffers, Type, ValueSyntax, match_names};

pub(super) const MAX_ROWS_BELOW: usize = 50;
/// One year above fewer numbers than this may well be one of them.
const MIN_ROWS_BELOW_A_YEAR: usize = 5;

/// The strongest thing that can be said about a first row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    KnownNames,
    TextAboveValues,
    UsualNames,
    /// Its numbers are years, months or a count.
    Labels,
    MostlyNames,
    /// It has text above values, but is mostly empty.
    FewNames,
    SomeName,
    Nothing,
    /// It has a gap above a column of values, or a cell like those below.
    LikeRowsBelow,
    MostlyValues,
    Values,
}

impl Evidence {
    pub fn is_for_names(self) -> bool {
        !matches!(self, Self::LikeRowsBelow | Self::MostlyValues | Self::Values)
    }

    pub fn is_strong(self) -> bool {
        self.guess().is_none()
    }

    pub fn guess(self) -> Option<Guess> {
        Some(match self {
            Self::KnownNames | Self::TextAboveValues | Self::UsualNames | Self::Values => {
                return None;
            }
            Self::Labels => Guess::Header("its numbers are years, months or a count"),
            Self::MostlyNames => Guess::Header("it has text above values, but also some values"),
            Self::FewNames => Guess::Header("it has text above values, but many empty cells"),
            Self::SomeName => Guess::Header("one of its cells is a known or a common name"),
            Self::Nothing => Guess::Header("all columns are text, and most tables have a header"),
            Self::LikeRowsBelow => Guess::NoHeader("its cells are like those below"),
            Self::MostlyValues => {
                Guess::NoHeader("it has values, though it could be a header or a title")
            }
        })
    }
}

/// What one column says about its first cell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CellRole {
    Name,
    Value,
    LikeBelow,
    /// The same text stands below it.
    Repeated,
}

pub fn header_evidence(head: &Head, first: &SampleRow, rest: &[SampleRow]) -> Evidence {
    let known = known_names(head, first);
    if known > 0 && known * 2 >= first.cells.len() || declared_names(head, first) > 0 {
        return Evidence::KnownNames;
    }
    let types = Vec::from_iter(head.schema.file_columns());
    match by_content(first, rest, &types) {
        Evidence::Nothing | Evidence::LikeRowsBelow if known > 0 => Evidence::SomeName,
        evidence => evidence,
    }
}

/// `declared` are the columns that the cells would have if the row were a record.
pub(super) fn by_content(first: &SampleRow, rest: &[SampleRow], declared: &[&Column]) -> Evidence {
    let width = first.filled_width();
    // Files that were joined repeat their header.
    let is_repeat = |row: &SampleRow| row.cells == first.cells && !first.has_values();
    let below = rest.iter().filter(|row| row.cells.len() >= width && !is_repeat(row));
    let below = below.take(MAX_ROWS_BELOW);
    let below = Vec::from_iter(below);
    let of_column = |index| {
        let by_type = declared.get(index).and_then(|column| by_type(first, index, column));
        by_type.or_else(|| by_kind(first, index, &below))
    };
    let by_column = Vec::from_iter((0..first.cells.len()).map(of_column));
    let count = |wanted| by_column.iter().filter(|own| **own == Some(wanted)).count();
    let (names, values) = (count(CellRole::Name), count(CellRole::Value));
    // A title that a spreadsheet has filled up looks like this too.
    let is_sparse = first.cells.len() > 2 && first.filled_width() <= 2;
    if values == 0 && names > 0 {
        return if is_sparse { Evidence::FewNames } else { Evidence::TextAboveValues };
    }
    let share = share_of_usual_names(first, below.first().copied());
    let is_usual = share >= 0.5;
    if values == 0 {
        let is_repeated = count(CellRole::Repeated) * 2 >= first.cells.len();
        return match count(CellRole::LikeBelow) + usize::from(is_repeated) {
            0 if share > 0.5 && first.filled_width() > 1 && !is_sparse => Evidence::UsualNames,
            _ if is_usual => Evidence::SomeName,
            0 => Evidence::Nothing,
            _ => Evidence::LikeRowsBelow,
        };
    }
    let columns = Vec::from_iter(by_column.iter().positions(|own| *own == Some(CellRole::Value)));
    let years = || columns.iter().all(|&index| is_year_above_others(first, index, &below));
    if is_from_pandas(first)
        || are_labels(first, &columns, &below, is_usual)
        || (is_usual || names > 0) && years()
    {
        if names > 0 { Evidence::TextAboveValues } else { Evidence::Labels }
    } else if names == 0 && !years() && !is_sparse && !is_usual {
        Evidence::Values
    } else if values >= 2 * names && !(is_usual && names > 0) {
        // One bad value must not turn a record into names, nor one number names into a record.
        Evidence::MostlyValues
    } else {
        Evidence::MostlyNames
    }
}

fn by_type(first: &SampleRow, index: usize, column: &Column) -> Option<CellRole> {
    let (cell, kind) = (&first.cells[index], first.kinds()[index]);
    if matches!(column.kind, None | Some(Type::String)) || kind == CellKind::Null {
        return None;
    }
    let is_amount = matches!(column.kind, Some(Type::Integer | Type::Number | Type::Decimal));
    let fits = is_amount && is_numeric(cell)
        || column
            .parse(Field::Text(cell), &ValueSyntax::default(), &mut ParseBuffers::default())
            .is_ok();
    if fits { Some(CellRole::Value) } else { (!kind.is_value()).then_some(CellRole::Name) }
}

fn by_kind(first: &SampleRow, index: usize, below: &[&SampleRow]) -> Option<CellRole> {
    let (cell, top) = (&first.cells[index], first.kinds()[index]);
    let kinds = below.iter().filter_map(|row| row.kinds().get(index).copied());
    let counts = kinds.filter(|kind| *kind != CellKind::Null).counts();
    let total: usize = counts.values().sum();
    let usual = counts.iter().find(|(_, count)| **count * 2 > total).map(|(kind, _)| *kind);
    let alike = counts.get(&top).copied().unwrap_or(0);
    let cells = || below.iter().filter_map(|row| row.cells.get(index));
    let is_inside = index > 0 && index + 1 < first.filled_width();
    match (top, usual) {
        // pandas and R give their first column no name.
        (CellKind::Null, _) if index == 0 && cell.is_empty() => None,
        (CellKind::Null, Some(_)) => Some(CellRole::LikeBelow),
        (CellKind::Null, None) => (below.is_empty() && is_inside).then_some(CellRole::LikeBelow),
        // Days and ranges of ages name columns of numbers.
        (CellKind::Date, Some(CellKind::Number)) if alike == 0 => Some(CellRole::Name),
        (CellKind::Number, Some(_))
            if cell.ends_with('%') && !cells().any(|other| other.ends_with('%')) =>
        {
            Some(CellRole::Name)
        }
        _ if top.is_value() && (alike > 0 || total == 0) => Some(CellRole::Value),
        (CellKind::Identifier | CellKind::Address, _) => Some(CellRole::Value),
        (CellKind::Code | CellKind::Text, Some(usual))
            if usual.is_value() && alike * 4 <= total =>
        {
            Some(CellRole::Name)
        }
        (CellKind::Code, _) if cells().any(|other| is_like_code(cell, other)) => {
            Some(CellRole::LikeBelow)
        }
        _ => cells().contains(cell).then_some(CellRole::Repeated),
    }
}

/// Whether two codes differ only in their digits, or are both long runs of capitals and digits.
fn is_like_code(left: &str, right: &str) -> bool {
    let letters = |code: &str| code.replace(|c: char| c.is_ascii_digit(), "");
    let is_capitals = |code: &str| code.len() >= 4 && !code.contains(char::is_lowercase);
    CellKind::of(right) == CellKind::Code
        && (letters(left) == letters(right)
            || left.len() == right.len() && is_capitals(left) && is_capitals(right))
}

/// Among the row's words. It is zero if the next row has as many.
fn share_of_usual_names(first: &SampleRow, next: Option<&SampleRow>) -> f64 {
    let count = |row: &SampleRow| {
        let cells = row.cells.iter().zip(row.kinds()).filter(|(_, kind)| !kind.is_value());
        cells.filter(|(cell, _)| cell.contains('_') || is_usual_name(cell)).count()
    };
    let words = first.kinds().iter().filter(|kind| matches!(kind, CellKind::Code | CellKind::Text));
    let usual = count(first);
    if usual > next.map_or(0, count) { usual as f64 / words.count().max(1) as f64 } else { 0.0 }
}

/// pandas numbers the columns of a table that has no names, and gives its index no name at all.
fn is_from_pandas(row: &SampleRow) -> bool {
    let numbered = row.cells.strip_prefix(&[String::new()]).unwrap_or(&row.cells);
    row.cells.len() > 1 && numbered.iter().zip(0..).all(|(cell, number)| cell.parse() == Ok(number))
}

/// Whether the numbers in `columns` of the first row name those columns. `is_usual` says that its
/// words are usual names.
fn are_labels(first: &SampleRow, columns: &[usize], below: &[&SampleRow], is_usual: bool) -> bool {
    let numbers = |row: &SampleRow| -> Option<Vec<i64>> {
        columns.iter().map(|&index| row.cells.get(index)?.parse().ok()).collect()
    };
    let counts_up = |numbers: &[i64]| numbers.windows(2).all(|pair| pair[1].abs_diff(pair[0]) == 1);
    let Some(top) = numbers(first) else { return false };
    let stands_out = columns.iter().all(|&index| {
        let is_alike = |cell: &String| {
            cell.len() == first.cells[index].len() && cell.bytes().all(|b| b.is_ascii_digit())
        };
        !below.iter().filter_map(|row| row.cells.get(index)).any(is_alike)
    });
    let years = columns.iter().all(|&index| is_year_above_others(first, index, below));
    if top.len() == 1 {
        return years && stands_out && below.len() >= MIN_ROWS_BELOW_A_YEAR;
    }
    let is_rising = top.is_sorted_by(|left, right| left < right);
    let is_ordered = is_rising || top.is_sorted_by(|left, right| left > right);
    let months = top.iter().all(|month| is_year(month / 100) && (1..=12).contains(&(month % 100)));
    let is_count = is_rising && counts_up(&top) && (0..=1).contains(&top[0]);
    let has_one_step =
        top.len() > 2 && top.windows(2).map(|pair| pair[1].abs_diff(pair[0])).all_equal();
    let next_counts_up = below.first().and_then(|row| numbers(row)).is_some_and(|n| counts_up(&n));
    is_ordered && has_one_step && is_usual
        || is_ordered && (years || months && stands_out)
        || is_count && !below.is_empty() && (stands_out || top.len() > 3 && !next_counts_up)
}

pub(super) fn is_year(number: i64) -> bool {
    (1800..=2200).contains(&number)
}

fn is_year_above_others(first: &SampleRow, index: usize, below: &[&SampleRow]) -> bool {
    let is_year = |cell: &&String| cell.len() == 4 && cell.parse().is_ok_and(is_year);
    let cells = below.iter().filter_map(|row| row.cells.get(index)).filter(|cell| !cell.is_empty());
    is_year(&&first.cells[index]) && cells.clone().filter(is_year).count() * 2 <= cells.count()
}

/// How many of a row's cells are names that the pipeline knows.
pub fn known_names(head: &Head, row: &SampleRow) -> usize {
    // This is the usual case, and the quickest to see.
    let is_remembered = |cell: &String| head.memory.names.contains(cell);
    if row.cells.iter().all(is_remembered) {
        return row.cells.len();
    }
    let styled = head.schema.column_names.apply(&row.cells);
    let declared = head.schema.file_columns().flat_map(Column::names_in_file);
    let known = declared.chain(head.inferred.iter().map(|inferred| inferred.name.as_str()));
    let mut is_known = Vec::from_iter(row.cells.iter().map(is_remembered));
    match_names(known, &styled).into_iter().flatten().for_each(|index| is_known[index] = true);
    // A count or a year that named a column may as well be a value in the next file.
    let is_name = |index: &usize| is_known[*index] && !row.cells[*index].is_empty();
    let names = (0..is_known.len()).filter(is_name).count();
    let has_word = (0..is_known.len()).filter(is_name).any(|index| !is_numeric(&row.cells[index]));
    if has_word || names == row.filled().count() { names } else { 0 }
}

fn declared_names(head: &Head, row: &SampleRow) -> usize {
    declared_places(head, row).into_iter().flatten().count()
}

/// For each declared column, the cell that has its name.
pub(super) fn declared_places(head: &Head, row: &SampleRow) -> Vec<Option<usize>> {
    if head.schema.columns.is_empty() {
        return Vec::new();
    }
    head.schema.find_declared(&head.schema.column_names.apply(&row.cells), &row.cells)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_of_evidence_has_its_case() {
        use Evidence::*;
        for (table, expected) in [
            ("a,b x,1", TextAboveValues),
            ("who,2026-01-01 Al,5", TextAboveValues),
            (",who 0,Al", Nothing),
            ("name,city Al,Rome", UsualNames),
            ("team,0,1,2 Hawks,0.50,0.51,0.52", Labels),
            ("account,202601,202602 Rent,700,700", Labels),
            ("country,2020 DE,5", Labels),
            ("0,1,2 7,8,9", Labels),
            (",0 0,1.5", Labels),
            ("product,36,38,40 Shirt,5,0,12", Labels),
            ("who,25%,50% a,1.2,2", TextAboveValues),
            ("tier,laut Hund,wau tier,laut", Nothing),
            ("a,7,x 1,2,y", MostlyNames),
            ("Bo,Oslo Cy,Bern", Nothing),
            ("B1,,x B2,4,y", LikeRowsBelow),
            ("Al,NULL Bo,4", LikeRowsBelow),
            ("Al,,x", LikeRowsBelow),
            ("Al,Rome Bo,Rome", LikeRowsBelow),
            ("rent,2000 food,450", MostlyValues),
            ("1,2,ten 3,4,5", MostlyValues),
            ("1,2,3 7,4,9", Values),
            ("03/04/26,BAKERY,-$12.50 03/05/26,GARAGE,-$40.00", Values),
            ("Up,2009 Her,2013", Values),
        ] {
            let rows = Vec::from_iter(table.split(' ').map(SampleRow::of));
            assert_eq!(by_content(&rows[0], &rows[1..], &[]), expected, "{table}");
        }
    }
}
