//! What a stage must be able to do.

use crate::reader::typed_row::TypedRow;

/// One step between the decoder and the encoder, which checks or changes each record.
pub trait Stage {
    fn apply(&self, row: &mut TypedRow);

    /// Whether the stage reads or changes `row.values`. If no stage does, JSON may be published
    /// as it was written.
    fn uses_values(&self) -> bool {
        true
    }
}
