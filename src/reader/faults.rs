//! What is wrong with one record, and so which policy it falls under.

use std::sync::Arc;

use super::ErrorPolicy;
use crate::record::{Fault, FaultKind, Span};

#[derive(Default)]
pub struct Faults {
    /// The one that decides the record's fate comes first.
    pub all: Vec<Fault>,
    /// The policy for that fault, and the place of its field.
    pub policy: Option<ErrorPolicy>,
    pub field: Option<Span>,
    /// The name and the text of each unfit field of a record that may be published without them.
    pub rescued: Vec<(Arc<str>, String)>,
}

impl Faults {
    #[cold]
    pub fn note(&mut self, fault: Fault, policy: ErrorPolicy, field: Option<Span>) {
        if Some(policy) > self.policy {
            (self.policy, self.field) = (Some(policy), field);
            self.all.insert(0, fault);
        } else {
            self.all.push(fault);
        }
    }

    /// Notes a fault that leaves nothing to publish.
    pub fn refuse(&mut self, fault: Fault, on_error: ErrorPolicy) {
        self.note(fault, on_error.without_publishing(), None);
    }

    /// For a value that the output cannot hold, and that the record cannot do without.
    #[cold]
    pub fn refuse_value(&mut self, name: &Arc<str>, reason: &str, on_error: ErrorPolicy) {
        self.refuse(Fault::in_column(FaultKind::TypeMismatch, name, reason), on_error);
    }

    pub fn clear(&mut self) {
        self.all.clear();
        self.rescued.clear();
        self.policy = None;
    }
}
