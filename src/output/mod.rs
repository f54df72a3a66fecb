//! Values to messages.

mod dead_letter;
pub mod json;
mod template;

use serde::Deserialize;

pub use dead_letter::{Context, DeadLetter, Envelope, Refused};
pub use template::{Member, RESCUED, Role, Template};

use crate::record::Fact;

/// A pipeline's settings for what it publishes.
#[derive(Debug, Clone, Default)]
pub struct Output {
    pub kind: OutputType,
    /// Added to every record, each under its name.
    pub fields: Vec<(String, Fact)>,
    pub headers: bool,
    /// The columns of the message key.
    pub key: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputType {
    #[default]
    Json,
    Raw,
}

impl Output {
    /// Whether good records need their line number, which is not free to count.
    pub fn shows_lines(&self) -> bool {
        self.headers || self.fields.iter().any(|(_, fact)| *fact == Fact::Line)
    }
}
