//! A position in half the memory, for when there are millions. This form is never stored.
//!
//! The fields go through tuples, since postcard cannot read back a struct that leaves out its
//! defaults, as the stored form does.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::Position;
use crate::format::Layout;
use crate::record::{Bookmark, Counts, Cursor, FileId, Nesting, RecordEnd};

/// A position as bytes, with shared layouts.
pub struct PackedPosition {
    bytes: Box<[u8]>,
    layout: Option<Arc<Layout>>,
    predecessor: Option<Arc<Layout>>,
}

/// A maker of packed positions. Most files have the same layout, and share one copy of it.
#[derive(Default)]
pub struct Packer {
    layouts: HashSet<Arc<Layout>>,
}

impl Packer {
    pub fn pack(&mut self, position: &Position) -> PackedPosition {
        let Position { id, path, inode, former, version, size, state, failure, partition, .. } =
            position;
        let Position { compressed, incomplete, uncounted, superseded, leaving, .. } = position;
        let Bookmark { cursor, fingerprint, counts, restart, announced, .. } = position.bookmark;
        let record_end = |end: RecordEnd| (pack_cursor(end.cursor), end.fingerprint, end.announced);
        let time = Timestamp::as_nanosecond;
        let fields = (
            (id.0, path, inode, former, version, size, state, failure, partition),
            (compressed, incomplete, uncounted, superseded, leaving),
            (time(position.modified), time(position.since), position.gone.map(time)),
            (
                position.arrived.map(time),
                position.loaded.map(time),
                position.first_modified.map(time),
            ),
            (position.replaces.map(|id| id.0), position.checked, position.accepted_version),
            (pack_cursor(cursor), &position.earlier_versions),
            (counts.published, counts.dead_lettered, counts.dropped, counts.filtered),
            (counts.skipped, counts.warned),
            (fingerprint, restart, announced, position.bookmark.without_names),
            (position.bookmark.part, position.bookmark.earlier_records, position.bookmark.stamp),
            (position.bookmark.uncounted, position.bookmark.last_record_end.map(record_end)),
        );
        let bytes =
            postcard::to_extend(&fields, Vec::with_capacity(256)).expect("a vector has room");
        PackedPosition {
            bytes: bytes.as_slice().into(),
            layout: position.layout.as_ref().map(|layout| self.share(layout)),
            predecessor: position.predecessor.clone(),
        }
    }

    fn share(&mut self, layout: &Arc<Layout>) -> Arc<Layout> {
        self.layouts.get(layout).cloned().unwrap_or_else(|| {
            // Before the set grows, it lets go of the layouts that nothing else holds.
            if self.layouts.len() == self.layouts.capacity() {
                self.layouts.retain(|layout| Arc::strong_count(layout) > 1);
                self.layouts.reserve(self.layouts.len());
            }
            self.layouts.insert(layout.clone());
            layout.clone()
        })
    }
}

impl PackedPosition {
    /// It is far cheaper than `unpack`.
    pub fn path(&self) -> &str {
        let ((_, path), _) =
            postcard::take_from_bytes::<(u64, &str)>(&self.bytes).expect("pack wrote these bytes");
        path
    }

    pub fn unpack(&self) -> Position {
        let (
            (id, path, inode, former, version, size, state, failure, partition),
            (compressed, incomplete, uncounted, superseded, leaving),
            (modified, since, gone),
            (arrived, loaded, first_modified),
            (replaces, checked, accepted_version),
            (cursor, earlier_versions),
            (published, dead_lettered, dropped, filtered),
            (skipped, warned),
            (fingerprint, restart, announced, without_names),
            (part, earlier_records, stamp),
            (has_uncounted_records, last_record_end),
        ) = postcard::from_bytes(&self.bytes).expect("pack wrote these bytes");
        let time = |nanoseconds| Timestamp::from_nanosecond(nanoseconds).expect("it was a time");
        let record_end = |(cursor, fingerprint, announced)| RecordEnd {
            cursor: unpack_cursor(cursor),
            fingerprint,
            announced,
        };
        let counts = Counts { published, dead_lettered, dropped, filtered, skipped, warned };
        Position {
            id: FileId(id),
            path,
            inode,
            former,
            version,
            size,
            earlier_versions,
            modified: time(modified),
            first_modified: Option::map(first_modified, time),
            since: time(since),
            arrived: Option::map(arrived, time),
            loaded: Option::map(loaded, time),
            replaces: Option::map(replaces, FileId),
            checked,
            accepted_version,
            state,
            failure,
            bookmark: Bookmark {
                cursor: unpack_cursor(cursor),
                fingerprint,
                counts,
                restart,
                announced,
                part,
                earlier_records,
                stamp,
                without_names,
                uncounted: has_uncounted_records,
                last_record_end: Option::map(last_record_end, record_end),
            },
            layout: self.layout.clone(),
            predecessor: self.predecessor.clone(),
            partition,
            compressed,
            incomplete,
            uncounted,
            superseded,
            leaving,
            gone: Option::map(gone, time),
        }
    }
}

type PackedCursor = (u64, u64, bool, Nesting);

fn pack_cursor(Cursor { offset, lines, after_cr, nesting }: Cursor) -> PackedCursor {
    (offset, lines, after_cr, nesting)
}

fn unpack_cursor((offset, lines, after_cr, nesting): PackedCursor) -> Cursor {
    Cursor { offset, lines, after_cr, nesting }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_comes_back() {
        let stored = r#"{"path":"/a","inode":1,"former":{"path":"/b","inode":2},"version":3,"size":4,"earlier_versions":[2],
            "modified":"2027-01-01T00:00:00.5Z","since":"1960-01-01T00:00:00Z","state":"failed",
            "arrived":"2027-01-01T00:00:01Z","loaded":"2027-01-01T00:00:02Z","accepted_version":9,
            "replaces":"00000000000000ff","checked":{"length":1,"checksum":2},
            "failure":{"reason":"why","settings":5},"partition":6,"gone":"2027-01-02T00:00:00Z"}"#;
        let mut position =
            Position { id: FileId::new(7, "/a"), ..serde_json::from_str(stored).unwrap() };
        let Bookmark { cursor, fingerprint, counts, restart, announced, .. } =
            &mut position.bookmark;
        fingerprint.update(&[b'\n'; 9000]);
        *counts = Counts {
            published: 8,
            dead_lettered: 9,
            dropped: 10,
            filtered: 6,
            skipped: 11,
            warned: 7,
        };
        (cursor.offset, cursor.lines, cursor.after_cr, cursor.nesting.depth) = (12, 13, true, 14);
        (restart.stored, *announced) = (15, Some(16));
        position.bookmark.uncounted = true;
        position.bookmark.part = Some(crate::record::PartStart { place: [1, 2, 3, 4], offset: 5 });
        position.bookmark.earlier_records = 6;
        position.first_modified = position.loaded;
        position.bookmark.without_names = position.checked;
        position.bookmark.stamp = Some(crate::record::PackageStamp {
            settings: Some(7),
            columns: Some(8),
            has_parquet: true,
            ends: 9,
        });
        position.bookmark.last_record_end = position.bookmark.record_end();
        position.bookmark.fingerprint.update(b"]}");
        for flag in 0..5 {
            let Position { compressed, incomplete, uncounted, superseded, leaving, .. } =
                &mut position;
            *[compressed, incomplete, uncounted, superseded, leaving][flag] = true;
            assert_eq!(Packer::default().pack(&position).unpack(), position);
        }
    }
}
