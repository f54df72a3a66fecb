//! Finds a table's delimiter, by reading its head with each likely one.

use super::cell_kind::CellKind;
use super::quoting::DialectFinder;
use super::row_labels;
use super::sample::{SampleRow, TableSample, evenness, usual_width};
use super::titles::title_rows;
use crate::format::Guess;
use crate::format::detect::extension::format_extension;
use crate::format::detect::head::{Head, HeadText, skip_lines};
use crate::schema::Notation;
use crate::schema::number::{NumberParts, is_numeric};

/// Among equals the earlier wins, since the later are commoner in text.
const DELIMITERS: [&str; 7] = ["\x01", "\t", ";", "|", ",", "^", "~"];
/// These count only if they part every row alike.
const UNUSUAL: [&str; 2] = ["^", "~"];

/// A delimiter, with the rows that it gives.
pub struct Candidate {
    pub sample: TableSample,
    /// How many of its rows are titles.
    pub titles: usize,
    pub guesses: Vec<Guess>,
}

/// The evidence for a delimiter that gives a table. The first field that differs decides.
#[derive(PartialEq, PartialOrd)]
struct DelimiterEvidence {
    /// No row that would be skipped is a row of another delimiter's table.
    has_plain_titles: bool,
    /// A row of names is as wide as the table, and holds no other delimiter.
    has_names: bool,
    /// The other delimiters occur only inside numbers, or before a space as in prose.
    explains_others: bool,
    /// Text seldom holds a tab or a control character.
    is_control: bool,
    evenness: f64,
    /// The bytes in cells that are whole numbers, dates and the like.
    value_bytes: usize,
}

pub fn choose(head: &Head, text: &HeadText) -> Candidate {
    let (named, skipped) = sep_line(text.content()).unzip();
    let text = &HeadText { start: text.start + skipped.unwrap_or(0), ..*text };
    let finder = DialectFinder { head, text };
    if let Some(delimiter) = head.format.delimiter.as_ref().or(named.as_ref()) {
        return Candidate::new(&finder, delimiter);
    }
    let usual = match format_extension(head.path).as_deref() {
        Some("tsv") => "\t",
        Some("psv") => "|",
        _ => ",",
    };
    let occurs =
        |delimiter: &&str| memchr::memchr(delimiter.as_bytes()[0], text.content()).is_some();
    let mut delimiters =
        Vec::from_iter(DELIMITERS.into_iter().filter(|own| *own == usual || occurs(own)));
    delimiters.sort_by_key(|delimiter| *delimiter != usual || usual == ",");
    let candidates = delimiters.into_iter().map(|delimiter| Candidate::new(&finder, delimiter));
    let (tables, others): (Vec<_>, Vec<_>) = candidates.partition(Candidate::is_table);
    best_table(tables).unwrap_or_else(|| without_table(&finder, others, usual))
}

fn best_table(mut tables: Vec<Candidate>) -> Option<Candidate> {
    if tables.len() < 2 {
        return tables.pop();
    }
    let delimiters = Vec::from_iter(tables.iter().map(|table| table.delimiter().to_owned()));
    let weigh = |table: Candidate| (table.evidence(&delimiters), table);
    let mut ranking = Vec::from_iter(tables.into_iter().map(weigh));
    ranking.sort_by(|(left, _), (right, _)| right.partial_cmp(left).expect("a share is a number"));
    let mut ranking = ranking.into_iter();
    let ((ours, mut best), (theirs, other)) = (ranking.next()?, ranking.next()?);
    let is_clear = ours.has_names && !theirs.has_names
        || ours.explains_others && !theirs.explains_others
        || ours.is_control
        || ours.evenness > theirs.evenness;
    let guess =
        Guess::Delimiter { chosen: best.delimiter().into(), other: other.delimiter().into() };
    best.guesses.splice(..0, (!is_clear).then_some(guess));
    Some(best)
}

/// The file has one column, or rows that are too uneven to tell much.
fn without_table(finder: &DialectFinder, mut candidates: Vec<Candidate>, usual: &str) -> Candidate {
    let is_unusual = |candidate: &Candidate| UNUSUAL.contains(&candidate.delimiter());
    candidates.retain(|candidate| !is_unusual(candidate));
    let splits_most = |candidate: &&Candidate| candidate.sample.usual_width() > 1;
    let passed_over = candidates.iter().find(splits_most).map(|other| other.delimiter().to_owned());
    let rank = |candidate: &Candidate| {
        let TableSample { rows, has_empty_rows, .. } = &candidate.sample;
        let splits_first_row = rows.first().is_some_and(|row| row.cells.len() > 1);
        let whole_rows =
            rows.iter().filter(|row| row.is_well_quoted && row.cells.len() == 1).count();
        // Under any other delimiter, a row of this one alone would be taken for a name.
        let is_all_delimiters = rows.is_empty() && *has_empty_rows;
        let fitting_rows = match splits_first_row {
            true => rows.iter().filter(|row| row.is_well_quoted && row.cells.len() > 1).count(),
            false => whole_rows,
        };
        (is_all_delimiters, splits_first_row, fitting_rows, candidate.delimiter() == usual)
    };
    let mut best = candidates.into_iter().max_by_key(rank).expect("one delimiter is always tried");
    if best.sample.rows.first().is_some_and(|row| row.cells.len() > 1) {
        return best;
    }
    if best.sample.usual_width() == 1 && finder.text.content().contains(&b' ') {
        let spaced = Candidate::new(finder, " ");
        if is_table_of_numbers(&spaced.sample) {
            return spaced;
        }
    }
    // A spreadsheet with decimal commas does not quote a lone column of them.
    let TableSample { rows, .. } = &best.sample;
    if best.delimiter() == "," && usual_width(rows) > 1 && rows.iter().all(SampleRow::is_one_value)
    {
        best = Candidate::new(finder, ";");
    }
    let passed_over = passed_over.filter(|_| best.sample.usual_width() == 1);
    best.guesses.splice(..0, passed_over.map(Guess::OneColumn));
    best
}

impl Candidate {
    fn new(finder: &DialectFinder, delimiter: &str) -> Self {
        let (sample, guess) = finder.read(delimiter);
        Self::of(finder.head, sample, guess)
    }

    pub fn of(head: &Head, sample: TableSample, guess: Option<Guess>) -> Self {
        Self { titles: title_rows(head, &sample), sample, guesses: Vec::from_iter(guess) }
    }

    fn delimiter(&self) -> &str {
        &self.sample.dialect.delimiter
    }

    fn rows(&self) -> &[SampleRow] {
        &self.sample.rows[self.titles..]
    }

    fn is_table(&self) -> bool {
        let rows = self.rows();
        let width = usual_width(rows);
        let starts_evenly = rows.first().is_some_and(|row| {
            row.cells.len() > 1 && row.is_well_quoted && row.cells.len().abs_diff(width) <= 1
        });
        let is_even = match UNUSUAL.contains(&self.delimiter()) {
            true => rows.len() > 1 && evenness(rows) == 1.0,
            false => evenness(rows) >= 0.5,
        };
        width > 1 && starts_evenly && is_even
    }

    /// `delimiters` are all that give a table.
    fn evidence(&self, delimiters: &[String]) -> DelimiterEvidence {
        let rows = self.rows();
        let others = || delimiters.iter().filter(|other| *other != self.delimiter());
        let cells = |row| SampleRow::kinds(row).iter().zip(&row.cells);
        let is_name = |(kind, cell): (&CellKind, &String)| {
            !kind.is_value() && !others().any(|other| cell.contains(other.as_str()))
        };
        let is_explained = |(kind, cell): (&CellKind, &String)| {
            kind.is_value()
                || others().all(|other| {
                    cell.split(other.as_str()).skip(1).all(|after| after.starts_with(' '))
                })
        };
        let values = rows.iter().flat_map(cells).filter(|(kind, _)| kind.is_value());
        let titles = &self.sample.rows[..self.titles];
        DelimiterEvidence {
            has_plain_titles: titles.iter().flat_map(cells).all(is_explained),
            has_names: !rows[0].written().starts_with("# ") && cells(&rows[0]).all(is_name),
            explains_others: rows.iter().flat_map(cells).all(is_explained),
            is_control: matches!(self.delimiter(), "\t" | "\x01"),
            evenness: evenness(rows),
            value_bytes: values.map(|(_, cell)| cell.len()).sum(),
        }
    }
}

/// The delimiter that Excel's `sep=` line names, and where the next line starts.
fn sep_line(units: &[u8]) -> Option<(String, usize)> {
    let next = skip_lines(units, 1)?;
    let line =
        str::from_utf8(&units[..next]).ok()?.trim_end_matches(['\r', '\n']).trim_matches('"');
    let delimiter = line.strip_prefix("sep=").or(line.strip_prefix("SEP="))?.get(..1)?;
    line[4..].trim_start_matches(delimiter).is_empty().then(|| (delimiter.into(), next))
}

/// Spaces are in most text, so only even rows of amounts, or R's labels, show them to be a
/// delimiter.
fn is_table_of_numbers(sample: &TableSample) -> bool {
    let Some((first, rest)) = sample.rows.split_first() else { return false };
    let width = rest.first().map_or(0, SampleRow::filled_width);
    let has_labels = row_labels::are_likely(first, rest);
    let even = || rest.iter().filter(|row| row.filled_width() == width);
    let cells = || even().flat_map(|row| &row.cells[..width]);
    let is_amount = |cell: &&String| {
        NumberParts::parse(cell, Notation::JSON).is_some_and(|number| !number.looks_like_code())
    };
    // Whole numbers alone, under no names, may be one number in groups of digits.
    let is_one_number = |cell: &String| is_numeric(cell) && !cell.contains('.');
    width > 1
        && (first.filled_width() == width || has_labels)
        && even().count() * 10 >= rest.len() * 9
        && (has_labels || cells().filter(is_amount).count() * 2 > cells().count())
        && (width > 3
            || cells().any(|cell| cell.contains('.'))
            || width == 3 && !first.cells.iter().any(is_one_number))
}
