//! What is wrong with one record, and so which policy it falls under.

use std::collections::BTreeMap;

use super::settings::ErrorPolicy;
use crate::output::Rescued;
use crate::record::{Fault, Span};

/// Stands in for a column's index in a fault of the whole record.
pub const WHOLE_RECORD: usize = usize::MAX;

/// The faults of one record.
#[derive(Default)]
pub struct Faults {
    /// The key is the column's index and a serial number, so the order of the steps does not show.
    entries: BTreeMap<(usize, usize), (Fault, ErrorPolicy)>,
    serial: usize,
    pub rescued: Rescued,
}

/// The strictest policy among a record's faults.
pub struct Ruling {
    pub policy: ErrorPolicy,
    /// The fault that has the policy comes first.
    pub faults: Vec<Fault>,
}

impl Faults {
    #[cold]
    pub fn add(
        &mut self,
        column: usize,
        mut fault: Fault,
        policy: ErrorPolicy,
        span: Option<Span>,
    ) {
        fault.span = span;
        self.serial += 1;
        self.entries.insert((column, self.serial), (fault, policy));
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The policy for the last fault of a column, if the column has a fault.
    #[inline]
    pub fn policy_in(&self, column: usize) -> Option<ErrorPolicy> {
        if self.is_empty() {
            return None;
        }
        let mut entries = self.entries.range((column, 0)..=(column, usize::MAX));
        entries.next_back().map(|(_, (_, policy))| *policy)
    }

    /// Forgets the faults of all columns but the `kept` ones.
    pub fn retain(&mut self, kept: &[usize]) {
        if !self.is_empty() {
            self.entries.retain(|(column, _), _| kept.contains(column));
            self.rescued.clear();
        }
    }

    #[cold]
    pub fn forget_spans(&mut self) {
        self.entries.values_mut().for_each(|(fault, _)| fault.span = None);
    }

    pub fn allow_publishing(&self) -> bool {
        self.entries.values().all(|(_, policy)| policy.publishes())
    }

    /// Leaves no fault behind.
    pub fn take_ruling(&mut self) -> Ruling {
        let mut ruling = Ruling { policy: ErrorPolicy::Warn, faults: Vec::new() };
        while let Some((_, (fault, policy))) = self.entries.pop_first() {
            if ruling.faults.is_empty() || policy > ruling.policy {
                ruling.policy = policy;
                ruling.faults.insert(0, fault);
            } else {
                ruling.faults.push(fault);
            }
        }
        self.rescued.clear();
        ruling
    }
}
