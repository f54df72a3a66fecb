//! Chooses a key's partition as librdkafka's partitioners of the same names do.

use crc_fast::{CrcAlgorithm, checksum};

/// A value of the property `partitioner`. The default agrees with Kafka's Java producer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Partitioner {
    Random,
    Consistent,
    ConsistentRandom,
    Murmur2,
    #[default]
    Murmur2Random,
    Fnv1a,
    Fnv1aRandom,
}

impl Partitioner {
    /// One of `count` partitions. `None` means that any will do.
    #[inline]
    pub fn partition(self, key: Option<&[u8]>, count: u32) -> Option<u32> {
        let crc32 = |key| checksum(CrcAlgorithm::Crc32IsoHdlc, key) as u32;
        let hash = match self {
            Self::Random => return None,
            Self::Consistent => crc32(key.unwrap_or_default()),
            Self::ConsistentRandom => crc32(key.filter(|key| !key.is_empty())?),
            Self::Murmur2 => murmur2(key.unwrap_or_default()),
            Self::Murmur2Random => murmur2(key?),
            Self::Fnv1a => fnv1a(key.unwrap_or_default()),
            Self::Fnv1aRandom => fnv1a(key?),
        };
        Some(hash % count)
    }
}

/// MurmurHash2 with Kafka's seed, and without the sign bit.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    let mix = |number: u32| number.wrapping_mul(0x5bd1_e995);
    let (words, rest) = key.as_chunks::<4>();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = mix(u32::from_le_bytes(*word));
        hash = mix(hash) ^ mix(word ^ word >> 24);
    }
    if !rest.is_empty() {
        hash = mix(hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
    hash = mix(hash ^ hash >> 13);
    (hash ^ hash >> 15) & 0x7fff_ffff
}

/// FNV-1a, taken as a signed number and made positive, as Sarama does.
fn fnv1a(key: &[u8]) -> u32 {
    let step = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    key.iter().fold(0x811c_9dc5, step).cast_signed().unsigned_abs()
}
