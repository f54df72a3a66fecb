//! `tailsift schema forget`: has the types of some columns inferred again.

use anyhow::bail;
use clap::Args;
use serde_json::json;

use crate::catalog::forget_types;
use crate::cli::input::PipelineSelector;
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::RequiredSettings;
use crate::pipeline::Pipeline;
use crate::schema::{Inferred, match_names};
use crate::text::{quote, suggest};

#[derive(Args)]
pub struct Arguments {
    /// The column's name, as `tailsift schema` shows it
    #[arg(value_name = "COLUMN", required = true)]
    columns: Vec<String>,
    /// Print one JSON object for each column
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: PipelineSelector,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let config = self.selector.load(RequiredSettings::Kafka)?;
        let pipeline = config.only_pipeline()?;
        let stored = pipeline.stored(|_| false)?.type_records.types();
        let columns = self.columns.iter().map(|name| find(pipeline, &stored, name));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        forget_types(pipeline, &Vec::from_iter(columns.iter().map(|column| column.name.clone())))?;
        for Inferred { name, kind, .. } in columns {
            if self.json {
                terminal::print_json([json!({ "name": name, "type": kind })])?;
            } else {
                terminal::print_line(format_args!(
                    "{name} was {kind}, and will be inferred again"
                ))?;
            }
        }
        Ok(Exit::Done)
    }
}

fn find<'a>(
    pipeline: &Pipeline,
    stored: &'a [Inferred],
    name: &str,
) -> anyhow::Result<&'a Inferred> {
    let names = Vec::from_iter(stored.iter().map(|column| &*column.name));
    if let [Some(index)] = *match_names([name], &names) {
        return Ok(&stored[index]);
    }
    let is_declared = pipeline.conversion.schema.columns.iter().any(|column| *column.name == *name);
    let remedy = match names.is_empty() {
        _ if is_declared => "it is declared, so change its type in `columns`".into(),
        true => "no column has one".into(),
        false => suggest(name, &names),
    };
    bail!("{} has no inferred type, so nothing was forgotten; {remedy}", quote(name))
}
