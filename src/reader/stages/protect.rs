//! Replaces the values of protected columns. No later stage sees them.

use itertools::Itertools;

use super::stage::Stage;
use crate::reader::settings::ConversionSettings;
use crate::reader::typed_row::TypedRow;

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    let columns = settings.schema.columns.iter().positions(|column| column.protect.is_some());
    let columns = Vec::from_iter(columns);
    (!columns.is_empty()).then(|| Box::new(Protect { columns }) as _)
}

struct Protect {
    columns: Vec<usize>,
}

impl Stage for Protect {
    fn apply(&self, row: &mut TypedRow) {
        for &index in &self.columns {
            row.values[index] = row.protected(index);
        }
    }
}
