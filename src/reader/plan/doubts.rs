//! What a file's columns show of a setting that may not do what was meant.

use super::FilePlan;
use crate::format::Guess;
use crate::record::FileColumns;
use crate::schema::match_names;

impl FilePlan {
    /// `columns` are the names in the file's header or in its first JSON records.
    pub fn doubts(&self, columns: Option<&FileColumns>) -> Vec<Guess> {
        let (schema, shaping) = (&self.conversion.schema, &self.conversion.shaping);
        let mut doubts = Vec::new();
        if let Some(binding) = &self.binding {
            let declared = binding.slots[..schema.columns.len()].iter().enumerate();
            let missing = declared.filter(|(index, slot)| {
                slot.is_missing() && (slot.column.drop || binding.inputs.contains(index))
            });
            doubts.extend(
                missing.map(|(_, slot)| Guess::MissingColumn(slot.column.name.to_string())),
            );
        }
        if !shaping.bare_metadata.is_empty() {
            let written = Vec::from_iter(columns.into_iter().flat_map(FileColumns::all).cloned());
            let mut names = schema.column_names.apply(&written);
            let slots = self.binding.iter().flat_map(|binding| &binding.slots);
            names.extend(slots.map(|slot| slot.column.name.to_string()));
            let is_column = |name: &&String| match_names([name.as_str()], &names)[0].is_some();
            let hidden = shaping.bare_metadata.iter().filter(is_column);
            doubts.extend(hidden.cloned().map(Guess::MetadataHeader));
        }
        doubts
    }
}
