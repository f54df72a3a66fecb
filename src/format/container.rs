//! The entries in which a container runtime wraps the output of a program.

use std::fmt;

use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strum::{Display, IntoStaticStr};

use super::escapes::closing_quote;
use crate::record::{Fault, FaultKind};

/// The format of a container's log. The names are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Container {
    Cri,
    Docker,
}

/// A value of the setting `format.container`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContainerSetting {
    Cri,
    Docker,
    Auto,
}

impl ContainerSetting {
    /// The format of all files, unless each file shows its own.
    pub fn container(self) -> Option<Container> {
        match self {
            Self::Cri => Some(Container::Cri),
            Self::Docker => Some(Container::Docker),
            Self::Auto => None,
        }
    }
}

/// The output that a program wrote to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

/// One line of a container's log. It holds a line of the program, or a part of one.
pub(super) struct LogEntry<'a> {
    container: Container,
    pub time: &'a str,
    pub stream: Stream,
    /// The program's line goes on in the stream's next entry.
    pub is_partial: bool,
    /// Docker's labels, as JSON.
    pub attrs: Option<&'a str>,
    /// For Docker it is a JSON string, which need not be valid UTF-8.
    content: &'a [u8],
}

impl Container {
    pub(super) fn entry(self, line: &[u8]) -> Option<LogEntry<'_>> {
        match self {
            Self::Cri => cri_entry(without_nuls(line)),
            Self::Docker => docker_entry(without_nuls(line)),
        }
    }

    /// The entries of a frame's record. The frame may also hold lines of other records.
    fn entries(self, frame: &[u8]) -> impl Iterator<Item = (&[u8], LogEntry<'_>)> {
        let (mut start, mut stream) = (0, None);
        memchr::memchr_iter(b'\n', frame).chain([frame.len()]).filter_map(move |end| {
            let line = &frame[start..end];
            start = end + 1;
            let entry = self.entry(line)?;
            (*stream.get_or_insert(entry.stream) == entry.stream).then_some((line, entry))
        })
    }

    /// Writes what the program wrote for the record of `frame`, without a last line end.
    pub fn write_output(self, frame: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
        let mut has_entry = false;
        for (_, entry) in self.entries(frame) {
            entry.write_content(out).ok_or_else(|| self.mismatch())?;
            has_entry = true;
            // An empty line belongs to a record only if it has text on both sides.
            if !entry.is_partial && !out.is_empty() {
                out.push(b'\n');
            }
        }
        while out.pop_if(|last| *last == b'\n').is_some() {}
        if has_entry { Ok(()) } else { Err(self.mismatch()) }
    }

    /// `frame` without the lines of other records, which a replay must not publish again.
    pub fn own_lines(self, frame: &[u8]) -> Vec<u8> {
        let lines = Vec::from_iter(self.entries(frame).map(|(line, _)| line));
        if lines.is_empty() { frame.into() } else { lines.join(&b'\n') }
    }

    pub(super) fn mismatch(self) -> Fault {
        let message = format!("the line is not an entry of a {self} log; check format.container");
        Fault::new(FaultKind::NoMatch, message)
    }
}

impl LogEntry<'_> {
    /// Adds its part of the program's line, without the line end. Fails for a bad JSON escape.
    pub fn write_content(&self, out: &mut Vec<u8>) -> Option<()> {
        match self.container {
            Container::Cri => out.extend_from_slice(self.content),
            Container::Docker => {
                let mut parser = serde_json::Deserializer::from_slice(self.content);
                parser.deserialize_bytes(Append(out)).ok()?;
                out.pop_if(|_| !self.is_partial);
            }
        }
        // A terminal ends its lines with CRLF.
        out.pop_if(|last| !self.is_partial && *last == b'\r');
        Some(())
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl Visitor<'_> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// A crash can leave NULs before a line.
pub(super) fn without_nuls(line: &[u8]) -> &[u8] {
    &line[line.iter().take_while(|&&byte| byte == 0).count()..]
}

/// `TIME STREAM TAGS CONTENT`. The first of the tags is `P` or `F`.
fn cri_entry(line: &[u8]) -> Option<LogEntry<'_>> {
    let mut fields = line.splitn(4, |&byte| byte == b' ');
    let (time, stream) = (time(fields.next()?)?, stream(fields.next()?)?);
    let is_partial = match fields.next()? {
        [b'P'] | [b'P', b':', ..] => true,
        [b'F'] | [b'F', b':', ..] => false,
        _ => return None,
    };
    let content = fields.next().unwrap_or_default();
    Some(LogEntry { container: Container::Cri, time, stream, is_partial, attrs: None, content })
}

/// serde_json would refuse an entry that ends inside a character, or copy its text.
fn docker_entry(line: &[u8]) -> Option<LogEntry<'_>> {
    let mut rest = line.trim_ascii().strip_prefix(b"{")?;
    let (mut content, mut time_text, mut stream_name, mut attrs) = (None, None, None, None);
    loop {
        let key = take_string(&mut rest)?;
        rest = rest.trim_ascii_start().strip_prefix(b":")?;
        let is_repeated = match inside(key) {
            b"log" => content.replace(take_string(&mut rest)?).is_some(),
            b"time" => time_text.replace(take_string(&mut rest)?).is_some(),
            b"stream" => stream_name.replace(take_string(&mut rest)?).is_some(),
            b"attrs" => {
                let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
                let value: &RawValue = values.next()?.ok()?;
                rest = &rest[values.byte_offset()..];
                attrs.replace(value.get()).is_some()
            }
            _ => return None,
        };
        match rest.trim_ascii_start() {
            _ if is_repeated => return None,
            b"}" => break,
            other => rest = other.strip_prefix(b",")?,
        }
    }
    let content = content?;
    let text = inside(content);
    let before_end = text.strip_suffix(b"n").or(text.strip_suffix(b"u000a")).unwrap_or_default();
    let backslashes = before_end.iter().rev().take_while(|&&byte| byte == b'\\').count();
    Some(LogEntry {
        container: Container::Docker,
        time: time(inside(time_text?))?,
        stream: stream(inside(stream_name?))?,
        is_partial: backslashes % 2 == 0,
        attrs,
        content,
    })
}

/// Takes a string with its quotes from the start of `rest`.
fn take_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = rest.trim_ascii_start();
    let (string, after) = text.split_at(closing_quote(text)? + 1);
    *rest = after;
    Some(string)
}

fn inside(string: &[u8]) -> &[u8] {
    &string[1..string.len() - 1]
}

fn time(text: &[u8]) -> Option<&str> {
    let is_time = matches!(
        text,
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _, _, ..]
    );
    str::from_utf8(text).ok().filter(|_| is_time)
}

fn stream(name: &[u8]) -> Option<Stream> {
    match name {
        b"stdout" => Some(Stream::Stdout),
        b"stderr" => Some(Stream::Stderr),
        _ => None,
    }
}
