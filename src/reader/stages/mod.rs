//! The table of stages. `CONTRIBUTING.md` shows how to add one.

mod key;
mod metadata;
mod rules;
mod stage;

pub use stage::Stage;

use super::settings::ConversionSettings;

/// The stages that the settings ask for, in the order in which they run.
pub fn stages(settings: &ConversionSettings) -> Vec<Box<dyn Stage>> {
    let table = [rules::stage, metadata::stage, key::stage];
    table.iter().filter_map(|stage| stage(settings)).collect()
}
