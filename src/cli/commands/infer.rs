//! `tailsift infer`: how files are written, and what their columns hold.

use std::io;
use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use crate::cli::input::Inputs;
use crate::cli::terminal::{self, decisions};
use crate::cli::{CommandResult, Exit};
use crate::format::{Layout, Shape};
use crate::output::TimeUnit;
use crate::reader::{ColumnStats, Decision};
use crate::schema::temporal::{Zone, split_zone};
use crate::schema::{Column, Decimal, Type, ValueSummary};
use crate::text::{count, head, quote};

const SHOWN_CHARACTERS: usize = 26;

#[derive(Args)]
pub struct Arguments {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Serialize)]
struct InferReport<'a> {
    files: Vec<InferredFile>,
    records: u64,
    /// Records that could not be split into fields.
    unreadable: u64,
    decisions: Vec<Decision>,
    columns: Vec<InferredColumn<'a>>,
    /// The `columns` setting, in TOML.
    configuration: String,
}

#[derive(Serialize)]
struct InferredFile {
    path: Arc<str>,
    /// Nothing if the file is empty or failed.
    format: Option<Arc<Layout>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
}

#[derive(Serialize)]
struct InferredColumn<'a> {
    name: Arc<str>,
    #[serde(rename = "type")]
    kind: Type,
    format: Option<String>,
    precision: Option<usize>,
    scale: Option<usize>,
    nulls: u64,
    misfits: u64,
    min: Option<&'a str>,
    max: Option<&'a str>,
    longest: usize,
    examples: &'a [String],
    #[serde(skip)]
    declaration: String,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let (reading, inputs) = self.inputs.load_with(|conversion| {
            conversion.schema.infer = Some(true);
            conversion.forget_messages();
        })?;
        let mut stats = ColumnStats::default();
        let mut files = Vec::new();
        for input in &inputs {
            let read = reading.open(input).and_then(|file| {
                file.read(&reading.context, |reader| reader.column_stats(&mut stats))
            });
            let (format, failure) = match read {
                Ok(format) => (format, None),
                Err(error) => {
                    tracing::error!("{}: {error}", input.path());
                    (None, Some(error.to_string()))
                }
            };
            files.push(InferredFile { path: input.path(), format, failure });
        }
        let report = InferReport::new(files, &stats, reading.context.guesses.decisions());
        if self.json { terminal::print_json([&report]) } else { report.print() }?;
        let has_failed = report.files.iter().any(|file| file.failure.is_some());
        Ok(if has_failed { Exit::Failed } else { Exit::Done })
    }
}

impl<'a> InferReport<'a> {
    fn new(files: Vec<InferredFile>, stats: &'a ColumnStats, decisions: Vec<Decision>) -> Self {
        let inferred = |(column, summary): &'a (Arc<Column>, ValueSummary)| {
            InferredColumn::new(column, summary, stats.records)
        };
        let columns: Vec<_> = stats.columns.entries.iter().map(inferred).collect();
        let entries: String =
            columns.iter().map(|column| format!("  {},\n", column.declaration)).collect();
        let configuration = format!("columns = [\n{entries}]");
        let ColumnStats { records, unreadable, .. } = *stats;
        Self { files, records, unreadable, decisions, columns, configuration }
    }

    fn print(&self) -> io::Result<()> {
        for InferredFile { path, format, failure } in &self.files {
            let absent = if failure.is_some() { "failed" } else { "empty" };
            let description = format.as_deref().map_or(absent.into(), describe);
            terminal::print_line(format_args!("{path}: {description}"))?;
        }
        let records = count(self.records, "record");
        terminal::print_line(match self.unreadable {
            0 => records,
            more => format!(
                "{records}, and {more} that cannot be split into fields; `tailsift validate` \
                 shows why"
            ),
        })?;
        if self.columns.is_empty() && self.decisions.is_empty() {
            return Ok(());
        }
        terminal::print_line("")?;
        decisions::print(&self.decisions)?;
        if self.columns.is_empty() {
            return Ok(());
        }
        let headings = [
            "column",
            "type",
            "format",
            "precision",
            "scale",
            "nulls",
            "misfits",
            "min",
            "max",
            "longest",
            "examples",
        ];
        terminal::print_table(&headings, self.columns.iter().map(InferredColumn::row))?;
        terminal::print_line("")?;
        self.configuration.lines().try_for_each(terminal::print_line)
    }
}

impl<'a> InferredColumn<'a> {
    fn new(column: &Column, summary: &'a ValueSummary, records: u64) -> Self {
        let scale = summary.digits.map(|(_, fraction)| fraction);
        let kind = match column.kind.unwrap_or(Type::String) {
            // Once it is declared, an integer no longer takes the fractions that came after the
            // sample.
            Type::Integer if scale > Some(0) => Type::Number,
            kind => kind,
        };
        // Avro and Connect would take it for a column of instants, and refuse every value.
        let limits = summary.range.iter().flat_map(|(least, greatest)| [least, greatest]);
        let lacks_zone = kind == Type::Timestamp
            && limits.chain(&summary.examples).all(|value| split_zone(value).1.is_empty());
        let zone = match &column.zone {
            Zone::Unstated if lacks_zone && summary.values > 0 => Zone::None,
            stated => stated.clone(),
        };
        // Avro would otherwise refuse those values.
        let microseconds =
            summary.is_finer_than_milliseconds.then_some(TimeUnit::Microseconds as u32);
        let precision = column.precision.or(microseconds);
        let is_shown = column.protect.is_none();
        let range = summary.range.as_ref().filter(|_| is_shown);
        Self {
            name: column.name.clone(),
            kind,
            format: column.shown_format(),
            precision: summary.digits.map(|(whole, fraction)| (whole + fraction).max(1)),
            scale,
            nulls: records - summary.values - summary.misfits,
            misfits: summary.misfits,
            min: range.map(|(least, _)| least.as_str()),
            max: range.map(|(_, greatest)| greatest.as_str()),
            longest: summary.longest,
            examples: if is_shown { &summary.examples } else { &[] },
            declaration: Column { kind: Some(kind), zone, precision, ..column.clone() }
                .declaration(),
        }
    }

    fn row(&self) -> Vec<String> {
        let number =
            |number: Option<usize>| number.map(|number| number.to_string()).unwrap_or_default();
        let examples: Vec<_> = self.examples.iter().map(|example| shorten(example)).collect();
        vec![
            self.name.to_string(),
            self.kind.to_string(),
            self.format.clone().unwrap_or_default(),
            number(self.precision),
            number(self.scale),
            self.nulls.to_string(),
            self.misfits.to_string(),
            shorten(self.min.unwrap_or_default()),
            shorten(self.max.unwrap_or_default()),
            self.longest.to_string(),
            examples.join(", "),
        ]
    }
}

fn shorten(text: &str) -> String {
    head(text, text.chars().take(SHOWN_CHARACTERS).map(char::len_utf8).sum())
}

fn describe(layout: &Layout) -> String {
    let mut parts = vec![layout.shape.to_string(), layout.encoding.name().into()];
    parts.extend(layout.container.map(|container| format!("{container} log")));
    if let Shape::Csv(table) = &layout.shape {
        parts.push(format!("delimiter {}", quote(&table.dialect.delimiter)));
        parts.push(match (table.dialect.quote, table.dialect.escape) {
            (None, None) => "no quotes".into(),
            (None, Some(escape)) => format!("no quotes, escapes with {escape}"),
            (Some(quote), None) => format!("quote {quote} (doubled)"),
            (Some(quote), Some(escape)) => format!("quote {quote} (escaped with {escape})"),
        });
        let header = match table.header {
            _ if table.has_directives => "names from #Fields: lines",
            Some(_) => "a header",
            None => "no header",
        };
        parts.push(header.into());
    }
    if let Shape::Excel(table) = &layout.shape {
        parts.push(if table.header.is_some() { "a header" } else { "no header" }.into());
    }
    parts.extend((layout.notation.decimal == Decimal::Comma).then(|| "decimal comma".into()));
    parts.join(", ")
}
