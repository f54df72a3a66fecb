//! The shape of each needed field: its structs, lists and maps, and the columns at their ends.

use std::ops::Range;

use anyhow::{Context, ensure};
use arrow_schema::DataType as ArrowType;
use indicatif::HumanCount;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::file::metadata::KeyValue;
use parquet::schema::types::Type;

use super::footer::Footer;
use super::types::ValueType;
use crate::format::NeededColumns;
use crate::output::json::write_key;
use crate::schema::MAX_COLUMNS;
use crate::text::quote;

/// A top-level field, which is one key of a record.
pub struct Field {
    pub name: String,
    /// All that comes before its value.
    pub key: Vec<u8>,
    pub root: Node,
    pub leaves: Vec<Leaf>,
}

/// A stored column.
pub struct Leaf {
    /// Its place among all columns of the file.
    pub index: usize,
    pub max_repetition: u32,
    pub max_definition: u32,
    pub value_type: ValueType,
}

pub struct Node {
    /// Below this definition level, it is null.
    pub definition: u32,
    /// Its part of the field's leaves. It is never empty.
    pub leaves: Range<usize>,
    pub shape: Shape,
}

pub enum Shape {
    Value,
    Struct(Vec<(Vec<u8>, Node)>),
    /// It is empty at its own definition level, and goes on while entries have this repetition level.
    Repeated {
        repetition: u32,
        entry: Box<Entry>,
    },
}

pub enum Entry {
    OfList(Node),
    OfMap(Node, Node),
}

/// The levels of a place in the schema.
#[derive(Clone, Copy, Default)]
struct Levels {
    repetition: u32,
    definition: u32,
}

pub fn fields(footer: &Footer, needed: &NeededColumns) -> anyhow::Result<Vec<Field>> {
    let (schema, hints) = (&footer.schema, arrow_types(footer));
    let all = schema.root_schema().get_fields();
    ensure!(
        all.len() <= MAX_COLUMNS,
        "it has over {} columns, which is the limit",
        HumanCount(MAX_COLUMNS as u64)
    );
    let names = Vec::from_iter(all.iter().map(|field| field.name().to_owned()));
    let mut keys = needed.keys(&names);
    // Only a column can show that the rows which the footer claims exist.
    if !keys.is_empty() && keys.iter().all(Option::is_none) {
        keys[0] = Some(names[0].clone());
    }
    let mut columns = vec![Vec::new(); all.len()];
    (0..schema.num_columns())
        .for_each(|index| columns[schema.get_column_root_idx(index)].push(index));

    let mut fields = Vec::new();
    for ((stored, name), columns) in all.iter().zip(keys).zip(columns) {
        let Some(name) = name else { continue };
        let leaf = |index: usize| {
            let column = schema.column(index);
            Ok(Leaf {
                index,
                max_repetition: column.max_rep_level() as u32,
                max_definition: column.max_def_level() as u32,
                value_type: ValueType::new(&column, hints.get(index))?,
            })
        };
        let leaves: anyhow::Result<_> = columns.into_iter().map(leaf).collect();
        let (leaves, root) = leaves
            .and_then(|leaves| Ok((leaves, node(stored, Levels::default(), &mut 0)?)))
            .with_context(|| in_column(&name))?;
        fields.push(Field { key: key(&name, fields.is_empty()), name, root, leaves });
    }
    Ok(fields)
}

pub fn in_column(name: &str) -> String {
    format!("in the column {}", quote(name))
}

fn key(name: &str, is_first: bool) -> Vec<u8> {
    let mut key = Vec::new();
    write_key(name, is_first, &mut key);
    key
}

/// `leaves` counts the field's columns so far.
fn node(stored: &Type, above: Levels, leaves: &mut usize) -> anyhow::Result<Node> {
    match stored.get_basic_info().repetition() {
        Repetition::REQUIRED => present(stored, above, leaves),
        Repetition::OPTIONAL => {
            present(stored, Levels { definition: above.definition + 1, ..above }, leaves)
        }
        Repetition::REPEATED => {
            repeated(above, leaves, |at, leaves| present(stored, at, leaves).map(Entry::OfList))
        }
    }
}

/// One occurrence of a field. `at` includes the field's own levels.
fn present(stored: &Type, at: Levels, leaves: &mut usize) -> anyhow::Result<Node> {
    let (first, definition) = (*leaves, at.definition);
    if stored.is_primitive() {
        *leaves += 1;
        return Ok(Node { definition, leaves: first..*leaves, shape: Shape::Value });
    }
    let info = stored.get_basic_info();
    let (logical, converted) = (info.logical_type_ref(), info.converted_type());
    let is_list = logical == Some(&LogicalType::List) || converted == ConvertedType::LIST;
    let is_map = logical == Some(&LogicalType::Map)
        || matches!(converted, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
    if let [inner] = stored.get_fields()
        && (is_list || is_map)
        && is_repeated(inner)
    {
        // Older writers repeat the element itself, and the format says how to tell.
        let is_element =
            inner.name() == "array" || inner.name() == format!("{}_tuple", stored.name());
        let children = if inner.is_group() { inner.get_fields() } else { &[] };
        return repeated(at, leaves, |at, leaves| match children {
            [key, value] if is_map => {
                Ok(Entry::OfMap(node(key, at, leaves)?, node(value, at, leaves)?))
            }
            [element] if !is_element && !is_repeated(element) => {
                node(element, at, leaves).map(Entry::OfList)
            }
            _ => present(inner, at, leaves).map(Entry::OfList),
        });
    }
    let mut members = Vec::new();
    for member in stored.get_fields() {
        members.push((key(member.name(), members.is_empty()), node(member, at, leaves)?));
    }
    ensure!(!members.is_empty(), "it has a struct without fields, which Parquet does not allow");
    Ok(Node { definition, leaves: first..*leaves, shape: Shape::Struct(members) })
}

fn repeated(
    at: Levels,
    leaves: &mut usize,
    entry: impl FnOnce(Levels, &mut usize) -> anyhow::Result<Entry>,
) -> anyhow::Result<Node> {
    let (first, repetition) = (*leaves, at.repetition + 1);
    let entry = Box::new(entry(Levels { repetition, definition: at.definition + 1 }, leaves)?);
    let shape = Shape::Repeated { repetition, entry };
    Ok(Node { definition: at.definition, leaves: first..*leaves, shape })
}

fn is_repeated(stored: &Type) -> bool {
    stored.get_basic_info().repetition() == Repetition::REPEATED
}

/// The type that an Arrow writer has recorded for each column, or none at all.
fn arrow_types(footer: &Footer) -> Vec<ArrowType> {
    fn collect(kind: &ArrowType, leaves: &mut Vec<ArrowType>) {
        use ArrowType::*;
        match kind {
            Struct(members) => {
                members.iter().for_each(|member| collect(member.data_type(), leaves))
            }
            List(inner)
            | LargeList(inner)
            | ListView(inner)
            | LargeListView(inner)
            | FixedSizeList(inner, _)
            | Map(inner, _) => collect(inner.data_type(), leaves),
            Dictionary(_, values) => collect(values, leaves),
            leaf => leaves.push(leaf.clone()),
        }
    }
    let Some(encoded) = footer.arrow_schema.clone() else { return Vec::new() };
    let pairs = vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encoded)];
    let mut leaves = Vec::new();
    if let Ok(schema) = parquet_to_arrow_schema(&footer.schema, Some(&pairs)) {
        schema.fields().iter().for_each(|field| collect(field.data_type(), &mut leaves));
    }
    if leaves.len() == footer.schema.num_columns() { leaves } else { Vec::new() }
}
