//! What a reader needs of an Avro schema. Defaults, aliases and the rules for names do not affect
//! the encoding, so they are not checked.

use anyhow::{Context, bail, ensure};
use foldhash::HashMap;
use itertools::Itertools;
use serde_json::Value;

use crate::output::json::{write_key, write_string};
use crate::reader::unwrap::package::values::{MAX_SCALE, Unit};
use crate::text::quote;

/// A name is written again for each value, so a long one would multiply the file's size.
const MAX_NAME_BYTES: usize = 1024;

/// Types refer to each other by their index, since a record may contain itself.
pub struct Schema {
    pub types: Vec<Type>,
    /// The fields of a row.
    pub row: usize,
}

pub enum Type {
    Null,
    Boolean,
    /// An int is written as a long is.
    Long,
    Float,
    Double,
    String,
    Bytes(Size),
    Decimal(Size, usize),
    /// Each value has its own scale.
    BigDecimal,
    Uuid,
    Duration,
    Date,
    Time(Unit),
    Timestamp {
        unit: Unit,
        is_utc: bool,
    },
    /// Each symbol as a JSON string.
    Enum(Vec<Vec<u8>>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Field>),
}

/// The size of a `fixed`. Without one, each value begins with its length.
pub type Size = Option<usize>;

pub struct Field {
    pub name: String,
    /// The JSON that stands before its value.
    pub key: Vec<u8>,
    pub kind: usize,
}

impl Field {
    fn new(name: &str, is_first: bool, kind: usize) -> Self {
        let mut key = Vec::new();
        write_key(name, is_first, &mut key);
        Self { name: name.into(), key, kind }
    }
}

impl Schema {
    pub fn parse(json: &[u8]) -> anyhow::Result<Self> {
        let json = serde_json::from_slice(json).context("its schema is not valid JSON")?;
        let mut parser = Parser::default();
        let mut row = parser.parse(&json, "").context("its schema is not valid")?;
        if !matches!(parser.types[row], Type::Record(_)) {
            row = parser.add(Type::Record(vec![Field::new("value", true, row)]));
        }
        Ok(Self { types: parser.types, row })
    }
}

#[derive(Default)]
struct Parser<'a> {
    types: Vec<Type>,
    /// Under their namespace and name.
    named: HashMap<(&'a str, &'a str), usize>,
}

impl<'a> Parser<'a> {
    fn add(&mut self, kind: Type) -> usize {
        self.types.push(kind);
        self.types.len() - 1
    }

    fn parse(&mut self, json: &'a Value, namespace: &'a str) -> anyhow::Result<usize> {
        let name = match (json, &json["type"]) {
            (Value::Array(branches), _) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace));
                let union = Type::Union(branches.try_collect()?);
                return Ok(self.add(union));
            }
            (Value::String(name), _) | (_, Value::String(name)) => name.as_str(),
            (_, Value::Null) => bail!("a type is missing"),
            (_, inner) => return self.parse(inner, namespace),
        };
        let kind = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" | "long" => integer(name, logical_type(json)),
            "float" => Type::Float,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => bytes(json, None)?,
            "array" if json.is_object() => Type::Array(self.parse(&json["items"], namespace)?),
            "map" if json.is_object() => Type::Map(self.parse(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.define(name, json, namespace);
            }
            _ => {
                let known = self.named.get(&full_name(name, namespace));
                let known = known.or_else(|| self.named.get(&("", name))).copied();
                return known.with_context(|| format!("the type {} is not defined", quote(name)));
            }
        };
        Ok(self.add(kind))
    }

    fn define(&mut self, kind: &str, json: &'a Value, outer: &'a str) -> anyhow::Result<usize> {
        let namespace = json["namespace"].as_str().unwrap_or(outer);
        let (namespace, name) = full_name(json["name"].as_str().unwrap_or_default(), namespace);
        ensure!(namespace.len() <= MAX_NAME_BYTES, LONG_NAME);
        let index = self.add(Type::Null);
        self.named.insert((namespace, name), index);
        self.types[index] = match kind {
            "fixed" => {
                let size = json["size"].as_u64().context("a fixed has no size")?;
                bytes(json, Some(size.try_into()?))?
            }
            "enum" => {
                let symbols = json["symbols"].as_array().context("an enum has no symbols")?;
                Type::Enum(symbols.iter().map(symbol).try_collect()?)
            }
            _ => Type::Record(self.fields(json, namespace)?),
        };
        Ok(index)
    }

    fn fields(&mut self, record: &'a Value, namespace: &'a str) -> anyhow::Result<Vec<Field>> {
        let mut fields = Vec::new();
        for field in record["fields"].as_array().context("a record has no fields")? {
            let kind = self.parse(&field["type"], namespace)?;
            fields.push(Field::new(checked_name(&field["name"])?, fields.is_empty(), kind));
        }
        if let Some(name) = fields.iter().map(|field| &field.name).duplicates().next() {
            bail!("a record has the field {} twice", quote(name));
        }
        Ok(fields)
    }
}

const LONG_NAME: &str = "a name is over 1 KiB, which is the limit";

fn full_name<'a>(name: &'a str, namespace: &'a str) -> (&'a str, &'a str) {
    name.rsplit_once('.').unwrap_or((namespace, name))
}

fn checked_name(json: &Value) -> anyhow::Result<&str> {
    let name = json.as_str().context("a name is missing")?;
    ensure!(name.len() <= MAX_NAME_BYTES, LONG_NAME);
    Ok(name)
}

fn symbol(json: &Value) -> anyhow::Result<Vec<u8>> {
    let mut quoted = Vec::new();
    write_string(checked_name(json)?, &mut quoted);
    Ok(quoted)
}

/// One that is unknown, or on the wrong type, is ignored, as Avro's specification asks.
fn logical_type(json: &Value) -> &str {
    json["logicalType"].as_str().unwrap_or_default()
}

fn integer(name: &str, logical_type: &str) -> Type {
    let (meaning, unit) = match logical_type.rsplit_once('-') {
        Some((meaning, "millis")) => (meaning, Unit::Millis),
        Some((meaning, "micros")) => (meaning, Unit::Micros),
        Some((meaning, "nanos")) => (meaning, Unit::Nanos),
        _ if (name, logical_type) == ("int", "date") => return Type::Date,
        _ => return Type::Long,
    };
    match (name, meaning, unit) {
        ("int", "time", Unit::Millis) | ("long", "time", Unit::Micros | Unit::Nanos) => {
            Type::Time(unit)
        }
        ("long", "timestamp", _) => Type::Timestamp { unit, is_utc: true },
        ("long", "local-timestamp", _) => Type::Timestamp { unit, is_utc: false },
        _ => Type::Long,
    }
}

fn bytes(json: &Value, size: Size) -> anyhow::Result<Type> {
    Ok(match (logical_type(json), size) {
        ("decimal", _) => {
            let scale = json.get("scale").map_or(Some(0), Value::as_u64);
            let scale = scale.filter(|&scale| scale <= MAX_SCALE as u64);
            let scale = scale.with_context(|| format!("a scale is not from 0 to {MAX_SCALE}"))?;
            Type::Decimal(size, scale as usize)
        }
        ("big-decimal", None) => Type::BigDecimal,
        ("uuid", Some(16)) => Type::Uuid,
        ("duration", Some(12)) => Type::Duration,
        _ => Type::Bytes(size),
    })
}
