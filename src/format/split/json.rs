//! The members of a JSON object, left as they were written.

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{FieldSlot, Fields};
use crate::record::{Fault, FaultKind, Span};
use crate::schema::MAX_COLUMNS;
use crate::schema::json::{self, JsonError};
use crate::text::quote;

pub fn check(record: &str) -> Result<(), Fault> {
    json::check(record).map_err(invalid)?;
    if is_object(record) {
        return Ok(());
    }
    let message = format!("expected a JSON object, found {}", quote(record));
    Err(Fault::new(FaultKind::NotAnObject, message))
}

pub fn split(record: &str, fields: &mut Fields) -> Result<(), Fault> {
    if !is_object(record) {
        return check(record);
    }
    json::check_depth(record).map_err(invalid)?;
    let mut parser = serde_json::Deserializer::from_str(record);
    parser
        .deserialize_map(Members { record, fields })
        .and_then(|()| parser.end())
        .map_err(|error| invalid(error.into()))
}

fn is_object(record: &str) -> bool {
    record.trim_ascii_start().starts_with('{')
}

fn invalid(error: JsonError) -> Fault {
    Fault::new(FaultKind::InvalidJson, error.to_string())
}

struct Members<'a> {
    record: &'a str,
    fields: &'a mut Fields,
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            if self.fields.slots.len() == MAX_COLUMNS {
                return Err(M::Error::custom(format_args!(
                    "the object has over {MAX_COLUMNS} keys, which is the limit,"
                )));
            }
            let start = value.get().as_ptr().addr() - self.record.as_ptr().addr();
            self.fields.slots.push(FieldSlot::Json(Span::new(start, start + value.get().len())));
            self.fields.keys.push_str(key.get());
        }
        Ok(())
    }
}
