//! `tailsift validate`: what is wrong with some files, counted by fault and column.

mod findings;
mod report;
mod unchecked;

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use indicatif::HumanCount;

use self::findings::Findings;
use self::unchecked::{Layouts, UncheckedColumns};
use crate::cli::input::Inputs;
use crate::cli::terminal::{self, decisions};
use crate::cli::{CommandResult, Exit};
use crate::reader::{ErrorPolicy, ReadError};
use crate::text::{count, unless_zero};

#[derive(Args)]
pub struct Arguments {
    /// Also write a self-contained HTML report with charts and sample rows
    #[arg(long, value_name = "FILE.html", value_parser = html_path)]
    report: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: Inputs,
}

/// `--report *.csv` must not write over the first file.
fn html_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_html =
        [".html", ".htm"].iter().any(|suffix| text.to_ascii_lowercase().ends_with(suffix));
    is_html.then(|| text.into()).ok_or("the name must end in .html")
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        // Whatever the pipeline would do with a fault, here it is counted.
        let (reading, inputs) = self.inputs.load_with(|conversion| {
            (conversion.on_error, conversion.on_violation) =
                (ErrorPolicy::DeadLetter, ErrorPolicy::DeadLetter);
        })?;
        let (mut findings, mut is_incomplete) = (Findings::default(), false);
        let (mut layouts, decoder) = (Layouts::default(), reading.pipeline.conversion.decoder());
        for input in &inputs {
            findings.begin(input.path());
            let mut rejection = None;
            let read = reading.open(input).and_then(|file| {
                rejection = reading.rejection(&file)?;
                // The files after a rejected one learn nothing from it.
                let trial = rejection.is_some().then(|| reading.context.trial());
                file.read(trial.as_ref().unwrap_or(&reading.context), |reader| {
                    while let Some(batch) = reader.next_batch()? {
                        findings.add(&batch, &reading.context.conversion.topics, decoder.as_ref());
                        if let Some(layout) = reader.layout() {
                            layouts.add(layout);
                        }
                    }
                    Ok(())
                })
            });
            is_incomplete |= matches!(read, Err(ReadError::Io(_) | ReadError::Changed));
            findings.end(rejection, read.err().map(|error| error.to_string()));
        }
        findings.faults.sort();
        findings.decisions = reading.context.guesses.decisions();
        findings.unchecked = UncheckedColumns::find(&reading.context, &layouts);
        if let Some(path) = &self.report {
            std::fs::write(path, report::render(&findings)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        if self.json { terminal::print_json([&findings]) } else { print(&findings) }?;
        let is_clean = findings.totals.dead_lettered == 0 && findings.failed_files == 0;
        Ok(match is_clean {
            _ if is_incomplete => Exit::Failed,
            true => Exit::Done,
            false => Exit::FaultsFound,
        })
    }
}

fn print(findings: &Findings) -> io::Result<()> {
    if !findings.faults.is_empty() {
        let rows = findings.faults.iter().map(|group| {
            let first = &group.samples[0];
            vec![
                group.count.to_string(),
                group.kind.to_string(),
                group.column.as_deref().unwrap_or_default().into(),
                format!("{}:{}", findings.short_path(&first.path), first.line),
                first.message.clone(),
            ]
        });
        terminal::print_table(&["count", "fault", "column", "first at", "message"], rows)?;
        terminal::print_line("")?;
    }
    decisions::print(&findings.decisions)?;
    if let Some(unchecked) = &findings.unchecked {
        terminal::print_line(&unchecked.message)?;
    }
    for file in &findings.by_file {
        if let Some(failure) = &file.failure {
            let verdict = if file.rejected { "rejected: " } else { "" };
            terminal::print_line(format_args!("{}: {verdict}{failure}", file.path))?;
        }
    }
    terminal::print_routed(&findings.routed)?;
    let totals = &findings.totals;
    terminal::print_line(format_args!(
        "{} in {}: {} good, {} with faults{}; {} skipped, {}",
        count(totals.read, "record"),
        count(findings.files, "file"),
        HumanCount(totals.published),
        HumanCount(totals.dead_lettered),
        unless_zero(totals.filtered, "filtered"),
        count(totals.skipped, "row"),
        count(findings.failed_files, "failed file"),
    ))
}
