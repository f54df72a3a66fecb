//! The manual against the code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

use crate::support::Folder;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// What stands in backticks in the first column of a page's tables.
fn first_column(page: &str) -> Vec<String> {
    let cells = captures(r"(?m)^\| (.+?) \|", &fs::read_to_string(repository(page)).unwrap());
    captures("`([^`]+)`", &cells.concat())
}

#[test]
fn the_reference_lists_exactly_the_settings_that_exist() {
    let documented = BTreeSet::from_iter(first_column("docs/configuration.md"));
    assert_eq!(documented, BTreeSet::from_iter(tailsift::config::setting_names()));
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
            assert!(allowed.contains(&import), "{file:?} imports {import}");
        }
    }
}

#[test]
fn links_lead_somewhere() {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(repository));
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        for link in captures(r"\]\(([^):#]+)[)#]", &fs::read_to_string(&page).unwrap()) {
            assert!(page.with_file_name(&link).exists(), "{page:?} links to {link}");
        }
    }
}
