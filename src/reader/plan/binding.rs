//! The link between the fields of a record and the columns of a message.

use std::sync::Arc;

use crate::output::Encoder;
use crate::reader::shaping::{Shaping, TemplatePart};
use crate::record::FileColumns;
use crate::schema::Column;

/// One for each data topic, or one for all.
pub type Encoders = Arc<[Box<dyn Encoder>]>;

/// The columns for one list of field names, and their encoder.
#[derive(Debug)]
pub struct Binding {
    /// The declared columns come first, in the order of the settings. The last may be columns that
    /// are not published, but that a setting names.
    pub slots: Vec<Slot>,
    /// The slots of the key's columns.
    pub key: Vec<usize>,
    /// The slot of each of the shaping's inputs.
    pub inputs: Vec<usize>,
    /// The indexes of the values that the encoder gets, unless it gets them all.
    pub published: Option<Vec<usize>>,
    /// The fields whose type is still to be inferred.
    pub undecided: Vec<FieldSource>,
    pub encoders: Encoders,
    /// The names in the file's header, if it is a table.
    pub header: Option<Arc<FileColumns>>,
}

impl Binding {
    #[inline]
    pub fn encoder(&self, topic: u16) -> &dyn Encoder {
        &**self.encoders.get(usize::from(topic)).unwrap_or(&self.encoders[0])
    }

    /// These slots, and all those that their templates are filled from.
    pub fn with_sources(
        &self,
        shaping: &Shaping,
        slots: impl IntoIterator<Item = usize>,
    ) -> Vec<usize> {
        let mut all = Vec::from_iter(slots);
        // A template uses only the computed columns above it, so one pass finds all.
        for (index, parts) in shaping.templates.iter().rev() {
            if all.contains(index) {
                all.extend(parts.iter().filter_map(|part| match part {
                    TemplatePart::Column(input) => Some(self.inputs[input.0]),
                    TemplatePart::Text(_) | TemplatePart::Constant(_) => None,
                }));
            }
        }
        all
    }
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

    /// Whether the file lacks it, and it is not computed either.
    pub fn is_missing(&self) -> bool {
        self.from == FieldSource::Nowhere && self.column.value.is_none()
    }
}
