//! `[pipelines.NAME]`.

use std::time::Duration;

use super::daemon::GlobalSettings;
use super::section::{Section, Setting};
use super::{RequiredSettings, Result, columns, format, location, output, topics};
use crate::pipeline::{OtherPipelines, Pipeline};
use crate::reader::{ConversionSettings, ErrorPolicy, SizeLimits};
use crate::tracker::FileOrder;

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
    "file_order",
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
const MAX_LANES: u16 = 1024;

/// Names of pipelines and nodes are parts of the progress topic's keys.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c == '/' || c == '*' || c.is_control())
}

pub fn read(name: &str, setting: &Setting, around: &GlobalSettings) -> Result<Pipeline> {
    let table = &setting.section(KEYS)?;
    let topics = topics::read(table, around.needs)?;
    if !is_name(name) {
        return Err(setting.error(format!("expected {NAME_RULE}")));
    }
    let location = location::read(table, around.needs)?;
    let shared = table.read("shared", Setting::flag)?;
    let lanes = table.read("lanes", |lanes| lanes.number(1..=MAX_LANES))?.unwrap_or(1);
    table.allow(
        "lanes",
        lanes == 1 || location.is_bucket() && shared != Some(false),
        "only a shared bucket can have more than one lane",
    )?;
    let file_order = table.read("file_order", Setting::choice)?;
    table.allow(
        "file_order",
        lanes == 1 || file_order == Some(FileOrder::Any),
        "order cannot hold between lanes; set file_order = \"any\", or lanes = 1",
    )?;
    let wait = |key, least| table.read(key, |wait| wait.duration(least..=LONGEST_WAIT));
    let digest = |text: String| crc_fast::crc64_nvme(text.as_bytes());
    Ok(Pipeline {
        name: name.into(),
        node: around.node.clone(),
        kafka: around.kafka.clone(),
        topics,
        location,
        conversion: read_recipe(table, around.needs)?,
        start: table.read("start", Setting::choice)?,
        settle: wait("settle", Duration::ZERO)?,
        scan_interval: wait("scan_interval", Duration::from_millis(1))?.unwrap_or(SCAN_INTERVAL),
        shared,
        lanes,
        order: table.read_or_default("order", Setting::choice)?,
        file_order,
        max_record_bytes: table.read("max_record_bytes", Setting::bytes)?,
        rivals: OtherPipelines::default(),
        identity: digest(table.contents(|_| true) + &around.contents),
        revision: digest(
            table.contents(|key| !PRIVATE_KEYS.contains(&key)) + env!("CARGO_PKG_VERSION"),
        ),
    })
}

fn read_recipe(table: &Section, needs: RequiredSettings) -> Result<ConversionSettings> {
    let on_error = table.read_or_default("on_error", Setting::choice)?;
    table.allow(
        "on_error",
        on_error != ErrorPolicy::Warn,
        "only on_violation can be \"warn\"; \"permissive\" publishes what fits",
    )?;
    let path_pattern = table.read("path_pattern", format::pattern_with_groups)?;
    let schema = columns::read(table)?;
    let format = format::read(&table.section("format", format::KEYS)?, &schema)?;
    columns::check_extents(table, &schema, &format, path_pattern.as_ref())?;
    Ok(ConversionSettings {
        output: output::read(table, &schema, needs)?,
        format,
        schema,
        on_error,
        on_violation: table.read("on_violation", Setting::choice)?.unwrap_or(on_error),
        path_pattern,
        limits: SizeLimits::default(),
    })
}
