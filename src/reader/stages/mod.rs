//! The table of stages. `CONTRIBUTING.md` shows how to add one.

mod conditions;
mod headers;
mod key;
mod metadata;
mod protect;
mod rules;
mod stage;
mod templates;
mod timestamp;

pub use stage::Stage;

use super::settings::ConversionSettings;

/// The stages that the settings ask for, in the order in which they run.
pub fn stages(settings: &ConversionSettings) -> Vec<Box<dyn Stage + '_>> {
    let table = [
        templates::stage,
        // A key keeps its value when `permissive` takes it out of the message for breaking a rule.
        key::stage,
        rules::stage,
        conditions::stage,
        timestamp::stage,
        protect::stage,
        headers::stage,
        metadata::stage,
    ];
    table.iter().filter_map(|stage| stage(settings)).collect()
}
