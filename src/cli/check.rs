//! `tailsift check`: whether the daemon would run, and if not, why.

use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use super::selector::SourceSelector;
use super::terminal;
use super::{Exit, Outcome};
use crate::config::Needs;
use crate::pipeline::checkup::{self, Verdict};
use crate::text::count;

#[derive(Args)]
pub struct Arguments {
    /// Stop after the configuration
    #[arg(long)]
    offline: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: SourceSelector,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    /// Nothing for what concerns them all.
    pipeline: Option<Arc<str>>,
    check: String,
    ok: bool,
    message: String,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let config = self.selector.load(Needs::KafkaAndSource)?;
        let mut checks = Vec::new();
        let mut add = |pipeline: Option<&Arc<str>>, check: String, verdict: Verdict| {
            let (pipeline, ok) = (pipeline.cloned(), verdict.is_ok());
            let message = verdict.unwrap_or_else(|error| format!("{error:#}"));
            let line = checks.push_mut(Line { pipeline, check, ok, message });
            // Each is shown at once, since the next can take a while. A closed pipe shows below.
            let _ = if self.json { Ok(()) } else { line.print() };
        };
        add(None, "configuration".into(), Ok(count(config.pipelines.len() as u64, "pipeline")));
        if !self.offline {
            let (verdict, cluster) = checkup::brokers(&config.pipelines[0]);
            add(None, "brokers".into(), verdict);
            for pipeline in &config.pipelines {
                let report = &mut |check, verdict| add(Some(&pipeline.name), check, verdict);
                checkup::pipeline(pipeline, cluster.as_ref(), report);
            }
        }
        let problems = checks.iter().filter(|line| !line.ok).count() as u64;
        if self.json {
            terminal::print_json([Report { ok: problems == 0, checks }])?;
        } else {
            terminal::print_line(format_args!("{} found", count(problems, "problem")))?;
        }
        Ok(if problems == 0 { Exit::Done } else { Exit::Failed })
    }
}

impl Line {
    fn print(&self) -> std::io::Result<()> {
        let Self { pipeline, check, ok, message } = self;
        let mark = if *ok { "ok  " } else { "FAIL" };
        let pipeline = pipeline.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
        terminal::print_line(format_args!("{mark}  {pipeline}{check}: {message}"))
    }
}
