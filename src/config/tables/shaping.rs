//! The settings that name columns: conditions, templates, `timestamp` and `output.headers`.

use std::sync::Arc;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::StrDeserializer;

use super::condition::{ConditionTable, resolve_condition};
use super::pipeline::Topic;
use super::template::resolve_template;
use crate::config::deserializer::{ValueError, deserialize};
use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::{Choice, Text};
use crate::reader::{ConversionSettings, HeaderSource, InputIndex, NamedColumn, Route, Shaping};
use crate::schema::{Column, Protection, Type};

/// Each topic has its own open batches.
const MAX_ROUTES: usize = 1000;

/// One route.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteTable {
    /// The [condition](shaping.md#conditions) under which a record takes this route. Required.
    #[serde(rename = "when")]
    _when: ConditionTable,
    /// The topic for those records. Required.
    pub topic: Topic,
}

/// The columns that the settings have named so far.
pub struct Inputs<'a> {
    pub conversion: &'a ConversionSettings,
    named: Vec<NamedColumn>,
    bare_metadata: Vec<String>,
}

impl<'a> Inputs<'a> {
    pub fn declared(&self, name: &str) -> Option<&'a Column> {
        let schema = &self.conversion.schema;
        schema.position(name).map(|index| &*schema.columns[index])
    }

    pub fn add(&mut self, name: &str, setting: &'static str) -> InputIndex {
        let name = self.declared(name).map_or(name, |column| &column.name);
        InputIndex(self.named.iter().position(|input| input.name == name).unwrap_or_else(|| {
            self.named.push(NamedColumn { name: name.into(), setting });
            self.named.len() - 1
        }))
    }
}

/// `at` is the pipeline's table. `conversion` has all of its other settings.
pub fn resolve_shaping(
    at: &Place,
    routes: &[RouteTable],
    timestamp: Option<&Text>,
    conversion: &ConversionSettings,
) -> Result<Shaping> {
    let mut inputs = Inputs { conversion, named: Vec::new(), bare_metadata: Vec::new() };
    let mut templates = Vec::new();
    for (index, column) in conversion.schema.columns.iter().enumerate() {
        if let Some(template) = &column.value {
            let at = at.key("columns").item(index).key("value");
            templates.push((index, resolve_template(template, &at, index, &mut inputs)?));
        }
    }
    let mut condition =
        |key| at.has(key).then(|| resolve_condition(&at.key(key), key, &mut inputs)).transpose();
    let (skip_when, tombstone_when) = (condition("skip_when")?, condition("tombstone_when")?);
    let message = "a tombstone deletes a key, so this needs key";
    at.allow("tombstone_when", !conversion.output.key.is_empty(), message)?;

    at.allow(
        "routes",
        routes.len() <= MAX_ROUTES,
        format!("there can be at most {MAX_ROUTES} routes"),
    )?;
    let route = |(route, at): (&RouteTable, Place)| {
        let topic = conversion.topics.iter().position(|topic| topic.name == route.topic.0);
        let when = resolve_condition(&at.key("when"), "routes", &mut inputs)?;
        Ok(Route { when, topic: topic.expect("the topic of each route is listed") as u16 })
    };
    let routes = routes.iter().zip(at.key("routes").items()).map(route).collect::<Result<_>>()?;

    if let Some(column) = timestamp.and_then(|name| inputs.declared(&name.0)) {
        check_timestamp(column).map_err(|reason| at.key("timestamp").error(reason))?;
    }
    let timestamp = timestamp.map(|name| inputs.add(&name.0, "timestamp"));
    let header = |(name, at): (String, Place)| Ok((name, resolve_header(&at, &mut inputs)?));
    let headers = at
        .key("output")
        .key("headers")
        .dotted_entries()
        .into_iter()
        .map(header)
        .collect::<Result<_>>()?;
    Ok(Shaping {
        inputs: inputs.named,
        templates,
        skip_when,
        tombstone_when,
        routes,
        timestamp,
        headers,
        bare_metadata: inputs.bare_metadata,
    })
}

/// Each topic of `routes` once, apart from `topic`.
pub fn routed_topics(routes: &[RouteTable], topic: &Arc<str>) -> Vec<Arc<str>> {
    let names = routes.iter().map(|route| &route.topic.0);
    names.filter(|name| *name != topic).unique().cloned().collect()
}

fn check_timestamp(column: &Column) -> Result<(), &'static str> {
    match column.kind {
        _ if column.protect.is_some() => {
            Err("this column is protected, and a message's time is not")
        }
        Some(Type::Timestamp) if column.lacks_zone() => Err(
            "this column's values have no time zone; set its time_zone to the one they were written in",
        ),
        None | Some(Type::Date | Type::Timestamp) => Ok(()),
        Some(_) => Err(
            "this column must be a date or a timestamp; for seconds since 1970, make it a timestamp with format = \"%s\"",
        ),
    }
}

/// A name means a declared column, or else metadata, or else another column. `@` means metadata.
fn resolve_header(at: &Place, inputs: &mut Inputs) -> Result<HeaderSource> {
    let Text(name) = deserialize(at)?;
    let column = inputs.declared(&name);
    if column.is_some_and(|column| column.protect == Some(Protection::Drop)) {
        return Err(at.error("this column has protect = \"drop\", so no header may show it"));
    }
    let metadata = |name: &str| Choice::deserialize(StrDeserializer::<ValueError>::new(name));
    match (column, metadata(name.strip_prefix('@').unwrap_or(&name))) {
        (None, Ok(Choice(field))) => {
            inputs.bare_metadata.extend(Some(name).filter(|name| !name.starts_with('@')));
            Ok(HeaderSource::Metadata(field))
        }
        _ => Ok(HeaderSource::Column(inputs.add(&name, "output.headers"))),
    }
}
