//! Where a setting is written, which errors, relative paths and `${file:...}` need to know.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, Result};
use super::input_files::InputFiles;
use super::paths::absolute;
use crate::text::quote;

/// The spans of the command line's keys and values start here, after those of any file.
pub const COMMAND_LINE: usize = usize::MAX / 2;

/// A TOML value and its span.
const MIN_BARE_BYTES: usize = 3;

pub type Node<'a> = Spanned<DeValue<'a>>;

/// A configuration file's name and text.
pub struct File {
    path: PathBuf,
    text: String,
}

impl File {
    pub fn read(path: &Path, inputs: &InputFiles) -> Result<Self> {
        let text = inputs
            .read_text(path)
            .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
        Ok(Self { path: path.into(), text })
    }

    pub fn parse(&self) -> Result<DeTable<'_>> {
        // The parser's own display quotes the line, which may hold a password.
        DeTable::parse(&self.text)
            .map(Spanned::into_inner)
            .map_err(|error| self.error(error.span().unwrap_or_default().start, error.message()))
    }

    fn error(&self, offset: usize, message: &str) -> ConfigError {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        ConfigError(format!("{}:{line}: {message}", self.path.display()))
    }
}

/// A key of the document, such as `pipelines.orders.columns[0].min`. It need not be set.
#[derive(Clone)]
pub struct Place<'a> {
    /// `None` for a value from the command line.
    file: Option<&'a File>,
    /// Where the value starts, or the table that lacks it. `None` at the top level.
    offset: Option<usize>,
    key: String,
    pub inputs: &'a InputFiles,
    pub value: Option<&'a DeValue<'a>>,
}

impl<'a> Place<'a> {
    pub fn root(file: Option<&'a File>, document: &'a DeValue<'a>, inputs: &'a InputFiles) -> Self {
        Self { file, offset: None, key: String::new(), inputs, value: Some(document) }
    }

    fn child(&self, step: impl Display, value: Option<&'a Node<'a>>) -> Self {
        let offset = value.map(|value| value.span().start).or(self.offset);
        Self {
            file: self.file.filter(|_| offset < Some(COMMAND_LINE)),
            offset,
            key: format!("{}{step}", self.key),
            inputs: self.inputs,
            value: value.map(Spanned::get_ref),
        }
    }

    pub fn key(&self, name: &str) -> Self {
        let dotted = name.contains('.').then(|| self.dotted_entries().remove(name)).flatten();
        let value = self.value.and_then(|table| table.get(name));
        dotted.unwrap_or_else(|| self.child(format!(".{name}"), value))
    }

    /// A single value counts as a list of one.
    pub fn item(&self, index: usize) -> Self {
        match self.value {
            Some(DeValue::Array(items)) => self.child(format!("[{index}]"), items.get(index)),
            _ => self.clone(),
        }
    }

    pub fn items(&self) -> impl Iterator<Item = Self> {
        let count = self.value.and_then(DeValue::as_array).map_or(1, |items| items.len());
        (0..count).map(|index| self.item(index))
    }

    /// A table's keys, in the order in which they were written.
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value.and_then(DeValue::as_table).into_iter().flatten();
        let entries = entries.sorted_by_key(|(name, _)| name.span().start);
        entries
            .map(|(name, value)| (&**name.get_ref(), self.child(format!(".{name}"), Some(value))))
    }

    /// Like `entries`, for names with dots in them, which may or may not have been quoted.
    pub fn dotted_entries(&self) -> BTreeMap<String, Self> {
        let mut all = BTreeMap::new();
        for (name, place) in self.entries() {
            if place.value.is_some_and(DeValue::is_table) {
                let inner = place.dotted_entries().into_iter();
                all.extend(inner.map(|(rest, place)| (format!("{name}.{rest}"), place)));
            } else {
                all.insert(name.into(), place);
            }
        }
        all
    }

    pub fn has(&self, name: &str) -> bool {
        self.key(name).value.is_some()
    }

    /// Fails if the key `name` is set although `is_allowed` is false.
    pub fn allow(&self, name: &str, is_allowed: bool, message: impl Display) -> Result<()> {
        if !is_allowed && self.has(name) { Err(self.key(name).error(message)) } else { Ok(()) }
    }

    /// Where `message` repeats the value, the error shows it as written, with no secret expanded.
    pub fn error(&self, message: impl Display) -> ConfigError {
        let mut message = message.to_string();
        if let Some(written) = self.value.and_then(written_text)
            && let Ok(expanded) = self.expand(&written)
            && !expanded.is_empty()
        {
            message = message.replace(&quote(&expanded), &quote(&written));
            // A short value could be part of any word or number in the message.
            message = match expanded.len() < MIN_BARE_BYTES {
                true => message
                    .split(' ')
                    .map(|word| if word == expanded { &written } else { word })
                    .join(" "),
                false => message.replace(&expanded, &written),
            };
        }
        let message = format!("{}: {message}", self.key.trim_start_matches('.'));
        match self.file.zip(self.offset) {
            Some((file, offset)) => file.error(offset, &message),
            None => ConfigError(message),
        }
    }

    /// Makes a path that was written here absolute.
    pub fn path(&self, path: &str) -> Result<String> {
        if path.starts_with("~/") && !self.base().join("~").exists() {
            return Err(self.error("~ does not stand for the home folder here; write ${HOME}"));
        }
        absolute(self.base(), Path::new(path)).map_err(|error| self.error(error))
    }

    /// Like `path`, for a setting that is easily given a secret in place of the name of its file.
    /// An error about the file would show the secret.
    pub fn file_path(&self, path: &str) -> Result<String> {
        if path.contains('\n') || path.contains("PRIVATE KEY") {
            return Err(self.error("expected the name of a file, and found a key or several lines"));
        }
        self.path(path)
    }

    fn base(&self) -> &Path {
        self.file.and_then(|file| file.path.parent()).unwrap_or(Path::new(""))
    }

    /// Replaces `${VAR}` and `${file:PATH}`. `$${` stands for a plain `${`.
    pub fn expand(&self, mut rest: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (name, after) = after
                .split_once('}')
                .ok_or("a ${ is never closed; write $${ for those two characters")?;
            let value = match name.strip_prefix("file:") {
                Some(path) => self
                    .inputs
                    .read_text(&self.base().join(path))
                    .map(|text| text.trim_end_matches(['\r', '\n']).to_owned())
                    .map_err(|error| format!("cannot read {path}: {error}"))?,
                None => std::env::var(name)
                    .map_err(|_| format!("the environment variable {name} is not set"))?,
            };
            expanded.extend([before, &value]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// All that a table says under the `wanted` keys, as text to compare. A digest of it is stored.
    pub fn contents(&self, wanted: &dyn Fn(&str) -> bool) -> String {
        let entries = self.entries().filter(|(name, _)| wanted(name));
        entries.map(|(name, place)| format!("{name}={};", place.whole_value())).collect()
    }

    fn whole_value(&self) -> String {
        match self.value.and_then(written_text) {
            Some(written) => format!("{:?}", self.expand(&written).unwrap_or_default()),
            None if self.value.is_some_and(DeValue::is_array) => {
                format!("[{}]", self.items().map(|item| item.whole_value()).join(""))
            }
            None => format!("{{{}}}", self.contents(&|_| true)),
        }
    }
}

/// A single value as text. Numbers and dates are text too, so that none loses a digit.
pub fn written_text(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(number.to_string()),
        DeValue::Float(number) => Some(number.to_string()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::Array(_) | DeValue::Table(_) => None,
    }
}
