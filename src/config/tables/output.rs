//! A pipeline's `output` table.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::deserializer::{Deferred, Unread, deserialize};
use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::source::RequiredSettings;
use crate::config::values::{Choice, Text};
use crate::output::{Credentials, EXTRA, Output, OutputType, RESCUED, Registry, RegistryTls};
use crate::record::MetadataField;
use crate::schema::{ExtraColumns, Schema, Type};

/// How records are written to Kafka.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutputTable {
    /// `json`, `raw`, `avro` or `connect_json`. `raw` sends the record's own bytes. `avro` and
    /// `connect_json` need declared `columns`. Default: `json`.
    r#type: Choice<OutputType>,
    /// Metadata fields to add to each record, as in `{ source_file = "path" }`. The values are
    /// `path`, `file_name`, `line`, `offset`, `id`, `node` and `ingested_at`.
    fields: BTreeMap<String, Choice<MetadataField>>,
    /// `true` sends all of that metadata as Kafka headers. A table such as `{ shop = "shop_id" }`
    /// names [the headers to send](shaping.md#headers), each from a column or from metadata.
    /// Default: `false`.
    #[serde(rename = "headers")]
    #[schemars(with = "serde_json::Value", extend("type" = ["boolean", "object", "string"]))]
    _headers: Option<Unread>,
    schema_registry: Deferred<RegistryTable>,
}

/// The schema registry, for Avro.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RegistryTable {
    /// The URL of a schema registry with Confluent's API. Required for Avro.
    url: Option<String>,
    /// The user name for basic authentication.
    username: Option<Text>,
    /// The password for basic authentication.
    password: String,
    /// A bearer token.
    token: Option<Text>,
    /// A PEM file with the certificates to trust. Default: the system's certificates.
    ca_file: Option<Text>,
    /// A PEM file with a client certificate.
    certificate_file: Option<Text>,
    /// A PEM file with the key of the client certificate.
    key_file: Option<Text>,
}

impl OutputTable {
    pub fn resolve(
        self,
        pipeline: &Place,
        key: Vec<Text>,
        schema: &Schema,
        required: RequiredSettings,
    ) -> Result<Output> {
        let (at, kind) = (pipeline.key("output"), self.r#type.0);
        let message = "raw records cannot take fields; output.headers sends the same metadata";
        at.allow("fields", kind != OutputType::Raw, message)?;
        pipeline.allow(
            "extra_columns",
            kind != OutputType::Raw || schema.extra_columns != ExtraColumns::Drop,
            "output.type = \"raw\" publishes each record whole, with the columns that this would \
             drop; choose another output.type, or remove this setting",
        )?;
        if kind.is_typed() {
            check_columns(schema).map_err(|reason| pipeline.key("columns").error(reason))?;
        }
        let field = |(name, at): (&str, Place)| {
            if schema.columns.iter().any(|column| *column.name == *name) {
                return Err(at.error("a column already has this name; choose another"));
            }
            check_name(name).map_err(|reason| at.error(reason))?;
            Ok((name.into(), self.fields[name].0))
        };
        // A command that publishes nothing runs without the registry, and without its secrets.
        let registers = kind == OutputType::Avro && required != RequiredSettings::Nothing;
        let registry = |at: Place| self.schema_registry.read(&at)?.resolve(&at);
        let headers = at.key("headers");
        Ok(Output {
            kind,
            fields: at.key("fields").entries().map(field).collect::<Result<_>>()?,
            headers: headers.value.is_some_and(|value| !value.is_table()) && deserialize(&headers)?,
            key: key.into_iter().map(|column| column.0).collect(),
            registry: registers.then(|| registry(at.key("schema_registry"))).transpose()?,
            ..Output::default()
        })
    }
}

/// Checks that a schema can be made from the columns.
fn check_columns(schema: &Schema) -> Result<(), String> {
    let published =
        Vec::from_iter(schema.columns.iter().filter_map(|column| column.as_published()));
    if published.is_empty() {
        return Err("this output.type needs declared columns; `tailsift infer` writes them".into());
    }
    published.iter().try_for_each(|column| match column.kind {
        Some(Type::Decimal) if column.precision.is_none() => {
            Err(format!("{} needs a precision and a scale for this output.type", column.name))
        }
        _ => check_name(&column.name),
    })
}

fn check_name(name: &str) -> Result<(), String> {
    match name {
        EXTRA | RESCUED => Err(format!("the name {name} is reserved; choose another")),
        _ => Ok(()),
    }
}

impl RegistryTable {
    fn resolve(self, at: &Place) -> Result<Registry> {
        let needs = |key, other| at.allow(key, at.has(other), format!("this needs {other}"));
        needs("password", "username")?;
        needs("certificate_file", "key_file")?;
        needs("key_file", "certificate_file")?;
        at.allow("token", self.username.is_none(), "set either token or username, not both")?;

        let url = self.url.ok_or_else(|| at.key("url").error("this is required for Avro"))?;
        let password = self.password;
        let basic = self.username.map(|Text(username)| Credentials::Basic { username, password });
        let bearer = self.token.map(|Text(token)| Credentials::Bearer(token));
        let file = |key, path: Option<Text>| {
            path.map(|path| at.key(key).file_path(&path.0).map(Into::into)).transpose()
        };
        let certificate = file("certificate_file", self.certificate_file)?;
        let tls = RegistryTls {
            ca_file: file("ca_file", self.ca_file)?,
            identity: certificate.zip(file("key_file", self.key_file)?),
        };
        Registry::new(&url, basic.or(bearer), tls).map_err(|reason| at.key("url").error(reason))
    }
}
