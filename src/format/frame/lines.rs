//! Records that end with a line: CSV, JSON Lines, fixed-width and plain text.

use encoding_rs::Encoding;
use regex::bytes::Regex;

use super::{FrameKind, Framed, Input};
use crate::format::search::{ByteFinder, Matches};
use crate::format::settings::FileSettings;
use crate::format::{CodeUnits, Dialect};

/// A framer for records that end with a line end.
#[derive(Debug)]
pub struct LineFramer {
    quoting: Option<Quoting>,
    /// Where there are no quotes: it makes a line end after it data.
    escape: Option<u8>,
    pub ends_lines_with_lf: bool,
    comment: Option<Vec<u8>>,
    record_start: Option<Regex>,
}

#[derive(Debug)]
struct Quoting {
    dialect: Dialect,
    delimiter: Vec<u8>,
    quote: u8,
    escape: u8,
}

/// How the bytes after a record's start go on.
enum Scan {
    /// To a line end at this position.
    Line(usize, FrameKind),
    /// To the end of the buffer.
    Open(FrameKind),
}

enum Close {
    At(usize),
    /// A quote is followed by something other than the field's end.
    Badly,
    NotYet,
}

/// A setting as it looks among a file's code units.
fn as_units(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    if encoding.output_encoding() == encoding {
        CodeUnits::of(&encoding.encode(text).0, encoding).bytes.into_owned()
    } else {
        text.encode_utf16().map(|unit| unit.min(0xff) as u8).collect()
    }
}

impl LineFramer {
    pub fn new(dialect: Option<&Dialect>, file: FileSettings) -> Self {
        let FileSettings { format, encoding, ends_lines_with_lf, .. } = file;
        let quoting = dialect.filter(|dialect| dialect.quote.is_some()).map(|dialect| {
            let [quote, escape] = dialect.special_bytes();
            let escape = if dialect.escape.is_some() { escape } else { quote };
            // Where spaces are the delimiter, the one next to a quote is not padding.
            let padded = dialect.padded && !dialect.is_spaced();
            Quoting {
                dialect: Dialect { padded, ..dialect.clone() },
                delimiter: as_units(&dialect.delimiter, encoding),
                quote,
                escape,
            }
        });
        let comment = format.comment.as_ref().map(|comment| as_units(comment, encoding));
        let escape = dialect.and_then(|dialect| dialect.escape).filter(|_| quoting.is_none());
        let escape = escape.map(|escape| escape as u8);
        let record_start = format.record_start.clone();
        Self { quoting, escape, ends_lines_with_lf, comment, record_start }
    }

    pub fn frame(
        &self,
        units: &[u8],
        input: Input,
        limit: usize,
        finder: &mut ByteFinder,
        framed: &mut Framed,
    ) {
        let mut matches = match (&self.quoting, self.escape) {
            (Some(quoting), _) => finder.find(units, [b'\n', b'\r', quoting.quote, quoting.escape]),
            (None, Some(escape)) => finder.find(units, [b'\n', b'\r', escape]),
            (None, None) => finder.find(units, [b'\n', b'\r']),
        };
        let is_sealed = input == Input::Sealed;
        let lines = Lines { units, ends_with_lf: self.ends_lines_with_lf, is_sealed };
        let first = framed.consumed;
        while framed.frames.len() < limit {
            let nuls = units[framed.consumed..].iter().take_while(|&&unit| unit == 0).count();
            let start = framed.consumed + nuls;
            let gives_up = is_sealed || input == Input::Stalled && framed.consumed == first;
            if start == units.len() {
                return;
            }
            if nuls > 0 {
                framed.skipped += 1;
                framed.consumed = start;
            }
            matches.seek(start);
            let is_comment =
                self.comment.as_ref().is_some_and(|comment| units[start..].starts_with(comment));
            let scan = match (&self.quoting, &self.record_start) {
                // Some programs end their lines with LF and then CR.
                _ if units[start] == b'\r' => Scan::Line(start, FrameKind::Record),
                _ if is_comment => lines.next(&mut matches, FrameKind::Record),
                (Some(quoting), _) => quoting.scan(lines, start, &mut matches, gives_up),
                (None, Some(record_start)) => {
                    join_lines(lines, start, &mut matches, record_start, gives_up)
                }
                _ if let Some(escape) = self.escape => lines.next_unescaped(&mut matches, escape),
                (None, None) => lines.next(&mut matches, FrameKind::Record),
            };
            match scan {
                Scan::Line(end, kind) => {
                    framed.consumed = after_line_end(units, end);
                    if is_comment || end == start {
                        framed.skipped += 1;
                    } else {
                        framed.push(start, end, kind);
                    }
                }
                Scan::Open(kind) if is_sealed && !is_comment => {
                    return framed.push(start, units.len(), kind);
                }
                Scan::Open(_) => return,
            }
        }
    }
}

#[inline]
fn after_line_end(units: &[u8], end: usize) -> usize {
    end + 1 + usize::from(units[end..].starts_with(b"\r\n"))
}

/// A buffer, and what ends a line in it.
#[derive(Clone, Copy)]
struct Lines<'a> {
    units: &'a [u8],
    ends_with_lf: bool,
    is_sealed: bool,
}

impl Lines<'_> {
    #[inline]
    fn end_at(self, at: usize) -> bool {
        match self.units[at] {
            b'\r' if self.ends_with_lf => match self.units[at + 1..] {
                // A CRLF that has been through a second conversion has two CRs.
                [b'\n', ..] | [b'\r', b'\n', ..] => true,
                [] | [b'\r'] => self.is_sealed,
                _ => false,
            },
            unit => matches!(unit, b'\n' | b'\r'),
        }
    }

    #[inline]
    fn next(self, matches: &mut Matches, kind: FrameKind) -> Scan {
        matches.find(|&at| self.end_at(at)).map_or(Scan::Open(kind), |end| Scan::Line(end, kind))
    }

    fn next_unescaped(self, matches: &mut Matches, escape: u8) -> Scan {
        while let Some(at) = matches.next() {
            if self.units[at] == escape {
                matches.seek(at + 2);
            } else if self.end_at(at) {
                return Scan::Line(at, FrameKind::Record);
            }
        }
        Scan::Open(FrameKind::Record)
    }
}

/// A record of several lines is known to be complete only when the next one's first line is.
fn join_lines(
    lines @ Lines { units, .. }: Lines,
    start: usize,
    matches: &mut Matches,
    record_start: &Regex,
    gives_up: bool,
) -> Scan {
    let mut record = lines.next(matches, FrameKind::Record);
    let mut last_line_end = match record {
        Scan::Line(end, _) if end > start => end,
        _ => return record,
    };
    loop {
        let line_start = after_line_end(units, last_line_end);
        matches.seek(line_start);
        match lines.next(matches, FrameKind::Record) {
            Scan::Line(end, _) if record_start.is_match(&units[line_start..end]) => return record,
            Scan::Line(end, kind) => {
                last_line_end = end;
                // Empty lines belong to the record only if more of it follows.
                if end > line_start {
                    record = Scan::Line(end, kind);
                }
            }
            Scan::Open(_)
                if gives_up
                    && (line_start == units.len()
                        || record_start.is_match(&units[line_start..])) =>
            {
                return record;
            }
            open => return open,
        }
    }
}

impl Quoting {
    #[inline]
    fn scan(
        &self,
        lines @ Lines { units, .. }: Lines,
        start: usize,
        matches: &mut Matches,
        gives_up: bool,
    ) -> Scan {
        while let Some(at) = matches.next() {
            if lines.end_at(at) {
                return Scan::Line(at, FrameKind::Record);
            }
            if units[at] != self.quote || !self.opens_field(&units[start..at]) {
                continue;
            }
            match self.close(units, matches, gives_up) {
                // A CR after a closing quote cannot be data.
                Close::At(after) if units.get(after) == Some(&b'\r') => {
                    return Scan::Line(after, FrameKind::Record);
                }
                Close::At(after) => matches.seek(after),
                Close::NotYet if !gives_up => break,
                // A stray quote costs only its own line, however far the search for its partner
                // went.
                Close::Badly | Close::NotYet => {
                    matches.seek(at);
                    return lines.next(matches, FrameKind::BadQuoting);
                }
            }
        }
        Scan::Open(FrameKind::Record)
    }

    #[inline]
    fn opens_field(&self, mut before: &[u8]) -> bool {
        while self.dialect.padded
            && let [rest @ .., b' '] = before
        {
            before = rest;
        }
        match (before.last(), &self.delimiter[..]) {
            (None, _) => true,
            (Some(last), [delimiter]) => last == delimiter,
            _ => before.ends_with(&self.delimiter),
        }
    }

    #[inline]
    fn close(&self, units: &[u8], matches: &mut Matches, is_final: bool) -> Close {
        while let Some(at) = matches.next() {
            if units[at] == self.quote && units.get(at + 1) != Some(&self.quote) {
                let after = self.dialect.skip_padding(units, at + 1);
                return match (&units[after..], &self.delimiter[..]) {
                    ([b'\n' | b'\r', ..], _) => Close::At(after),
                    ([next, ..], [delimiter]) if next == delimiter => Close::At(after),
                    ([], _) if is_final => Close::At(after),
                    (rest, delimiter) if rest.starts_with(delimiter) => Close::At(after),
                    (rest, delimiter) if delimiter.starts_with(rest) => Close::NotYet,
                    _ => Close::Badly,
                };
            }
            if units[at] == self.quote || units[at] == self.escape {
                matches.seek(at + 2);
            }
        }
        Close::NotYet
    }
}
