//! `tailsift reset`: forgets a pipeline's positions and types.

use std::io::{self, IsTerminal};

use anyhow::ensure;
use bytesize::ByteSize;
use clap::Args;
use itertools::Itertools;
use serde_json::json;

use crate::catalog::Reset;
use crate::cli::input::SourceSelector;
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::{ConfigError, RequiredSettings};
use crate::pipeline::Pipeline;
use crate::text::count;

#[derive(Args)]
pub struct Arguments {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Only say what would be sent again; change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: SourceSelector,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let config = self.selector.load(RequiredSettings::Kafka)?;
        let pipeline = config.only_pipeline()?;
        let mut reset = Reset::plan(pipeline)?;
        if !self.json {
            consequences(pipeline, &reset).into_iter().try_for_each(terminal::print_line)?;
        }
        if !self.yes && !self.dry_run {
            self.ask()?;
            // A daemon may have read on while the question was open.
            reset = Reset::plan(pipeline)?;
        }
        if !self.dry_run {
            reset.carry_out()?;
        }
        if self.json {
            terminal::print_json([json!({
                "pipeline": pipeline.name,
                "files": reset.files,
                "bytes": reset.bytes,
                "published": reset.records_published,
                "files_not_sent": reset.files_not_sent,
                "types": reset.types,
                "dry_run": self.dry_run,
            })])?;
        } else if !self.dry_run {
            terminal::print_line(format_args!("{} was reset", pipeline.name))?;
        }
        Ok(Exit::Done)
    }

    fn ask(&self) -> anyhow::Result<()> {
        let can_ask = io::stdin().is_terminal() && !self.json;
        ensure!(can_ask, ConfigError("nothing was changed; to reset, add --yes".into()));
        eprint!("Reset the pipeline? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
        Ok(())
    }
}

fn consequences(pipeline: &Pipeline, reset: &Reset) -> Vec<String> {
    let mut lines = vec![
        format!("a reset of {}, on all of its nodes:", pipeline.name),
        format!("- sends {} ({}) again", count(reset.files, "file"), ByteSize(reset.bytes)),
        format!(
            "- repeats {} on the topic {}",
            count(reset.records_published, "record"),
            pipeline.topics.for_records().join(" or ")
        ),
        format!("- forgets {} and the detected formats", count(reset.types, "inferred type")),
    ];
    if reset.files_not_sent > 0 {
        let files = count(reset.files_not_sent, "file");
        lines.push(format!(
            "- forgets {files} without sending: gone, rotated or older than ignore_older"
        ));
    }
    if pipeline.location.removes_files() {
        lines.push("- fetches no moved file back; `tailsift files rewind` does that".into());
    }
    lines
}
