//! The arguments that choose the files of a `files` command.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use strum::VariantArray;

use crate::catalog::{FileFilter, ListedState, PathArgument};
use crate::cli::input::{PipelineSelector, parse_time};
use crate::config::{Config, ConfigError, RequiredSettings, address_of};
use crate::pipeline::Pipeline;
use crate::source::{Directory, Selection, rotation};

/// The paths and the options that filter files.
#[derive(Args)]
pub struct FileSelector {
    /// A file or a folder: its path, the end of its path, or a glob. The first may be the source
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only files that arrived at or after this time: an age such as 2h, a date, or a timestamp
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Filters")]
    since: Option<Timestamp>,
    /// Only files that arrived before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = "Filters")]
    until: Option<Timestamp>,
    /// Only files in these states, separated by commas
    #[arg(long, value_parser = state_parser(), value_delimiter = ',', help_heading = "Filters")]
    state: Vec<ListedState>,
    #[command(flatten)]
    selector: PipelineSelector,
}

impl FileSelector {
    pub fn selects_all(&self) -> bool {
        self.paths.is_empty() && self.since.or(self.until).is_none() && self.state.is_empty()
    }

    /// A first path that holds all the others is the source, and chooses no files itself. With
    /// `guesses_source`, a lone path also stands in for a source that is not configured.
    pub fn load(self, guesses_source: bool) -> anyhow::Result<(Config, FileFilter)> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            let reason = "--until must be later than --since; a date means the start of that day, \
                          so for one day give --until the next day";
            return Err(ConfigError(reason.into()).into());
        }
        let mut paths =
            self.paths.iter().map(|path| argument(path)).collect::<Result<Vec<_>, _>>()?;
        let (source, is_named) = match &*paths {
            [first, others @ ..] if !others.is_empty() => {
                let is_source = others.iter().all(|other| holds(first, &other.address));
                (is_source.then(|| paths.remove(0)), is_source)
            }
            // A bare name or glob says nothing about the working directory.
            [only] if guesses_source => {
                let is_place = only.written.contains('/') || Path::new(&only.written).is_dir();
                (is_place.then(|| only.clone()), false)
            }
            _ => (None, false),
        };

        let load = |source: Option<&Path>| {
            Config::load(&self.selector.request(source)?, RequiredSettings::Kafka)
        };
        let mut config = load(None);
        if let Some(source) = source {
            let has_source = |pipeline: &Pipeline| match &*pipeline.location.address {
                "" => false,
                address => !is_named || Path::new(&*source.address).starts_with(root(address)),
            };
            if !config.as_ref().is_ok_and(|config| config.pipelines.iter().any(has_source)) {
                config = load(Some(&self.paths[0]));
            }
        }
        let config = config?;
        paths.iter().for_each(|path| explain_moved_path(&config, path));
        Ok((config, FileFilter { paths, states: self.state, since: self.since, until: self.until }))
    }
}

/// A file is known by the path that it had in the source.
fn explain_moved_path(config: &Config, path: &PathArgument) {
    let folders = config.pipelines.iter().flat_map(|pipeline| pipeline.location.target_folders());
    let mut inside =
        folders.filter_map(|folder| Path::new(&*path.address).strip_prefix(folder).ok());
    if let Some(relative) = inside.next() {
        let relative =
            if relative.as_os_str().is_empty() { Path::new("--state moved") } else { relative };
        tracing::warn!(
            "{} is in move_to or rejected_to, but files go by their paths in the source; try {}",
            path.written,
            relative.display()
        );
    }
}

fn argument(path: &Path) -> anyhow::Result<PathArgument> {
    let written = Directory::path_text(path);
    PathArgument::new(written.clone(), address_of(path)?)
        .map_err(|error| ConfigError(format!("{written}: {error}")).into())
}

/// Whether a source with this address reads `path`, under that name or before it was rotated.
fn holds(source: &PathArgument, path: &str) -> bool {
    let earlier = rotation::ancestry(path).unwrap_or_default();
    let root = root(&source.address);
    // Two files are two paths, even if one was rotated from the other.
    let is_glob = root != &*source.address;
    Path::new(path).starts_with(root)
        && (!is_glob || earlier.paths().chain([path]).any(|path| source.matches(path)))
}

/// What comes before the first name with a wildcard.
fn root(address: &str) -> &str {
    let glob = Selection::split_glob(address, |path| Path::new(path).exists());
    glob.map_or(address, |(root, _)| root)
}

fn state_parser() -> impl TypedValueParser<Value = ListedState> {
    let names = ListedState::VARIANTS.iter().map(<&str>::from);
    PossibleValuesParser::new(names).try_map(|name| name.parse::<ListedState>())
}
