//! `protect_key`, and the settings through which a protected value could be published all the same.

use std::sync::Arc;

use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::values::Text;
use crate::output::OutputType;
use crate::reader::ConversionSettings;
use crate::schema::{ProtectKey, Protection};

pub fn resolve_key(
    at: &Place,
    current: Option<&Text>,
    previous: &[Text],
) -> Result<Option<Arc<ProtectKey>>> {
    at.allow("previous_protect_keys", current.is_some(), "this needs protect_key")?;
    let previous = Vec::from_iter(previous.iter().map(|key| &*key.0));
    Ok(current.map(|key| Arc::new(ProtectKey::new(&key.0, &previous))))
}

/// `at` is the pipeline's table.
pub fn check_withheld_columns(at: &Place, conversion: &ConversionSettings) -> Result<()> {
    let ConversionSettings { schema, output, .. } = conversion;
    let is_protected_name = schema.has_name_of(|column| column.protect.is_some());
    for (column, at) in schema.columns.iter().zip(at.key("columns").items()) {
        for (key, changes) in [("protect", true), ("value", true), ("drop", column.drop)] {
            let message = "output.type = \"raw\" publishes each record as the file has it; choose another output.type";
            at.allow(key, !changes || output.kind != OutputType::Raw, message)?;
        }
        let message =
            "this needs protect_key, with which dead letters are sealed and values are hashed";
        at.allow("protect", schema.protect_key.is_some(), message)?;
        let message = "this column comes from the path, which logs and dead letters show";
        at.allow("protect", column.protect.is_none() || !conversion.is_from_path(column), message)?;
        if column.protect.is_none() && column.names_in_file().any(&is_protected_name) {
            return Err(at.error(
                "this column reads the field of a protected column, so it needs protect too",
            ));
        }
    }
    let mut key = output.key.iter().filter_map(|name| schema.position(name));
    let is_hidden = key.any(|index| schema.columns[index].protect == Some(Protection::Drop));
    at.allow("key", !is_hidden, "a column with protect = \"drop\" cannot be the key; use \"hash\"")
}
