//! `accept`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::values::{Number, text_values};
use crate::tracker::{Acceptance, BadLimit};

/// The conditions under which a file is [accepted](deliveries.md#accepting-a-file-whole).
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AcceptTable {
    /// A file with more bad records is rejected. It is a count, or a share such as `"5%"`.
    max_bad: Option<MaxBad>,
    /// A file with fewer records is rejected.
    min_records: Option<Number<0, { i64::MAX as usize }, u64>>,
    /// `false` rejects a file with the same content as one that was loaded within `history`.
    /// Default: `true`.
    duplicates: Option<bool>,
}

text_values! {
    /// A count of records, or a share of them.
    #[schemars(extend("type" = ["string", "integer"]))]
    MaxBad(BadLimit), "a count such as 10, or a share from \"0%\" to \"100%\"",
    |text| match text.strip_suffix('%') {
        Some(share) => {
            let percent = share.trim_end().parse().ok();
            percent.filter(|percent| (0.0..=100.0).contains(percent)).map(BadLimit::Percent)
        }
        None => text.parse().ok().map(BadLimit::Count),
    };
}

impl AcceptTable {
    pub fn resolve(&self) -> Acceptance {
        Acceptance {
            max_bad: self.max_bad.as_ref().map(|limit| limit.0),
            min_records: self.min_records.as_ref().map_or(0, |count| count.0),
            allows_duplicates: self.duplicates.unwrap_or(true),
        }
    }
}
