//! A message with its values left out. All that is the same for every record is encoded once.

use std::sync::Arc;

use super::{Output, json};
use crate::record::{Fact, Value};
use crate::schema::Column;

/// The field that holds the text of unfit values under `on_error = "permissive"`.
pub const RESCUED: &str = "_rescued";

/// One field of a message. Declared columns come first, then the others, then the facts.
#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub role: Role<'a>,
}

#[derive(Debug, Clone, Copy)]
pub enum Role<'a> {
    Declared(&'a Column),
    Extra,
    Fact(Fact),
}

#[derive(Debug)]
pub struct Template {
    /// What stands before each member's value.
    prefixes: Vec<Box<[u8]>>,
}

impl Template {
    pub fn new(_output: &Output, members: &[Member]) -> Self {
        let prefix = |(index, member): (usize, &Member)| {
            let mut prefix = Vec::new();
            json::write_key(member.name, index == 0, &mut prefix);
            prefix.into()
        };
        Self { prefixes: members.iter().enumerate().map(prefix).collect() }
    }

    /// The size of a message whose values are all empty.
    pub fn fixed_bytes(&self) -> usize {
        self.prefixes.iter().map(|prefix| prefix.len()).sum()
    }

    /// Members are written in order. A value that the encoding cannot hold gives the reason, and
    /// leaves `out` as it was.
    #[inline(always)]
    pub fn write(&self, member: usize, value: Value, out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(&self.prefixes[member]);
        json::write_value(value, out);
        Ok(())
    }

    /// Ends the message. `rescued` holds the name and the text of each unfit field.
    #[inline]
    pub fn finish(&self, rescued: &[(Arc<str>, String)], out: &mut Vec<u8>) {
        if !rescued.is_empty() {
            json::write_key(RESCUED, false, out);
            for (index, (name, text)) in rescued.iter().enumerate() {
                json::write_key(name, index == 0, out);
                json::write_string(text, out);
            }
            out.push(b'}');
        }
        out.extend_from_slice(if self.prefixes.is_empty() { b"{}" } else { b"}" });
    }
}
