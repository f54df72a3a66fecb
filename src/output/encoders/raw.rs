//! The record's bytes, as the file has them.

use crate::output::encoder::{Encoder, OutputRecord, Unencodable};

/// The encoder of `output.type = "raw"`.
#[derive(Debug)]
pub struct Raw;

impl Encoder for Raw {
    fn encode(
        &self,
        record: &OutputRecord,
        _: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Unencodable> {
        out.extend_from_slice(record.raw);
        Ok(())
    }
}
