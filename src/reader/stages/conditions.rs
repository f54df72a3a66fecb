//! Carries out `skip_when`, `routes` and `tombstone_when`.

use super::stage::Stage;
use crate::reader::settings::ConversionSettings;
use crate::reader::shaping::{Condition, Shaping};
use crate::reader::typed_row::{Action, TypedRow};
use crate::record::{FaultKind, Reason};
use crate::schema::Type;

pub fn stage(settings: &ConversionSettings) -> Option<Box<dyn Stage + '_>> {
    let shaping @ Shaping { skip_when, tombstone_when, routes, .. } = &settings.shaping;
    let is_needed = skip_when.is_some() || tombstone_when.is_some() || !routes.is_empty();
    is_needed.then(|| Box::new(ApplyConditions(shaping)) as _)
}

struct ApplyConditions<'s>(&'s Shaping);

impl Stage for ApplyConditions<'_> {
    fn apply(&self, row: &mut TypedRow) {
        let Shaping { skip_when, tombstone_when, routes, .. } = self.0;
        if skip_when.as_ref().is_some_and(|condition| holds(condition, row)) {
            row.action = Action::Skip;
            return row.faults.retain(&[]);
        }
        row.topic =
            routes.iter().find(|route| holds(&route.when, row)).map_or(0, |route| route.topic);
        if tombstone_when.as_ref().is_some_and(|condition| holds(condition, row)) {
            row.action = Action::Tombstone;
            let key = &row.decoded.binding.key;
            row.keep_faults_of_key();
            // Such a key of several columns names no record.
            if key.iter().all(|&slot| row.values[slot].text().is_none())
                || key.iter().any(|&slot| row.is_faulty(slot))
            {
                row.key = None;
            }
        }
    }

    fn needs_all_values(&self) -> bool {
        false
    }
}

/// No test holds for a column with a fault, not even a `not`. A value that cannot be compared is a
/// fault, unless other tests decide the condition.
#[inline]
fn holds(Condition(alternatives): &Condition, row: &mut TypedRow) -> bool {
    let (syntax, mut undecided) = (&row.decoded.plan.syntax, None);
    'alternatives: for tests in alternatives {
        let mut doubt = None;
        for (input, test) in tests {
            let slot = row.slot_of(*input);
            match test.holds(row.scalar(slot), syntax, &mut row.scratch.parse) {
                Ok(true) if !row.is_faulty(slot) => {}
                Ok(_) => continue 'alternatives,
                Err(kind) => doubt = Some((slot, kind)),
            }
        }
        if doubt.is_none() {
            return true;
        }
        undecided = doubt;
    }
    if let Some((slot, kind)) = undecided {
        report(slot, kind, row);
    }
    false
}

#[cold]
fn report(slot: usize, kind: Type, row: &mut TypedRow) {
    let expected = format!("expected a {kind}, since a condition compares it with one, found ");
    let reason = Reason::quoting(&expected, row.scalar(slot).text().unwrap_or_default(), "");
    row.add_fault(slot, FaultKind::TypeMismatch, reason);
}
