//! `tailsift schema`: a pipeline's columns, as a list, an Avro schema or a table definition.

use std::io::{self, Write};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde::Serialize;

use super::schema_forget;
use crate::cli::input::SourceSelector;
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::RequiredSettings;
use crate::output::{OutputType, TimeUnits, Warehouse, avro};
use crate::pipeline::Pipeline;
use crate::reader::ConversionSettings;
use crate::schema::{Column, ExtraColumns, Inferred, Type, match_names};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<SchemaCommand>,
    /// Print an Avro schema or a CREATE TABLE statement instead of the list
    #[arg(long = "as", value_name = "KIND")]
    export: Option<Export>,
    /// Do not read the inferred columns from Kafka, or the units of times from the registry
    #[arg(long)]
    offline: bool,
    /// Print one JSON object for each column
    #[arg(long, conflicts_with = "export")]
    json: bool,
    #[command(flatten)]
    selector: SourceSelector,
}

#[derive(Subcommand)]
enum SchemaCommand {
    /// Have the types of these columns inferred again; this works while the daemon runs
    Forget(schema_forget::Arguments),
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "lower")]
enum Export {
    Avro,
    Snowflake,
    BigQuery,
}

#[derive(Serialize)]
struct ListedColumn<'a> {
    name: &'a str,
    /// Nothing for a column that takes any value as it is.
    #[serde(rename = "type")]
    kind: Option<Type>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scale: Option<u32>,
    required: bool,
    origin: &'static str,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        if let Some(SchemaCommand::Forget(forget)) = self.command {
            return forget.run();
        }
        let config = self.selector.load(RequiredSettings::Nothing)?;
        let pipeline = config.only_pipeline()?;
        let is_all_declared = self.export.is_some() && pipeline.conversion.output.kind.is_typed();
        let stored = if self.offline || is_all_declared || !config.names_brokers {
            Vec::new()
        } else {
            let state =
                self.selector.load(RequiredSettings::Kafka)?.only_pipeline()?.stored(|_| false);
            state
                .context("cannot read the stored columns; --offline leaves them out")?
                .type_records
                .types()
        };
        let others = undeclared(&pipeline.conversion, &stored);
        match self.export {
            Some(export) => {
                let mut pipeline = pipeline.clone();
                if matches!(export, Export::Avro) && !self.offline && config.names_brokers {
                    pipeline.conversion.output.registered_time_units =
                        self.time_units(&pipeline)?;
                }
                export.print(&pipeline, &others)?;
            }
            None => {
                let declared = pipeline.conversion.schema.columns.iter();
                let declared = Vec::from_iter(declared.filter_map(|column| {
                    let origin = match column.protect {
                        Some(_) => "protected",
                        None if column.value.is_some() => "computed",
                        None => "declared",
                    };
                    Some((column.as_published()?, origin))
                }));
                let declared =
                    declared.iter().map(|(column, origin)| ListedColumn::new(column, origin));
                let origin = |column: &Column| if column.inferred { "inferred" } else { "path" };
                let others = others.iter().map(|column| ListedColumn::new(column, origin(column)));
                let all = declared.chain(others);
                if self.json {
                    terminal::print_json(all)?;
                } else {
                    let headings = ["name", "type", "format", "required", "origin"];
                    terminal::print_table(&headings, all.map(ListedColumn::cells))?;
                }
            }
        }
        Ok(Exit::Done)
    }

    /// An administrator who registers the printed schema must not change a field's unit.
    fn time_units(&self, pipeline: &Pipeline) -> anyhow::Result<TimeUnits> {
        let is_avro = pipeline.conversion.output.kind == OutputType::Avro;
        if !is_avro || pipeline.conversion.table(&[]).without_time_unit().is_empty() {
            return Ok(TimeUnits::new());
        }
        let look_up = || {
            let config = self.selector.load(RequiredSettings::Kafka)?;
            anyhow::Ok(config.only_pipeline()?.registered_time_units()?)
        };
        look_up()
            .context("cannot read the units of registered times; --offline assumes milliseconds")
    }
}

/// The published columns that `columns` lacks: the inferred ones, and those of `path_pattern`.
fn undeclared(conversion: &ConversionSettings, stored: &[Inferred]) -> Vec<Column> {
    let are_kept = conversion.schema.extra_columns == ExtraColumns::Keep;
    let inferred = stored.iter().filter(|_| are_kept).map(Inferred::column);
    let groups =
        conversion.path_pattern.iter().flat_map(|pattern| pattern.capture_names().flatten());
    let from_path = groups.map(|name| Column::named(name, Some(Type::String)));
    let all: Vec<Column> = inferred.chain(from_path).collect();
    let declared = Vec::from_iter(conversion.schema.file_columns().flat_map(Column::names_in_file));
    let matches = match_names(all.iter().map(|column| &*column.name), &declared);
    let matched = all.into_iter().zip(matches);
    matched.filter_map(|(column, found)| found.is_none().then_some(column)).collect()
}

impl Export {
    fn print(self, pipeline: &Pipeline, others: &[Column]) -> anyhow::Result<()> {
        let (table, topic) = (pipeline.conversion.table(others), &pipeline.topics.data);
        ensure!(
            !table.columns.is_empty(),
            "no column is declared or stored yet; `tailsift infer FILE` prints a columns block"
        );
        let output = pipeline.conversion.output.kind;
        let text = match self {
            Self::Avro => format!("{:#}", avro::schema(&table, topic)),
            Self::Snowflake => Warehouse::Snowflake.create_table(&table, topic, output),
            Self::BigQuery => Warehouse::BigQuery.create_table(&table, topic, output),
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

impl<'a> ListedColumn<'a> {
    fn new(column: &'a Column, origin: &'static str) -> Self {
        Self {
            name: &column.name,
            kind: column.kind,
            format: column.shown_format(),
            precision: column.precision,
            scale: column.scale,
            required: column.rules.required,
            origin,
        }
    }

    fn cells(self) -> Vec<String> {
        let kind = match (self.kind, self.precision.zip(self.scale)) {
            (Some(kind), Some((precision, scale))) => format!("{kind}({precision}, {scale})"),
            (Some(kind), None) => kind.to_string(),
            (None, _) => "any".into(),
        };
        let format = self.format.unwrap_or_default();
        let required = if self.required { "yes" } else { "" };
        vec![self.name.into(), kind, format, required.into(), self.origin.into()]
    }
}
