//! A set of letters in a few bytes each, since a topic can hold many millions.

use std::collections::{BTreeMap, BTreeSet};

use crate::progress::LetterId;
use crate::record::FileId;

/// A set of dead letters, packed by file and offset.
#[derive(Default)]
pub struct LetterIdSet {
    /// By file and the high bits of the offset: the low bits and the variant, in order.
    pages: BTreeMap<Page, Vec<Entry>>,
    /// Those whose variant is too large for a page.
    others: BTreeSet<LetterId>,
}

type Page = (FileId, u64);
type Entry = (u16, u16);

fn locate(LetterId { file, offset, variant }: LetterId) -> Option<(Page, Entry)> {
    Some(((file, offset >> u16::BITS), (offset as u16, variant.try_into().ok()?)))
}

impl LetterIdSet {
    /// Returns whether the id is new.
    pub fn insert(&mut self, id: LetterId) -> bool {
        let Some((page, entry)) = locate(id) else { return self.others.insert(id) };
        let entries = self.pages.entry(page).or_default();
        entries.binary_search(&entry).map_err(|index| entries.insert(index, entry)).is_err()
    }

    pub fn contains(&self, id: LetterId) -> bool {
        let Some((page, entry)) = locate(id) else { return self.others.contains(&id) };
        self.pages.get(&page).is_some_and(|entries| entries.binary_search(&entry).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut plain) = (LetterIdSet::default(), BTreeSet::new());
        for _ in 0..5000 {
            // These differ only in bits that a careless packing would drop.
            let mut number = || random.u64(..3) << (16 * random.u32(..4)) | random.u64(..2);
            let id = LetterId { file: FileId(number()), offset: number(), variant: number() };
            assert_eq!(set.contains(id), plain.contains(&id));
            assert_eq!(set.insert(id), plain.insert(id));
        }
    }
}
