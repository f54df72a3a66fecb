//! Settings from a file and the command line, checked once and resolved into the types that the
//! other modules define. Only `cli` uses this.

mod columns;
mod daemon;
mod document;
mod format;
mod location;
mod output;
mod paths;
mod pipeline;
mod section;
mod topics;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

pub use document::Override;
pub use paths::address_of;

use self::document::Document;
use self::section::Section;
use crate::pipeline::Pipeline;

/// It says where the setting is and what would mend it, and never holds a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

type Result<T> = std::result::Result<T, ConfigError>;

/// Where the settings come from. It is kept, so that a reload can read them again.
#[derive(Debug, Clone, Default)]
pub struct ConfigSource {
    pub file: Option<PathBuf>,
    /// Only this pipeline is loaded. Without a file, it names the one pipeline.
    pub pipeline: Option<String>,
    pub overrides: Vec<Override>,
}

/// What a command cannot do without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequiredSettings {
    /// `[kafka]` is not read at all, so its secrets need not be at hand.
    Nothing,
    Kafka,
    KafkaAndSource,
}

pub struct Config {
    pub node: Arc<str>,
    pub threads: usize,
    pub listen: Option<SocketAddr>,
    pub status_page: Option<bool>,
    /// Also where `[kafka]` was not read.
    pub names_brokers: bool,
    pub pipelines: Vec<Pipeline>,
}

impl Config {
    pub fn load(request: &ConfigSource, needs: RequiredSettings) -> Result<Self> {
        let document = Document::load(request)?;
        daemon::read(&Section::root(&document, daemon::TOP_KEYS)?, needs)
    }

    /// For commands that work on one pipeline.
    pub fn only_pipeline(&self) -> Result<&Pipeline> {
        match &self.pipelines[..] {
            [only] => Ok(only),
            all => {
                let names: Vec<&str> = all.iter().map(|pipeline| &*pipeline.name).collect();
                Err(ConfigError(format!("choose one of {} with --pipeline", names.join(", "))))
            }
        }
    }
}

/// Every setting's name, as the manual writes it.
pub fn setting_names() -> Vec<String> {
    let sections = [
        ("", daemon::TOP_KEYS),
        ("kafka.", daemon::KAFKA_KEYS),
        ("http.", daemon::HTTP_KEYS),
        ("", pipeline::KEYS),
        ("format.", format::KEYS),
        ("output.", output::KEYS),
        ("output.schema_registry.", output::REGISTRY_KEYS),
        ("columns[].", columns::KEYS),
    ];
    let names = sections
        .iter()
        .flat_map(|(prefix, keys)| keys.iter().map(move |key| format!("{prefix}{key}")));
    let is_section = |name: &String| {
        name == "pipelines"
            || sections.iter().any(|(prefix, _)| prefix.strip_suffix('.') == Some(name))
    };
    names.filter(|name| !is_section(name)).collect()
}
