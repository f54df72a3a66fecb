//! Text for people: what users and servers wrote, made short and safe to show.

use std::fmt::Display;

use itertools::Itertools;

use std::borrow::Cow;

/// The log target of the decisions that could be wrong. Commands that print them turn it off.
pub const DECISIONS_TARGET: &str = "tailsift::decisions";
const ELLIPSIS: &str = "…";

/// Users' text as a message shows it: quoted, escaped and short.
pub fn quote(text: &str) -> String {
    const SHOWN_BYTES: usize = 80;
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    let ellipsis = if shown.len() < text.len() { ELLIPSIS } else { "" };
    if is_plain_ascii(shown) && !shown.bytes().any(|byte| matches!(byte, b'"' | b'\\')) {
        return ["\"", shown, "\"", ellipsis].concat();
    }
    format!("{shown:?}{ellipsis}")
}

/// Users' text with the characters escaped that could steer a terminal or forge a line of a log.
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain_ascii(text) || !text.contains(steers_terminal) {
        return text.into();
    }
    text.chars()
        .map(|c| if steers_terminal(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// Has no early exit, so that the compiler turns it into vector instructions.
fn is_plain_ascii(text: &str) -> bool {
    text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'))
}

pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// At most the first `bytes`, with a sign of any cut.
pub fn head(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    [&text[..end], if end < text.len() { ELLIPSIS } else { "" }].concat()
}

/// At most the last `bytes`, with a sign of any cut.
pub fn tail(text: &str, bytes: usize) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(bytes));
    [if start > 0 { ELLIPSIS } else { "" }, &text[start..]].concat()
}

/// Another program's words as one line, without any of our `secrets` that it repeats.
pub fn redact(words: &str, secrets: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let hidden = secrets.into_iter().fold(words.to_owned(), |words, secret| {
        if secret.as_ref().is_empty() { words } else { words.replace(secret.as_ref(), "***") }
    });
    hidden.replace(char::is_control, " ")
}

/// What to say about a name that is none of the `known` ones.
pub fn suggest(written: &str, known: &[&str]) -> String {
    guess_name(written, known).unwrap_or_else(|| format!("expected one of {}", known.join(", ")))
}

/// A question that offers the nearest of the `known` names, if one is near.
pub fn guess_name(written: &str, known: &[&str]) -> Option<String> {
    // A name that needs more edits is another word, and a hint at it would mislead.
    const CHARACTERS_PER_EDIT: usize = 4;
    let max_edits = (written.chars().count() / CHARACTERS_PER_EDIT).max(1);
    let edits = |name: &str| strsim::osa_distance(&written.to_lowercase(), &name.to_lowercase());
    let nearest = known.iter().min_by_key(|name| edits(name))?;
    (edits(nearest) <= max_edits).then(|| format!("did you mean \"{nearest}\"?"))
}

/// "a, b and 3 more".
pub fn list(items: impl IntoIterator<Item = impl Display>, max_shown: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(max_shown).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "1 file", "2 files".
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// A further item in a list of counts, such as ", 3 filtered".
pub fn unless_zero(number: u64, what: &str) -> String {
    if number == 0 { String::new() } else { format!(", {} {what}", indicatif::HumanCount(number)) }
}

/// The present moment in RFC 3339. Its length is fixed, so such times sort as text.
pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_falls_between_characters_and_shows() {
        assert_eq!([head("añb", 2), head("añb", 4)], ["a…", "añb"]);
        assert_eq!([tail("añb", 2), tail("añb", 4)], ["…b", "añb"]);
    }

    #[test]
    fn only_a_near_miss_gets_a_hint() {
        let known = ["after", "format", "follow_links", "source", "start"];
        for (written, meant) in [("Aftre", "after"), ("followlink", "follow_links")] {
            assert_eq!(suggest(written, &known), format!("did you mean \"{meant}\"?"));
        }
        for written in ["filter", "sort", "follow_rotation", "formula", ""] {
            assert!(suggest(written, &known).starts_with("expected one of after, "), "{written}");
        }
    }

    #[test]
    fn an_empty_secret_hides_nothing() {
        assert_eq!(redact("no\nsesame here", ["", "sesame"]), "no *** here");
    }
}
