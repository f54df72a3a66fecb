//! Records inside JSON documents, found by counting brackets. Checking them is left to the workers.

use super::{FrameKind, Framed, Input};
use crate::format::search::{ByteFinder, Matches};
use crate::record::Nesting;
use crate::schema::json::unquote;

/// `path` holds the keys that lead to the records.
pub fn frame(
    path: &[String],
    units: &[u8],
    input: Input,
    limit: usize,
    finder: &mut ByteFinder,
    framed: &mut Framed,
) {
    let mut matches = finder.find(units, *b"\"\\{}[]\n");
    let steps = path.len() as u8;
    while framed.frames.len() < limit {
        let is_filler = |unit: &&u8| {
            unit.is_ascii_whitespace() || matches!(unit, b',' | b':' | b'\0' | b'\x1e')
        };
        framed.consumed += units[framed.consumed..].iter().take_while(is_filler).count();
        let start = framed.consumed;
        let Some(&first) = units.get(start) else { return };
        let Nesting { depth, on_path, after_key, at_key, found } = framed.nesting;
        let leads_on = depth == on_path && (depth == 0 || at_key);
        // On the way to the records each container is known, so a wrong bracket cannot close it.
        let closes = match first {
            b'}' | b']' if depth > on_path => true,
            b'}' | b']' => depth > 0 && (first == b']') == (on_path > steps),
            _ => false,
        };
        let is_stray = depth == on_path && matches!(first, b'}' | b']')
            || depth == 0 && !matches!(first, b'{' | b'[');
        let is_in_place =
            depth == on_path && on_path > steps || leads_on && on_path == steps && first != b'[';
        // A stray bracket has closed the array, and left its other objects without a key.
        let is_shut_out = found && first == b'{' && depth == on_path && depth > 0 && !after_key;
        let is_record = !closes && (is_in_place || is_stray || is_shut_out);
        let mut nesting = Nesting {
            after_key: false,
            at_key: false,
            found: found || leads_on && on_path == steps,
            ..framed.nesting
        };
        matches.seek(start + 1);
        let end = match first {
            _ if closes => {
                nesting = Nesting { depth: depth - 1, on_path: on_path.min(depth - 1), ..nesting };
                Some(start + 1)
            }
            b'}' | b']' => Some(start + 1),
            b'{' | b'[' if is_record => container_end(units, start, &mut matches),
            b'{' | b'[' => {
                let enters = leads_on && (first == b'[') == (on_path == steps);
                nesting.depth = depth.saturating_add(1);
                nesting.on_path += u8::from(enters);
                Some(start + 1)
            }
            b'"' => string_end(units, &mut matches),
            // Outside any document, a whole line of other text is one bad record.
            _ if depth == 0 => {
                memchr::memchr2(b'\n', b'\r', &units[start..]).map(|length| start + length)
            }
            _ => units[start..]
                .iter()
                .position(|unit| b",]}\r\n".contains(unit))
                .map(|length| start + length),
        };
        let Some(end) = end else {
            if input == Input::Sealed && is_record {
                let length = units[start..].trim_ascii_end().len();
                framed.push(start, start + length, FrameKind::Record);
            }
            return;
        };
        if !is_record && first == b'"' && depth == on_path && depth > 0 {
            // Only what follows a string tells a key from a value.
            let Some(&next) = units[end..].trim_ascii_start().first() else { return };
            nesting.after_key = next == b':';
            nesting.at_key =
                nesting.after_key && is_key(&units[start..end], &path[usize::from(depth) - 1]);
        }
        framed.consumed = end;
        framed.nesting = nesting;
        if is_record {
            framed.push(start, start + units[start..end].trim_ascii_end().len(), FrameKind::Record);
        }
    }
}

fn is_key(string: &[u8], key: &str) -> bool {
    str::from_utf8(string).is_ok_and(|string| unquote(string, &mut String::new()) == Some(key))
}

/// JSON has no line breaks in strings, so one ends a string that lacks its quote.
#[inline]
fn string_end(units: &[u8], matches: &mut Matches) -> Option<usize> {
    loop {
        let at = matches.next()?;
        match units[at] {
            b'"' | b'\n' => return Some(at + 1),
            b'\\' if units.get(at + 1) != Some(&b'\n') => matches.seek(at + 2),
            _ => {}
        }
    }
}

/// An object that opens where no value can stand shows that the record before it was cut short.
#[inline]
fn container_end(units: &[u8], start: usize, matches: &mut Matches) -> Option<usize> {
    let mut depth = 1_usize;
    // One bit for each open container, set for an array.
    let mut arrays = u128::from(units[start] == b'[');
    loop {
        let at = matches.next()?;
        match units[at] {
            b'"' => drop(string_end(units, matches)?),
            open @ (b'{' | b'[') => {
                let before = units[start..at].trim_ascii_end();
                let in_array = arrays & 1 == 1 || depth >= 128;
                match before.last() {
                    Some(b':' | b'[') => {}
                    Some(b',') if in_array => {}
                    _ if open == b'{' => {
                        return Some(start + before.strip_suffix(b",").unwrap_or(before).len());
                    }
                    _ => {}
                }
                depth += 1;
                arrays = arrays.rotate_left(1) & !1 | u128::from(open == b'[');
            }
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => {
                depth -= 1;
                arrays = arrays.rotate_right(1) | 1 << 127;
            }
            _ => {}
        }
    }
}

/// A search for the end of one value that arrives in pieces.
#[derive(Debug, Default)]
pub struct Skipper {
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl Skipper {
    pub fn find_end(&mut self, units: &[u8]) -> Option<usize> {
        let ends_value = |unit: &u8| {
            match unit {
                _ if std::mem::take(&mut self.escaped) => return false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'\n' => self.in_string = false,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => return false,
            }
            self.depth == 0 && !self.in_string
        };
        units.iter().position(ends_value).map(|last| last + 1)
    }
}
