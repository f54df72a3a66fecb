//! A pipeline's `output` table and its `key`.

use super::Result;
use super::section::{Section, Setting};
use crate::output::{Output, OutputType};
use crate::schema::Schema;

pub const KEYS: &[&str] = &["type", "fields", "headers"];

pub fn read(pipeline: &Section, schema: &Schema) -> Result<Output> {
    let table = pipeline.section("output", KEYS)?;
    let kind = table.read_or_default("type", Setting::choice)?;
    table.allow(
        "fields",
        kind != OutputType::Raw,
        "raw records cannot take fields; output.headers has the same facts",
    )?;
    let field = |(name, fact): (&str, Setting)| match schema
        .columns
        .iter()
        .any(|column| *column.name == *name)
    {
        true => Err(fact.error("a column has this name already")),
        false => Ok((name.into(), fact.choice()?)),
    };
    Ok(Output {
        kind,
        fields: table
            .read_or_default("fields", Setting::entries)?
            .into_iter()
            .map(field)
            .collect::<Result<_>>()?,
        headers: table.read_or_default("headers", Setting::flag)?,
        key: pipeline.read_or_default("key", |key| key.list(Setting::name))?,
        ..Output::default()
    })
}
