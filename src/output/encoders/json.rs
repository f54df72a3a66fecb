//! One JSON object for each record.

use super::template::{Placeholder, Syntax, Template};
use crate::output::{Encoder, EncoderSettings, json};
use crate::record::{Reason, Value};

pub(super) fn encoder(settings: EncoderSettings) -> impl Encoder + use<> {
    Template::<Json>::new(Vec::new(), settings)
}

#[derive(Debug)]
struct Json;

impl Syntax for Json {
    const MAX_GROWTH: Option<usize> = Some(r"\u0000".len());

    #[inline(always)]
    fn write_value(value: Value, _: &Placeholder, out: &mut Vec<u8>) -> Result<(), Reason> {
        json::write_value(value, out);
        Ok(())
    }
}
