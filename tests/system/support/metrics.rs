//! One scrape, in Prometheus's text format.

use std::collections::BTreeSet;

pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of the series of `tailsift_NAME` that have all these labels. There must be one.
    #[track_caller]
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.find(name, labels).unwrap_or_else(|| panic!("no {name} {labels:?} in\n{}", self.text))
    }

    pub fn find(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let is_wanted = |series: &str| {
            series.split('{').next().and_then(|full| full.strip_prefix("tailsift_")) == Some(name)
                && labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
        };
        let samples = self.text.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| is_wanted(series))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    /// The full name of every metric.
    pub fn names(&self) -> BTreeSet<&str> {
        let declarations = self.text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
        declarations.filter_map(|declaration| declaration.split(' ').next()).collect()
    }
}
