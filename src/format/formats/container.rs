//! The fields of a record in a container's log: those of its entry, and those of the program's line.

use super::json::Json;
use crate::format::row::json_key;
use crate::format::settings::FileSettings;
use crate::format::{Container, Decoder, Framer, Row, RowKind, Shape};
use crate::record::Fault;

/// The decoder of `format.container`. It is given the program's line as text, and the frame as bytes.
pub struct ContainerLog {
    container: Container,
    inner: Box<dyn Decoder>,
    /// The names of `inner`, as a row holds keys.
    inner_keys: String,
    detects_json: bool,
}

impl ContainerLog {
    pub fn new(container: Container, shape: &Shape, file: FileSettings) -> Self {
        let detects_json = file.format.detects_json && *shape == Shape::Lines;
        // As a plain line, a damaged object would show its protected values.
        let may_leak = file.schema.protection().is_some()
            && !file.schema.has_name_of(|_| true)(super::lines::LINE);
        let inner = if detects_json && may_leak { &Shape::Jsonl } else { shape }.decoder(file);
        let mut inner_keys = String::new();
        for name in inner.field_names().unwrap_or_default() {
            json_key(name, &mut inner_keys);
        }
        Self { container, inner, inner_keys, detects_json }
    }

    /// Adds the members of `text` if it is a JSON object on one line.
    fn try_object(text: &str, row: &mut Row) -> bool {
        let (cells, keys) = (row.cells.len(), row.keys.len());
        let is_object = text.starts_with('{')
            && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none()
            && Json::Lines.decode(text, &[], row).is_ok();
        if !is_object {
            row.cells.truncate(cells);
            row.keys.truncate(keys);
        }
        is_object
    }
}

impl Decoder for ContainerLog {
    fn field_names(&self) -> Option<&[String]> {
        None
    }

    fn framer(&self, file: FileSettings) -> Framer {
        Framer::for_container(self.container, file.format)
    }

    fn decode(&mut self, text: &str, raw: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        let entry = |line| self.container.entry(line).ok_or_else(|| self.container.mismatch());
        let first = entry(&raw[..memchr::memchr(b'\n', raw).unwrap_or(raw.len())])?;
        let is_partial = match memchr::memrchr(b'\n', raw) {
            Some(at) => entry(&raw[at + 1..])?.is_partial,
            None => first.is_partial,
        };
        // They come first, so they keep their names if the program uses the same.
        row.keys.push_str(r#""time""stream""#);
        row.push_copy(first.time);
        row.push_copy(first.stream.into());
        if !(self.detects_json && Self::try_object(text, row)) {
            self.inner.decode(text, text.as_bytes(), row)?;
            row.keys.push_str(&self.inner_keys);
        }
        for (key, value) in [("attrs", first.attrs), ("partial", is_partial.then_some("true"))] {
            if let Some(json) = value {
                json_key(key, &mut row.keys);
                row.push_json_copy(json);
            }
        }
        Ok(RowKind::Record)
    }
}
