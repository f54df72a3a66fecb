//! `tailsift dlq replay`.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use indicatif::{HumanCount, ProgressDrawTarget, ProgressStyle};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::selector::ResolveOptions;
use super::stats::print_groups;
use crate::cli::daemon::signals::{SignalRequest, Signals};
use crate::cli::terminal::{self, PROGRESS};
use crate::cli::{CommandResult, Exit};
use crate::dlq::{Corrections, Replay, ReplayReport};
use crate::text::count;

#[derive(Args)]
pub struct Arguments {
    /// Replay the corrected records in this file, an edited `dlq list --json`; - is stdin
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Also replay dead letters that overwrite a later record or tombstone of their key
    #[arg(long)]
    superseded: bool,
    #[command(flatten)]
    options: ResolveOptions,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let ResolveOptions { dry_run, json, letters } = self.options;
        let (pipelines, filter) = letters.load()?;
        let mut replay = Replay {
            filter,
            corrections: self.from.as_deref().map(read_corrections).transpose()?,
            includes_superseded: self.superseded,
            is_dry: dry_run,
            stop: stop_on_signal()?,
            progress: |letters| PROGRESS.inc(letters),
        };
        PROGRESS.set_style(ProgressStyle::with_template("{spinner} {human_pos} dead letters")?);
        PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
        let mut report = ReplayReport::default();
        let outcome = pipelines.iter().try_for_each(|pipeline| replay.run(pipeline, &mut report));
        PROGRESS.finish_and_clear();
        outcome
            .with_context(|| format!("stopped after {}", count(report.replayed, "dead letter")))?;

        let mut unmatched = replay.corrections.iter().flat_map(Corrections::unmatched);
        let example = unmatched.next();
        let unmatched = example.iter().count() + unmatched.count();
        if let Some(id) = example {
            let corrections = count(unmatched as u64, "correction");
            tracing::warn!("no dead letter has the id and length of {corrections}, such as {id}");
        }
        if json {
            terminal::print_json([json!({
                "replayed": report.replayed,
                "from_replaced_files": report.from_replaced_files,
                "superseded": report.superseded,
                "skipped": report.skipped,
                "remaining": report.remaining.total(),
                "already_settled": report.already_resolved,
                "unmatched": unmatched,
                "dry_run": dry_run,
                "groups": report.remaining.rows(),
            })])?;
        } else {
            print_report(&report, dry_run, pipelines.len() > 1)?;
        }
        Ok(Exit::Done)
    }
}

fn read_corrections(path: &Path) -> anyhow::Result<Corrections> {
    let read = || match path.to_str() {
        Some("-") => Corrections::read(io::stdin().lock()),
        _ => Corrections::read(BufReader::new(File::open(path)?)),
    };
    read().with_context(|| format!("cannot read the corrections in {}", path.display()))
}

/// A second signal ends the process at once, which is just as safe.
fn stop_on_signal() -> io::Result<CancellationToken> {
    let mut signals = Signals::catch()?;
    let stop = CancellationToken::new();
    let own = stop.clone();
    thread::spawn(move || {
        let mut wait = || while signals.wait(Duration::MAX) != Some(SignalRequest::Stop) {};
        wait();
        own.cancel();
        wait();
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
    });
    Ok(stop)
}

fn print_report(report: &ReplayReport, is_dry: bool, names_pipelines: bool) -> io::Result<()> {
    let verb = if is_dry { "would replay" } else { "replayed" };
    let mut line = format!("{verb} {}", count(report.replayed, "dead letter"));
    let others = [
        (report.from_replaced_files, "of them from a file that has since been replaced"),
        (
            report.superseded,
            "left open, and may be superseded by another record of their key (see --superseded)",
        ),
        (report.skipped, "filtered, or skipped as not a record"),
        (report.already_resolved, "already resolved"),
        (report.remaining.total(), "still open"),
    ];
    for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
        line += &format!("; {} {what}", HumanCount(count));
    }
    terminal::print_line(line)?;
    if report.remaining.total() > 0 {
        print_groups(&report.remaining, names_pipelines)?;
    }
    Ok(())
}
