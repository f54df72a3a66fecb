//! Whether a file begins with all the records that were read.

use super::content::{Content, head};
use super::package::is_known_by_stamp;
use super::snapshot::Snapshot;
use crate::format::Compression;
use crate::reader::ReadError;
use crate::record::{Bookmark, ContentId, Fingerprint, RestartPoint};

/// The amount of a file that `compare` reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompareDepth {
    /// The head and the last bytes read. This is enough for a file that only grew.
    Windows,
    Full,
}

/// The answer to whether a file begins with all the records that were read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "it is only ever a return value")]
pub enum Comparison {
    /// It does. Reading goes on from this bookmark, even if the file was compressed anew. If what
    /// followed the last record has changed, the bookmark has gone back to that record's end.
    Continues(Bookmark),
    /// It starts alike, but ends early.
    Shorter,
    /// It is an archive that is still being written.
    Unfinished,
    Differs,
}

impl Comparison {
    pub fn continues(self) -> bool {
        matches!(self, Self::Continues(_))
    }

    /// Whether the file begins with every byte of `read`, also those after the last record.
    pub fn is_unchanged(self, read: &Bookmark) -> bool {
        matches!(self, Self::Continues(resumed) if resumed.fingerprint.matches(&read.fingerprint))
    }
}

pub fn compare(
    snapshot: &Snapshot,
    read: &Bookmark,
    depth: CompareDepth,
) -> Result<Comparison, ReadError> {
    match (compare_bytes(snapshot, read, depth)?, read.without_ending()) {
        (Comparison::Differs | Comparison::Shorter, Some(records)) => {
            compare_bytes(snapshot, &records, depth)
        }
        (comparison, _) if !comparison.continues() && is_known_by_stamp(snapshot, read)? => {
            Ok(Comparison::Continues(*read))
        }
        (comparison, _) => Ok(comparison),
    }
}

fn compare_bytes(
    snapshot: &Snapshot,
    read: &Bookmark,
    depth: CompareDepth,
) -> Result<Comparison, ReadError> {
    match compare_content(snapshot, read, depth) {
        Err(ReadError::CutShort(_)) => Ok(Comparison::Unfinished),
        // Half a zip looks no different from a damaged one.
        Err(ReadError::Unreadable(_)) if read.part.is_some() => Ok(Comparison::Unfinished),
        Err(ReadError::Unreadable(_)) if depth == CompareDepth::Windows => {
            compare_bytes(snapshot, read, CompareDepth::Full)
        }
        Err(ReadError::Unreadable(_)) => Ok(Comparison::Differs),
        other => other,
    }
}

fn compare_content(
    snapshot: &Snapshot,
    read: &Bookmark,
    depth: CompareDepth,
) -> Result<Comparison, ReadError> {
    if read.part.is_some() {
        return compare_rest(Content::open_package(snapshot), Fingerprint::default(), read);
    }
    let (expected, mut found) = (&read.fingerprint, Fingerprint::default());
    let head = head(snapshot)?;
    found.update(&head[..head.len().min(expected.length as usize)]);
    if !found.shares_head(expected) || found.length == expected.length && !found.matches(expected) {
        return Ok(Comparison::Differs);
    }
    let mut content = Content::open_text(snapshot, RestartPoint::default(), 0)?;
    let mut found = Fingerprint::default();
    if !content.is_compressed() && snapshot.size < expected.length {
        return Ok(Comparison::Shorter);
    }
    let window = expected.before_last_window();
    if depth == CompareDepth::Windows && window.length > 0 {
        if !content.is_compressed() {
            (content, found) =
                (Content::open_text(snapshot, RestartPoint::default(), window.length)?, window);
        } else if has_member_at_restart(snapshot, read)? {
            // A sound member that starts exactly where the last one ended shows that the rest is unchanged.
            Content::open_text(snapshot, read.restart, read.restart.decompressed + 1)?;
            return Ok(Comparison::Continues(*read));
        }
    }
    compare_rest(content, found, read)
}

/// `found` covers the bytes before the place where `content` stands.
fn compare_rest(
    mut content: Content,
    mut found: Fingerprint,
    read: &Bookmark,
) -> Result<Comparison, ReadError> {
    let expected = &read.fingerprint;
    content.next_part()?;
    content.pass(read.cursor.offset, |bytes| found.update(bytes))?;
    // A package that was made anew may have its members in other places.
    let part = content.part().map(|(_, start)| start);
    let restart = content.restart_before(read.cursor.offset);
    content.pass(expected.length, |bytes| found.update(bytes))?;
    Ok(match found.length < expected.length {
        true => Comparison::Shorter,
        false if found.matches(expected) => {
            Comparison::Continues(Bookmark { restart, part, ..*read })
        }
        false => Comparison::Differs,
    })
}

/// Whether the archive ends at the bookmark's restart, or has a member that starts there. If it was
/// compressed anew, the bytes there could pass for padding or for a member that is cut short.
fn has_member_at_restart(snapshot: &Snapshot, read: &Bookmark) -> Result<bool, ReadError> {
    let RestartPoint { stored, decompressed } = read.restart;
    let holds_ending = read.last_record_end.is_some() && decompressed < read.fingerprint.length;
    if stored == 0 || holds_ending {
        return Ok(false);
    }
    let magic = &mut [0; Compression::MAGIC_BYTES];
    let count = snapshot.read_at(magic, stored)?;
    Ok(stored == snapshot.size || Compression::of(&magic[..count]).is_some())
}

/// A bookmark that covers all of a file's decompressed bytes, to compare another file with.
pub fn cover(snapshot: &Snapshot) -> Result<Bookmark, ReadError> {
    let mut bookmark = Bookmark::default();
    Content::open_text(snapshot, RestartPoint::default(), 0)?
        .pass(u64::MAX, |bytes| bookmark.fingerprint.update(bytes))?;
    Ok(bookmark)
}

/// Whether a file's content is `expected`, or begins with it.
pub fn begins_with(snapshot: &Snapshot, expected: ContentId) -> Result<bool, ReadError> {
    let mut found = Fingerprint::default();
    let passed = Content::open(snapshot)
        .and_then(|mut content| content.pass(expected.length, |bytes| found.update(bytes)));
    match passed {
        Ok(()) | Err(ReadError::CutShort(_) | ReadError::Unreadable(_)) => {
            Ok(found.content() == expected)
        }
        Err(error) => Err(error),
    }
}
