//! Which files are expected, and by when.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex::Captures;

use super::{Rule, Schedule};

/// The values that a file's path must have for some groups of `path_pattern`, by their names. An
/// empty one takes every file.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathGroup(pub BTreeMap<String, String>);

/// The deadlines for the files of one group.
#[derive(Debug, Clone)]
pub struct Expectation {
    pub group: PathGroup,
    pub schedule: Schedule,
}

impl PathGroup {
    /// `captures` is what `path_pattern` found in the file's path.
    pub fn contains(&self, captures: Option<&Captures>) -> bool {
        let found = |name| Some(captures?.name(name)?.as_str());
        self.0.iter().all(|(name, value)| found(name) == Some(value))
    }

    /// The group as metrics and the status page name it.
    pub fn label(&self) -> String {
        self.0.values().join("/")
    }
}

impl Expectation {
    /// Gives the rules of one group one schedule, so that the morning's file does not meet the
    /// evening's deadline too.
    pub fn from_rules(rules: impl IntoIterator<Item = (PathGroup, Rule)>) -> Vec<Self> {
        let mut by_group = BTreeMap::<PathGroup, Vec<Rule>>::new();
        for (group, rule) in rules {
            by_group.entry(group).or_default().push(rule);
        }
        let expectation = |(group, rules)| Self { group, schedule: Schedule(rules) };
        by_group.into_iter().map(expectation).collect()
    }

    /// The number under which its checkpoint is stored. A changed schedule starts afresh.
    pub fn id(&self) -> u64 {
        let values = self.group.0.iter().map(|(name, value)| format!("{name}={value}"));
        let rules = self.schedule.0.iter().map(Rule::to_string).sorted();
        crc_fast::crc64_nvme(values.chain(rules).join("\n").as_bytes())
    }
}
