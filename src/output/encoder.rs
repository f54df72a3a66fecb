//! What an output must be able to do.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use super::schema::OutputSchema;
use crate::record::{Reason, Value};

/// The code that writes the message values of one output, for one list of columns.
pub trait Encoder: Debug + Send + Sync {
    /// Appends `record` from its value at index `from` on. After an error, `out` holds the values
    /// before the failed one, and the caller goes on with another call.
    fn encode(
        &self,
        record: &OutputRecord,
        from: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Unencodable>;

    /// A size that `record`'s message cannot pass, if the encoder can tell without writing it that
    /// it takes every value.
    fn max_bytes(&self, _record: &OutputRecord) -> Option<usize> {
        None
    }

    /// The size of a message whose values are all empty.
    fn fixed_bytes(&self) -> usize {
        0
    }
}

/// The fields that an encoder is made for.
#[derive(Clone, Copy)]
pub struct EncoderSettings<'a> {
    pub schema: &'a OutputSchema,
    /// The names of the file's columns that are not in `schema`.
    pub extra_columns: &'a [Cow<'a, str>],
    /// The id of `schema` in the schema registry.
    pub schema_id: u32,
}

/// One record, as the stages have left it.
pub struct OutputRecord<'a> {
    /// The declared columns, then the extra columns, then the metadata fields.
    pub values: &'a [Value<'a>],
    pub rescued: &'a Rescued,
    /// The record's bytes in the file.
    pub raw: &'a [u8],
}

/// The column name and the text of each field that `permissive` has replaced by null, by index.
pub type Rescued = BTreeMap<usize, (Arc<str>, String)>;

/// A value that the output cannot hold.
#[derive(Debug)]
pub struct Unencodable {
    pub index: usize,
    pub reason: Reason,
}
