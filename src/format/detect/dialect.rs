//! Finds a CSV file's delimiter and quoting by reading its head in each likely way.

use super::{Head, Text, extension, skip_lines};
use crate::format::split::Csv;
use crate::format::{Dialect, Frame, FrameKind, Framer, decode};
use crate::record::Cursor;
use crate::schema::number::{Number, is_numeric};
use crate::schema::{MAX_COLUMNS, Notation};

const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
const MOST_ROWS: usize = 200;

/// The first rows of a file under one dialect.
pub struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<SampleRow>,
    /// Whether the rows reach the end of the head.
    pub is_whole: bool,
    /// Whether rows were left out because all their cells are empty.
    has_empty_rows: bool,
}

pub struct SampleRow {
    /// In code units.
    pub range: std::ops::Range<usize>,
    /// Nothing if the row does not decode.
    pub text: Option<String>,
    pub cells: Vec<String>,
    pub is_well_quoted: bool,
}

impl SampleRow {
    pub fn starts_quoted(&self) -> bool {
        self.text.as_deref().is_some_and(|text| text.starts_with('"'))
    }

    /// Bad quoting can hide text from the cells, and so can more cells than are split.
    fn is_empty(&self) -> bool {
        self.filled_width() == 0 && self.is_well_quoted && self.cells.len() <= MAX_COLUMNS + 1
    }

    /// The cells up to the last that is not empty.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The delimiter that Excel's `sep=` line names, and where the next line starts.
pub fn sep_line(units: &[u8]) -> Option<(String, usize)> {
    let next = skip_lines(units, 1)?;
    let line =
        str::from_utf8(&units[..next]).ok()?.trim_end_matches(['\r', '\n']).trim_matches('"');
    let delimiter = line.strip_prefix("sep=").or(line.strip_prefix("SEP="))?.get(..1)?;
    line[4..].trim_start_matches(delimiter).is_empty().then(|| (delimiter.into(), next))
}

pub fn best_sample(head: &Head, text: &Text, start: usize, named: Option<String>) -> Sample {
    let units = &text.units.bytes[start..];
    let likeliest = match extension(head.path).as_deref() {
        Some("tsv") => "\t",
        Some("psv") => "|",
        _ => ",",
    };
    let others = DELIMITERS
        .into_iter()
        .filter(|&other| other != likeliest && units.contains(&other.as_bytes()[0]));
    let named = head.format.delimiter.clone().or(named);
    let may_be_spaced = named.is_none();
    let delimiters = match named {
        Some(delimiter) => vec![delimiter],
        None => std::iter::once(likeliest).chain(others).map(String::from).collect(),
    };
    let quote = head.format.quote.map_or(Some('"'), |quote| quote.map(char::from));
    let escape = head.format.escape.flatten().map(char::from);
    let sample = |dialect| Sample::new(head, text, start, dialect);
    let quoted = |delimiter: String| {
        let mut best = sample(Dialect { padded: delimiter == " ", delimiter, quote, escape });
        if head.format.quote.is_none() && best.has_single_quotes() {
            best = sample(Dialect { quote: Some('\''), ..best.dialect });
        }
        if best.has_padding() {
            best = sample(Dialect { padded: true, ..best.dialect });
        }
        let mut rivals = Vec::new();
        if best.soundness() < 1.0 {
            if best.dialect.delimiter == " " {
                rivals.push(Dialect { padded: false, ..best.dialect.clone() });
            }
            let escaped_quote = [b'\\', best.dialect.special_bytes()[0]];
            if head.format.escape.is_none() && memchr::memmem::find(units, &escaped_quote).is_some()
            {
                rivals.push(Dialect { escape: Some('\\'), ..best.dialect.clone() });
            }
        }
        let sounder = |best: Sample, rival: Sample| {
            if rival.soundness() > best.soundness() { rival } else { best }
        };
        rivals.into_iter().map(sample).fold(best, sounder)
    };
    let best = delimiters
        .into_iter()
        .map(quoted)
        .reduce(|best, next| if next.score() > best.score() { next } else { best })
        .expect("one delimiter is always tried");
    if may_be_spaced && best.usual_width() == 1 && units.contains(&b' ') {
        return Some(quoted(" ".into())).filter(Sample::is_table_of_numbers).unwrap_or(best);
    }
    best
}

impl Sample {
    fn new(head: &Head, text: &Text, start: usize, dialect: Dialect) -> Self {
        let mut framer = Framer::for_rows(Some(&dialect), text.encoding, head.format);
        let units = &text.units.bytes[start..];
        let mut csv = Csv::new(dialect.clone());
        let mut row = |frame: &Frame| {
            let range = start + frame.span.range().start..start + frame.span.range().end;
            let raw = &text.raw[range.start * text.units.width..range.end * text.units.width];
            let cells = csv.texts(&text.encoding.decode_without_bom_handling(raw).0);
            SampleRow {
                range,
                text: decode(raw, text.encoding).map(String::from),
                cells,
                is_well_quoted: frame.kind == FrameKind::Record,
            }
        };
        // Empty rows say nothing about the table, so the sample reaches past any number of them.
        let mut sample = Self { dialect, rows: Vec::new(), is_whole: false, has_empty_rows: false };
        let mut framed = 0;
        while !sample.is_whole {
            let wanted = MOST_ROWS.max(framed * 4);
            let frames = framer.frame(units, &Cursor::default(), head.input, wanted).frames;
            for row in frames[framed..].iter().map(&mut row) {
                if row.is_empty() {
                    sample.has_empty_rows = true;
                } else {
                    sample.rows.push(row);
                }
                if sample.rows.len() == MOST_ROWS {
                    return sample;
                }
            }
            sample.is_whole = frames.len() < wanted;
            framed = frames.len();
        }
        sample
    }

    /// The commonest number of fields, the greatest among equals.
    pub fn usual_width(&self) -> usize {
        let mut widths: Vec<usize> = self.rows.iter().map(|row| row.cells.len()).collect();
        widths.sort_unstable();
        widths.chunk_by(usize::eq).max_by_key(|run| run.len()).map_or(1, |run| run[0])
    }

    /// The share of rows that are well quoted and have the usual width.
    fn soundness(&self) -> f64 {
        let width = self.usual_width();
        let sound =
            self.rows.iter().filter(|row| row.is_well_quoted && row.cells.len() == width).count();
        sound as f64 / self.rows.len().max(1) as f64
    }

    /// Spaces are in most text, so only even rows of amounts show them to be a delimiter.
    fn is_table_of_numbers(&self) -> bool {
        let Some((first, rest)) = self.rows.split_first() else { return false };
        // R has no name for its column of labels.
        let width = rest.first().map_or(0, SampleRow::filled_width);
        let has_labels = first.starts_quoted() && first.filled_width() + 1 == width;
        let even = || rest.iter().filter(|row| row.filled_width() == width);
        let cells = || even().flat_map(|row| &row.cells[..width]);
        let is_amount = |cell: &&String| {
            Number::parse(cell, Notation::JSON).is_some_and(|number| !number.looks_like_code())
        };
        // Whole numbers alone, under no names, may be one number in groups of digits.
        let is_one_number = |cell: &String| is_numeric(cell) && !cell.contains('.');
        width > 1
            && (first.filled_width() == width || has_labels)
            && even().count() * 10 >= rest.len() * 9
            && cells().filter(is_amount).count() * 2 > cells().count()
            && (width > 3
                || cells().any(|cell| cell.contains('.'))
                || width == 3 && !first.cells.iter().any(is_one_number))
    }

    /// Whether every name in the first row is in single quotes.
    fn has_single_quotes(&self) -> bool {
        let is_quoted =
            |cell: &String| cell.len() > 1 && cell.starts_with('\'') && cell.ends_with('\'');
        self.rows.first().is_some_and(|row| {
            row.text.as_deref().is_some_and(|text| text.starts_with('\''))
                && row.cells[..row.filled_width()].iter().all(is_quoted)
        })
    }

    /// Whether the writer puts a space after its delimiters, as people do by hand.
    fn has_padding(&self) -> bool {
        let Dialect { delimiter, quote, .. } = &self.dialect;
        let padded = format!("{delimiter} ");
        let mut texts = self.rows.iter().filter_map(|row| row.text.as_deref());
        let first_is_padded =
            self.rows.first().zip(texts.clone().next()).is_some_and(|(row, text)| {
                row.cells.len() > 1
                    && text.matches(&padded).count() == text.matches(delimiter.as_str()).count()
            });
        let opens_quote = |cell: &String| quote.is_some_and(|quote| cell.starts_with(quote));
        let pads_quotes =
            |text: &str| quote.is_some_and(|quote| text.contains(&format!("{padded}{quote}")));
        let has_padded_quote = self.rows.iter().any(|row| {
            row.cells.iter().any(opens_quote) && row.text.as_deref().is_some_and(pads_quotes)
        });
        let doubles_quotes = texts.any(|text| text.contains("\"\"\""));
        !delimiter.contains(' ') && (first_is_padded || has_padded_quote && !doubles_quotes)
    }

    /// Higher for a delimiter that gives even rows under a row of names.
    fn score(&self) -> f64 {
        let Some(first) = self.rows.first() else {
            // Under any other delimiter, a row of this one alone would be taken for a name.
            return if self.has_empty_rows { f64::INFINITY } else { 0.0 };
        };
        let width = self.usual_width().max(if self.rows.len() > 2 { 1 } else { first.cells.len() });
        if width == 1 {
            // Even one column beats a delimiter that a file's first row does not have.
            return if first.cells.len() > 1 { 1.3 } else { self.soundness() * 1.25 };
        }
        let is_name = |cell: &String| !is_numeric(cell) && !cell.contains(['\t', ';', '|']);
        let header =
            self.rows.iter().find(|row| row.cells.len() + 1 >= width && row.cells.len() > 1);
        let has_names = header.is_some_and(|row| row.cells.iter().all(is_name));
        // One word above rows that are all alike names a column of lists. It is not a title.
        let has_amounts = self.rows.iter().flat_map(|row| &row.cells).any(|cell| is_numeric(cell));
        if matches!(&first.cells[..], [word] if !word.contains([' ', ',']))
            && !(has_names && has_amounts)
        {
            return self.soundness();
        }
        let starts_evenly = first.cells.len().abs_diff(width) <= 1 && first.cells.len() > 1;
        // Commas are common in text and numbers, so an even spread of anything else says more.
        let rarity = if self.dialect.delimiter == "," { 0.0 } else { 0.01 };
        self.soundness() + 0.9 * f64::from(has_names) + 0.5 * f64::from(starts_evenly) + rarity
    }
}
