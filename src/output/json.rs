//! Writes JSON straight into a batch's buffer.

use crate::record::Value;

#[inline(always)]
pub fn write_value(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Boolean(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
        Value::Number(text) | Value::Json(text) => out.extend_from_slice(text.as_bytes()),
        Value::Temporal(text) => write_unescaped(text, out),
        Value::Text(text) => write_string(text, out),
    }
}

#[inline(always)]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if needs_escapes(text.as_bytes()) {
        serde_json::to_writer(out, text).expect("a vector takes any bytes");
    } else {
        write_unescaped(text, out);
    }
}

#[inline(always)]
fn write_unescaped(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Has no early exit, so that the compiler turns it into vector instructions.
#[inline(always)]
fn needs_escapes(bytes: &[u8]) -> bool {
    let any = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(false, |found, &byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'))
    };
    match bytes.last_chunk::<8>() {
        Some(last) => {
            bytes.as_chunks::<8>().0.iter().fold(any(last), |found, chunk| found | any(chunk))
        }
        None => any(bytes),
    }
}

/// Writes `,"name":`, or `{"name":` for an object's first member.
pub fn write_key(name: &str, is_first: bool, out: &mut Vec<u8>) {
    out.push(if is_first { b'{' } else { b',' });
    write_string(name, out);
    out.push(b':');
}

/// Ends an object of `members`, or writes all of an empty one.
#[inline]
pub fn end_object(members: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(if members == 0 { b"{}" } else { b"}" });
}

#[inline(always)]
pub fn write_integer(integer: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}
