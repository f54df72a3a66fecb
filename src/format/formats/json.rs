//! The members of a JSON object, left as they were written.

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::row::Row;
use crate::format::settings::FileSettings;
use crate::format::{Decoder, Format, Framer, RowKind};
use crate::record::{Fault, FaultKind, Reason};
use crate::schema::MAX_COLUMNS;
use crate::schema::json::{self, JsonError};

/// The decoder of `format.type = "jsonl"` and `"json"`.
pub enum Json {
    Lines,
    Document,
    /// The rows of another format, as tailsift has written them.
    Rows,
}

impl Decoder for Json {
    fn field_names(&self) -> Option<&[String]> {
        None
    }

    fn decode(&mut self, text: &str, _: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        split(text, row).map(|()| RowKind::Record)
    }

    fn framer(&self, file: FileSettings) -> Framer {
        match self {
            Self::Lines => Framer::for_lines(None, file),
            Self::Rows => {
                Framer::for_lines(None, FileSettings { format: &Format::default(), ..file })
            }
            Self::Document => Framer::for_json(&file.format.records),
        }
    }
}

/// Checks a record without splitting it.
pub fn check_json_object(record: &str) -> Result<(), Fault> {
    json::check(record).map_err(invalid)?;
    if is_object(record) {
        return Ok(());
    }
    Err(Fault::new(
        FaultKind::NotAnObject,
        Reason::quoting("expected a JSON object, found ", record, ""),
    ))
}

fn split(record: &str, row: &mut Row) -> Result<(), Fault> {
    if !is_object(record) {
        return check_json_object(record);
    }
    json::check_depth(record).map_err(invalid)?;
    let mut parser = serde_json::Deserializer::from_str(record);
    parser
        .deserialize_map(Members { record, row })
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
    row: &'a mut Row,
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            if self.row.cells.len() == MAX_COLUMNS {
                return Err(M::Error::custom(format_args!(
                    "the object has over {MAX_COLUMNS} keys, which is the limit,"
                )));
            }
            self.row.push_json_part(value.get(), self.record);
            self.row.keys.push_str(key.get());
        }
        Ok(())
    }
}
