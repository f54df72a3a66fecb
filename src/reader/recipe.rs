//! Everything that a pipeline's settings say about turning bytes into messages.

use regex::Regex;
use serde::Deserialize;

use crate::format::Format;
use crate::output::Output;
use crate::record::{USUAL_TOPIC_BYTES, room_within};
use crate::schema::Schema;

#[derive(Debug, Clone, Default)]
pub struct Recipe {
    pub format: Format,
    pub schema: Schema,
    pub output: Output,
    pub on_error: Policy,
    pub on_violation: Policy,
    /// Its named groups become columns.
    pub path_pattern: Option<Regex>,
    pub limits: Limits,
}

impl Recipe {
    /// Whether a record can be published with some of its text set aside.
    pub fn rescues(&self) -> bool {
        self.on_error == Policy::Permissive || self.on_violation == Policy::Permissive
    }
}

/// What to do with a bad record. Of several that apply, the greatest does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Warn,
    Permissive,
    Drop,
    #[default]
    DeadLetter,
    Fail,
}

/// The most bytes of key, value and headers in one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub record_bytes: usize,
    pub dead_letter_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let usual = room_within(USUAL_TOPIC_BYTES);
        Self { record_bytes: usual, dead_letter_bytes: usual }
    }
}
