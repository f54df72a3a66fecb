//! The options that choose a command's pipeline.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::config::{Config, ConfigError, ConfigSource, Override, RequiredSettings};
use crate::source::Directory;

/// The options that name a configuration, and override it.
#[derive(Args, Clone)]
#[command(next_help_heading = "Pipeline")]
pub struct PipelineSelector {
    /// The configuration file
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use only this pipeline of the configuration file
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Kafka's bootstrap servers, separated by commas
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// The data topic. Without a configuration file, it also names the pipeline
    #[arg(long)]
    topic: Option<String>,
    /// Override a setting, such as format.delimiter=';'. A value that is not TOML is text
    // It is parsed later, because clap would repeat a malformed one, secret and all.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

/// A `PipelineSelector` for commands whose only positional argument is the source.
#[derive(Args, Clone)]
pub struct SourceSelector {
    /// A file, a directory, a glob, or an s3://, gs://, az:// or sftp:// URL
    pub source: Option<PathBuf>,
    #[command(flatten)]
    pub selector: PipelineSelector,
}

impl PipelineSelector {
    pub fn request(&self, source: Option<&Path>) -> Result<ConfigSource, ConfigError> {
        let source = source.map(Directory::path_text);
        let flags = [("source", &source), ("kafka.brokers", &self.brokers), ("topic", &self.topic)];
        let flags = flags
            .into_iter()
            .filter_map(|(key, value)| Some(Ok(Override::literal(key, value.as_ref()?))));
        let overrides =
            flags.chain(self.set.iter().map(|set| set.parse())).collect::<Result<_, _>>()?;
        Ok(ConfigSource { file: self.config.clone(), pipeline: self.pipeline.clone(), overrides })
    }

    pub fn load(&self, required: RequiredSettings) -> Result<Config, ConfigError> {
        Config::load(&self.request(None)?, required)
    }
}

impl SourceSelector {
    pub fn request(&self) -> Result<ConfigSource, ConfigError> {
        self.selector.request(self.source.as_deref())
    }

    pub fn load(&self, required: RequiredSettings) -> Result<Config, ConfigError> {
        Config::load(&self.request()?, required)
    }
}
