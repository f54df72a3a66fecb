//! The link between the fields of a record and the columns of a message.

use std::sync::Arc;

use crate::output::Encoder;
use crate::schema::Column;

/// The columns for one list of field names, and their encoder.
#[derive(Debug)]
pub struct Binding {
    /// The declared columns come first, in the order of the settings.
    pub slots: Vec<Slot>,
    pub key: Vec<Slot>,
    /// The fields, of `slots` and of `key`, whose type is still to be inferred.
    pub undecided: Vec<FieldSource>,
    pub encoder: Box<dyn Encoder>,
}

/// A column, and the place that its value comes from.
#[derive(Debug, Clone)]
pub struct Slot {
    pub column: Arc<Column>,
    pub from: FieldSource,
    /// Its type is still to be inferred.
    pub is_undecided: bool,
}

/// The place that a column's value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldSource {
    /// The record's field at this index.
    Field(usize),
    /// The group of `path_pattern` at this index.
    Path(usize),
    Nowhere,
}

impl Slot {
    pub(super) fn new(column: Arc<Column>, from: FieldSource) -> Self {
        Self { column, from, is_undecided: false }
    }

    pub(super) fn is_from_file(&self) -> bool {
        matches!(self.from, FieldSource::Field(_))
    }
}
