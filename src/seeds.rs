//! Which seeds a randomised test runs.

use std::ops::Range;

/// Those that `TAILSIFT_SEEDS` names, or else `usual`.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TAILSIFT_SEEDS") else { return usual };
    let number = |text: &str| text.parse::<u64>().expect("TAILSIFT_SEEDS is N or FROM..TO");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}
