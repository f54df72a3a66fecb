//! JSON text, checked and tidied without building values, so that every digit survives.

use serde::de::IgnoredAny;

use crate::record::Value;

pub const MAX_DEPTH: usize = 128;

/// The reason why text is not accepted as JSON.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("{0}")]
    Syntax(#[from] serde_json::Error),
    #[error("JSON is nested more than {MAX_DEPTH} deep, which is the limit")]
    TooDeep,
}

pub fn check(text: &str) -> Result<(), JsonError> {
    check_depth(text)?;
    serde_json::from_str::<IgnoredAny>(text)?;
    Ok(())
}

pub fn check_depth(text: &str) -> Result<(), JsonError> {
    // Text that is short, or has few brackets, needs no closer look.
    if text.len() <= 2 * MAX_DEPTH
        || memchr::memchr2_iter(b'{', b'[', text.as_bytes()).count() <= MAX_DEPTH
    {
        return Ok(());
    }
    let mut depth = 0;
    for (_, byte) in outside_strings(text) {
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return Err(JsonError::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Valid JSON on one line: `text` itself if it is, else without the space between its tokens.
pub fn on_one_line<'a>(text: &'a str, buffer: &'a mut String) -> &'a str {
    if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none() {
        return text;
    }
    buffer.clear();
    let mut kept = 0;
    for (at, _) in outside_strings(text).filter(|(_, byte)| byte.is_ascii_whitespace()) {
        if kept < at {
            buffer.push_str(&text[kept..at]);
        }
        kept = at + 1;
    }
    buffer.push_str(&text[kept..]);
    buffer
}

/// The text of a JSON string, or nothing if it holds half a surrogate pair.
pub fn unquote<'a>(string: &'a str, buffer: &'a mut String) -> Option<&'a str> {
    if !string.contains('\\') {
        return string.get(1..string.len() - 1);
    }
    *buffer = serde_json::from_str(string).ok()?;
    Some(buffer)
}

/// A valid value as text: a string without its quoting, and any other as it is.
pub fn text<'a>(value: &'a str, buffer: &'a mut String) -> &'a str {
    if value.starts_with('"') { unquote(value, buffer).unwrap_or(value) } else { value }
}

fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        !in_string
    })
}

/// Gives a JSON string, number or boolean the type that it has in JSON. Equal strings are then one
/// value, however they were escaped.
#[inline]
pub fn scalar<'a>(value: Value<'a>, buffer: &'a mut String) -> Value<'a> {
    let Value::Json(json) = value else { return value };
    match json.as_bytes().first() {
        Some(b'"') => Value::Text(text(json, buffer)),
        Some(&first @ (b't' | b'f')) => Value::Boolean(first == b't'),
        Some(b'-' | b'0'..=b'9') => Value::Number(json),
        _ => value,
    }
}
