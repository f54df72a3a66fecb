//! The findings as one HTML page, with no script and nothing to fetch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use indicatif::HumanCount;
use itertools::Itertools;

use super::findings::{FaultSample, FileFindings, Findings, MAX_LINES};
use crate::cli::terminal::decisions;
use crate::reader::Decision;
use crate::record::FaultGroup;
use crate::text::{count, printable};

const MAX_BARS: usize = 12;
const MAX_GROUPS: usize = 50;
const MAX_FILES: usize = 200;
const MAX_DECISIONS: usize = 200;

#[derive(Template)]
#[template(path = "cli/commands/validate/report.html")]
struct HtmlReport<'a> {
    findings: &'a Findings,
    time: String,
    charts: [(&'static str, Vec<Bar>); 2],
    groups: &'a [FaultGroup<FaultSample>],
    decisions: &'a [Decision],
    /// The worst first.
    files: Vec<&'a FileFindings>,
    /// The first of those with a failure, in the order in which they were read.
    failures: Vec<(&'a str, &'a str)>,
}

struct Bar {
    label: String,
    count: u64,
}

pub fn render(findings: &Findings) -> askama::Result<String> {
    let mut files: Vec<&FileFindings> = findings.by_file.iter().collect();
    files.sort_by_key(|file| Reverse((file.failure.is_some(), file.totals.dead_lettered)));
    files.truncate(MAX_FILES);
    let failures = findings.by_file.iter();
    let failures = failures.filter_map(|file| Some((&*file.path, file.failure.as_deref()?)));
    let groups = &findings.faults;
    let report = HtmlReport {
        findings,
        time: jiff::Timestamp::now().strftime("%F %R UTC").to_string(),
        charts: [
            ("Faults by kind", bars(groups, |group| Some(group.kind.into()))),
            ("Faults by column", bars(groups, |group| group.column.as_deref())),
        ],
        groups: &groups[..groups.len().min(MAX_GROUPS)],
        decisions: &findings.decisions[..findings.decisions.len().min(MAX_DECISIONS)],
        files,
        failures: failures.take(MAX_FILES).collect(),
    };
    report.render()
}

/// The longest first.
fn bars(
    groups: &[FaultGroup<FaultSample>],
    label: fn(&FaultGroup<FaultSample>) -> Option<&str>,
) -> Vec<Bar> {
    let mut counts = BTreeMap::new();
    for group in groups {
        if let Some(label) = label(group) {
            *counts.entry(label).or_default() += group.count;
        }
    }
    let mut bars: Vec<Bar> =
        counts.into_iter().map(|(label, count)| Bar { label: label.into(), count }).collect();
    bars.sort_by_key(|bar| Reverse(bar.count));
    bars.truncate(MAX_BARS);
    bars
}

/// What the template calls.
impl HtmlReport<'_> {
    fn headline(&self) -> String {
        let Findings { totals, failed_files, unchecked, .. } = self.findings;
        match (totals.dead_lettered, *failed_files) {
            (0, 0) if let Some(unchecked) = unchecked => format!(
                "No faults in {}, with {} unchecked",
                count(totals.read, "record"),
                count(unchecked.columns.len() as u64, "column")
            ),
            (0, 0) => format!("No faults in {}", count(totals.read, "record")),
            (0, failed) => count(failed, "failed file"),
            (bad, 0) => {
                format!("Faults in {} of {}", HumanCount(bad), count(totals.read, "record"))
            }
            (bad, failed) => format!(
                "{}, and faults in {} of {}",
                count(failed, "failed file"),
                HumanCount(bad),
                count(totals.read, "record")
            ),
        }
    }

    /// Such as `2–4, 7`.
    fn lines(&self, file: &FileFindings) -> String {
        let join = |run: &[u64]| match run {
            [first, .., last] if first != last => format!("{first}–{last}"),
            _ => run[0].to_string(),
        };
        file.bad_lines.chunk_by(|line, next| *next <= line + 1).map(join).join(", ")
    }

    fn number(&self, number: &u64) -> HumanCount {
        HumanCount(*number)
    }

    fn repeats(&self, count: &u64) -> String {
        decisions::repeats(*count)
    }

    fn percent(&self, part: &u64, whole: &u64) -> String {
        format!("{:.2}%", *part as f64 * 100.0 / (*whole).max(1) as f64)
    }

    /// Control characters are spelt out. Askama escapes the markup.
    fn text(&self, text: &str) -> String {
        printable(text).into()
    }

    fn path(&self, path: &str) -> String {
        self.text(self.findings.short_path(path))
    }
}
