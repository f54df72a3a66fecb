//! The JSON Schema of the configuration file, for editors.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use super::tables::daemon::DaemonTable;

pub fn json_schema() -> String {
    // Draft 7 is the latest that all editors read.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(adapt).into_generator();
    format!("{:#}", generator.into_root_schema_for::<DaemonTable>().as_value())
}

/// Makes a setting's schema accept what TOML and the deserializer accept.
fn adapt(schema: &mut Schema) {
    transform_subschemas(&mut adapt, schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    // The descriptions give the defaults, and the formats are Rust's integer types.
    keywords.retain(|name, _| name != "default" && name != "format");
    if let Some(Value::String(text)) = keywords.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    // TOML has no null.
    for name in ["type", "enum"] {
        if let Some(Value::Array(all)) = keywords.get_mut(name) {
            all.retain(|one| !one.is_null() && one != "null");
        }
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type")
        && types.len() == 1
    {
        keywords["type"] = types.remove(0);
    }
    let other_form = match keywords.get("type").and_then(Value::as_str) {
        Some("array") => keywords["items"].clone(),
        Some("boolean" | "integer") => variable(),
        _ if keywords.contains_key("enum") => variable(),
        _ => return,
    };
    let description = keywords.shift_remove("description");
    *schema = json_schema!({ "anyOf": [schema, other_form] });
    schema.ensure_object().extend(description.map(|text| ("description".into(), text)));
}

fn variable() -> Value {
    json!({ "type": "string", "pattern": r"\$\{" })
}
