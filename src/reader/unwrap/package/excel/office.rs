//! xlsx, xlsm and xlsb, whose cells the library gives one at a time.

use anyhow::{Result, anyhow};
use calamine::{Reader, Sheet, Xlsb, Xlsx};

use super::zipped::CheckedReader;
use super::{DAMAGED, Visit, Workbook, cell};

impl Workbook for Xlsx<CheckedReader> {
    fn sheets(&self) -> &[Sheet] {
        self.sheets_metadata()
    }

    fn counts_from_1904(&self) -> bool {
        self.has_1904_epoch()
    }

    fn visit(&mut self, sheet: usize, visit: Visit) -> Result<()> {
        let name = self.sheets()[sheet].name.clone();
        let mut cells = self.worksheet_cells_reader(&name).map_err(|_| anyhow!(DAMAGED))?;
        while let Some(mut found) =
            cells.next_cell_with_formula_metadata().map_err(|_| anyhow!(DAMAGED))?
        {
            if found.formula.is_some() && matches!(found.value, calamine::DataRef::Empty) {
                found.value = cell::without_result();
            }
            if !visit(found.pos, &found.value)? {
                break;
            }
        }
        Ok(())
    }
}

impl Workbook for Xlsb<CheckedReader> {
    fn sheets(&self) -> &[Sheet] {
        self.sheets_metadata()
    }

    fn counts_from_1904(&self) -> bool {
        self.has_1904_epoch()
    }

    fn visit(&mut self, sheet: usize, visit: Visit) -> Result<()> {
        let name = self.sheets()[sheet].name.clone();
        let mut cells = self.worksheet_cells_reader(&name).map_err(|_| anyhow!(DAMAGED))?;
        while let Some(found) = cells.next_cell().map_err(|_| anyhow!(DAMAGED))?
            && visit(found.get_position(), found.get_value())?
        {}
        Ok(())
    }
}
