//! The names of a pipeline's topics.

use super::document::NAMELESS;
use super::section::Section;
use super::{RequiredSettings, Result};
use crate::pipeline::{Pipeline, TopicSet, default_progress_topic};
use std::sync::Arc;

/// In the order of a `TopicSet`.
const KEYS: [&str; 4] = ["topic", "dead_letter_topic", "progress_topic", "events_topic"];

pub fn read(table: &Section, needs: RequiredSettings) -> Result<TopicSet<Arc<str>>> {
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
    let data = topic("topic")?.or((needs == RequiredSettings::Nothing).then(|| NAMELESS.into()));
    let data =
        data.ok_or_else(|| table.error("topic", "this is required; set it, or pass --topic"))?;
    Ok(TopicSet {
        dead_letters: topic("dead_letter_topic")?.unwrap_or_else(|| format!("{data}.dlq").into()),
        progress: topic("progress_topic")?.unwrap_or_else(|| default_progress_topic(&data)),
        events: topic("events_topic")?,
        data,
    })
}

/// Pipelines may share topics, but each topic has one purpose.
pub fn check_purposes(own: &Pipeline, all: &[Pipeline]) -> std::result::Result<(), String> {
    for (key, topic) in KEYS.iter().zip(own.topics.iter()) {
        let mut uses = all.iter().flat_map(|other| KEYS.iter().zip(other.topics.iter()));
        if let Some((other_key, _)) =
            uses.find(|&(other_key, other)| other == topic && other_key != key)
        {
            return Err(format!("{topic} cannot be both a {key} and a {other_key}"));
        }
    }
    Ok(())
}
