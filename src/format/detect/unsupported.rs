//! Files that hold no records, whatever their names say.

const REMEDY: &str = "to publish its lines anyway, set format.type = \"lines\"";

/// Such as the error page that a download has saved under the name of the data.
pub fn reject_markup(units: &[u8]) -> Result<(), String> {
    let content = units.trim_ascii_start();
    let opening = content[..content.len().min(512)].to_ascii_lowercase();
    let opens_with =
        |starts: &[&str]| starts.iter().any(|start| opening.starts_with(start.as_bytes()));
    let has = |text: &[u8]| memchr::memmem::find(&opening, text).is_some();
    let what = if opens_with(&["<!doctype html", "<html"]) || opens_with(&["<"]) && has(b"<html") {
        "an HTML page"
    } else if opens_with(&["<?xml", "<!doctype"]) || is_element(content) {
        "XML or HTML"
    } else if opens_with(&["-----begin pgp "]) {
        "encrypted or signed with PGP"
    } else {
        return Ok(());
    };
    Err(format!("the file is {what}, which tailsift does not read; {REMEDY}"))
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
    const SIGNATURES: [(&[u8], &str); 8] = [
        (b"PK\x03\x04", "a zip archive or a spreadsheet"),
        (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
        (b"PAR1\x15", "a Parquet file"),
        (b"Obj\x01", "an Avro file"),
        (b"%PDF-", "a PDF document"),
        (b"\xfd7zXZ", "compressed with xz"),
        (b"BZh91AY", "compressed with bzip2"),
        (b"\xff\xfe\0\0", "UTF-32"),
    ];
    let is_tar = bytes
        .get(257..263)
        .is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar " && bytes[99] == 0);
    let signature = SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature));
    if let Some(what) = signature.map(|(_, what)| *what).or(is_tar.then_some("a tar archive")) {
        return Err(format!(
            "the file is {what}; tailsift reads text, plain or compressed with gzip or zstd"
        ));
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
