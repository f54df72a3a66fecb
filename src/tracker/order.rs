//! The order in which waiting files are sent.

use std::cmp::Ordering;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

/// The `file_order` setting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileOrder {
    /// By modification time, and then by name.
    #[default]
    Modified,
    /// By path. Digits compare as numbers.
    Name,
    Any,
}

/// A file's place in the order. The least goes first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey(Timestamp, NaturalPath);

impl FileOrder {
    /// Under `any`, files go in the order in which they were found.
    pub fn key(self, path: &Arc<str>, modified: Timestamp, now: Timestamp) -> SortKey {
        let time = match self {
            Self::Modified => modified,
            Self::Name => Timestamp::UNIX_EPOCH,
            Self::Any => now,
        };
        SortKey(time, NaturalPath(path.clone()))
    }
}

/// A path in which runs of digits compare as numbers, so `part-9` comes before `part-10`.
#[derive(Debug, Clone, PartialEq, Eq)]
struct NaturalPath(Arc<str>);

impl Ord for NaturalPath {
    fn cmp(&self, other: &Self) -> Ordering {
        let (left, right) = (self.0.as_bytes(), other.0.as_bytes());
        let common = left.iter().zip(right).take_while(|(left, right)| left == right).count();
        let start = common - left[..common].iter().rev().take_while(|b| b.is_ascii_digit()).count();
        // Only leading zeros can make different paths equal as numbers.
        tokens(&left[start..]).cmp(tokens(&right[start..])).then_with(|| left.cmp(right))
    }
}

impl PartialOrd for NaturalPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Each number or other byte. A number sorts among the bytes as a digit does, and then by its
/// length and digits.
fn tokens(text: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
    text.chunk_by(|left, right| left.is_ascii_digit() && right.is_ascii_digit()).map(|token| {
        let zeros = token.iter().take_while(|&&byte| byte == b'0').count();
        let first = if token[0].is_ascii_digit() { b'0' } else { token[0] };
        (first, token.len() - zeros, &token[zeros..])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_compare_as_numbers() {
        let sorted =
            ["a", "a-9", "a01", "a1", "a1/b", "a2", "a10", "a10b2", "a10b11", "a019", "ab"];
        for (index, earlier) in sorted.into_iter().enumerate() {
            for later in &sorted[index + 1..] {
                let (earlier, later) = (NaturalPath(earlier.into()), NaturalPath((*later).into()));
                assert_eq!(earlier.cmp(&later), Ordering::Less, "{earlier:?} {later:?}");
                assert_eq!(later.cmp(&earlier), Ordering::Greater);
            }
        }
    }
}
