//! Where a pipeline's files are, and what becomes of them.

use super::section::{Section, Setting};
use super::{RequiredSettings, Result};
use crate::source::{After, Marker, SourceFilter, SourceSettings, is_url};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AfterChoice {
    #[default]
    Keep,
    Delete,
    Move,
}

pub fn read(table: &Section, needs: RequiredSettings) -> Result<SourceSettings> {
    let place =
        |setting: &Setting| if is_url(&setting.name()?) { setting.name() } else { setting.path() };
    let address = table
        .read("source", place)?
        .or((needs != RequiredSettings::KafkaAndSource).then(String::new));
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
    let location = SourceSettings {
        address,
        filter: SourceFilter {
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
