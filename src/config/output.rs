//! A pipeline's `output` table and its `key`.

use super::section::{Section, Setting};
use super::{RequiredSettings, Result};
use crate::output::{Credentials, EXTRA, Output, OutputType, RESCUED, Registry, RegistryTls};
use crate::schema::{ExtraColumns, Schema, Type};

pub const KEYS: &[&str] = &["type", "fields", "headers", "schema_registry"];
pub const REGISTRY_KEYS: &[&str] =
    &["url", "username", "password", "token", "ca_file", "certificate_file", "key_file"];

pub fn read(pipeline: &Section, schema: &Schema, needs: RequiredSettings) -> Result<Output> {
    let table = pipeline.section("output", KEYS)?;
    let kind: OutputType = table.read_or_default("type", Setting::choice)?;
    table.allow(
        "fields",
        kind != OutputType::Raw,
        "raw records cannot take fields; output.headers has the same facts",
    )?;
    pipeline.allow(
        "extra_columns",
        kind != OutputType::Raw || schema.extra_columns != ExtraColumns::Drop,
        "output.type = \"raw\" publishes each record whole, with the columns that this would drop; \
         choose another output.type, or remove this setting",
    )?;
    if kind.is_typed() {
        check_columns(schema).map_err(|reason| pipeline.error("columns", reason))?;
    }
    let field = |(name, fact): (&str, Setting)| {
        if schema.columns.iter().any(|column| *column.name == *name) {
            return Err(fact.error("a column has this name already"));
        }
        check_name(name).map_err(|reason| fact.error(reason))?;
        Ok((name.into(), fact.choice()?))
    };
    let fields = table.read_or_default("fields", Setting::entries)?;
    let registry = table.section("schema_registry", REGISTRY_KEYS)?;
    // A command that publishes nothing runs without the registry, and without its secrets.
    let registers = kind == OutputType::Avro && needs != RequiredSettings::Nothing;
    Ok(Output {
        kind,
        fields: fields.into_iter().map(field).collect::<Result<_>>()?,
        headers: table.read_or_default("headers", Setting::flag)?,
        key: pipeline.read_or_default("key", |key| key.list(Setting::name))?,
        registry: registers.then(|| read_registry(&registry)).transpose()?,
        ..Output::default()
    })
}

/// What a schema needs of the columns.
fn check_columns(schema: &Schema) -> std::result::Result<(), String> {
    if schema.columns.is_empty() {
        return Err("this output.type needs declared columns; `tailsift infer` writes them".into());
    }
    schema.columns.iter().try_for_each(|column| match column.kind {
        Some(Type::Decimal) if column.precision.is_none() => {
            Err(format!("{} needs a precision and a scale for this output.type", column.name))
        }
        _ => check_name(&column.name),
    })
}

fn check_name(name: &str) -> std::result::Result<(), String> {
    match name {
        EXTRA | RESCUED => Err(format!("the name {name} is reserved; choose another")),
        _ => Ok(()),
    }
}

fn read_registry(table: &Section) -> Result<Registry> {
    let needs = |key, other| table.allow(key, table.has(other), format_args!("this needs {other}"));
    needs("password", "username")?;
    needs("certificate_file", "key_file")?;
    needs("key_file", "certificate_file")?;
    table.allow("token", !table.has("username"), "give either this or a username")?;

    let url = table.read("url", Setting::text)?;
    let url = url.ok_or_else(|| table.error("url", "this is required for Avro"))?;
    let password = table.read_or_default("password", Setting::text)?;
    let basic = table.read("username", Setting::name)?;
    let basic = basic.map(|username| Credentials::Basic { username, password });
    let bearer = table.read("token", Setting::name)?.map(Credentials::Bearer);
    let file = |key| table.read(key, |file| file.path().map(Into::into));
    let tls = RegistryTls {
        ca_file: file("ca_file")?,
        identity: file("certificate_file")?.zip(file("key_file")?),
    };
    Registry::new(&url, basic.or(bearer), tls).map_err(|reason| table.error("url", reason))
}
