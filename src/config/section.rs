//! Typed access to the document. Every error names the file, the line and the key.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::document::{Content, Document, Node};
use super::paths::absolute;
use super::{ConfigError, Result};
use crate::text::quote;
use crate::text::suggest;

/// A value of any shape, and where it stands.
#[derive(Clone)]
pub struct Setting<'a> {
    document: &'a Document,
    key: String,
    node: &'a Node,
}

/// A table whose keys are all known. One that is missing reads as empty.
pub struct Section<'a> {
    whole: Setting<'a>,
    entries: &'a [(String, Node)],
}

impl<'a> Section<'a> {
    pub fn root(document: &'a Document, keys: &[&str]) -> Result<Self> {
        Setting { document, key: String::new(), node: &document.root }.section(keys)
    }

    pub fn get(&self, name: &str) -> Option<Setting<'a>> {
        self.entries
            .iter()
            .find(|(key, _)| key == name)
            .map(|(key, node)| self.whole.child(key, node))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn read<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Setting<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).as_ref().map(read).transpose()
    }

    pub fn read_or_default<T: Default>(
        &self,
        name: &str,
        read: impl FnOnce(&Setting<'a>) -> Result<T>,
    ) -> Result<T> {
        self.read(name, read).map(Option::unwrap_or_default)
    }

    pub fn section(&self, name: &str, keys: &[&str]) -> Result<Self> {
        let absent = || Ok(Self { whole: self.whole.child(name, self.whole.node), entries: &[] });
        self.get(name).map_or_else(absent, |setting| setting.section(keys))
    }

    /// About a key, whether it is there or missing.
    pub fn error(&self, name: &str, message: impl Display) -> ConfigError {
        self.get(name).unwrap_or_else(|| self.whole.child(name, self.whole.node)).error(message)
    }

    /// Fails on a key that is there although `is_allowed` is false.
    pub fn allow(&self, name: &str, is_allowed: bool, message: impl Display) -> Result<()> {
        if self.has(name) && !is_allowed { Err(self.error(name, message)) } else { Ok(()) }
    }

    /// All that the section says under the `wanted` keys, as text to compare.
    pub fn contents(&self, wanted: impl Fn(&str) -> bool) -> String {
        let settings = self.entries.iter().filter(|(key, _)| wanted(key));
        settings
            .map(|(key, node)| format!("{key}={};", self.whole.child(key, node).contents()))
            .collect()
    }
}

impl<'a> Setting<'a> {
    fn child(&self, name: &str, node: &'a Node) -> Self {
        let key = if self.key.is_empty() || name.starts_with('[') {
            [&self.key, name].concat()
        } else {
            format!("{}.{name}", self.key)
        };
        Self { document: self.document, key, node }
    }

    pub fn error(&self, message: impl Display) -> ConfigError {
        let mut message = message.to_string();
        if let Some(written) = self.node.content.text()
            && let Ok(expanded) = self.expand(written)
            && !expanded.is_empty()
        {
            message =
                message.replace(&quote(&expanded), &quote(written)).replace(&expanded, written);
        }
        ConfigError(match (&self.document.file, self.node.line) {
            (Some(file), Some(line)) => {
                format!("{}:{line}: {}: {message}", file.display(), self.key)
            }
            _ => format!("{}: {message}", self.key),
        })
    }

    pub fn section(&self, keys: &[&str]) -> Result<Section<'a>> {
        let Content::Table(entries) = &self.node.content else {
            return Err(self.error("expected a table"));
        };
        match entries.iter().find(|(key, _)| !keys.contains(&key.as_str())) {
            Some((key, node)) => {
                Err(self.child(key, node).error(format!("unknown key; {}", suggest(key, keys))))
            }
            None => Ok(Section { whole: self.clone(), entries }),
        }
    }

    /// A table whose keys the user chooses.
    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        let Content::Table(entries) = &self.node.content else {
            return Err(self.error("expected a table"));
        };
        Ok(entries.iter().map(|(key, node)| (key.as_str(), self.child(key, node))).collect())
    }

    /// Like `entries`, for names with dots in them, which may or may not have been quoted.
    pub fn dotted_entries(&self) -> Result<BTreeMap<String, Self>> {
        let mut all = BTreeMap::new();
        for (name, setting) in self.entries()? {
            match setting.node.content {
                Content::Table(_) => all.extend(
                    setting
                        .dotted_entries()?
                        .into_iter()
                        .map(|(rest, inner)| (format!("{name}.{rest}"), inner)),
                ),
                _ => drop(all.insert(name.into(), setting)),
            }
        }
        Ok(all)
    }

    /// A single value counts as a list of one.
    pub fn list<T, All: FromIterator<T>>(
        &self,
        mut read: impl FnMut(&Self) -> Result<T>,
    ) -> Result<All> {
        match &self.node.content {
            Content::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, node)| read(&self.child(&format!("[{index}]"), node)))
                .collect(),
            _ => std::iter::once(read(self)).collect(),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.list(Self::text)
    }

    pub fn text(&self) -> Result<String> {
        let written = self
            .node
            .content
            .text()
            .ok_or_else(|| self.error("expected a single value, not a list or a table"))?;
        self.expand(written).map_err(|reason| self.error(reason))
    }

    /// `$${` stands for a plain `${`.
    fn expand(&self, mut rest: &str) -> std::result::Result<String, String> {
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
                Some(path) => std::fs::read_to_string(self.document.base_of(self.node).join(path))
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

    /// `expected` completes "expected …", for text that `parse` makes nothing of.
    pub fn parse<T>(
        &self,
        expected: impl Display,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T> {
        let text = self.text()?;
        parse(&text)
            .ok_or_else(|| self.error(format!("expected {expected}, found {}", quote(&text))))
    }

    pub fn name(&self) -> Result<String> {
        self.parse("some text", |text| (!text.is_empty()).then(|| text.into()))
    }

    pub fn flag(&self) -> Result<bool> {
        self.parse("true or false", |text| text.parse().ok())
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Result<T> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn bytes(&self) -> Result<usize> {
        let parse = |text: &str| {
            usize::try_from(text.parse::<bytesize::ByteSize>().ok()?.as_u64())
                .ok()
                .filter(|&bytes| bytes > 0)
        };
        self.parse("a size such as 65536 or \"64 KiB\"", parse)
    }

    pub fn duration(&self, range: RangeInclusive<Duration>) -> Result<Duration> {
        let [least, most] = [range.start(), range.end()]
            .map(|bound| jiff::SignedDuration::try_from(*bound).unwrap_or_default());
        let parse = |text: &str| {
            let span: jiff::Span =
                if text == "0" { jiff::Span::new() } else { text.parse().ok()? };
            let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
            duration.try_into().ok().filter(|duration| range.contains(duration))
        };
        self.parse(
            format!("a time with its unit, such as \"10s\", from {least:#} to {most:#}"),
            parse,
        )
    }

    pub fn path(&self) -> Result<String> {
        absolute(self.document.base_of(self.node), Path::new(&self.name()?))
            .map_err(|error| self.error(error))
    }

    /// A regular expression, for text or for bytes.
    pub fn pattern<T: FromStr<Err = regex::Error>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|error: regex::Error| {
            let message = error.to_string();
            self.error(format!(
                "not a regular expression: {}",
                message.rsplit("error: ").next().unwrap_or_default()
            ))
        })
    }

    /// One of the names of an enum.
    pub fn choice<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(StrDeserializer::new(&self.text()?))
            .map_err(|NoChoice(message)| self.error(message))
    }

    fn contents(&self) -> String {
        match &self.node.content {
            Content::Text(_) => format!("{:?}", self.text().unwrap_or_default()),
            Content::List(items) => format!(
                "[{}]",
                items.iter().map(|node| self.child("", node).contents()).collect::<String>()
            ),
            Content::Table(entries) => {
                format!("{{{}}}", Section { whole: self.clone(), entries }.contents(|_| true))
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NoChoice(String);

impl serde::de::Error for NoChoice {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn unknown_variant(written: &str, known: &'static [&'static str]) -> Self {
        Self(format!("unknown value {}; {}", quote(written), suggest(written, known)))
    }
}
