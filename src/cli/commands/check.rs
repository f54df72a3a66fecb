//! `tailsift check`: whether the daemon would run, and if not, why.

use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use crate::cli::input::SourceSelector;
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::RequiredSettings;
use crate::pipeline::preflight::{self, CheckResult, Report as _};
use crate::text::count;

#[derive(Args)]
pub struct Arguments {
    /// Check only the configuration; do not contact Kafka or the sources
    #[arg(long)]
    offline: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: SourceSelector,
}

#[derive(Serialize)]
struct CheckLine {
    /// Nothing for what concerns them all.
    pipeline: Option<Arc<str>>,
    check: String,
    ok: bool,
    /// It does not keep the daemon from running, so `ok` is true.
    warning: bool,
    message: String,
}

/// The lines so far, and the pipeline that the next one is about.
struct CheckLines {
    all: Vec<CheckLine>,
    pipeline: Option<Arc<str>>,
    /// Each is shown at once, since the next can take a while.
    prints: bool,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let config = self.selector.load(RequiredSettings::KafkaAndSource)?;
        let mut lines = CheckLines { all: Vec::new(), pipeline: None, prints: !self.json };
        lines.add("configuration".into(), Ok(count(config.pipelines.len() as u64, "pipeline")));
        let mut cluster = None;
        if !self.offline {
            let (verdict, connection) = preflight::brokers(&config.pipelines[0]);
            lines.add("brokers".into(), verdict);
            cluster = connection;
        }
        for pipeline in &config.pipelines {
            lines.pipeline = Some(pipeline.name.clone());
            if let Some(warning) = pipeline.order_warning() {
                lines.warn("order".into(), warning.into());
            }
            if !self.offline {
                preflight::pipeline(pipeline, cluster.as_ref(), &mut lines);
            }
        }
        let checks = lines.all;
        let problems = checks.iter().filter(|line| !line.ok).count() as u64;
        if self.json {
            terminal::print_json([serde_json::json!({ "ok": problems == 0, "checks": checks })])?;
        } else {
            terminal::print_line(format_args!("{} found", count(problems, "problem")))?;
        }
        Ok(if problems == 0 { Exit::Done } else { Exit::Failed })
    }
}

impl CheckLines {
    fn push(&mut self, check: String, ok: bool, warning: bool, message: String) {
        if self.prints {
            let label = match (ok, warning) {
                (false, _) => "FAIL",
                (true, true) => "warn",
                (true, false) => "ok  ",
            };
            let name = self.pipeline.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
            // A closed pipe shows when the summary is printed.
            let _ = terminal::print_line(format_args!("{label}  {name}{check}: {message}"));
        }
        self.all.push(CheckLine { pipeline: self.pipeline.clone(), check, ok, warning, message });
    }
}

impl preflight::Report for CheckLines {
    fn add(&mut self, check: String, verdict: CheckResult) {
        let ok = verdict.is_ok();
        let message = verdict.unwrap_or_else(|error| format!("{error:#}"));
        self.push(check, ok, false, message);
    }

    fn warn(&mut self, check: String, message: String) {
        self.push(check, true, true, message);
    }
}
