//! The part of a dead letter's record that shows its faults.

use std::borrow::Cow;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::AnyDeadLetter;
use crate::record::Span;
use crate::text::{head, tail};

/// A record can have a fault in each of thousands of columns.
const MAX_MARKS: usize = 10;

/// The faulty fields of a bad record, and the text around them.
///
/// Each piece is drawn in isolation. Right-to-left text would otherwise swap the fields around it.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Excerpt {
    pub pieces: Vec<Piece>,
}

/// A run of an `Excerpt`'s text. Only a marked piece can be empty.
#[derive(Debug, Clone, Serialize)]
pub struct Piece {
    pub text: String,
    pub is_marked: bool,
}

impl Excerpt {
    /// Keeps at most `bytes` of each of the `fields`, and of the text before, between and after.
    pub fn of(letter: &AnyDeadLetter, fields: impl Iterator<Item = Span>, bytes: usize) -> Self {
        let record = record_of(letter).unwrap_or_default();
        let delimiter = delimiter_of(letter);
        let fields = fields.map(Span::range).filter(|field| record.get(field.clone()).is_some());
        let (mut excerpt, mut shown_to) = (Self::default(), None);
        for Range { start, end } in fields.take(MAX_MARKS).sorted_by_key(|at| at.start).dedup() {
            let before = match shown_to {
                None => tail(&record[..start], bytes),
                Some(from) if from <= start => both_ends(&record[from..start], bytes),
                Some(_) => continue,
            };
            excerpt.add_unmarked(&before, delimiter);
            excerpt.pieces.push(Piece { text: head(&record[start..end], bytes), is_marked: true });
            shown_to = Some(end);
        }
        excerpt.add_unmarked(&head(&record[shown_to.unwrap_or(0)..], bytes), delimiter);
        excerpt
    }

    /// ASCII has no right-to-left text, so it stays in one piece.
    fn add_unmarked(&mut self, text: &str, delimiter: Option<char>) {
        let separates = |character: char| match delimiter {
            Some(delimiter) => character == delimiter || character == '"',
            None if text.contains('"') => character == '"',
            None => character.is_whitespace() || character.is_ascii_punctuation(),
        };
        let is_split = !text.is_ascii();
        let runs = text.chars().chunk_by(|&character| is_split && separates(character));
        let piece = |text| Piece { text, is_marked: false };
        self.pieces.extend(runs.into_iter().map(|(_, run)| piece(run.collect())));
    }
}

fn both_ends(text: &str, bytes: usize) -> String {
    let (start, end) = text.split_at(text.floor_char_boundary(bytes / 2));
    [start, &tail(end, bytes / 2)].concat()
}

fn delimiter_of(letter: &AnyDeadLetter) -> Option<char> {
    #[derive(Deserialize)]
    struct Table {
        delimiter: String,
    }
    serde_json::from_str::<Table>(letter.context?.get()).ok()?.delimiter.chars().next()
}

/// Bytes that do not decode are spelt out.
fn record_of<'a>(letter: &'a AnyDeadLetter) -> Option<Cow<'a, str>> {
    let Some(encoded) = &letter.record_base64 else {
        return letter.record.as_deref().map(Cow::from);
    };
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let chunks = bytes.utf8_chunks();
    Some(
        chunks
            .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Marked pieces are in brackets, and a bar stands between two pieces.
    fn excerpt(record: &str, fields: &[(usize, usize)]) -> String {
        let letter = json!({
            "id": "", "pipeline": "", "node": "", "path": "", "line": 1, "offset": 0, "length": 0,
            "time": "", "kind": "", "message": "", "record": record, "context": { "delimiter": ";" },
        });
        let letter = letter.to_string();
        let fields = fields.iter().map(|&(start, end)| Span::new(start, end));
        let Excerpt { pieces } = Excerpt::of(&serde_json::from_str(&letter).unwrap(), fields, 12);
        let show = |Piece { text, is_marked }| if is_marked { format!("[{text}]") } else { text };
        pieces.into_iter().map(show).join("|")
    }

    #[test]
    fn each_field_is_marked_once_and_in_order_even_if_it_is_empty() {
        assert_eq!(excerpt("1;x;;4", &[(4, 4), (2, 3), (2, 3), (4, 4)]), "1;|[x]|;|[]|;4");
    }

    #[test]
    fn a_span_that_does_not_fit_the_record_is_ignored() {
        assert_eq!(excerpt("abcd", &[(0, 3), (1, 2), (3, 9), (3, 1)]), "[abc]|d");
        assert_eq!(excerpt("é", &[(0, 1)]), "é");
    }

    #[test]
    fn long_text_between_two_marks_keeps_its_ends() {
        assert_eq!(excerpt("x;0123456789abcdef;y", &[(0, 1), (19, 20)]), "[x]|;|01234…bcdef|;|[y]");
    }

    #[test]
    fn right_to_left_fields_are_pieces_of_their_own() {
        assert_eq!(excerpt("א,ב;ג;1", &[]), "א,ב|;|ג|;|1");
    }
}
