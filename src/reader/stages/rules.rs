//! Checks the rules of the declared columns, such as `required` and `max`.

use itertools::Itertools;

use super::stage::Stage;
use crate::reader::settings::ConversionSettings;
use crate::reader::typed_row::TypedRow;
use crate::record::FaultKind;

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    let columns = settings.schema.columns.iter().positions(|column| column.rules.any());
    let columns = Vec::from_iter(columns);
    (!columns.is_empty()).then(|| Box::new(CheckRules { columns }) as _)
}

struct CheckRules {
    /// The indexes of the columns that have rules.
    columns: Vec<usize>,
}

impl Stage for CheckRules {
    fn apply(&self, row: &mut TypedRow) {
        for &index in &self.columns {
            let rules = &row.decoded.binding.slots[index].column.rules;
            // A field of the wrong type has no value to check.
            if let Some(rule) = rules.broken_by(row.values[index])
                && row.faults.policy_in(index).is_none()
            {
                row.add_fault(index, FaultKind::RuleViolation, rule.explain(row.values[index]));
            }
        }
    }
}
