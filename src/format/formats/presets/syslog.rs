//! Syslog lines: RFC 5424, RFC 3164, and the files that rsyslog writes.

use serde_json::{Map, Value};

use super::{MONTHS, has_shape, is_digits, unless_dash, word};
use crate::format::Row;
use crate::format::escapes::closing_quote;

pub const NAMES: &[&str] = &[
    "facility",
    "severity",
    "time",
    "local_time",
    "hostname",
    "appname",
    "procid",
    "msgid",
    "structured_data",
    "message",
];
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];
const SEVERITIES: [&str; 8] =
    ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];

pub fn split(line: &str, row: &mut Row) -> Result<(), &'static str> {
    let rest = match line.strip_prefix('<') {
        Some(rest) => push_priority(rest, row).ok_or("a priority from <0> to <191>")?,
        None => {
            row.push_part(None, line);
            row.push_part(None, line);
            line
        }
    };
    match rest.strip_prefix("1 ") {
        Some(rest) => split_rfc_5424(rest, line, row),
        None => split_rfc_3164(rest, line, row),
    }
}

/// Returns what follows the priority.
fn push_priority<'a>(text: &'a str, row: &mut Row) -> Option<&'a str> {
    let (number, rest) = text.split_once('>').filter(|(number, _)| is_digits(number))?;
    let priority: usize = number.parse().ok()?;
    row.push_copy(FACILITIES.get(priority / 8)?);
    row.push_copy(SEVERITIES[priority % 8]);
    Some(rest)
}

fn split_rfc_5424(text: &str, line: &str, row: &mut Row) -> Result<(), &'static str> {
    let (time, mut rest) = word(text);
    if time != "-" && !is_iso_time(time) {
        return Err("a time after the version");
    }
    row.push_part(unless_dash(time), line);
    row.push_part(None, line);
    for _ in ["hostname", "appname", "procid", "msgid"] {
        let (field, after) = word(rest);
        row.push_part(unless_dash(field), line);
        rest = after;
    }
    const EXPECTED_DATA: &str = "structured data or - as the seventh field";
    if let Some(after) = rest.strip_prefix('-') {
        row.push_part(None, line);
        rest = after;
    } else {
        let data = take_structured_data(&mut rest).ok_or(EXPECTED_DATA)?;
        row.push_json_copy(&data.to_string());
    }
    let message =
        if rest.is_empty() { rest } else { rest.strip_prefix(' ').ok_or(EXPECTED_DATA)? };
    row.push_part(Some(message.strip_prefix('\u{feff}').unwrap_or(message)), line);
    Ok(())
}

/// Makes an object for each `[id name="value"]`. A repeated name gets an array of its values.
fn take_structured_data(rest: &mut &str) -> Option<Value> {
    let mut elements = Map::new();
    while let Some(element) = rest.strip_prefix('[') {
        let (id, mut text) = element.split_at(element.find([' ', ']'])?);
        let parameters = elements.entry(id).or_insert_with(|| Map::new().into()).as_object_mut()?;
        while let Some(parameter) = text.strip_prefix(' ') {
            let (name, quoted) = parameter.split_once('=')?;
            let end = closing_quote(quoted.as_bytes())?;
            let value = Value::from(unescape_parameter(&quoted[1..end]));
            match parameters.get_mut(name) {
                Some(Value::Array(values)) => values.push(value),
                Some(first) => *first = Value::Array(vec![first.take(), value]),
                None => drop(parameters.insert(name.into(), value)),
            }
            text = &quoted[end + 1..];
        }
        *rest = text.strip_prefix(']')?;
    }
    (!elements.is_empty()).then(|| elements.into())
}

/// A backslash escapes only a quote, a backslash and a closing bracket.
fn unescape_parameter(value: &str) -> String {
    let mut characters = value.chars().peekable();
    let next = || {
        let character = characters.next()?;
        let escaped = characters.next_if(|&next| character == '\\' && "\"\\]".contains(next));
        Some(escaped.unwrap_or(character))
    };
    std::iter::from_fn(next).collect()
}

fn split_rfc_3164(text: &str, line: &str, row: &mut Row) -> Result<(), &'static str> {
    let (time, local_time, rest) = match word(text) {
        (time, rest) if is_iso_time(time) => (Some(time), None, rest),
        _ => {
            let (time, rest) = local_time(text).ok_or("a time at the start")?;
            (None, Some(time), rest)
        }
    };
    // A message to the local socket has no host name.
    let (hostname, rest) = match word(rest) {
        (first, _) if first.ends_with(':') && !first.ends_with("::") => (None, rest),
        (hostname, rest) => (Some(hostname), rest),
    };
    let (first, after) = word(rest);
    let (tag, message) = first.strip_suffix(':').map_or((None, rest), |tag| (Some(tag), after));
    let with_id = tag.and_then(|tag| tag.strip_suffix(']')?.rsplit_once('['));
    let (appname, procid) = with_id.map_or((tag, None), |(name, id)| (Some(name), Some(id)));
    for field in [time, local_time, hostname, appname, procid, None, None, Some(message)] {
        row.push_part(field, line);
    }
    Ok(())
}

fn is_iso_time(text: &str) -> bool {
    const SHAPE: &str = "0000-00-00T00:00:00";
    text.get(..SHAPE.len()).is_some_and(|start| has_shape(start, SHAPE))
}

/// A time such as `Jan  4 08:00:00`, which may have a fraction, and the fields after it.
fn local_time(text: &str) -> Option<(&str, &str)> {
    let (month, rest) = word(text);
    let (day, rest) = word(rest.trim_start_matches(' '));
    let (clock, rest) = word(rest);
    let (seconds, fraction) = clock.split_once('.').unwrap_or((clock, "0"));
    let is_time = MONTHS.contains(&month)
        && (has_shape(day, "0") || has_shape(day, "00"))
        && has_shape(seconds, "00:00:00")
        && is_digits(fraction);
    is_time.then(|| (text[..text.len() - rest.len()].trim_end(), rest))
}
