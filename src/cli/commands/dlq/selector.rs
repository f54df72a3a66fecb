//! The options that choose the dead letters of a `dlq` command.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use strum::VariantArray;

use crate::cli::input::{SourceSelector, parse_time};
use crate::config::RequiredSettings;
use crate::dlq::{DeadLetterQueue, LetterFilter};
use crate::pipeline::Pipeline;
use crate::record::FaultKind;
use crate::source::PathPattern;

/// The options of the commands that resolve letters.
#[derive(Args)]
pub struct ResolveOptions {
    /// Only count the dead letters; change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub letters: LetterSelector,
}

/// The options that filter dead letters.
#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct LetterSelector {
    /// Only this kind of fault. --kind, --column, --path and --id can be repeated
    #[arg(long, value_parser = kind_parser())]
    kind: Vec<FaultKind>,
    /// Only faults in this column
    #[arg(long, value_name = "NAME")]
    column: Vec<String>,
    /// Only this file or folder: its path, the end of its path, or a glob
    #[arg(long)]
    path: Vec<PathPattern>,
    /// Only the dead letter with this id
    #[arg(long)]
    id: Vec<String>,
    /// Only dead letters since this time: an age such as 2h, a date, or a timestamp
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    #[command(flatten)]
    selector: SourceSelector,
}

impl LetterSelector {
    pub fn load(self) -> anyhow::Result<(Vec<Pipeline>, LetterFilter)> {
        let Self { kind: kinds, column: columns, path: paths, id: ids, since, selector } = self;
        let pipelines = selector.load(RequiredSettings::Kafka)?.pipelines;
        let paths = prefer_names(&pipelines, paths)?;
        Ok((pipelines, LetterFilter { ids, kinds, columns, paths, since }))
    }
}

/// A pattern that names the file of an open letter does not also count as a glob.
fn prefer_names(
    pipelines: &[Pipeline],
    mut paths: Vec<PathPattern>,
) -> anyhow::Result<Vec<PathPattern>> {
    let globs = paths.iter().filter(|path| path.is_glob());
    let filter =
        LetterFilter { paths: globs.map(PathPattern::as_written).collect(), ..Default::default() };
    for pipeline in pipelines.iter().filter(|_| !filter.paths.is_empty()) {
        DeadLetterQueue::load(pipeline)?.for_each_open(&filter, |letter| {
            for path in paths.iter_mut().filter(|path| path.is_glob() && path.names(&letter.path)) {
                *path = path.as_written();
            }
            anyhow::Ok(())
        })?;
    }
    Ok(paths)
}

fn kind_parser() -> impl TypedValueParser<Value = FaultKind> {
    let names = FaultKind::VARIANTS.iter().map(<&str>::from);
    PossibleValuesParser::new(names).try_map(|name| name.parse::<FaultKind>())
}
