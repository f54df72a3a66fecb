//! The options that give another command the daemon's settings, without any of its secrets.

use std::path::Path;

use itertools::Itertools;

use super::paths::address_of;
use super::source::{ConfigSource, Override};
use crate::monitor::CommandOptions;

/// These tables and keys can hold a secret.
const PRIVATE_NAMES: [&str; 6] =
    ["properties", "store", "schema_registry", "protect_key", "previous_protect_keys", "decrypt"];
/// The Kafka properties that are known to hold none.
const PUBLIC_PROPERTIES: [&str; 4] =
    ["security.protocol", "sasl.mechanism", "sasl.mechanisms", "ssl.ca.location"];
/// Only a daemon uses these.
const DAEMON_KEYS: [&str; 2] = ["http", "threads"];
/// A command may be run in another directory, so these are made absolute.
const PATH_KEYS: [&str; 3] = ["source", "move_to", "rejected_to"];

impl ConfigSource {
    /// `--pipeline` is left to the caller.
    pub fn command_options(&self) -> CommandOptions {
        let mut options = CommandOptions::default();
        if let Some(file) = &self.file {
            let file = std::path::absolute(file).unwrap_or_else(|_| file.clone());
            options.arguments.extend(["-c".into(), file.to_string_lossy().into()]);
        }
        for set in self.overrides.iter().filter(|set| !DAEMON_KEYS.contains(&&*set.key[0])) {
            if set.may_be_secret() {
                options.withheld.push(set.key_text());
            } else {
                let value = set.absolute_path().unwrap_or_else(|| set.value.clone());
                options.arguments.extend(["--set".into(), format!("{}={value}", set.key_text())]);
            }
        }
        options
    }
}

impl Override {
    fn key_text(&self) -> String {
        let is_bare = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let quote = |name: &String| toml::Value::from(&**name).to_string();
        self.key.iter().map(|name| if is_bare(name) { name.clone() } else { quote(name) }).join(".")
    }

    fn may_be_secret(&self) -> bool {
        let value = self.value.parse::<toml::Value>().ok();
        let text = value.as_ref().and_then(toml::Value::as_str).unwrap_or(&self.value);
        let reference = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        // `${NAME:-text}` is not supported, but its text may be a secret.
        let is_reference =
            reference.is_some_and(|name| !name.contains('}') && !name.contains(":-"));
        let property = self.key.iter().skip_while(|name| *name != "properties").skip(1).join(".");
        let is_public = PUBLIC_PROPERTIES.contains(&&*property);
        let is_private = self.key.iter().any(|name| PRIVATE_NAMES.contains(&&**name))
            || value.as_ref().is_some_and(has_private_key);
        is_private && !is_public && !is_reference
    }

    fn absolute_path(&self) -> Option<String> {
        self.key.last().filter(|name| PATH_KEYS.contains(&name.as_str()))?;
        let value = self.value.parse::<toml::Value>().ok();
        let text = value.as_ref().map_or(Some(&*self.value), toml::Value::as_str)?;
        let is_relative = !text.starts_with(['/', '$']);
        let address = is_relative.then(|| address_of(Path::new(text)).ok())??;
        Some(toml::Value::from(address).to_string())
    }
}

fn has_private_key(value: &toml::Value) -> bool {
    let mut entries = value.as_table().into_iter().flatten();
    entries.any(|(name, inner)| PRIVATE_NAMES.contains(&&**name) || has_private_key(inner))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(settings: &[&str]) -> CommandOptions {
        let overrides = settings.iter().map(|set| set.parse().unwrap()).collect();
        ConfigSource { overrides, ..ConfigSource::default() }.command_options()
    }

    #[test]
    fn a_value_that_may_be_a_secret_is_withheld() {
        for set in [
            r#"kafka.properties."sasl.password"=hunter2"#,
            r#"kafka.properties."sasl.password"=${UNSET:-hunter2}"#,
            r#"kafka.properties."sasl.password"=${A}hunter2${B}"#,
            r#"kafka={properties={"sasl.password"="hunter2"}}"#,
            "store.secret_access_key=hunter2",
            "pipelines.a.output={schema_registry.token='hunter2'}",
        ] {
            let options = options(&[set]);
            assert!(options.arguments.is_empty() && options.withheld.len() == 1, "{set}");
            assert!(!options.withheld[0].contains("hunter2"));
        }
    }

    #[test]
    fn other_settings_are_repeated_and_paths_become_absolute() {
        let kept = [
            "columns=[{name='store'}]",
            r#"kafka.properties."security.protocol"=SSL"#,
            "kafka.properties.security.protocol=SSL",
            "store.secret_access_key=${file:/run/key}",
        ];
        assert_eq!(options(&kept).arguments, kept.map(|set| ["--set", set]).concat());
        let inbox = std::path::absolute("inbox").unwrap();
        let source = format!("source=\"{}\"", inbox.display());
        assert_eq!(options(&["source=inbox", "threads=1"]).arguments, ["--set", &source]);
    }
}
