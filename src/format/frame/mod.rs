//! Finds where records begin and end. The result never depends on where the input was cut.

mod container;
mod frames;
mod json;
mod lines;

pub use self::frames::{Frame, FrameKind, Framed, Input, MAX_FRAME_BYTES};
use super::search::ByteFinder;
use super::settings::FileSettings;
use super::{Container, Dialect, Format};
use crate::record::Cursor;

/// A finder of record ends, for one layout.
#[derive(Debug)]
pub struct Framer {
    method: Method,
    finder: ByteFinder,
}

#[derive(Debug)]
enum Method {
    Lines(lines::LineFramer),
    Json(Vec<String>),
    Sized(usize),
    Container(container::ContainerFramer),
}

impl Framer {
    /// For records that end with a line end, unless `dialect` quotes it.
    pub(super) fn for_lines(dialect: Option<&Dialect>, file: FileSettings) -> Self {
        Self::new(Method::Lines(lines::LineFramer::new(dialect, file)))
    }

    /// For the objects under the keys `path` of a JSON document.
    pub(super) fn for_json(path: &[String]) -> Self {
        Self::new(Method::Json(path.into()))
    }

    /// For records that all have this many bytes, and no line end.
    pub(super) fn for_size(bytes: usize) -> Self {
        Self::new(Method::Sized(bytes))
    }

    /// For the records that a program wrote into a container's log.
    pub(super) fn for_container(container: Container, format: &Format) -> Self {
        Self::new(Method::Container(container::ContainerFramer::new(container, format)))
    }

    fn new(method: Method) -> Self {
        Self { method, finder: ByteFinder::default() }
    }

    /// The same framer without vector instructions, to compare with.
    #[cfg(test)]
    pub fn scalar(self) -> Self {
        Self { finder: ByteFinder::every_byte(), ..self }
    }

    /// Frames `units`, which begin at `cursor`, and stops once it has `limit` frames.
    pub fn frame(&mut self, units: &[u8], cursor: &Cursor, input: Input, limit: usize) -> Framed {
        let is_text = !matches!(self.method, Method::Sized(_));
        let units = if input == Input::Sealed && is_text { without_ctrl_z(units) } else { units };
        let mut framed = Framed { nesting: cursor.nesting, ..Framed::default() };
        match &self.method {
            Method::Lines(framer) => {
                framed.consumed = usize::from(cursor.after_cr && units.first() == Some(&b'\n'));
                framer.frame(units, input, limit, &mut self.finder, &mut framed);
            }
            Method::Json(path) => {
                json::frame(path, units, input, limit, &mut self.finder, &mut framed)
            }
            Method::Container(framer) => framer.frame(units, input, limit, &mut framed),
            Method::Sized(size) => frame_sized(*size, units, input, limit, &mut framed),
        }
        framed
    }

    /// Starts looking for the end of a record that is too large to keep, after its `beginning`.
    pub fn overflow(&self, beginning: &[u8]) -> Overflow {
        let mut overflow = match &self.method {
            Method::Json(_) => Overflow::Json(json::Skipper::default()),
            Method::Lines(framer) if framer.ends_lines_with_lf => Overflow::Line([b'\n'; 2]),
            Method::Container(_) => Overflow::Line([b'\n'; 2]),
            Method::Lines(_) | Method::Sized(_) => Overflow::Line([b'\n', b'\r']),
        };
        overflow.find_end(beginning);
        overflow
    }
}

/// A search for the end of a record that is too large, piece by piece, in constant memory.
#[derive(Debug)]
pub enum Overflow {
    Json(json::Skipper),
    /// Either of these ends it.
    Line([u8; 2]),
}

impl Overflow {
    /// Where in this piece the record ends, and where the next pass starts.
    pub fn find_end(&mut self, units: &[u8]) -> Option<(usize, usize)> {
        match self {
            Self::Json(skipper) => skipper.find_end(units).map(|end| (end, end)),
            Self::Line([one, other]) => {
                memchr::memchr2(*one, *other, units).map(|end| (end, end + 1))
            }
        }
    }
}

fn without_ctrl_z(units: &[u8]) -> &[u8] {
    units.strip_suffix(b"\x1a").unwrap_or(units)
}

fn frame_sized(size: usize, units: &[u8], input: Input, limit: usize, framed: &mut Framed) {
    for _ in 0..limit.min(units.len() / size) {
        framed.consumed += size;
        framed.push(framed.consumed - size, framed.consumed, FrameKind::Record);
    }
    // Editors and transfers add a line end to a file that has none.
    let has_rest = !matches!(without_ctrl_z(&units[framed.consumed..]), b"" | b"\n" | b"\r\n");
    if input == Input::Sealed && has_rest && framed.frames.len() < limit {
        framed.push(framed.consumed, units.len(), FrameKind::Record);
    }
}
