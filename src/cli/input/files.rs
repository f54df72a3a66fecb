//! The files of the commands that read without publishing.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use clap::Args;

use super::PipelineSelector;
use super::stored::{self, Stored};
use crate::config::{Config, ConfigError, RequiredSettings, address_of};
use crate::pipeline::Pipeline;
use crate::progress::ProgressState;
use crate::reader::{
    ConversionSettings, Guesses, InferredTypes, ReadError, ReadRequest, Reader, ReaderContext,
    Snapshot, ThreadPool,
};
use crate::record::{FileId, Origin, ReadAt};
use crate::source::{Directory, Entry, Source, SourceSettings, Spool};
use crate::tracker::check_file;

/// The options that name the files to read.
#[derive(Args)]
pub struct Inputs {
    /// Files, directories, globs or URLs; - is stdin [default: the pipeline's source]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Do not read the pipeline's stored types from Kafka; infer them from these files
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    selector: PipelineSelector,
}

/// A reader with a pipeline's settings. What it learns from files is not stored.
pub struct InputReader {
    pub pipeline: Pipeline,
    pub context: ReaderContext,
}

/// One file that a command reads.
pub enum InputFile {
    Stored(Arc<dyn Source>, Entry),
    /// A pipe or a device, or stdin under the name `-`.
    Stream(PathBuf),
}

/// An input that can be read more than once, even if it is a pipe.
pub struct OpenInput {
    snapshot: Snapshot,
    request: ReadRequest,
}

impl Inputs {
    pub fn load(&self) -> anyhow::Result<(InputReader, Vec<InputFile>)> {
        self.load_with(|_| {})
    }

    /// For a command that needs some settings its own way.
    pub fn load_with(
        &self,
        adjust: impl Fn(&mut ConversionSettings),
    ) -> anyhow::Result<(InputReader, Vec<InputFile>)> {
        let mut config = self.selector.load(RequiredSettings::Nothing)?;
        config.pipelines.iter_mut().for_each(|pipeline| adjust(&mut pipeline.conversion));
        let pipeline = config.only_pipeline()?;
        let location = &pipeline.location;
        let mut inputs = Vec::new();
        for file in &self.files {
            let is_special = file.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
            if is_special || file.as_os_str() == "-" {
                inputs.push(InputFile::Stream(file.clone()));
            } else {
                let address = address_of(file)?;
                inputs.extend(find(&SourceSettings {
                    address,
                    exclude: location.exclude.clone(),
                    follow_links: location.follow_links,
                    store: location.store.clone(),
                    ..SourceSettings::default()
                })?);
            }
        }
        if self.files.is_empty() && location.address.is_empty() {
            return Err(ConfigError("name a FILE to read, or - for stdin".into()).into());
        } else if self.files.is_empty() {
            inputs = find(location)?;
        }
        let asks_kafka = config.names_brokers && !self.offline;
        let stored =
            if asks_kafka { stored::read_or_warn(&self.selector) } else { Stored::default() };
        let conversion = pipeline.conversion_for(&stored.topics);
        Ok((InputReader::new(&config, pipeline, conversion, &stored.state), inputs))
    }
}

fn find(location: &SourceSettings) -> anyhow::Result<Vec<InputFile>> {
    let source =
        crate::source::open(location).map_err(|error| ConfigError(format!("{error:#}")))?;
    let address = &location.address;
    // A file that is named outright is found without listing its neighbours.
    let mut entries = Vec::from_iter(source.stat(address).unwrap_or_default());
    if entries.is_empty() {
        entries = source.wanted_files(usize::MAX)?;
    }
    if let Some(warning) = source.listing_warning() {
        tracing::warn!("{warning}");
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    ensure!(!entries.is_empty(), "there is no file to read at {address}");
    Ok(entries.into_iter().map(|entry| InputFile::Stored(source.clone(), entry)).collect())
}

impl InputFile {
    pub fn path(&self) -> Arc<str> {
        match self {
            Self::Stored(_, entry) => entry.path.clone(),
            Self::Stream(path) => Directory::path_text(path).into(),
        }
    }

    fn open(&self) -> io::Result<(Arc<dyn ReadAt>, u64)> {
        Ok(match self {
            Self::Stored(source, entry) => (source.open(entry)?, entry.meta.size),
            Self::Stream(path) if path == Path::new("-") => {
                (Arc::new(Spool::new(io::stdin())?), u64::MAX)
            }
            Self::Stream(path) => (Arc::new(Spool::new(File::open(path)?)?), u64::MAX),
        })
    }
}

impl InputReader {
    pub fn new(
        config: &Config,
        pipeline: &Pipeline,
        conversion: ConversionSettings,
        state: &ProgressState,
    ) -> Self {
        let types = InferredTypes::new(&state.type_records.types(), None);
        let guesses = Arc::new(Guesses::new(state.memory()));
        let parsers = Arc::new(ThreadPool::new("parse", config.threads));
        let context = ReaderContext::new(Arc::new(conversion), types, guesses, parsers);
        Self { pipeline: pipeline.clone(), context }
    }

    pub fn origin(&self, path: Arc<str>) -> Origin {
        Origin {
            pipeline: self.pipeline.name.clone(),
            node: self.pipeline.node.clone(),
            file: FileId::new(fastrand::u64(..), &path),
            path,
        }
    }

    pub fn open(&self, input: &InputFile) -> Result<OpenInput, ReadError> {
        let (file, size) = input.open()?;
        let snapshot = Snapshot::new(file, size, &input.path(), &self.context.conversion.unpacking);
        Ok(OpenInput { snapshot, request: ReadRequest::whole(self.origin(input.path())) })
    }

    /// The reason why `accept` rejects the file. Only the daemon can tell a duplicate.
    pub fn rejection(&self, input: &OpenInput) -> Result<Option<String>, ReadError> {
        let Some(acceptance) = &self.pipeline.accept else { return Ok(None) };
        let findings = check_file(&self.context, &input.snapshot, input.request.clone(), |_| {})?;
        Ok(findings.objection(acceptance))
    }
}

impl OpenInput {
    /// Gives `consume` a reader at the start of the file.
    pub fn read<T>(
        &self,
        context: &ReaderContext,
        consume: impl FnOnce(&mut Reader) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        consume(&mut Reader::open(context, &self.snapshot, self.request.clone())?)
    }
}
