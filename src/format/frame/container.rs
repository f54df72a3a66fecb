//! Records in a container's log, where the entries of stdout and stderr interleave.
//!
//! A frame reaches from a record's first entry to its last, so the frames of the two streams can
//! overlap. Frames that overlap are given out together. The cursor therefore never stands inside a
//! record, and a position needs no state for each stream.

use regex::bytes::Regex;

use super::{FrameKind, Framed, Input, MAX_FRAME_BYTES};
use crate::format::container::{Stream, without_nuls};
use crate::format::{Container, Format};

/// A record ends when this much of the log has passed without an entry of its stream.
const MAX_GAP_BYTES: usize = 1 << 20;

/// A framer that joins partial lines, and then the lines of one record.
#[derive(Debug)]
pub struct ContainerFramer {
    container: Container,
    record_start: Option<Regex>,
    detects_json: bool,
}

/// The place of a program's line, or of a record of several.
#[derive(Clone, Copy)]
struct Extent {
    start: usize,
    /// Before the line end of its last entry.
    end: usize,
    /// It is `None` for a line that is not an entry.
    stream: Option<Stream>,
    role: Role,
    /// Its last entry is partial.
    is_partial: bool,
    /// What follows the buffer may add to it.
    is_open: bool,
}

/// What a line is to the lines around it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Alone,
    Start,
    Continuation,
}

impl Extent {
    fn reaches(&self, position: usize) -> bool {
        position - self.end <= MAX_GAP_BYTES
    }
}

impl ContainerFramer {
    pub fn new(container: Container, format: &Format) -> Self {
        let record_start = format.record_start.clone();
        Self { container, record_start, detects_json: format.detects_json }
    }

    pub fn frame(&self, units: &[u8], input: Input, limit: usize, framed: &mut Framed) {
        let is_sealed = input == Input::Sealed;
        let whole_lines = memchr::memrchr(b'\n', units).map_or(0, |last| last + 1);
        let has_last_line = is_sealed && !without_nuls(&units[whole_lines..]).is_empty();
        let length = if has_last_line { units.len() } else { whole_lines };
        let mut records = self.lines(&units[..length], framed.consumed);
        if self.record_start.is_some() {
            records = join_lines(&records, length);
        }
        // A partial line that holds up nothing can wait for its rest.
        let can_wait = matches!(records[..], [Extent { is_partial: true, .. }])
            && units.len() < MAX_FRAME_BYTES;
        let mut gives_up = input == Input::Stalled && !can_wait;
        let mut rest = &records[..];
        while !rest.is_empty() && framed.frames.len() < limit {
            let (mut count, mut end) = (1, rest[0].end);
            while let Some(record) = rest.get(count).filter(|record| record.start < end) {
                (count, end) = (count + 1, end.max(record.end));
            }
            let mut group = &rest[..count];
            if is_sealed
                && (end == units.len()
                    || group.iter().any(|record| record.is_open && record.is_partial))
            {
                // A line without its end is framed again if the file grows, with all after it.
                group = rest;
            } else if is_sealed || gives_up || group.iter().all(|record| !record.is_open) {
                framed.consumed = end + 1;
            } else {
                return;
            }
            for record in group {
                if record.start == record.end {
                    framed.skipped += 1;
                } else {
                    framed.push(record.start, record.end, FrameKind::Record);
                }
            }
            (rest, gives_up) = (&rest[group.len()..], false);
        }
    }

    /// The program's lines from `next` on, in the order of their first entries.
    fn lines(&self, units: &[u8], mut next: usize) -> Vec<Extent> {
        let mut lines = Vec::<Extent>::new();
        // For each stream, the index of its last line and the text of that line.
        let mut streams: [(Option<usize>, Vec<u8>); 2] = Default::default();
        while next < units.len() {
            let end = memchr::memchr(b'\n', &units[next..]).map_or(units.len(), |at| next + at);
            let bytes = without_nuls(&units[next..end]);
            let (start, role) = (end - bytes.len(), Role::Alone);
            let new = Extent { start, end, stream: None, role, is_partial: false, is_open: false };
            let line_start = std::mem::replace(&mut next, end + 1);
            let Some(entry) = self.container.entry(bytes) else {
                lines.push(new);
                continue;
            };
            let (last, text) = &mut streams[entry.stream as usize];
            let continued =
                last.filter(|&at| lines[at].is_partial && lines[at].reaches(line_start));
            let index = continued.unwrap_or_else(|| {
                if let Some(at) = *last {
                    lines[at].role = self.role(text);
                }
                text.clear();
                lines.push(Extent { stream: Some(entry.stream), ..new });
                lines.len() - 1
            });
            (lines[index].end, lines[index].is_partial) = (end, entry.is_partial);
            *last = Some(index);
            if self.record_start.is_some() {
                // The decoder reports a bad escape.
                let _ = entry.write_content(text);
            }
        }
        for (last, text) in &streams {
            if let Some(line) = last.map(|at| &mut lines[at]) {
                line.role = self.role(text);
                line.is_open = line.is_partial && line.reaches(units.len());
            }
        }
        lines
    }

    fn role(&self, line: &[u8]) -> Role {
        match &self.record_start {
            None => Role::Alone,
            _ if self.detects_json && line.starts_with(b"{\"") && line.ends_with(b"}") => {
                Role::Alone
            }
            Some(pattern) if pattern.is_match(line) => Role::Start,
            Some(_) => Role::Continuation,
        }
    }
}

/// Adds each continuation line to the last record of its stream. `length` is that of the buffer.
fn join_lines(lines: &[Extent], length: usize) -> Vec<Extent> {
    let mut records = Vec::<Extent>::with_capacity(lines.len());
    // For each stream, the index of the record that can take more lines.
    let mut last = [None::<usize>; 2];
    for &line in lines {
        let Some(stream) = line.stream else {
            records.push(line);
            continue;
        };
        let last = &mut last[stream as usize];
        if let Some(record) = last.map(|at| &mut records[at])
            && record.reaches(line.start)
        {
            // The role of a line is not known before its end.
            record.is_open = line.is_open;
            if line.role == Role::Continuation {
                (record.end, record.is_partial) = (line.end, line.is_partial);
                continue;
            }
        }
        *last = (line.role != Role::Alone).then_some(records.len());
        records.push(line);
    }
    for at in last.into_iter().flatten() {
        let record = &mut records[at];
        record.is_open |= record.reaches(length);
    }
    records
}
