//! The order in which waiting files are sent.

use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOrder {
    /// By modification time, and then by name.
    #[default]
    Modified,
    /// By path. Digits compare as numbers.
    Name,
    Any,
}
