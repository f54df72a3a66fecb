//! The rows that a table is detected from.

use std::cell::OnceCell;
use std::ops::Range;

use super::cell_kind::CellKind;
use crate::format::detect::head::{Head, HeadText, MAX_ROWS};
use crate::format::formats::csv::CsvSplitter;
use crate::format::settings::FileSettings;
use crate::format::{Dialect, Frame, FrameKind, Framer, decode};
use crate::record::Cursor;
use crate::schema::MAX_COLUMNS;

/// The first rows of a file under one dialect.
pub struct TableSample {
    pub dialect: Dialect,
    /// A CR that no LF follows was read as data.
    pub ends_lines_with_lf: bool,
    pub rows: Vec<SampleRow>,
    /// Whether the rows reach the end of the head.
    pub is_whole: bool,
    /// Whether rows were left out because all their cells are empty.
    pub has_empty_rows: bool,
}

/// One row of a sample, split into cells.
pub struct SampleRow {
    /// In code units.
    pub range: Range<usize>,
    /// Nothing if the row does not decode.
    pub text: Option<String>,
    pub cells: Vec<String>,
    pub is_well_quoted: bool,
    kinds: OnceCell<Vec<CellKind>>,
}

impl SampleRow {
    #[cfg(test)]
    pub fn of(line: &str) -> Self {
        let cells = line.split(',').map(String::from).collect();
        let text = Some(line.into());
        Self { range: 0..0, text, cells, is_well_quoted: true, kinds: OnceCell::new() }
    }

    /// The kind of each cell.
    pub fn kinds(&self) -> &[CellKind] {
        self.kinds.get_or_init(|| self.cells.iter().map(|cell| CellKind::of(cell)).collect())
    }

    pub fn has_values(&self) -> bool {
        self.kinds().iter().any(|kind| kind.is_value())
    }

    /// Whether its commas could as well be those of an amount, a date or a sentence.
    pub fn is_one_value(&self) -> bool {
        let written = self.written();
        let is_prose =
            self.cells.len() < 4 && written.split(',').skip(1).all(|rest| rest.starts_with(' '));
        is_prose || CellKind::of(written).is_value()
    }

    /// The row as it is written. It is empty if the row does not decode.
    pub fn written(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn starts_quoted(&self) -> bool {
        self.written().starts_with('"')
    }

    /// Bad quoting can hide text from the cells, and so can more cells than are split.
    fn is_empty(&self) -> bool {
        self.filled_width() == 0 && self.is_well_quoted && self.cells.len() <= MAX_COLUMNS + 1
    }

    /// The cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = &String> + Clone {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// The cells up to the last that is not empty.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

impl TableSample {
    pub fn new(head: &Head, text: &HeadText, dialect: Dialect, ends_lines_with_lf: bool) -> Self {
        let Head { format, schema, .. } = *head;
        let file = FileSettings { format, schema, encoding: text.encoding, ends_lines_with_lf };
        let mut framer = Framer::for_lines(Some(&dialect), file);
        let (start, units) = (text.start, text.content());
        let mut csv = CsvSplitter::new(dialect.clone());
        let mut row = |frame: &Frame| {
            let range = start + frame.span.range().start..start + frame.span.range().end;
            let raw = &text.raw[range.start * text.units.width..range.end * text.units.width];
            let cells = csv.texts(&text.encoding.decode_without_bom_handling(raw).0);
            SampleRow {
                range,
                text: decode(raw, text.encoding).map(String::from),
                cells,
                is_well_quoted: frame.kind == FrameKind::Record,
                kinds: OnceCell::new(),
            }
        };
        let rows = Vec::new();
        let mut sample =
            Self { dialect, ends_lines_with_lf, rows, is_whole: false, has_empty_rows: false };
        // Empty rows say nothing about the table, so the sample reaches past any number of them.
        let mut framed = 0;
        while !sample.is_whole {
            let wanted = MAX_ROWS.max(framed * 4);
            let frames = framer.frame(units, &Cursor::default(), head.input, wanted).frames;
            for row in frames[framed..].iter().map(&mut row) {
                if row.is_empty() {
                    sample.has_empty_rows = true;
                } else {
                    sample.rows.push(row);
                }
                if sample.rows.len() == MAX_ROWS {
                    return sample;
                }
            }
            sample.is_whole = frames.len() < wanted;
            framed = frames.len();
        }
        sample
    }

    pub fn usual_width(&self) -> usize {
        usual_width(&self.rows)
    }

    /// The share of rows that are well quoted and have the usual width.
    pub fn evenness(&self) -> f64 {
        evenness(&self.rows)
    }

    pub fn is_even(&self) -> bool {
        self.evenness() == 1.0
    }
}

/// The commonest number of fields, the greatest among equals.
pub fn usual_width(rows: &[SampleRow]) -> usize {
    let mut widths: Vec<usize> = rows.iter().map(|row| row.cells.len()).collect();
    widths.sort_unstable();
    widths.chunk_by(usize::eq).max_by_key(|run| run.len()).map_or(1, |run| run[0])
}

pub fn evenness(rows: &[SampleRow]) -> f64 {
    let width = usual_width(rows);
    let even = rows.iter().filter(|row| row.is_well_quoted && row.cells.len() == width).count();
    even as f64 / rows.len().max(1) as f64
}
