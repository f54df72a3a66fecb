//! The well-known kinds of log line that `format.preset` names.

mod combined;
mod logfmt;
mod syslog;

use serde::Deserialize;
use strum::Display;

use crate::format::{Decoder, Row, RowKind};
use crate::record::{Fault, FaultKind};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// A value of the setting `format.preset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Preset {
    Combined,
    Syslog,
    Logfmt,
}

/// Adds a line's fields to the row, or says what it expected to find.
type Split = fn(&str, &mut Row) -> Result<(), &'static str>;

/// The decoder of `format.preset`.
pub struct PresetLines {
    preset: Preset,
    names: Option<Vec<String>>,
    split: Split,
}

impl PresetLines {
    pub fn new(preset: Preset) -> Self {
        let (names, split): (Option<&[&str]>, Split) = match preset {
            Preset::Combined => (Some(combined::NAMES), combined::split),
            Preset::Syslog => (Some(syslog::NAMES), syslog::split),
            Preset::Logfmt => (None, logfmt::split),
        };
        let names = names.map(|names| names.iter().map(|&name| name.into()).collect());
        Self { preset, names, split }
    }
}

impl Decoder for PresetLines {
    fn field_names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    fn decode(&mut self, text: &str, _: &[u8], row: &mut Row) -> Result<RowKind, Fault> {
        (self.split)(text, row).map(|()| RowKind::Record).map_err(|expected| {
            let preset = self.preset;
            let message =
                format!("the line does not match format.preset \"{preset}\": expected {expected}");
            Fault::new(FaultKind::NoMatch, message)
        })
    }
}

/// The text up to the first space, and the text after it.
fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, &text[text.len()..]))
}

/// A dash stands for a missing value.
fn unless_dash(text: &str) -> Option<&str> {
    (text != "-").then_some(text)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` is like `shape`, in which `0` stands for any digit and `?` for any ASCII.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, expected): (u8, u8)| match expected {
        b'0' => byte.is_ascii_digit(),
        b'?' => byte.is_ascii(),
        _ => byte == expected,
    };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}
