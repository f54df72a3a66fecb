//! The report of `validate`.

use std::fs;

use itertools::Itertools;
use tempfile::TempDir;

use super::{Browser, IMAGE, RULES, THREE_FAULTS};
use crate::support::run;

fn open_report(folder: &TempDir) -> Browser {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tailsift"));
    command.args([
        "validate",
        "in",
        "--report",
        "report.html",
        "--set",
        &RULES.replacen(" = ", "=", 1),
    ]);
    run(command.current_dir(folder)).exited_with(3);
    Browser::open(&format!("file://{}/report.html", folder.path().display()))
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    for (name, content) in files {
        fs::write(folder.path().join("in").join(name), content).unwrap();
    }
    folder
}

#[test]
fn it_names_every_bad_line_and_failed_file_before_the_files_and_fits_a_phone() {
    let rows = THREE_FAULTS.to_owned() + &"1,a,b,c,1\nx,a,b,c,1\n".repeat(63);
    let name = "orders_from_a_partner_with_a_long_name_2027-01-01.csv";
    let folder = folder_with(&[(name, rows.as_bytes()), ("image.csv", IMAGE)]);
    let browser = open_report(&folder);
    assert_eq!(browser.texts("h1"), ["1 failed file, and faults in 64 of 127 records"]);
    let lines = (1..=64).map(|row| 2 * row).join(", ");
    browser.await_element("#lines", &[name, &lines, "These are all", "10,000"]);
    browser.await_element(".fault", &["type_mismatch", "59 more"]);
    let sections = browser.each("#failed, .fault, #lines, #files", "it.id || it.className");
    let sections = sections.as_array().unwrap().iter().dedup().collect_vec();
    assert_eq!(sections, ["failed", "fault", "lines", "files"]);

    assert_eq!(browser.texts(".fault figure:first-of-type mark"), ["ten", "", "0"]);
    assert_eq!(browser.each("mark:empty", "it.offsetWidth > 5")[0], true);
    assert!(browser.draws_in_order(".fault pre", "tאג0"));
    assert!(browser.mark_contrast() >= 4.5);
    browser.emulate(360, "light");
    assert!(!browser.scrolls_sideways());
}

#[test]
fn it_says_where_its_list_of_lines_ends() {
    let rows = "id,name,n\n".to_owned() + &"x,a,1\n".repeat(10_005);
    let folder = folder_with(&[("a.csv", rows.as_bytes())]);
    open_report(&folder).await_element("#lines", &["a.csv 2–10001\n", "first 10,000 of 10,005"]);
}
