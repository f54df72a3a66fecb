//! Collects one element, and writes it as a JSON object. The buffers serve all records of a file.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::parser::{Origin, local_name};
use crate::format::MAX_FRAME_BYTES;
use crate::output::json::write_string;
use crate::reader::unwrap::package::writer::RowWriter;
use crate::record::Span;

/// No XML name begins with either of these.
const TEXT_KEY: &[u8] = b"\"#text\":";
const ATTRIBUTE_MARK: u8 = b'@';
/// The least that an element or an attribute takes in a file besides its name, as in `<a/>`.
const MARKUP_BYTES: usize = 3;

#[derive(Default)]
pub struct Record {
    /// The elements and attributes, in the order of the file.
    nodes: Vec<Node>,
    /// Their names and values.
    strings: String,
    open: Vec<OpenElement>,
    /// The text of the open elements, from the outermost.
    text: String,
    /// Where the text since the last tag begins, and whether any of that was escaped.
    piece_start: usize,
    is_piece_escaped: bool,
    is_too_large: bool,
    /// How many open elements were left out, since the record was too large by then.
    left_out: usize,
    sorted: Vec<u32>,
}

struct Node {
    name: Span,
    value: Span,
    /// The index after its last descendant.
    end: u32,
    /// The index of the next sibling with its name, or 0.
    next: u32,
    prefix_bytes: u16,
    is_attribute: bool,
    key: Key,
}

/// How a node is named in its parent's object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Name {
        has_prefix: bool,
        has_mark: bool,
    },
    /// It is in the array of an earlier sibling.
    None,
}

struct OpenElement {
    node: usize,
    text_start: usize,
    has_children: bool,
    has_type: bool,
}

pub struct RepeatedAttribute;

impl Record {
    #[inline]
    pub fn open(&mut self, name: &str) {
        if let Some(parent) = self.open.last_mut() {
            parent.has_children = true;
            self.drop_blank_piece();
        }
        if !self.has_room(name.len()) {
            self.left_out += 1;
            return;
        }
        let (node, text_start) = (self.nodes.len(), self.text.len());
        self.open.push(OpenElement { node, text_start, has_children: false, has_type: false });
        self.push_node(name, "", false);
        (self.piece_start, self.is_piece_escaped) = (text_start, false);
    }

    #[inline]
    pub fn attribute(&mut self, name: &str, value: &str, is_type: bool) {
        if self.has_room(name.len() + value.len())
            && let Some(element) = self.open.last_mut()
        {
            element.has_type |= is_type;
            self.push_node(name, value, true);
        }
    }

    #[inline]
    pub fn text(&mut self, text: &str, origin: Origin) {
        if self.has_room(text.len()) {
            self.text.push_str(text);
            self.is_piece_escaped |= origin == Origin::Escaped;
        }
    }

    #[inline]
    pub fn close(&mut self, is_nil: bool) -> Result<(), RepeatedAttribute> {
        if self.left_out > 0 {
            self.left_out -= 1;
            return Ok(());
        }
        let element = self.open.pop().expect("the parser closes only what is open");
        let piece = &self.text.as_bytes()[self.piece_start..];
        let is_blank = piece.iter().all(u8::is_ascii_whitespace);
        if is_blank && (element.has_children || is_nil || piece.contains(&b'\n')) {
            self.drop_blank_piece();
        }
        // SOAP puts a type on each plain value, which must not make an object of it.
        if element.has_type && !element.has_children && self.nodes.len() == element.node + 2 {
            self.nodes.pop();
        }
        let value = append(&mut self.strings, &self.text[element.text_start..]);
        self.text.truncate(element.text_start);
        (self.piece_start, self.is_piece_escaped) = (element.text_start, false);
        let end = self.nodes.len();
        (self.nodes[element.node].value, self.nodes[element.node].end) = (value, end as u32);
        if end > element.node + 2 && self.may_repeat_name(element.node) {
            return self.group_children(element.node);
        }
        Ok(())
    }

    /// Writes the record, whose elements are all closed, and forgets it.
    pub fn write(&mut self, rows: &mut RowWriter) {
        self.write_object(0, &mut rows.out);
        // A record of which something was left out must become a dead letter.
        while self.is_too_large && !rows.is_row_too_large() {
            rows.out.extend_from_slice(&[b' '; 4096]);
        }
        self.nodes.clear();
        self.strings.clear();
        self.is_too_large = false;
    }

    #[inline]
    fn has_room(&mut self, bytes: usize) -> bool {
        let used = self.strings.len() + self.text.len() + MARKUP_BYTES * self.nodes.len();
        self.is_too_large |= used + bytes > MAX_FRAME_BYTES;
        !self.is_too_large
    }

    #[inline]
    fn push_node(&mut self, name: &str, value: &str, is_attribute: bool) {
        self.nodes.push(Node {
            name: append(&mut self.strings, name),
            value: append(&mut self.strings, value),
            end: self.nodes.len() as u32 + 1,
            next: 0,
            prefix_bytes: (name.len() - local_name(name).len()) as u16,
            is_attribute,
            key: Key::Name { has_prefix: false, has_mark: false },
        });
    }

    #[inline]
    fn drop_blank_piece(&mut self) {
        let piece = &self.text.as_bytes()[self.piece_start..];
        if !self.is_piece_escaped && piece.iter().all(u8::is_ascii_whitespace) {
            self.text.truncate(self.piece_start);
        }
        self.piece_start = self.text.len();
    }

    #[inline]
    fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let within = move |index: usize| (index < self.nodes[parent].end as usize).then_some(index);
        std::iter::successors(within(parent + 1), move |&child| {
            within(self.nodes[child].end as usize)
        })
    }

    #[inline]
    fn name(&self, index: usize, has_prefix: bool) -> &str {
        let Node { name, prefix_bytes, .. } = &self.nodes[index];
        &self.strings[name.range()][if has_prefix { 0 } else { usize::from(*prefix_bytes) }..]
    }

    /// It spares most records the sorting.
    fn may_repeat_name(&self, parent: usize) -> bool {
        let mut seen = [0u64; 64];
        self.children(parent).any(|child| {
            let hash = FixedState::default().hash_one(self.name(child, false));
            let (word, bit) = (&mut seen[(hash >> 6) as usize % 64], 1 << (hash % 64));
            std::mem::replace(word, *word | bit) & bit != 0
        })
    }

    /// Links the children that make one array, and gives different keys to all others.
    fn group_children(&mut self, parent: usize) -> Result<(), RepeatedAttribute> {
        let mut sorted = std::mem::take(&mut self.sorted);
        sorted.clear();
        sorted.extend(self.children(parent).map(|child| child as u32));
        sorted.sort_unstable_by_key(|&child| {
            let child = child as usize;
            (self.name(child, false), self.nodes[child].is_attribute, self.name(child, true), child)
        });
        let mut rest = &sorted[..];
        while let Some(&first) = rest.first() {
            let name = self.name(first as usize, false);
            let count =
                rest.iter().take_while(|&&at| self.name(at as usize, false) == name).count();
            let (namesakes, others) = rest.split_at(count);
            let (elements, attributes) = namesakes
                .split_at(namesakes.partition_point(|&at| !self.nodes[at as usize].is_attribute));
            self.set_keys(elements, false)?;
            self.set_keys(attributes, !elements.is_empty())?;
            rest = others;
        }
        self.sorted = sorted;
        Ok(())
    }

    /// `nodes` are of one kind, have one local name, and are sorted by their prefixes.
    fn set_keys(&mut self, nodes: &[u32], has_mark: bool) -> Result<(), RepeatedAttribute> {
        let (Some(&first), Some(&last)) = (nodes.first(), nodes.last()) else { return Ok(()) };
        let has_prefix = self.name(first as usize, true) != self.name(last as usize, true);
        let key = Key::Name { has_prefix, has_mark };
        self.nodes[first as usize].key = key;
        for pair in nodes.windows(2) {
            let (before, node) = (pair[0] as usize, pair[1] as usize);
            if self.name(before, true) != self.name(node, true) {
                self.nodes[node].key = key;
            } else if self.nodes[node].is_attribute {
                return Err(RepeatedAttribute);
            } else {
                (self.nodes[before].next, self.nodes[node].key) = (node as u32, Key::None);
            }
        }
        Ok(())
    }

    fn write_object(&self, index: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for child in self.children(index) {
            let Key::Name { has_prefix, has_mark } = self.nodes[child].key else { continue };
            let key_start = out.len();
            write_string(self.name(child, has_prefix), out);
            if has_mark {
                out.insert(key_start + 1, ATTRIBUTE_MARK);
            }
            out.push(b':');
            match self.nodes[child].next {
                0 => self.write_value(child, out),
                _ => self.write_array(child, out),
            }
            out.push(b',');
        }
        let text = &self.strings[self.nodes[index].value.range()];
        if !text.is_empty() {
            out.extend_from_slice(TEXT_KEY);
            write_string(text, out);
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
    }

    fn write_array(&self, mut index: usize, out: &mut Vec<u8>) {
        let mut separator = b'[';
        while index != 0 {
            out.push(std::mem::replace(&mut separator, b','));
            self.write_value(index, out);
            index = self.nodes[index].next as usize;
        }
        out.push(b']');
    }

    #[inline]
    fn write_value(&self, index: usize, out: &mut Vec<u8>) {
        let node = &self.nodes[index];
        match &self.strings[node.value.range()] {
            _ if node.end as usize > index + 1 => self.write_object(index, out),
            "" if !node.is_attribute => out.extend_from_slice(b"null"),
            text => write_string(text, out),
        }
    }
}

#[inline]
fn append(strings: &mut String, text: &str) -> Span {
    strings.push_str(text);
    Span::new(strings.len() - text.len(), strings.len())
}
