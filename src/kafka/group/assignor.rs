//! The leader's division of the partitions, as Kafka's `cooperative-sticky` strategy makes it.
//!
//! A member keeps as many of its partitions as an even share allows. A partition that must move
//! goes to nobody at first. Its owner then gives it up and joins again, which starts the next round.

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;

use super::Partitions;

/// What a member says when it joins.
#[derive(Debug, Clone, Default)]
pub struct Subscription {
    pub owned: Partitions,
    /// The round in which it got those. Of two claims to a partition, the later one counts.
    pub generation: i32,
}

/// Gives each member's partitions. Those beyond `lanes` matter only to a member with more lanes,
/// so they are divided apart.
pub fn assign(members: &[Subscription], lanes: i32, partitions: i32) -> Vec<Partitions> {
    let mut shares = vec![Partitions::new(); members.len()];
    for range in [0..lanes, lanes..partitions] {
        shares.iter_mut().zip(divide(members, range)).for_each(|(share, more)| share.extend(more));
    }
    shares
}

fn divide(members: &[Subscription], partitions: Range<i32>) -> Vec<Vec<i32>> {
    let (mut shares, mut free) = (vec![Vec::new(); members.len()], Vec::new());
    for partition in partitions.clone() {
        let owners = (0..members.len()).filter(|&index| members[index].owned.contains(&partition));
        match owners.max_by_key(|&index| members[index].generation) {
            Some(owner) => shares[owner].push(partition),
            None => free.push(partition),
        }
    }
    let largest_first = shares.iter_mut().sorted_by_key(|share| Reverse(share.len()));
    for (rank, share) in largest_first.enumerate() {
        let has_extra = rank < partitions.len() % members.len();
        let quota = partitions.len() / members.len() + usize::from(has_extra);
        share.truncate(quota);
        share.extend(free.drain(..free.len().min(quota - share.len())));
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeds::seeds;

    #[test]
    fn two_rounds_give_even_shares_and_no_partition_changes_hands_directly() {
        for seed in seeds(0..500) {
            let mut random = fastrand::Rng::with_seed(seed);
            let (lanes, extra) = (random.i32(1..20), random.i32(0..30));
            let mut members = vec![Subscription::default(); random.usize(1..8)];
            for partition in 0..lanes + extra {
                if let Some(member) = members.get_mut(random.usize(..10)) {
                    member.owned.insert(partition);
                }
            }
            for _ in 0..2 {
                let shares = assign(&members, lanes, lanes + extra);
                let owned = Partitions::from_iter(members.iter().flat_map(|one| one.owned.clone()));
                for (member, share) in members.iter_mut().zip(shares) {
                    let mut gained = share.difference(&member.owned);
                    assert!(gained.all(|partition| !owned.contains(partition)), "seed {seed}");
                    member.owned = share;
                }
            }
            let all = members.iter().flat_map(|member| member.owned.clone()).sorted();
            assert!(all.eq(0..lanes + extra), "seed {seed}");
            let counts = members.iter().map(|member| member.owned.range(..lanes).count());
            assert!(counts.clone().max().unwrap() - counts.min().unwrap() <= 1, "seed {seed}");
            let again = assign(&members, lanes, lanes + extra);
            assert!(again.iter().eq(members.iter().map(|member| &member.owned)), "seed {seed}");
        }
    }

    #[test]
    fn the_later_of_two_claims_counts() {
        let claim = |generation| Subscription { owned: [0].into(), generation };
        assert_eq!(assign(&[claim(7), claim(3)], 1, 1), [[0].into(), Partitions::new()]);
    }
}
