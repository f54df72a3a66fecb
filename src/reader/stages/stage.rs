//! What a stage must be able to do.

use crate::reader::typed_row::TypedRow;

/// One step between the decoder and the encoder, which checks or changes each record.
pub trait Stage {
    fn apply(&self, row: &mut TypedRow);

    /// Whether the stage changes `row.values`, or reads others than those of the key and of the
    /// shaping's inputs. If no stage does, JSON may be published as it was written.
    fn needs_all_values(&self) -> bool {
        true
    }
}
