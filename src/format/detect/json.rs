//! What the head of a file says about its JSON.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::de::IgnoredAny;

use super::head::HeadText;

/// Plain members, and then a key whose value is an array of objects.
static WRAPPED_ARRAY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)^\s*\{[^\[{]*"([^"\\]+)"\s*:\s*\[\s*\{"#).expect("the pattern is fixed")
});

/// What follows the first JSON value. Nothing if that is cut short or is not valid.
fn after_first_value(content: &[u8]) -> Option<&[u8]> {
    // Only the structure matters, so the file's encoding does not.
    let mut values = serde_json::Deserializer::from_slice(content).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    Some(&content[values.byte_offset()..])
}

/// As Kinesis Firehose writes them, with no line end between.
pub fn is_joined_objects(content: &[u8]) -> bool {
    after_first_value(content)
        .is_some_and(|rest| rest.iter().find(|unit| **unit != b' ') == Some(&b'{'))
}

/// A line of a log may begin with an array too, but goes on after it.
pub fn is_array_of_objects(content: &[u8]) -> bool {
    let first = content.trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    let is_object = |first: &[u8]| {
        let key = first.strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
        key.is_some_and(|key| key.starts_with(b"\"") || key.starts_with(b"}"))
    };
    first.is_some_and(is_object)
        && after_first_value(content)
            .is_none_or(|rest| matches!(rest.trim_ascii_start(), [] | [b'[', ..]))
}

pub fn is_mostly_objects(text: &HeadText) -> bool {
    let is_object = |line: &&[u8]| line.starts_with(b"{\"") && line.ends_with(b"}");
    text.lines().filter(is_object).count() * 2 > text.lines().count()
}

/// The pointer to the array of objects in a file that is one object, such as `{"Records": […]}`.
pub fn wrapped_array(content: &[u8]) -> Option<String> {
    let is_one_object = content.trim_ascii_start().starts_with(b"{")
        && after_first_value(content).is_none_or(|rest| rest.trim_ascii().is_empty());
    let key = WRAPPED_ARRAY.captures(is_one_object.then_some(content)?)?.get(1)?.as_bytes();
    Some(format!("/{}", str::from_utf8(key).ok()?.replace('~', "~0").replace('/', "~1")))
}
