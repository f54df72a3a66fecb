//! Strings in double quotes, with backslash escapes, as logs have them.

/// The index of the quote that closes the string at the start of `text`.
pub fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = text.starts_with(b"\"").then_some(1)?;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// Resolves the escapes of Go, Apache and nginx. Any other backslash is data. Gives nothing if the
/// result is not UTF-8.
pub fn unescape(mut text: &str) -> Option<String> {
    let mut out = Vec::with_capacity(text.len());
    while let Some((before, escape)) = text.split_once('\\') {
        out.extend_from_slice(before.as_bytes());
        let length = write_escaped(escape, &mut out).unwrap_or_else(|| {
            out.push(b'\\');
            0
        });
        text = &escape[length..];
    }
    out.extend_from_slice(text.as_bytes());
    String::from_utf8(out).ok()
}

/// `escape` follows a backslash. Returns how many of its bytes were used.
fn write_escaped(escape: &str, out: &mut Vec<u8>) -> Option<usize> {
    let number = |digits: usize| {
        let mut digits = escape.get(1..=digits)?.chars();
        digits.try_fold(0, |number, digit| Some(number << 4 | digit.to_digit(16)?))
    };
    let (byte, length) = match escape.bytes().next()? {
        byte @ (b'"' | b'\\') => (byte, 1),
        b'a' => (0x07, 1),
        b'b' => (0x08, 1),
        b'f' => (0x0c, 1),
        b'n' => (b'\n', 1),
        b'r' => (b'\r', 1),
        b't' => (b'\t', 1),
        b'v' => (0x0b, 1),
        b'x' => (number(2)? as u8, 3),
        letter @ (b'u' | b'U') => {
            let digits = if letter == b'u' { 4 } else { 8 };
            let character = char::from_u32(number(digits)?)?;
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(1 + digits);
        }
        _ => return None,
    };
    out.push(byte);
    Some(length)
}
