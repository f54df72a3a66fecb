//! `tailsift files`: the stored positions, and undoing one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::{Args, Subcommand};
use indicatif::HumanCount;
use serde::Serialize;

use crate::cli::input::{PipelineSelector, SourceSelector};
use crate::cli::{CommandResult, Exit, terminal};
use crate::config::{Config, ConfigError, RequiredSettings, address_of};
use crate::kafka::Producer;
use crate::monitor::FileRow;
use crate::pipeline::Pipeline;
use crate::progress::{Owner, Position, ProgressRecord, Scope};
use crate::source::Selection;

/// The subcommands of `files`.
#[derive(Subcommand)]
pub enum FilesCommand {
    /// List each file with its state, position, size and counts
    List(List),
    /// Send a file again from its start; this also works while the daemon runs
    Rewind(Rewind),
}

/// The options of `files list`.
#[derive(Args)]
pub struct List {
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: SourceSelector,
}

/// The options of `files rewind`.
#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Rewind {
    /// The pipeline's source, which must contain PATH
    source: Option<PathBuf>,
    /// The file's path or URL, as `files list` shows it
    path: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selector: PipelineSelector,
}

#[derive(Serialize)]
struct ListedFile<'a> {
    pipeline: &'a str,
    /// Nothing for a shared source.
    node: Option<&'a str>,
    #[serde(flatten)]
    file: FileRow,
    /// The file was deleted, or another has its path now.
    gone: bool,
}

impl FilesCommand {
    pub fn run(self) -> CommandResult {
        match self {
            Self::List(list) => list.run(),
            Self::Rewind(rewind) => rewind.run(),
        }
    }
}

impl List {
    fn run(self) -> CommandResult {
        let config = self.selector.load(RequiredSettings::Kafka)?;
        let states = config.pipelines.iter().map(|pipeline| pipeline.stored(|_| true));
        let states = states.collect::<Result<Vec<_>, _>>()?;
        let mut positions: Vec<_> = states.iter().flat_map(|state| state.positions()).collect();
        positions.sort_by_key(|(scope, position)| (*scope, position.path.clone(), position.since));
        let has_several_owners =
            positions.first().map(|(scope, _)| scope) != positions.last().map(|(scope, _)| scope);
        let files = positions.iter().map(|(scope, position)| ListedFile::new(scope, position));
        if self.json {
            terminal::print_json(files)?;
        } else {
            let headings = [
                "pipeline",
                "node",
                "path",
                "state",
                "offset",
                "size",
                "published",
                "dead letters",
                "dropped",
                "error",
            ];
            let first = if has_several_owners { 0 } else { 2 };
            let rows = files.map(|file| file.cells().split_off(first));
            terminal::print_table(&headings[first..], rows)?;
        }
        Ok(Exit::Done)
    }
}

impl<'a> ListedFile<'a> {
    fn new(Scope { pipeline, owner }: &'a Scope, position: &Position) -> Self {
        let node = if let Owner::Node(node) = owner { Some(&**node) } else { None };
        let gone = !position.is_current();
        Self { pipeline, node, file: position.into(), gone }
    }

    fn cells(self) -> Vec<String> {
        let FileRow { path, state, offset, size, published, dead_lettered, dropped, error, .. } =
            self.file;
        let state = if self.gone { format!("{state}, gone") } else { state.to_string() };
        let numbers = [offset, size, published, dead_lettered, dropped]
            .map(|number| HumanCount(number).to_string());
        let names =
            [self.pipeline.into(), self.node.unwrap_or("shared").into(), path.to_string(), state];
        names.into_iter().chain(numbers).chain([error.unwrap_or_default()]).collect()
    }
}

impl Rewind {
    fn run(self) -> CommandResult {
        let path = address_of(&self.path)?;
        if let Some(source) = &self.source {
            check_source_holds(&address_of(source)?, &path)?;
        }
        let config =
            Config::load(&self.selector.request(self.source.as_deref())?, RequiredSettings::Kafka)?;
        let mut rewound = Vec::new();
        for pipeline in &config.pipelines {
            rewound.extend(rewind(pipeline, &path)?.then_some(&pipeline.name));
        }
        ensure!(
            !rewound.is_empty(),
            "{path} has no position on the node {}; `tailsift files list` shows the files that \
             have one",
            config.node
        );
        if self.json {
            terminal::print_json([serde_json::json!({ "path": path, "pipelines": rewound })])?;
        } else {
            terminal::print_line(format_args!("{path} will be sent again"))?;
        }
        Ok(Exit::Done)
    }
}

/// Two files look like a source and a file, and the first must not be ignored silently.
fn check_source_holds(source: &str, path: &str) -> Result<(), ConfigError> {
    let glob = Selection::split_glob(source, |path| Path::new(path).exists());
    let root = glob.map_or(source, |(root, _)| root);
    if Path::new(path).starts_with(root) {
        return Ok(());
    }
    Err(ConfigError(format!(
        "{source} is not a source that holds {path}, so nothing was rewound; `files rewind` takes \
         one file, so run it once for each, without the source"
    )))
}

/// Cancels the position, and then fences its lane, so that a running owner reloads and sees that.
fn rewind(pipeline: &Pipeline, path: &str) -> anyhow::Result<bool> {
    let state = crate::pipeline::stored_here(pipeline)?;
    let is_wanted = |position: &Position| *position.path == *path && !position.superseded;
    let found = Vec::from_iter(state.positions().filter(|(_, position)| is_wanted(position)));
    let ids = found.iter().map(|(_, position)| position.id);
    let records = Vec::from_iter(ids.map(|id| ProgressRecord::rewound(&pipeline.name, id)));
    if !records.is_empty() {
        pipeline.progress_log().append(&records)?;
    }
    let lane_of = |(scope, position): &(&Scope, Position)| {
        pipeline.transactional_id(&scope.owner, position.id.lane(state.lanes()), state.lanes())
    };
    for id in found.iter().map(lane_of).collect::<BTreeSet<_>>() {
        Producer::fence(&pipeline.kafka, &id)?;
    }
    Ok(!found.is_empty())
}
