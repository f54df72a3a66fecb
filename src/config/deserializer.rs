//! Reads a part of the document into a serde struct.
//!
//! Unlike the deserializer of `toml`, it expands `${...}` in a value of any type, keeps the digits
//! of a number, takes a single value for a list, and suggests the right spelling of a name.

use std::collections::BTreeMap;
use std::fmt::Display;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde_path_to_error::Segment;

use super::error::Result;
use super::place::{Place, written_text};
use crate::text::{quote, suggest};

/// A table whose values are read only on demand, so that a command which does not use it runs
/// without its secrets. Its keys are always checked.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct Deferred<T>(T);

impl<T: DeserializeOwned> Deferred<T> {
    pub fn read(&self, place: &Place) -> Result<T> {
        deserialize(place)
    }
}

/// A table of another library's options. Their names have dots, and need not be quoted.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Options(
    #[schemars(with = "BTreeMap<String, serde_json::Value>")] pub BTreeMap<String, String>,
);

/// A value whose shape no struct describes. It is read from its `Place` afterwards.
pub struct Unread;

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: de::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Ok(Self)
    }
}

pub fn deserialize<T: DeserializeOwned>(place: &Place) -> Result<T> {
    serde_path_to_error::deserialize(Reader::new(place.clone())).map_err(|error| {
        let place = error.path().iter().fold(place.clone(), |place, segment| match segment {
            Segment::Map { key } => place.key(key),
            Segment::Seq { index } => place.item(*index),
            _ => place,
        });
        match error.inner() {
            ValueError::Missing(name) => place.key(name).error(error.inner()),
            other => place.error(other),
        }
    })
}

/// What is wrong with a key or a value, before its place is known.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("unknown value {}; {}", quote(.0), suggest(.0, .1))]
    UnknownValue(String, &'static [&'static str]),
    #[error("this is required")]
    Missing(&'static str),
    #[error("{0}")]
    Other(String),
}

impl de::Error for ValueError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn unknown_variant(written: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownValue(written.into(), known)
    }

    fn unknown_field(written: &str, known: &'static [&'static str]) -> Self {
        let is_top_level = known.contains(&"pipelines");
        let hint = if is_top_level { " (a pipeline's keys go under [pipelines.NAME])" } else { "" };
        Self::Other(format!("unknown key{hint}; {}", suggest(written, known)))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

struct Reader<'a> {
    place: Place<'a>,
    is_deferred: bool,
}

type Visited<'de, V> = Result<<V as Visitor<'de>>::Value, ValueError>;

impl<'a> Reader<'a> {
    fn new(place: Place<'a>) -> Self {
        Self { place, is_deferred: false }
    }

    fn text(&self) -> Result<String, ValueError> {
        let written = self.place.value.and_then(written_text);
        let written = written.ok_or("expected a single value, not a list or a table".into());
        written.and_then(|written| self.place.expand(&written)).map_err(ValueError::Other)
    }

    /// A table that is not set reads as empty.
    fn table<'de, Name: IntoDeserializer<'de, ValueError>>(
        &self,
        entries: impl Iterator<Item = (Name, Place<'a>)>,
    ) -> Result<MapDeserializer<'de, impl Iterator<Item = (Name, Self)>, ValueError>, ValueError>
    {
        if self.place.value.is_some_and(|value| !value.is_table()) {
            return Err(ValueError::custom("expected a table"));
        }
        Ok(MapDeserializer::new(entries.map(|(name, place)| (name, Self::new(place)))))
    }
}

impl IntoDeserializer<'_, ValueError> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = ValueError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let text = self.text()?;
        let wrong =
            |_| ValueError::Other(format!("expected true or false, found {}", quote(&text)));
        visitor.visit_bool(text.parse().map_err(wrong)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_seq(SeqDeserializer::new(self.place.items().map(Self::new)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_map(self.table(self.place.entries())?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &[&str],
        visitor: V,
    ) -> Visited<'de, V> {
        let is_read = |name| !self.is_deferred || !keys.contains(&name);
        visitor.visit_map(self.table(self.place.entries().filter(|(name, _)| is_read(name)))?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Visited<'de, V> {
        match name {
            "Deferred" => visitor.visit_newtype_struct(Self { is_deferred: true, ..self }),
            "Options" => {
                visitor.visit_newtype_struct(self.table(self.place.dotted_entries().into_iter())?)
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct enum identifier ignored_any
    }
}
