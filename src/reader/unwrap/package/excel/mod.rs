//! The rows of one sheet of a workbook. `format::formats::excel` describes the lines and reads them.

mod cell;
mod lines;
mod ods;
mod office;
mod xls;
mod zipped;

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use calamine::{DataRef, Sheet, SheetType, SheetVisible, Xlsb, Xlsx};

use self::lines::SheetLines;
use self::zipped::Zipped;
use super::blob::Blob;
use super::writer::RowWriter;
use crate::format::SheetChoice;
use crate::text::quote;

/// The libraries' own messages may quote a cell.
const DAMAGED: &str = "the workbook is damaged or cut short; deliver it again";
const HAS_PASSWORD: &str = "the workbook has a password, and tailsift does not open such \
                            workbooks; have the file encrypted with OpenPGP";
const MAX_LISTED_SHEETS: usize = 20;

/// It is given a cell's row and column, both from 0, and says whether it wants the next cell.
type Visit<'a> = &'a mut dyn FnMut((u32, u32), &DataRef) -> Result<bool>;

/// An open workbook in one of the file formats.
trait Workbook {
    /// In the order of their tabs.
    fn sheets(&self) -> &[Sheet];

    fn counts_from_1904(&self) -> bool;

    /// Shows `visit` a sheet's cells, row by row. Empty ones may be left out.
    fn visit(&mut self, sheet: usize, visit: Visit) -> Result<()>;

    fn is_filled(&mut self, sheet: usize) -> Result<bool> {
        let mut is_filled = false;
        self.visit(sheet, &mut |_, value| {
            is_filled = !cell::is_empty(value);
            Ok(!is_filled)
        })?;
        Ok(is_filled)
    }
}

/// The lines are taken from `bytes_left`, since few bytes can stand for many long rows.
pub fn read(
    blob: &Blob,
    choice: Option<&SheetChoice>,
    bytes_left: &mut u64,
    rows: &mut RowWriter,
) -> Result<()> {
    if blob.head(2)? != b"PK" {
        return write_sheet(&mut xls::open(blob)?, choice, bytes_left, rows);
    }
    let zipped = Zipped::open(blob)?;
    let mut read = || {
        let mut workbook: Box<dyn Workbook> = if zipped.has("xl/workbook.xml") {
            Box::new(zipped.load::<Xlsx<_>>()?)
        } else if zipped.has("xl/workbook.bin") {
            Box::new(zipped.load::<Xlsb<_>>()?)
        } else {
            Box::new(ods::Ods::open(&zipped, *bytes_left)?)
        };
        write_sheet(&mut *workbook, choice, bytes_left, rows)
    };
    read().map_err(|error| zipped.take_refusal().unwrap_or(error))
}

fn write_sheet(
    workbook: &mut dyn Workbook,
    choice: Option<&SheetChoice>,
    bytes_left: &mut u64,
    rows: &mut RowWriter,
) -> Result<()> {
    let sheet = match choice {
        Some(choice) => Some(find_sheet(workbook.sheets(), choice)?),
        None => only_filled_sheet(workbook)?,
    };
    let mut lines = SheetLines::new(rows, workbook.counts_from_1904(), bytes_left);
    if let Some(sheet) = sheet {
        workbook.visit(sheet, &mut |place, value| lines.add(place, value).map(|()| true))?;
    }
    lines.finish()
}

fn find_sheet(sheets: &[Sheet], choice: &SheetChoice) -> Result<usize> {
    let numbered =
        |number: NonZeroUsize| Some(number.get() - 1).filter(|index| *index < sheets.len());
    let found = match choice {
        SheetChoice::Number(number) => numbered(*number),
        // No two names differ only in case. A number from `--set` or a variable comes as text.
        SheetChoice::Name(name) => sheets
            .iter()
            .position(|sheet| sheet.name.to_lowercase() == name.to_lowercase())
            .or_else(|| numbered(name.parse().ok()?)),
    };
    match found {
        Some(index) if sheets[index].typ == SheetType::WorkSheet => Ok(index),
        Some(index) => bail!("format.sheet is {}, which has no cells", list(sheets, [index])),
        None => bail!("format.sheet is none of its sheets: {}", list(sheets, 0..sheets.len())),
    }
}

/// Nothing if all sheets are empty.
fn only_filled_sheet(workbook: &mut dyn Workbook) -> Result<Option<usize>> {
    let sheets = workbook.sheets().to_vec();
    let mut filled = |is_visible: bool| {
        let mut filled = Vec::new();
        for (index, sheet) in sheets.iter().enumerate() {
            if sheet.typ == SheetType::WorkSheet
                && (sheet.visible == SheetVisible::Visible) == is_visible
                && workbook.is_filled(index)?
            {
                filled.push(index);
            }
        }
        anyhow::Ok(filled)
    };
    let (problem, found) = match filled(true)? {
        visible if visible.len() == 1 => return Ok(Some(visible[0])),
        visible if visible.is_empty() => ("only hidden sheets are filled", filled(false)?),
        visible => ("several sheets are filled", visible),
    };
    if found.is_empty() {
        return Ok(None);
    }
    bail!("{problem}; set format.sheet to one of {}", list(&sheets, found))
}

fn list(sheets: &[Sheet], indexes: impl IntoIterator<Item = usize>) -> String {
    crate::text::list(
        indexes.into_iter().map(|index| quote(&sheets[index].name)),
        MAX_LISTED_SHEETS,
    )
}
