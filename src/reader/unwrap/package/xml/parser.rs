//! Checks an XML document, and shows a handler its elements, attributes and text.
//!
//! Nothing here reads a DTD, so no entity is ever expanded or fetched. The messages are tailsift's
//! own, since those of quick-xml can quote values.

use std::io;

use anyhow::{anyhow, ensure};
use quick_xml::errors::IllFormedError;
use quick_xml::escape::{EscapeError, resolve_xml_entity};
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Error, Reader, XmlVersion};

use super::source::Source;
use crate::reader::unwrap::package::blob::Blob;

const MAX_DEPTH: usize = 100;
const TOO_DEEP: &str = "elements are nested more than 100 deep, which is the limit";
const MAX_NAME_BYTES: usize = 1024;
const LONG_NAME: &str = "a name is over 1 KiB, which is the limit";
const MAX_SCHEMA_PREFIXES: usize = 100;
const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
const CUT: &str = "the file ends before its XML does";
const CUSTOM_ENTITY: &str = "it uses a custom entity, and tailsift never expands those; write the \
                             character itself, or its number as in &#160;";

/// The receiver of a document's content. Names have their prefixes.
pub trait Handler {
    fn open(&mut self, name: &str) -> anyhow::Result<()>;
    /// `is_type` says that it is `xsi:type`.
    fn attribute(&mut self, name: &str, value: &str, is_type: bool);
    /// One text may come in several pieces.
    fn text(&mut self, text: &str, origin: Origin);
    fn close(&mut self, is_nil: bool) -> anyhow::Result<()>;

    /// Whether to stop after so many bytes.
    fn has_enough(&self, _bytes: u64) -> bool {
        false
    }
}

/// How a piece of text was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Its spaces may be indentation.
    Plain,
    /// As CDATA or a reference.
    Escaped,
}

/// A fault at the place that has been reached. `parse` adds the line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// A name without its namespace prefix.
#[inline]
pub fn local_name(name: &str) -> &str {
    name.bytes().position(|byte| byte == b':').map_or(name, |colon| &name[colon + 1..])
}

pub fn parse(blob: &Blob, handler: &mut impl Handler) -> anyhow::Result<()> {
    let mut parser = Parser {
        reader: Reader::from_reader(Source::new(blob)?),
        depth: 0,
        has_root: false,
        is_nil: false,
        schema_prefixes: vec!["xsi".into()],
    };
    parser.run(handler).map_err(|error| {
        let source = parser.reader.get_mut();
        let malformed = error.downcast_ref().map(Malformed::to_string);
        match source.refusal.take().or(malformed) {
            Some(reason) => anyhow!("line {}: {reason}", source.line()),
            None => error,
        }
    })
}

struct Parser {
    reader: Reader<Source>,
    depth: usize,
    has_root: bool,
    /// Whether the last tag has opened an element with `xsi:nil`.
    is_nil: bool,
    /// The prefixes that mean what `xsi` usually does.
    schema_prefixes: Vec<String>,
}

impl Parser {
    fn run(&mut self, handler: &mut impl Handler) -> anyhow::Result<()> {
        let mut buffer = Vec::new();
        while !handler.has_enough(self.reader.buffer_position()) {
            buffer.clear();
            self.reader.get_mut().event_bytes = 0;
            match self.reader.read_event_into(&mut buffer).map_err(explain)? {
                Event::Start(tag) => self.open(&tag, handler)?,
                Event::End(_) => self.close(handler)?,
                Event::Empty(tag) => self.open(&tag, handler).and_then(|()| self.close(handler))?,
                // Some transfers pad a file, or end it with Ctrl-Z.
                Event::Text(text) if self.depth == 0 && text.bytes().all(|byte| byte <= b' ') => {}
                Event::Text(_) | Event::CData(_) | Event::GeneralRef(_) if self.depth == 0 => {
                    return Err(anyhow!(Malformed("there is text outside the root element")));
                }
                Event::Text(text) if !text.as_bytes().contains(&b'\r') => {
                    handler.text(&text, Origin::Plain);
                }
                // Indentation with CRLF must not cost an allocation for each element.
                Event::Text(text) => pass_lines(&text, Origin::Plain, handler),
                Event::CData(text) => pass_lines(&text, Origin::Escaped, handler),
                Event::GeneralRef(name) => {
                    handler.text(resolve(&name, &mut [0; 4])?, Origin::Escaped)
                }
                Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_) => {}
                Event::Eof => {
                    ensure!(self.has_root && self.depth == 0, Malformed(CUT));
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self, tag: &BytesStart, handler: &mut impl Handler) -> anyhow::Result<()> {
        ensure!(self.depth > 0 || !self.has_root, Malformed("there is a second root element"));
        ensure!(self.depth < MAX_DEPTH, Malformed(TOO_DEEP));
        (self.depth, self.has_root, self.is_nil) = (self.depth + 1, true, false);
        handler.open(checked_name(tag.name().0)?)?;
        if tag.attributes_raw().is_empty() { Ok(()) } else { self.pass_attributes(tag, handler) }
    }

    fn pass_attributes(
        &mut self,
        tag: &BytesStart,
        handler: &mut impl Handler,
    ) -> anyhow::Result<()> {
        // A prefix may be declared after the attribute that has it.
        if tag.attributes_raw().contains(SCHEMA_INSTANCE) {
            self.learn_prefixes(tag);
        }
        // The library's check for a repeated attribute allocates, so the handler makes it.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| explain(error.into()))?;
            let name = checked_name(attribute.key.0)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(explain)?;
            match name.split_once(':') {
                None if name == "xmlns" => {}
                Some(("xmlns", _)) => {}
                Some((prefix, local))
                    if self.schema_prefixes.iter().any(|known| known == prefix) =>
                {
                    match local {
                        "nil" => self.is_nil = matches!(value.trim(), "true" | "1"),
                        "schemaLocation" | "noNamespaceSchemaLocation" => {}
                        _ => handler.attribute(name, &value, local == "type"),
                    }
                }
                _ => handler.attribute(name, &value, false),
            }
        }
        Ok(())
    }

    fn learn_prefixes(&mut self, tag: &BytesStart) {
        for attribute in tag.attributes().with_checks(false).map_while(Result::ok) {
            if let Some(prefix) = attribute.key.0.strip_prefix("xmlns:")
                && attribute.value == SCHEMA_INSTANCE
                && self.schema_prefixes.len() < MAX_SCHEMA_PREFIXES
                && !self.schema_prefixes.iter().any(|known| known == prefix)
            {
                self.schema_prefixes.push(prefix.into());
            }
        }
    }

    #[inline]
    fn close(&mut self, handler: &mut impl Handler) -> anyhow::Result<()> {
        self.depth -= 1;
        handler.close(std::mem::take(&mut self.is_nil))
    }
}

/// In XML, CRLF and CR both mean LF.
fn pass_lines(text: &str, origin: Origin, handler: &mut impl Handler) {
    for (index, line) in text.split('\r').enumerate() {
        if index > 0 && !line.starts_with('\n') {
            handler.text("\n", origin);
        }
        handler.text(line, origin);
    }
}

#[inline]
fn checked_name(name: &str) -> Result<&str, Malformed> {
    match name.as_bytes().first() {
        _ if name.len() > MAX_NAME_BYTES => Err(Malformed(LONG_NAME)),
        Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b':' | 0x80..) => Ok(name),
        _ => Err(Malformed("a name is not valid; in text, < must be written as &lt;")),
    }
}

fn resolve<'a>(reference: &BytesRef, buffer: &'a mut [u8; 4]) -> anyhow::Result<&'a str> {
    match reference.resolve_char_ref().map_err(explain)? {
        Some(character) => Ok(character.encode_utf8(buffer)),
        None => Ok(resolve_xml_entity(reference).ok_or(Malformed(CUSTOM_ENTITY))?),
    }
}

#[cold]
fn explain(error: Error) -> anyhow::Error {
    anyhow!(Malformed(match error {
        Error::Io(error) => return io::Error::new(error.kind(), error.to_string()).into(),
        Error::Syntax(quick_xml::errors::SyntaxError::InvalidBangMarkup) => {
            "<! begins no comment, CDATA or DOCTYPE"
        }
        Error::Syntax(_) => CUT,
        Error::IllFormed(
            IllFormedError::MismatchedEndTag { .. } | IllFormedError::UnmatchedEndTag(_),
        ) => "an end tag does not match the element that is open",
        Error::IllFormed(IllFormedError::UnclosedReference)
        | Error::Escape(EscapeError::UnterminatedEntity(_)) => {
            "a reference has no semicolon; in text, & must be written as &amp;"
        }
        Error::Escape(EscapeError::InvalidCharRef(_)) => "a character reference is not valid",
        Error::Escape(_) => CUSTOM_ENTITY,
        Error::InvalidAttr(_) => "an attribute is not written as name=\"value\"",
        _ => "the markup is not valid",
    }))
}
