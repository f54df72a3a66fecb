//! `tailsift files list`.

use clap::Args;
use indicatif::HumanCount;
use itertools::Itertools;
use jiff::Timestamp;

use super::selector::FileSelector;
use crate::catalog::{ListedFile, list_files};
use crate::cli::{CommandResult, Exit, terminal};
use crate::monitor::FileRow;

const HEADINGS: [&str; 13] = [
    "pipeline",
    "node",
    "path",
    "state",
    "offset",
    "size",
    "published",
    "dead letters",
    "dropped",
    "filtered",
    "arrived",
    "loaded",
    "note",
];

#[derive(Args)]
pub struct Arguments {
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    files: FileSelector,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let (config, filter) = self.files.load(true)?;
        let mut files = Vec::new();
        for pipeline in config.pipelines.iter().sorted_by_key(|pipeline| &pipeline.name) {
            files.extend(list_files(pipeline, &filter)?);
        }
        if self.json {
            terminal::print_json(files.iter().map(ListedFile::to_json))?;
        } else {
            let has_one_owner = files.iter().map(|file| (&file.pipeline, &file.node)).all_equal();
            let first = if has_one_owner { 2 } else { 0 };
            let rows = files.into_iter().map(|file| cells(file).split_off(first));
            terminal::print_table(&HEADINGS[first..], rows)?;
        }
        Ok(Exit::Done)
    }
}

fn cells(file: ListedFile) -> Vec<String> {
    let state = match (file.state(), file.removed) {
        (state, Some(removed)) => format!("{state}, {removed}"),
        (state, None) if file.gone => format!("{state}, gone"),
        (state, None) => state.to_string(),
    };
    let ListedFile { pipeline, node, row, moved_to, .. } = file;
    let FileRow { path, offset, size, published, dead_lettered, dropped, filtered, .. } = row;
    let node = node.as_deref().unwrap_or("shared");
    let names = [pipeline.to_string(), node.into(), path.to_string(), state];
    let numbers = [offset, size, published, dead_lettered, dropped, filtered]
        .map(|number| HumanCount(number).to_string());
    let in_seconds = |time: Timestamp| format!("{time:.0}");
    let times = [row.arrived, row.loaded].map(|time| time.map(in_seconds).unwrap_or_default());
    let place = moved_to.map(|folder| format!("in {folder}"));
    let note = [row.error, place, row.waits_for.map(String::from)].into_iter().flatten().join("; ");
    names.into_iter().chain(numbers).chain(times).chain([note]).collect()
}
