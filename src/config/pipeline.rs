//! `[pipelines.NAME]`: where the files are, and where their records go.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::daemon::Surroundings;
use super::document::NAMELESS;
use super::section::{Section, Setting};
use super::{Needs, Result, columns, format, output};
use crate::pipeline::{Pipeline, TopicNames};
use crate::reader::{Limits, Policy, Recipe};
use crate::source::{After, Filter, Location, Marker, is_url};

pub const KEYS: &[&str] = &[
    "source",
    "exclude",
    "follow_links",
    "path_pattern",
    "start",
    "settle",
    "done_marker",
    "scan_interval",
    "shared",
    "lanes",
    "store",
    "after",
    "move_to",
    "topic",
    "dead_letter_topic",
    "progress_topic",
    "events_topic",
    "key",
    "order",
    "on_error",
    "on_violation",
    "max_record_bytes",
    "format",
    "columns",
    "infer",
    "extra_columns",
    "null_values",
    "trim",
    "column_names",
    "output",
];
/// These can hold secrets, and do not decide whether a file can be read.
const PRIVATE_KEYS: [&str; 2] = ["store", "output"];
pub const NAME_RULE: &str = "a name without slashes, stars or control characters";

const SCAN_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_LANES: u16 = 1024;

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AfterChoice {
    #[default]
    Keep,
    Delete,
    Move,
}

/// Names of pipelines and nodes are parts of the progress topic's keys.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c == '/' || c == '*' || c.is_control())
}

pub fn read(name: &str, setting: &Setting, around: &Surroundings) -> Result<Pipeline> {
    let table = &setting.section(KEYS)?;
    let topics = read_topics(table, around.needs)?;
    if !is_name(name) {
        return Err(setting.error(format!("expected {NAME_RULE}")));
    }
    let location = read_location(table, around.needs)?;
    let shared = table.read("shared", Setting::flag)?;
    let lanes = table.read("lanes", |lanes| lanes.number(1..=MOST_LANES))?.unwrap_or(1);
    table.allow(
        "lanes",
        lanes == 1 || location.is_bucket() && shared != Some(false),
        "only a shared bucket can have more than one lane",
    )?;
    let wait = |key, least| table.read(key, |wait| wait.duration(least..=LONGEST_WAIT));
    let digest = |text: String| crc_fast::crc64_nvme(text.as_bytes());
    Ok(Pipeline {
        name: name.into(),
        node: around.node.clone(),
        kafka: around.kafka.clone(),
        topics,
        location,
        recipe: read_recipe(table, around.needs)?,
        start: table.read("start", Setting::choice)?,
        settle: wait("settle", Duration::ZERO)?,
        scan_interval: wait("scan_interval", Duration::from_millis(1))?.unwrap_or(SCAN_INTERVAL),
        shared,
        lanes,
        order: table.read_or_default("order", Setting::choice)?,
        max_record_bytes: table.read("max_record_bytes", Setting::bytes)?,
        identity: digest(table.contents(|_| true) + &around.contents),
        revision: digest(
            table.contents(|key| !PRIVATE_KEYS.contains(&key)) + env!("CARGO_PKG_VERSION"),
        ),
    })
}

fn read_topics(table: &Section, needs: Needs) -> Result<TopicNames> {
    let is_legal = |name: &str| {
        (1..=249).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
            && name != "."
            && name != ".."
    };
    let expected = "a topic name of up to 249 letters, digits, dots, dashes and underscores";
    let topic = |key| {
        table.read(key, |topic| {
            topic.parse(expected, |name| is_legal(name).then(|| Arc::<str>::from(name)))
        })
    };
    let data = topic("topic")?.or((needs == Needs::Nothing).then(|| NAMELESS.into()));
    let data =
        data.ok_or_else(|| table.error("topic", "this is required; set it, or pass --topic"))?;
    Ok(TopicNames {
        dead_letters: topic("dead_letter_topic")?.unwrap_or_else(|| format!("{data}.dlq").into()),
        progress: topic("progress_topic")?.unwrap_or_else(|| format!("{data}.progress").into()),
        events: topic("events_topic")?,
        data,
    })
}

/// Pipelines may share topics, but each topic has one purpose.
pub fn check_topics(own: &Pipeline, all: &[Pipeline]) -> std::result::Result<(), String> {
    fn uses(Pipeline { topics, .. }: &Pipeline) -> impl Iterator<Item = (&'static str, &Arc<str>)> {
        let events = topics.events.iter().map(|events| ("events_topic", events));
        [
            ("topic", &topics.data),
            ("dead_letter_topic", &topics.dead_letters),
            ("progress_topic", &topics.progress),
        ]
        .into_iter()
        .chain(events)
    }
    for (key, topic) in uses(own) {
        if let Some((other_key, _)) = all
            .iter()
            .flat_map(uses)
            .find(|(other_key, other)| *other == topic && *other_key != key)
        {
            return Err(format!("{topic} cannot be both a {key} and a {other_key}"));
        }
    }
    Ok(())
}

fn read_location(table: &Section, needs: Needs) -> Result<Location> {
    let place =
        |setting: &Setting| if is_url(&setting.name()?) { setting.name() } else { setting.path() };
    let address =
        table.read("source", place)?.or((needs != Needs::KafkaAndSource).then(String::new));
    let address = address.ok_or_else(|| {
        table.error("source", "this is required; set it, or name a file, a directory or a bucket")
    })?;
    let is_bucket = is_url(&address);
    let move_to =
        table.read("move_to", |move_to| if is_bucket { move_to.name() } else { place(move_to) })?;
    let after = match (table.read_or_default("after", Setting::choice)?, move_to) {
        (AfterChoice::Move, None) => return Err(table.error("after", "\"move\" needs move_to")),
        (AfterChoice::Move, Some(folder)) if is_url(&folder) && !is_bucket => {
            return Err(table.error("move_to", "files cannot be moved into a bucket"));
        }
        (AfterChoice::Move, Some(folder)) if is_root_of(&folder, &address) => {
            return Err(table.error(
                "move_to",
                "this is the source's own folder, where moved files would be read again",
            ));
        }
        (AfterChoice::Move, Some(folder)) => After::Move(folder),
        (AfterChoice::Keep, Some(_)) if !table.has("after") => {
            return Err(table.error("move_to", "this needs after = \"move\""));
        }
        (AfterChoice::Keep, _) => After::Keep,
        (AfterChoice::Delete, _) => After::Delete,
    };
    let is_marker = |name: &str| !["", "{name}"].contains(&name) && !name.contains('/');
    let marker = |marker: &Setting| {
        marker.parse("a file name such as \"{name}.done\"", |name| {
            is_marker(name).then(|| Marker(name.into()))
        })
    };
    let store = table.read_or_default("store", Setting::dotted_entries)?;
    let location = Location {
        address,
        filter: Filter {
            exclude: table.read_or_default("exclude", Setting::texts)?,
            marker: table.read("done_marker", marker)?,
        },
        follow_links: table.read_or_default("follow_links", Setting::flag)?,
        after,
        store: store
            .into_iter()
            .map(|(name, value)| Ok((name, value.text()?)))
            .collect::<Result<_>>()?,
    };
    if !location.address.is_empty() {
        location.open().map_err(|error| table.error("source", format!("{error:#}")))?;
    }
    Ok(location)
}

/// Whether `folder` is the one that the relative paths of the files at `address` start from.
fn is_root_of(folder: &str, address: &str) -> bool {
    let rest = address.trim_end_matches('/').strip_prefix(folder.trim_end_matches('/'));
    let first_name = |rest: &str| {
        rest.strip_prefix('/')?.split('/').next().map(|name| name.contains(['*', '?', '[', '{']))
    };
    rest.is_some_and(|rest| rest.is_empty() || first_name(rest) == Some(true))
}

fn read_recipe(table: &Section, needs: Needs) -> Result<Recipe> {
    let on_error = table.read_or_default("on_error", Setting::choice)?;
    table.allow(
        "on_error",
        on_error != Policy::Warn,
        "only on_violation can be \"warn\"; \"permissive\" publishes what fits",
    )?;
    let path_pattern = table.read("path_pattern", format::pattern_with_groups)?;
    let schema = columns::read(table)?;
    let format = format::read(&table.section("format", format::KEYS)?, &schema)?;
    columns::check_extents(table, &schema, &format, path_pattern.as_ref())?;
    Ok(Recipe {
        output: output::read(table, &schema, needs)?,
        format,
        schema,
        on_error,
        on_violation: table.read("on_violation", Setting::choice)?.unwrap_or(on_error),
        path_pattern,
        limits: Limits::default(),
    })
}
