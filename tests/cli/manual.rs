//! The manual against the code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Folder, Run};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// What stands in backticks in the first column of the table before a page's first section.
fn first_column(page: &str) -> Vec<String> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let cells = captures(r"(?m)^\| (.+?) \|", text.split("\n## ").next().unwrap());
    captures("`([^`]+)`", &cells.concat())
}

/// Compares a file with what the code generates, or rewrites it if `TAILSIFT_REWRITE` is set.
fn assert_current(path: &str, generated: &str) {
    if std::env::var_os("TAILSIFT_REWRITE").is_some() {
        fs::write(repository(path), generated).unwrap();
    }
    assert!(
        fs::read_to_string(repository(path)).unwrap() == generated,
        "{path} is out of date; run TAILSIFT_REWRITE=1 cargo test --test cli manual"
    );
}

fn config_schema() -> Run {
    Folder::new().run(&["generate", "config-schema"])
}

/// Each setting's description, under the name that the manual gives the setting.
fn settings() -> BTreeMap<String, String> {
    fn collect(table: &Value, prefix: &str, all: &mut BTreeMap<String, String>) {
        for (key, schema) in table["properties"].as_object().into_iter().flatten() {
            let name = format!("{prefix}{key}");
            if name == "defaults" {
                // Its keys are those of a pipeline.
            } else if name == "pipelines" {
                collect(&schema["additionalProperties"], "", all);
            } else if schema.get("properties").is_some() {
                collect(schema, &format!("{name}."), all);
            } else {
                collect(&schema["anyOf"][0]["items"], &format!("{name}[]."), all);
                all.insert(name, schema["description"].as_str().unwrap().into());
            }
        }
    }
    let mut all = BTreeMap::new();
    collect(&config_schema().json(), "", &mut all);
    all
}

#[test]
fn the_published_json_schema_is_current() {
    assert_current("config/tailsift.schema.json", &config_schema().exits(0).stdout);
}

/// The page decides which table has a setting's row. The rest of the row comes from the code.
#[test]
fn the_reference_describes_each_setting_as_the_code_does() {
    const PAGE: &str = "docs/configuration.md";
    let mut missing = settings();
    let page = fs::read_to_string(repository(PAGE)).unwrap();
    let row = Regex::new(r"(?m)^\| `([^`]+)` \|.*").unwrap();
    let generated = row.replace_all(&page, |row: &Captures| {
        let key = &row[1];
        let text = missing.remove(key).unwrap_or_else(|| panic!("{PAGE} has a spare row {key}"));
        let (meaning, default) = match (text.split_once(" Default: "), text.split_once(" Required"))
        {
            (Some((meaning, default)), _) => (meaning, default.to_owned()),
            (_, Some((meaning, when))) => (meaning, format!("required{when}")),
            _ => (&*text, "none".into()),
        };
        format!("| `{key}` | {} | {meaning} |", default.trim_end_matches('.'))
    });
    assert!(missing.is_empty(), "add a row \"| `KEY` |\" to {PAGE} for {:?}", missing.keys());
    assert_current(PAGE, &generated);
}

#[test]
fn the_pages_on_formats_and_columns_name_all_their_settings() {
    let read = |page| fs::read_to_string(repository(page)).unwrap();
    let page = ["docs/formats.md", "docs/columns.md"].map(read).concat();
    for name in settings().keys() {
        if let Some(key) = name.strip_prefix("format.").or(name.strip_prefix("columns[].")) {
            assert!(
                page.contains(&format!("`{key}`")) || page.contains(&format!("`{name}")),
                "{name}"
            );
        }
    }
}

#[test]
fn every_command_is_listed() {
    let help = Folder::new().run(&["--help"]).stdout;
    let commands = captures(r"(?m)^  ([a-z]+)  ", &help).into_iter().filter(|name| name != "help");
    let documented = first_column("docs/commands.md")
        .into_iter()
        .map(|usage| usage.split(' ').next().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(documented), BTreeSet::from_iter(commands));
}

#[test]
fn modules_import_only_from_those_above_them() {
    let modules = first_column("docs/architecture.md");
    let files = WalkDir::new(repository("src"))
        .min_depth(1)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let path = file.strip_prefix(repository("src")).unwrap().with_extension("");
        if path == Path::new("lib") || path == Path::new("main") {
            continue;
        }
        let own = modules.iter().position(|module| path.starts_with(module));
        let allowed = &modules[..=own.unwrap_or_else(|| panic!("{file:?} is in no listed module"))];
        for import in captures(r"crate::([a-z_]+)", &fs::read_to_string(&file).unwrap()) {
            // A simulation is a test, and may build its pipeline from a configuration.
            let is_setup = import == "config" && path.iter().any(|part| part == "simulation");
            assert!(allowed.contains(&import) || is_setup, "{file:?} imports {import}");
        }
    }
}

#[test]
fn links_lead_somewhere() {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(repository));
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        for link in captures(r"\]\(([^):]+)\)", &fs::read_to_string(&page).unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading(&target, anchor)),
                "{page:?} links to {link}"
            );
        }
    }
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    captures(r"(?m)^#+ (.*)", &fs::read_to_string(page).unwrap()).into_iter().any(|heading| {
        let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
        heading.to_lowercase().replace(is_dropped, "").replace(' ', "-") == anchor
    })
}
