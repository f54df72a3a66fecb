//! The access logs of nginx and Apache, in the combined or the common format.

use super::{MONTHS, has_shape, is_digits, unless_dash, word};
use crate::format::Row;
use crate::format::escapes::{closing_quote, unescape};

pub const NAMES: &[&str] = &[
    "remote_addr",
    "ident",
    "remote_user",
    "time",
    "request",
    "method",
    "path",
    "protocol",
    "status",
    "bytes",
    "referer",
    "user_agent",
    "extra",
];
const TIME: &str = " [00/???/0000:00:00:00 ?0000] ";

pub fn split(line: &str, row: &mut Row) -> Result<(), &'static str> {
    const EXPECTED_TIME: &str = "an address, two names and a time in brackets";
    let (address, rest) = word(line);
    let (ident, rest) = word(rest);
    // The client chooses the user's name, which can hold spaces and brackets but no bare quote.
    let is_time = |&at: &usize| {
        rest.get(at..at + TIME.len()).is_some_and(|time| has_shape(time, TIME))
            && rest[at + TIME.len()..].starts_with('"')
    };
    let mut starts = memchr::memchr_iter(b'[', rest.as_bytes()).filter_map(|at| at.checked_sub(1));
    let (user, rest) = rest.split_at(starts.find(is_time).ok_or(EXPECTED_TIME)?);
    let (time, rest) = rest.split_at(TIME.len());
    for field in [address, ident, if user == "\"\"" { "-" } else { user }] {
        push_field(unless_dash(field), line, row);
    }
    push_time(time, row).ok_or(EXPECTED_TIME)?;

    let (request, rest) = quoted(rest).ok_or("a request in quotes")?;
    push_field(unless_dash(request), line, row);
    for part in request_parts(request).map_or([None; 3], |parts| parts.map(Some)) {
        push_field(part, line, row);
    }
    let (status, rest) = word(rest);
    let (bytes, mut rest) = word(rest);
    for number in [status, bytes] {
        push_integer(number, line, row).ok_or("a status and a number of bytes")?;
    }
    let mut headers = [None; 2];
    if rest.starts_with('"') {
        const EXPECTED: &str = "a referer and a user agent in quotes";
        let (referer, after) = quoted(rest).ok_or(EXPECTED)?;
        let (agent, after) = quoted(after).ok_or(EXPECTED)?;
        (headers, rest) = ([referer, agent].map(unless_dash), after);
    }
    headers.into_iter().for_each(|header| push_field(header, line, row));
    match quoted(rest) {
        Some((only, "")) => push_field(unless_dash(only), line, row),
        _ => row.push_part(unless_dash(rest), line),
    }
    Ok(())
}

/// The text between the quotes at the start of `text`, and the fields after them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let end = closing_quote(text.as_bytes())?;
    let rest = &text[end + 1..];
    Some((&text[1..end], if rest.is_empty() { rest } else { rest.strip_prefix([' ', '\n'])? }))
}

fn request_parts(request: &str) -> Option<[&str; 3]> {
    let (method, rest) = word(request);
    let (path, protocol) = rest.rsplit_once(' ')?;
    let is_method = method.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte));
    (is_method && protocol.starts_with("HTTP/")).then_some([method, path, protocol])
}

/// Binary data stays as the server wrote it, with its escapes.
fn push_field(field: Option<&str>, line: &str, row: &mut Row) {
    let text = field.filter(|field| field.contains('\\')).and_then(unescape);
    match text.filter(|text| !text.contains(char::is_control)) {
        Some(text) => row.push_copy(&text),
        None => row.push_part(field, line),
    }
}

fn push_integer(number: &str, line: &str, row: &mut Row) -> Option<()> {
    if number == "-" {
        row.push_part(None, line);
        return Some(());
    }
    is_digits(number).then(|| {
        // nginx writes a status such as `009`, which is not a number in JSON.
        let start = number.find(|digit| digit != '0').unwrap_or(number.len() - 1);
        row.push_json_part(&number[start..], line);
    })
}

/// `time` has the shape of `TIME`. It is added in RFC 3339.
fn push_time(time: &str, row: &mut Row) -> Option<()> {
    const NUMBERS: &str = "010203040506070809101112";
    let month = 2 * MONTHS.iter().position(|&name| name == &time[5..8])?;
    let (year, month, day) = (&time[9..13], &NUMBERS[month..month + 2], &time[2..4]);
    let start = row.rewritten.len();
    row.rewritten.extend([year, "-", month, "-", day, "T", &time[14..22]]);
    row.rewritten.extend([&time[23..26], ":", &time[26..28]]);
    row.push_rewritten(start);
    time[23..].starts_with(['+', '-']).then_some(())
}
