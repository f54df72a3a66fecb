//! Lines of `key=value` pairs.

use std::borrow::Cow;

use super::is_digits;
use crate::format::Row;
use crate::format::escapes::{closing_quote, unescape};
use crate::format::row::json_key;
use crate::schema::MAX_COLUMNS;

/// A longer run of digits does not fit 64 bits, and is most likely an id.
const MAX_INTEGER_DIGITS: usize = 18;

pub fn split(line: &str, row: &mut Row) -> Result<(), &'static str> {
    let (mut rest, mut has_pair) = (line.trim_ascii(), false);
    while !rest.is_empty() {
        if row.cells.len() == MAX_COLUMNS {
            return Err("no more keys than the limit of 10,000");
        }
        let key = take_token(&mut rest, |byte| byte == b'=' || byte.is_ascii_whitespace())?;
        if key.is_empty() || key.contains('"') && !key.starts_with('"') {
            return Err("a key");
        }
        json_key(&unquoted(key), &mut row.keys);
        if let Some(after) = rest.strip_prefix('=') {
            (rest, has_pair) = (after, true);
            push_value(take_token(&mut rest, |byte| byte.is_ascii_whitespace())?, line, row);
        } else {
            row.push_json_copy("true");
        }
        rest = rest.trim_ascii_start();
    }
    // Otherwise any sentence would pass as a list of bare keys.
    if has_pair { Ok(()) } else { Err("at least one key=value") }
}

/// Takes a key or a value, with its quotes if it has any.
fn take_token<'a>(
    rest: &mut &'a str,
    is_end: impl Fn(u8) -> bool,
) -> Result<&'a str, &'static str> {
    let length = match rest.starts_with('"') {
        true => closing_quote(rest.as_bytes()).ok_or("a closing quote")? + 1,
        false => rest.bytes().position(&is_end).unwrap_or(rest.len()),
    };
    let (token, after) = rest.split_at(length);
    *rest = after;
    if after.bytes().next().is_none_or(is_end) { Ok(token) } else { Err("a space after a quote") }
}

/// Binary data stays as it was written, with its escapes.
fn unquoted(token: &str) -> Cow<'_, str> {
    let Some(text) = token.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return token.into();
    };
    text.contains('\\').then(|| unescape(text)).flatten().map_or(text.into(), Cow::Owned)
}

fn push_value(value: &str, line: &str, row: &mut Row) {
    if matches!(value, "true" | "false" | "\"\"") || is_number(value) {
        return row.push_json_part(value, line);
    }
    match unquoted(value) {
        Cow::Borrowed(text) => row.push_part(Some(text), line),
        Cow::Owned(text) => row.push_copy(&text),
    }
}

/// `007` and `12e4` may be codes, so they are not numbers.
fn is_number(value: &str) -> bool {
    let digits = value.strip_prefix('-').unwrap_or(value);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    is_digits(whole)
        && is_digits(fraction)
        && whole.len() <= MAX_INTEGER_DIGITS
        && (whole == "0" || !whole.starts_with('0'))
}
