//! The configuration file as a tree of text, with the command line's overrides applied.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use toml::de::{DeTable, DeValue};

use super::{ConfigError, ConfigSource, Result, daemon};

/// The name and the topic of a pipeline that was given neither.
pub const NAMELESS: &str = "records";

pub struct Document {
    pub file: Option<PathBuf>,
    pub root: Node,
}

#[derive(Debug, Clone)]
pub struct Node {
    /// Nothing for what came from the command line.
    pub line: Option<usize>,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// Numbers and dates are kept as text too, so that none loses a digit.
    Text(String),
    List(Vec<Node>),
    /// In the order in which it was written.
    Table(Vec<(String, Node)>),
}

/// One `--set KEY=VALUE`, or a flag that stands for one.
#[derive(Debug, Clone)]
pub struct Override {
    key: Vec<String>,
    value: Content,
}

impl Document {
    pub fn load(ConfigSource { file, pipeline, overrides }: &ConfigSource) -> Result<Self> {
        let mut root = file.as_deref().map_or(Ok(Node::empty()), read)?;
        let (global, local): (Vec<_>, Vec<_>) =
            overrides.iter().partition(|change| daemon::TOP_KEYS.contains(&change.key[0].as_str()));
        global.into_iter().for_each(|change| root.set(change));

        let pipelines = root.child("pipelines").entries();
        if file.is_none() && pipelines.is_empty() {
            let topic = local
                .iter()
                .rfind(|change| change.key == ["topic"])
                .and_then(|change| change.value.text());
            pipelines
                .push((pipeline.as_deref().or(topic).unwrap_or(NAMELESS).into(), Node::empty()));
        } else if let Some(wanted) = pipeline {
            let names =
                pipelines.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
            pipelines.retain(|(name, _)| name == wanted);
            if pipelines.is_empty() {
                return Err(ConfigError(format!(
                    "--pipeline: there is no pipeline {wanted}, only {names}"
                )));
            }
        }
        for (_, pipeline) in pipelines {
            local.iter().for_each(|change| pipeline.set(change));
        }
        Ok(Self { file: file.clone(), root })
    }

    /// Where the relative paths in a value start.
    pub fn base_of(&self, node: &Node) -> &Path {
        node.line.and(self.file.as_deref()).and_then(Path::parent).unwrap_or(Path::new(""))
    }
}

fn read(file: &Path) -> Result<Node> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| ConfigError(format!("cannot read {}: {error}", file.display())))?;
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let line_of = |offset| Some(line_ends.partition_point(|&end| end < offset) + 1);
    match DeTable::parse(&text) {
        Ok(table) => Ok(Node {
            line: None,
            content: Content::new(&DeValue::Table(table.into_inner()), &line_of),
        }),
        // The parser's own display quotes the line, which may hold a password.
        Err(error) => {
            let line = error.span().and_then(|span| line_of(span.start)).unwrap_or(1);
            Err(ConfigError(format!("{}:{line}: {}", file.display(), error.message())))
        }
    }
}

impl Node {
    fn empty() -> Self {
        Self { line: None, content: Content::Table(Vec::new()) }
    }

    fn entries(&mut self) -> &mut Vec<(String, Self)> {
        if !matches!(self.content, Content::Table(_)) {
            *self = Self::empty();
        }
        let Content::Table(entries) = &mut self.content else {
            unreachable!("it was just made a table")
        };
        entries
    }

    fn child(&mut self, name: &str) -> &mut Self {
        let entries = self.entries();
        match entries.iter().position(|(key, _)| key == name) {
            Some(index) => &mut entries[index].1,
            None => &mut entries.push_mut((name.into(), Self::empty())).1,
        }
    }

    fn set(&mut self, Override { key, value }: &Override) {
        *key.iter().fold(self, |node, name| node.child(name)) =
            Self { line: None, content: value.clone() };
    }
}

impl Content {
    fn new(value: &DeValue, line_of: &dyn Fn(usize) -> Option<usize>) -> Self {
        let node = |start, value| Node { line: line_of(start), content: Self::new(value, line_of) };
        Self::Text(match value {
            DeValue::Array(items) => {
                return Self::List(
                    items.iter().map(|item| node(item.span().start, item.get_ref())).collect(),
                );
            }
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                return Self::Table(
                    entries
                        .iter()
                        .map(|(key, value)| {
                            (key.get_ref().to_string(), node(key.span().start, value.get_ref()))
                        })
                        .collect(),
                );
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(truth) => truth.to_string(),
            DeValue::Datetime(time) => time.to_string(),
        })
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Override {
    /// A value that is taken as it is: neither read as TOML nor expanded.
    pub fn literal(key: &str, value: &str) -> Self {
        Self {
            key: key.split('.').map(String::from).collect(),
            value: Content::Text(value.replace("${", "$${")),
        }
    }
}

impl FromStr for Override {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self> {
        let malformed =
            || ConfigError("--set takes KEY=VALUE, such as format.delimiter=';'".into());
        let (key, value) = text.split_once('=').ok_or_else(malformed)?;
        let assignment = format!("{key} = 0");
        let table =
            DeValue::Table(DeTable::parse(&assignment).map_err(|_| malformed())?.into_inner());
        let levels = std::iter::successors(
            table.as_table().and_then(|table| table.iter().next()),
            |(_, inner)| inner.get_ref().as_table()?.iter().next(),
        );
        let key = Some(levels.map(|(name, _)| name.get_ref().to_string()).collect::<Vec<_>>())
            .filter(|key| !key.is_empty());
        let value = DeValue::parse(value).map_or_else(
            |_| Content::Text(value.into()),
            |value| Content::new(value.get_ref(), &|_| None),
        );
        Ok(Self { key: key.ok_or_else(malformed)?, value })
    }
}
