//! Puts a sheet's cells together into lines, so that line N is row N.

use anyhow::{Result, ensure};
use calamine::DataRef;

use super::cell;
use crate::reader::unwrap::package::writer::RowWriter;

/// The largest sheet that LibreOffice has. Excel's has fewer rows.
pub const MAX_ROWS: u32 = 1 << 24;
pub const MAX_COLUMNS: u32 = 1 << 14;
pub const OUTSIDE_SHEET: &str =
    "it has a cell beyond row 16,777,216 or column XFD, which is the limit";
pub const EXPANDS_TOO_MUCH: &str = "its rows expand beyond the limit for a file of its size; if it \
                                    is what it should be, raise format.max_expansion";
/// Going on by a row's number would skip rows that were never published.
const OTHER_SHEET: &str = "it was begun with another sheet than format.sheet gives now; change that \
                           back, or send the file again with `tailsift files rewind`";

pub struct SheetLines<'a, 'w> {
    rows: &'a mut RowWriter<'w>,
    counts_from_1904: bool,
    bytes_left: &'a mut u64,
    /// The row that is being written, and the number of its cells so far.
    row: u32,
    width: u32,
}

impl<'a, 'w> SheetLines<'a, 'w> {
    pub fn new(
        rows: &'a mut RowWriter<'w>,
        counts_from_1904: bool,
        bytes_left: &'a mut u64,
    ) -> Self {
        Self { rows, counts_from_1904, bytes_left, row: 0, width: 0 }
    }

    #[inline]
    pub fn add(&mut self, (row, column): (u32, u32), value: &DataRef) -> Result<()> {
        if cell::is_empty(value) {
            return Ok(());
        }
        ensure!(row < MAX_ROWS && column < MAX_COLUMNS, OUTSIDE_SHEET);
        ensure!(
            (row, column) >= (self.row, self.width),
            "the workbook is damaged: the cells of row {} are out of order",
            row + 1
        );
        while self.row < row {
            self.end_row()?;
        }
        if self.rows.is_row_too_large() {
            return Ok(());
        }
        let out = &mut self.rows.out;
        let start = out.len();
        out.push(if self.width == 0 { b'[' } else { b',' });
        (self.width..column).for_each(|_| out.extend_from_slice(b"null,"));
        cell::write(value, self.counts_from_1904, out);
        self.width = column + 1;
        let written = out.len() - start;
        self.take(written)
    }

    pub fn finish(mut self) -> Result<()> {
        if self.width > 0 {
            self.end_row()?;
        }
        ensure!(!self.rows.has_other_rows(true), OTHER_SHEET);
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        if self.width > 0 {
            self.rows.out.push(b']');
        }
        (self.row, self.width) = (self.row + 1, 0);
        self.take(1)?;
        self.rows.end_row()?;
        ensure!(!self.rows.has_other_rows(false), OTHER_SHEET);
        Ok(())
    }

    #[inline]
    fn take(&mut self, bytes: usize) -> Result<()> {
        ensure!(bytes as u64 <= *self.bytes_left, EXPANDS_TOO_MUCH);
        *self.bytes_left -= bytes as u64;
        Ok(())
    }
}
