//! `[defaults]`: gives each pipeline the keys that it does not set itself.
//!
//! A copied value keeps its span, so an error in it names its line in `[defaults]`.

use toml::de::{DeTable, DeValue};

use super::error::Result;
use super::place::{Node, Place, written_text};
use crate::schema::match_names;

/// The key in which a pipeline lists the defaults that it does without.
const IGNORE_KEY: &str = "ignore_defaults";
/// Merged, two conditions would hold only where both do, which neither of them says.
const CONDITIONS: [&str; 2] = ["skip_when", "tombstone_when"];

/// Anything that is not a table is left for the deserializer to report.
pub fn apply<'a>(defaults: &Node<'a>, pipeline: &mut Node<'a>) {
    let (DeValue::Table(defaults), DeValue::Table(own)) = (defaults.get_ref(), pipeline.get_mut())
    else {
        return;
    };
    let mut defaults = defaults.clone();
    for key in ignored_keys(own) {
        remove(&mut defaults, &key);
    }
    // `move_to` without `after` is an error only in a pipeline that sets it itself.
    if !own.contains_key("after") && !defaults.contains_key("after") {
        defaults.remove("move_to");
    }
    merge(defaults, own);
}

/// Fails if a pipeline ignores a key that has no default, which is most likely misspelt, or if
/// it loses a protected column.
pub fn check(defaults: &Place, pipelines: &Place) -> Result<()> {
    defaults.allow(IGNORE_KEY, false, "this belongs in a pipeline's own table")?;
    for (_, pipeline) in pipelines.entries() {
        for item in pipeline.key(IGNORE_KEY).items() {
            let Some(key) = item.value.and_then(written_text) else { continue };
            let nested = key.split('.').fold(defaults.clone(), |table, name| table.key(name));
            if !defaults.has(&key) && nested.value.is_none() {
                return Err(item.error("[defaults] does not set this key; correct or remove it"));
            }
        }
        check_protection(defaults, &pipeline)?;
    }
    Ok(())
}

/// A pipeline's own `columns` replaces the default list, and must not end a protection unnoticed.
fn check_protection(defaults: &Place, pipeline: &Place) -> Result<()> {
    let text = |at: Place| at.value.and_then(written_text);
    if pipeline.key(IGNORE_KEY).items().filter_map(text).any(|key| key == "columns") {
        return Ok(());
    }
    let (own, defaults) = (pipeline.key("columns"), defaults.key("columns"));
    let name = |column: Place| text(column.key("name"));
    let names = Vec::from_iter(own.items().filter_map(name));
    let mut protected = defaults.items().filter(|column| column.has("protect")).filter_map(name);
    match protected.find(|name| match_names([name.as_str()], &names)[0].is_none()) {
        Some(name) => Err(own.error(format!(
            "this replaces the columns of [defaults], which protect {name}; declare {name} here \
             too, or set {IGNORE_KEY} = [\"columns\"]"
        ))),
        None => Ok(()),
    }
}

fn ignored_keys(pipeline: &DeTable) -> Vec<String> {
    match pipeline.get(IGNORE_KEY).map(Node::get_ref) {
        Some(DeValue::Array(keys)) => {
            keys.iter().filter_map(|key| written_text(key.get_ref())).collect()
        }
        single => single.and_then(written_text).into_iter().collect(),
    }
}

/// `key` may have dots, as in `format.trailer`.
fn remove(table: &mut DeTable, key: &str) {
    if table.remove(key).is_none()
        && let Some((first, rest)) = key.split_once('.')
        && let Some(DeValue::Table(inner)) = table.get_mut(first).map(Node::get_mut)
    {
        remove(inner, rest);
    }
}

fn merge<'a>(defaults: DeTable<'a>, own: &mut DeTable<'a>) {
    for (key, default) in defaults {
        let Some(value) = own.get_mut(&key) else {
            own.insert(key, default);
            continue;
        };
        if !CONDITIONS.contains(&&**key.get_ref())
            && let (DeValue::Table(defaults), DeValue::Table(own)) =
                (default.into_inner(), value.get_mut())
        {
            merge(defaults, own);
        }
    }
}
