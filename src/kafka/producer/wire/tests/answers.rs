//! Valid answers of each kind and version, written from Kafka's protocol guide.

use std::ops::RangeInclusive;

use bytes::BufMut;
use kafka_protocol::messages::ApiKey::{self, *};

/// Each request, the versions that tailsift speaks, and the first one with compact fields.
pub const KINDS: [(ApiKey, RangeInclusive<i16>, i16); 9] = [
    (Metadata, 4..=12, 9),
    (FindCoordinator, 1..=3, 3),
    (InitProducerId, 0..=4, 2),
    (AddPartitionsToTxn, 0..=3, 3),
    (Produce, 3..=12, 9),
    (EndTxn, 0..=5, 3),
    (ApiVersions, 0..=3, 3),
    (SaslHandshake, 1..=1, i16::MAX),
    (SaslAuthenticate, 0..=2, 2),
];

/// A frame without its length.
pub struct Frame {
    pub bytes: Vec<u8>,
    /// Where the length of each array and string begins.
    pub lengths: Vec<usize>,
    is_compact: bool,
    version: i16,
}

/// The answer to a connection's first request. Its topic has this many `partitions`.
pub fn answer(key: ApiKey, version: i16, partitions: i32) -> Frame {
    let (_, _, compact_from) = KINDS.iter().find(|(kind, ..)| *kind == key).unwrap();
    let is_compact = version >= *compact_from;
    let mut frame = Frame { bytes: Vec::new(), lengths: Vec::new(), is_compact, version };
    let f = frame.i32(0);
    if key != ApiVersions {
        f.tags();
    }
    match key {
        Metadata => metadata(f, partitions),
        FindCoordinator => f.i32(0).i16(0).text("").i32(1).text("broker").i32(9092).tags(),
        InitProducerId => f.i32(0).i16(0).i64(7).i16(3).tags(),
        AddPartitionsToTxn => {
            f.i32(0).array(1).text("data").array(partitions);
            (0..partitions).fold(f, |f, index| f.i32(index).i16(0).tags()).tags().tags()
        }
        Produce => produce(f, partitions),
        EndTxn => f.i32(0).i16(0).since(5, |f| f.i64(7).i16(4)).tags(),
        ApiVersions => api_versions(f),
        SaslHandshake => f.i16(0).array(1).text("PLAIN"),
        SaslAuthenticate => f.i16(0).text("").array(2).i16(0).since(1, |f| f.i64(9)).tags(),
        _ => unreachable!(),
    };
    frame
}

fn metadata(f: &mut Frame, partitions: i32) -> &mut Frame {
    f.i32(0).array(1).i32(1).text("broker").i32(9092).text("rack").tags();
    f.text("cluster").i32(1).array(1).i16(0).text("data").since(10, |f| f.i64(1).i64(2));
    f.bytes.push(0);
    f.array(partitions);
    for index in 0..partitions {
        f.i16(0).i32(index).i32(1).since(7, |f| f.i32(5));
        f.array(1).i32(1).array(1).i32(1).since(5, |f| f.array(0)).tags();
    }
    f.since(8, |f| f.i32(0)).tags();
    if (8..=10).contains(&f.version) {
        f.i32(0);
    }
    f.tags()
}

fn produce(f: &mut Frame, partitions: i32) -> &mut Frame {
    f.array(1).text("data").array(partitions);
    for index in 0..partitions {
        f.i32(index).i16(0).i64(40).i64(-1).since(5, |f| f.i64(0));
        f.since(8, |f| f.array(1).i32(0).text("record").tags().text("batch")).tags();
    }
    f.tags().i32(20).tags()
}

fn api_versions(f: &mut Frame) -> &mut Frame {
    f.i16(0).array(KINDS.len() as i32);
    for (key, versions, _) in KINDS {
        f.i16(key as i16).i16(*versions.start()).i16(*versions.end()).tags();
    }
    // The one tagged field is number 2, of 26 bytes: the finalized features.
    f.since(1, |f| f.i32(0)).since(3, |f| {
        f.varint(1).varint(2).varint(26).array(1).text("transaction.version").i16(2).i16(2).tags()
    })
}

pub fn varint(mut number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

impl Frame {
    fn i16(&mut self, number: i16) -> &mut Self {
        self.bytes.put_i16(number);
        self
    }

    fn i32(&mut self, number: i32) -> &mut Self {
        self.bytes.put_i32(number);
        self
    }

    fn i64(&mut self, number: i64) -> &mut Self {
        self.bytes.put_i64(number);
        self
    }

    fn varint(&mut self, number: u32) -> &mut Self {
        self.bytes.extend(varint(number));
        self
    }

    fn array(&mut self, length: i32) -> &mut Self {
        self.lengths.push(self.bytes.len());
        if self.is_compact { self.varint(length as u32 + 1) } else { self.i32(length) }
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.lengths.push(self.bytes.len());
        let length = text.len() as i16;
        let this = if self.is_compact { self.varint(length as u32 + 1) } else { self.i16(length) };
        this.bytes.extend(text.bytes());
        this
    }

    /// Ends a structure, with no tagged fields.
    fn tags(&mut self) -> &mut Self {
        if self.is_compact { self.varint(0) } else { self }
    }

    fn since(&mut self, version: i16, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        if self.version >= version { write(self) } else { self }
    }
}
