//! Output for people and for scripts. Text from files never steers the terminal.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, LazyLock};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::output::AvroDecoder;
use crate::text::{count, printable};

/// Hidden until a command shows it. Whatever is printed meanwhile goes above it.
pub static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Columns of numbers are aligned to the right.
pub fn print_table(
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(headings.iter().map(|heading| heading.to_uppercase()));
    let mut is_numeric = vec![true; headings.len()];
    for row in rows {
        is_numeric.iter_mut().zip(&row).for_each(|(is, cell)| {
            *is &= cell.chars().all(|c| c.is_ascii_digit() || ",.-".contains(c))
        });
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (column, is_numeric) in table.column_iter_mut().zip(is_numeric) {
        let alignment = if is_numeric { CellAlignment::Right } else { CellAlignment::Left };
        column.set_padding((0, 2)).set_cell_alignment(alignment);
    }
    writeln!(io::stdout(), "{}", table.trim_fmt())
}

pub fn print_line(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&line.to_string()))
}

/// Prints the number of records for each topic, if there are routes.
pub fn print_routed(routed: &BTreeMap<Arc<str>, u64>) -> io::Result<()> {
    routed.iter().try_for_each(|(topic, &records)| {
        print_line(format_args!("{topic}: {}", count(records, "record")))
    })
}

/// Prints one item on each line.
pub fn print_json<T: Serialize>(items: impl IntoIterator<Item = T>) -> io::Result<()> {
    let mut lines = LineWriter::new();
    items.into_iter().try_for_each(|item| lines.print(&serde_json::to_vec(&item)?))?;
    lines.flush()
}

/// A writer of lines of bytes on stdout: exact for a pipe or a file, and escaped for a terminal.
pub struct LineWriter {
    out: io::BufWriter<io::Stdout>,
    is_terminal: bool,
}

impl LineWriter {
    pub fn new() -> Self {
        Self {
            out: io::BufWriter::with_capacity(256 << 10, io::stdout()),
            is_terminal: io::stdout().is_terminal(),
        }
    }

    #[inline]
    pub fn print(&mut self, line: &[u8]) -> io::Result<()> {
        if self.is_terminal {
            self.out.write_all(printable(&String::from_utf8_lossy(line)).as_bytes())?;
        } else {
            self.out.write_all(line)?;
        }
        self.out.write_all(b"\n")
    }

    /// Avro is shown as the JSON of what a consumer would read from it, and a tombstone as `null`.
    #[inline]
    pub fn print_message(
        &mut self,
        message: Option<&[u8]>,
        decoder: Option<&AvroDecoder>,
    ) -> io::Result<()> {
        let Some(message) = message else { return self.print(b"null") };
        let decoded = decoder.and_then(|decoder| decoder.to_json(message));
        self.print(decoded.as_deref().unwrap_or(message))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
