//! The configuration file and the command line's overrides, merged into one TOML document.

use std::path::PathBuf;
use std::str::FromStr;

use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::defaults;
use super::error::{ConfigError, Result};
use super::place::{COMMAND_LINE, File, Node, written_text};

/// The name and the topic of a pipeline that was given neither.
pub const DEFAULT_NAME: &str = "records";

/// The origin of the settings. It is kept, so that a reload can read them again.
#[derive(Debug, Clone, Default)]
pub struct ConfigSource {
    pub file: Option<PathBuf>,
    /// Only this pipeline is loaded. Without a file, it names the one pipeline.
    pub pipeline: Option<String>,
    pub overrides: Vec<Override>,
}

/// The settings that a command cannot run without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequiredSettings {
    /// The values in `[kafka]` are not read, so its secrets need not be available.
    Nothing,
    Kafka,
    KafkaAndSource,
}

/// One `--set KEY=VALUE`, or a flag that stands for one.
#[derive(Debug, Clone)]
pub struct Override {
    pub(super) key: Vec<String>,
    /// TOML, or else plain text.
    pub(super) value: String,
}

impl ConfigSource {
    /// An override whose key is not among the `top_keys` applies to every pipeline. The defaults
    /// come last, and fill in only what is still unset.
    pub(super) fn merge<'a>(
        &'a self,
        file: Option<&'a File>,
        top_keys: &[&str],
    ) -> Result<DeValue<'a>> {
        let table = file.map(File::parse).transpose()?.unwrap_or_default();
        let mut root = Spanned::new(0..0, DeValue::Table(table));
        let (global, local): (Vec<_>, Vec<_>) =
            self.overrides.iter().partition(|set| top_keys.contains(&set.key[0].as_str()));
        global.iter().for_each(|set| set.apply(&mut root));

        let defaults = root.get_ref().get("defaults").cloned();
        let pipelines = as_table(entry(&mut root, "pipelines"));
        if file.is_none() && pipelines.is_empty() {
            let topic = local.iter().rfind(|set| set.key == ["topic"]);
            let topic = topic.and_then(|set| written_text(&set.value()));
            let name = self.pipeline.clone().or(topic).unwrap_or(DEFAULT_NAME.into());
            pipelines.insert(from_command_line(name.into(), 0), empty_table());
        } else if let Some(wanted) = &self.pipeline {
            let names = pipelines.keys().sorted_by_key(|name| name.span().start).join(", ");
            let only = pipelines.remove_entry(wanted.as_str()).ok_or_else(|| {
                ConfigError(format!("--pipeline: there is no pipeline {wanted}, only {names}"))
            })?;
            *pipelines = DeTable::from_iter([only]);
        }
        for (_, pipeline) in pipelines.iter_mut() {
            local.iter().for_each(|set| set.apply(pipeline));
            defaults.iter().for_each(|table| defaults::apply(table, pipeline));
        }
        Ok(root.into_inner())
    }
}

impl Override {
    /// A value that is taken as it is: it is neither read as TOML nor expanded.
    pub fn literal(key: &str, value: &str) -> Self {
        let value = toml::Value::from(value.replace("${", "$${")).to_string();
        Self { key: key.split('.').map(String::from).collect(), value }
    }

    fn value(&self) -> DeValue<'_> {
        DeValue::parse(&self.value)
            .map_or(DeValue::String((&self.value).into()), Spanned::into_inner)
    }

    fn apply<'a>(&'a self, table: &mut Node<'a>) {
        let (last, parents) = self.key.split_last().expect("a key is never empty");
        let table = parents.iter().fold(table, |table, name| entry(table, name));
        *entry(table, last) = from_command_line(self.value(), 0);
    }
}

impl FromStr for Override {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self> {
        let malformed =
            || ConfigError("--set takes KEY=VALUE, such as format.delimiter=';'".into());
        let (key, value) = text.split_once('=').ok_or_else(malformed)?;
        let table: toml::Table = format!("{key} = 0").parse().map_err(|_| malformed())?;
        let first = table.iter().next().ok_or_else(malformed)?;
        let levels =
            std::iter::successors(Some(first), |(_, inner)| inner.as_table()?.iter().next());
        Ok(Self { key: levels.map(|(name, _)| name.clone()).collect(), value: value.into() })
    }
}

/// `rank` orders the keys that are added to one table.
fn from_command_line<T>(value: T, rank: usize) -> Spanned<T> {
    Spanned::new(COMMAND_LINE + rank..COMMAND_LINE + rank, value)
}

fn empty_table<'a>() -> Node<'a> {
    from_command_line(DeValue::Table(DeTable::new()), 0)
}

/// A value of any other kind is replaced with an empty table.
fn as_table<'v, 'a>(value: &'v mut Node<'a>) -> &'v mut DeTable<'a> {
    if !value.get_ref().is_table() {
        *value = empty_table();
    }
    let DeValue::Table(table) = value.get_mut() else { unreachable!("it was just made a table") };
    table
}

/// A missing key is added, and sorts after those that the table has.
fn entry<'v, 'a>(table: &'v mut Node<'a>, name: &'a str) -> &'v mut Node<'a> {
    let table = as_table(table);
    table.entry(from_command_line(name.into(), table.len())).or_insert_with(empty_table)
}
