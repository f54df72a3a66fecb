//! Files that hold no records, whatever their names say.

const REMEDY: &str = "to publish its lines anyway, set format.type = \"lines\"";

/// Such as the error page that a download has saved under the name of the data.
pub fn reject_markup(units: &[u8]) -> Result<(), String> {
    let content = units.trim_ascii_start();
    let what = if is_html(content) {
        "an HTML page"
    } else if is_xml(content) {
        "XML or HTML"
    } else if opening(content).starts_with(b"-----begin pgp ") {
        "a signed message or a key in OpenPGP's armour"
    } else {
        return Ok(());
    };
    Err(format!("the file is {what}, which tailsift does not read here; {REMEDY}"))
}

fn opening(content: &[u8]) -> Vec<u8> {
    content[..content.len().min(512)].to_ascii_lowercase()
}

pub fn is_html(content: &[u8]) -> bool {
    let opening = opening(content);
    opening.starts_with(b"<!doctype html")
        || opening.starts_with(b"<") && memchr::memmem::find(&opening, b"<html").is_some()
}

pub fn is_xml(content: &[u8]) -> bool {
    let opening = opening(content);
    opening.starts_with(b"<?xml") || opening.starts_with(b"<!doctype") || is_element(content)
}

/// Whether `content` begins with a tag that is closed later. Names such as `<DATE>` never are, and
/// a cell of markup is followed by a delimiter.
fn is_element(content: &[u8]) -> bool {
    let Some(tag) = content.strip_prefix(b"<") else { return false };
    let is_in_name = |unit: &&u8| unit.is_ascii_alphanumeric() || b"_-:.".contains(unit);
    let name = &tag[..tag.iter().take_while(is_in_name).count()];
    let Some(end) = memchr::memchr(b'>', tag) else { return false };
    let holds_element = tag[end + 1..].trim_ascii_start().starts_with(b"<");
    let is_one_element = content.trim_ascii_end().ends_with(&[b"</", name, b">"].concat());
    name.first().is_some_and(u8::is_ascii_alphabetic)
        && (is_one_element || holds_element && memchr::memmem::find(tag, b"</").is_some())
}

pub fn reject_binary(bytes: &[u8], units: &[u8]) -> Result<(), String> {
    const SIGNATURES: [(&[u8], &str); 4] = [
        (b"%PDF-", "a PDF document"),
        (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
        (b"Rar!\x1a\x07", "a RAR archive"),
        (b"\xff\xfe\0\0", "UTF-32"),
    ];
    if let Some((_, what)) = SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature)) {
        return Err(format!("the file is {what}, which tailsift does not read"));
    }
    // A run of NULs is a hole left by a crash or a truncation, so it counts as one byte.
    let runs = units.chunk_by(|left, right| *left == 0 && *right == 0);
    let sample: Vec<u8> = runs.map(|run| run[0]).take(4096).collect();
    let count = |is_odd: fn(&u8) -> bool| sample.iter().filter(|unit| is_odd(unit)).count();
    let (nuls, controls) =
        (count(|unit| *unit == 0), count(|unit| matches!(unit, 2..=8 | 0x0e..=0x19)));
    if nuls > 2 && nuls * 4 > sample.len() && controls * 20 < sample.len() {
        Err("the file has a NUL in every other byte; if it is UTF-16, set format.encoding to \"utf-16le\" or \"utf-16be\"".into())
    } else if nuls + controls > 8 && controls > 0 && (nuls + controls) * 25 > sample.len() {
        Err("the file is binary, not text".into())
    } else {
        Ok(())
    }
}
