//! `tailsift files rewind` and `tailsift files accept`.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use clap::Args;
use serde::Serialize;

use super::selector::FileSelector;
use crate::catalog::{FileFilter, PathArgument, Resend, ResendKind};
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::ConfigError;

#[derive(Args)]
pub struct Arguments {
    /// Only name the files; change nothing
    #[arg(long)]
    dry_run: bool,
    /// If some of the files cannot be sent, send the others all the same
    #[arg(long)]
    keep_going: bool,
    /// Send files although the records of later files may have newer values for their keys
    #[arg(long)]
    superseded: bool,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: FileSelector,
}

#[derive(Default, Serialize)]
struct SentFile<'a> {
    path: &'a str,
    pipelines: Vec<&'a str>,
    fetched_from: Option<&'a str>,
    dry_run: bool,
}

impl Arguments {
    pub fn run(self, kind: ResendKind) -> CommandResult {
        let Self { dry_run, keep_going, superseded, json, files } = self;
        ensure!(!files.selects_all(), ConfigError("name a PATH or give a filter".into()));
        let (config, filter) = files.load(false)?;
        let plans = config.pipelines.iter().map(|pipeline| Resend::plan(pipeline, &filter, kind));
        let mut plans = plans.collect::<Result<Vec<_>, _>>()?;
        check_all_matched(&plans, &filter, kind, &config.node)?;
        if !superseded {
            plans.iter_mut().try_for_each(Resend::refuse_superseded)?;
        }

        for (path, reason) in plans.iter().flat_map(|plan| &plan.skipped) {
            tracing::warn!("skipped a failed or rejected {path}: {reason}");
        }

        // A command that stops half way could not be repeated without sending some files twice.
        let has_refusals = |plans: &[Resend]| plans.iter().any(|plan| !plan.refused.is_empty());
        if has_refusals(&plans) && !keep_going {
            report_refusals(&plans);
            let has_others = plans.iter().any(|plan| !plan.chosen.is_empty());
            let remedy = if has_others { "; --keep-going sends the other files" } else { "" };
            bail!("nothing was changed{remedy}");
        }
        if !dry_run {
            plans.iter_mut().try_for_each(Resend::carry_out)?;
        }
        report_refusals(&plans);
        let sent = sent_files(&plans, dry_run);
        if json {
            terminal::print_json(sent)?;
        } else {
            sent.iter().try_for_each(|file| terminal::print_line(file.describe(kind)))?;
        }
        let accepts_nothing =
            kind == ResendKind::Accept && plans.iter().all(|plan| plan.chosen.is_empty());
        Ok(if has_refusals(&plans) || accepts_nothing { Exit::Failed } else { Exit::Done })
    }
}

/// A mistyped path must not pass unnoticed among others that match.
fn check_all_matched(
    plans: &[Resend],
    filter: &FileFilter,
    kind: ResendKind,
    node: &str,
) -> anyhow::Result<()> {
    let chosen = plans.iter().flat_map(|plan| &plan.chosen).map(|chosen| &chosen.file.row.path);
    let paths = chosen.chain(plans.iter().flat_map(|plan| &plan.refused).map(|(path, _)| path));
    let paths = paths.chain(plans.iter().flat_map(|plan| &plan.skipped).map(|(path, _)| path));
    let is_unmatched = |argument: &&PathArgument| !paths.clone().any(|path| argument.matches(path));
    let subject = match filter.paths.iter().find(is_unmatched) {
        Some(argument) => &argument.written,
        None if paths.clone().next().is_none() => "the filter",
        None => return Ok(()),
    };
    let noun = if kind == ResendKind::Accept { "rejected file" } else { "file" };
    bail!(
        "{subject} matches no {noun} of the node {node}, so nothing was changed; `tailsift files \
         list` shows the files"
    )
}

fn report_refusals(plans: &[Resend]) {
    for (path, reason) in plans.iter().flat_map(|plan| &plan.refused) {
        tracing::error!("cannot send {path}: {reason:#}");
    }
}

/// Several pipelines can read one file, and several files can have had one path.
fn sent_files<'a>(plans: &'a [Resend], dry_run: bool) -> Vec<SentFile<'a>> {
    let mut files = BTreeMap::new();
    for plan in plans {
        let mut numbers = BTreeMap::new();
        for chosen in &plan.chosen {
            let path = &*chosen.file.row.path;
            let number = *numbers.entry(path).and_modify(|number| *number += 1).or_insert(0);
            let file = files.entry((path, number)).or_insert(SentFile {
                path,
                dry_run,
                ..Default::default()
            });
            file.pipelines.push(&plan.pipeline.name);
            file.fetched_from = chosen.moved.as_ref().map(|moved| &*moved.entry.path);
        }
    }
    files.into_values().collect()
}

impl SentFile<'_> {
    fn describe(&self, kind: ResendKind) -> String {
        let verb = if self.dry_run { "would" } else { "will" };
        let outcome = if kind == ResendKind::Accept { "published" } else { "sent again" };
        let origin = self.fetched_from.map(|from| format!(", from {from}")).unwrap_or_default();
        format!("{} {verb} be {outcome}{origin}", self.path)
    }
}
