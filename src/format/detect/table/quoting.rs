//! Finds how a table with a given delimiter is quoted, padded and escaped, and how its lines end.

use super::sample::{SampleRow, TableSample};
use crate::format::detect::head::{Head, HeadText};
use crate::format::{Dialect, Guess};

/// What follows a backslash in the text dumps of MySQL and PostgreSQL.
const DUMP_ESCAPES: &[u8] = b"0NZbfnrtv\\\t\n\r";

/// A file's head, which is read under one dialect after another.
pub struct DialectFinder<'a> {
    pub head: &'a Head<'a>,
    pub text: &'a HeadText<'a>,
}

impl DialectFinder<'_> {
    /// The rows under the likeliest dialect that has this delimiter.
    pub fn read(&self, delimiter: &str) -> (TableSample, Option<Guess>) {
        let format = self.head.format;
        let mut best = self.sample(Dialect {
            delimiter: delimiter.into(),
            quote: format.quote.map_or(Some('"'), |quote| quote.map(char::from)),
            escape: format.escape.flatten().map(char::from),
            padded: delimiter == " ",
        });
        if format.quote.is_none() && has_single_quotes(&best) {
            best = self.sample(Dialect { quote: Some('\''), ..best.dialect });
        }
        if has_padding(&best) {
            best = self.sample(Dialect { padded: true, ..best.dialect });
        }
        if !best.is_even() && delimiter == " " {
            best = self.more_even(Dialect { padded: false, ..best.dialect.clone() }, best);
        }
        let escaped_quote = [b'\\', best.dialect.special_bytes()[0]];
        if !best.is_even() && format.escape.is_none() && self.has(&escaped_quote) {
            best = self.more_even(Dialect { escape: Some('\\'), ..best.dialect.clone() }, best);
        }
        if format.quote.is_some() {
            return (best, None);
        }
        // Programs that write these delimiters often know nothing of quotes.
        let is_control = matches!(delimiter, "\t" | "\x01");
        let could_be_dump = self.has_only_escapes(&best, is_control);
        let has_null = || best.rows.iter().flat_map(|row| &row.cells).any(|cell| cell == "\\N");
        let is_dump = could_be_dump
            && match format.escape {
                None => self.head.memory.has_dumps || has_null(),
                Some(escape) => escape == Some(b'\\') && (is_control || has_null()),
            };
        if is_dump {
            let dump = self.sample(Dialect { quote: None, escape: Some('\\'), ..best.dialect });
            return (dump, format.escape.is_none().then_some(Guess::Escapes));
        }
        if is_control && let Some(unquoted) = self.without_quotes(&best) {
            return (unquoted, Some(Guess::NoQuotes));
        }
        let is_doubtful = could_be_dump && is_control && format.escape.is_none();
        (best, is_doubtful.then_some(Guess::NoEscapes))
    }

    fn has(&self, bytes: &[u8]) -> bool {
        memchr::memmem::find(self.text.content(), bytes).is_some()
    }

    /// The first line end outside quotes decides whether a bare CR ends a line. A file that mixes
    /// line ends shows that by being more even if it does.
    fn sample(&self, dialect: Dialect) -> TableSample {
        let mut sample = TableSample::new(self.head, self.text, dialect, false);
        let units = &self.text.units.bytes;
        let is_bare_cr =
            |row: &SampleRow| matches!(units[row.range.end..], [b'\r', next, ..] if next != b'\n');
        if sample.rows.first().is_some_and(is_bare_cr) {
            return sample;
        }
        if !sample.rows.iter().any(is_bare_cr) {
            sample.ends_lines_with_lf = true;
            return sample;
        }
        let joined = TableSample::new(self.head, self.text, sample.dialect.clone(), true);
        let is_mixed =
            sample.evenness() > joined.evenness() || joined.rows.len() <= 2 && sample.is_even();
        if is_mixed { sample } else { joined }
    }

    fn more_even(&self, other: Dialect, best: TableSample) -> TableSample {
        Some(self.sample(other)).filter(|other| other.evenness() > best.evenness()).unwrap_or(best)
    }

    /// Whether the head has backslashes that could all be a dump's escapes, and few quotes.
    fn has_only_escapes(&self, quoted: &TableSample, is_control: bool) -> bool {
        let (mut units, delimiter) =
            (self.text.content().iter(), quoted.dialect.delimiter.as_bytes());
        let is_escaped = |next: &u8| DUMP_ESCAPES.contains(next) || *next == delimiter[0];
        let mut escaped =
            std::iter::from_fn(|| units.any(|unit| *unit == b'\\').then(|| units.next())?);
        let has_quotes = || match is_control {
            true => quoted.is_even() && count_quoted(quoted) * 2 > quoted.rows.len(),
            false => count_quoted(quoted) > 0,
        };
        self.has(b"\\") && escaped.all(is_escaped) && !has_quotes()
    }

    fn without_quotes(&self, quoted: &TableSample) -> Option<TableSample> {
        // A quoted field that holds whole rows was made by two stray quotes.
        let holds_rows = |cell: &String| {
            cell.contains(['\n', '\r']) && cell.contains(quoted.dialect.delimiter.as_str())
        };
        let is_stray = |row: &&SampleRow| !row.is_well_quoted || row.cells.iter().any(holds_rows);
        let strays = quoted.rows.iter().filter(is_stray).count();
        let has_doubled_quotes = self.has(b"\"\"\"");
        let is_likelier = strays > 0 && !has_doubled_quotes && count_quoted(quoted) <= 3 * strays;
        let dialect = Dialect { quote: None, escape: None, ..quoted.dialect.clone() };
        is_likelier.then(|| self.sample(dialect)).filter(|unquoted| unquoted.is_even())
    }
}

/// The rows that have a field which is properly quoted.
fn count_quoted(sample: &TableSample) -> usize {
    let opening = format!("{}\"", sample.dialect.delimiter);
    let is_quoted = |row: &&SampleRow| row.starts_quoted() || row.written().contains(&opening);
    sample.rows.iter().filter(|row| row.is_well_quoted).filter(is_quoted).count()
}

/// Whether every name in the first row is in single quotes.
fn has_single_quotes(sample: &TableSample) -> bool {
    let is_quoted =
        |cell: &String| cell.len() > 1 && cell.starts_with('\'') && cell.ends_with('\'');
    sample.rows.first().is_some_and(|row| {
        row.written().starts_with('\'') && row.cells[..row.filled_width()].iter().all(is_quoted)
    })
}

/// Whether the writer puts a space after its delimiters, as people do by hand.
fn has_padding(sample: &TableSample) -> bool {
    let Dialect { delimiter, quote, .. } = &sample.dialect;
    let padded = format!("{delimiter} ");
    let is_padded = |row: &SampleRow| {
        let count = |part: &str| row.written().matches(part).count();
        row.cells.len() > 1 && count(&padded) == count(delimiter)
    };
    // A title may have a comma and a space too, so another row must agree.
    let is_padded_throughout = sample.rows.split_first().is_some_and(|(first, rest)| {
        is_padded(first) && (rest.is_empty() || rest.iter().any(is_padded))
    });
    let pads_quote = |row: &SampleRow| {
        quote.is_some_and(|quote| {
            row.cells.iter().any(|cell| cell.starts_with(quote))
                && row.written().contains(&format!("{padded}{quote}"))
        })
    };
    let doubles_quotes = || sample.rows.iter().any(|row| row.written().contains("\"\"\""));
    !delimiter.contains(' ')
        && (is_padded_throughout || sample.rows.iter().any(pads_quote) && !doubles_quotes())
}
