//! Goes through the layers of a package, down to each part.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::HumanCount;

use super::blob::Blob;
use super::decoded::{self, Opener};
use super::members::{Choice, MemberFilter, strip_encryption};
use super::writer::{Event, Part, RowWriter, Writer};
use super::{avro, tar, xml, zip};
use crate::format::{Compression, FileKind, FormatType, Unpacking};
use crate::record::{MAX_NESTING, ReadAt};
use crate::text::quote;

/// What a reason begins with if it is about one member.
pub const IN_MEMBER: &str = "in the member";
/// Of compression, encryption and archives together.
const MAX_LAYERS: usize = 2 * MAX_NESTING;
/// Of all archives in a file together.
pub const MAX_MEMBERS: u64 = 100_000;
/// A small file may expand to this, whatever `format.max_expansion` is.
const MIN_EXPANSION_BYTES: u64 = 256 << 20;

/// How many bytes may come out of a file of this size.
pub fn expansion_limit(size: u64, settings: &Unpacking) -> u64 {
    MIN_EXPANSION_BYTES.max(size.saturating_mul(settings.max_expansion))
}

pub fn too_expanded(settings: &Unpacking) -> String {
    format!(
        "the file expands to over {} times its size, which is the limit; if it is what it should \
         be, raise format.max_expansion",
        settings.max_expansion
    )
}

/// The place to go on from.
#[derive(Debug, Clone, Copy)]
pub struct Resume {
    pub place: [u32; MAX_NESTING],
    /// How much of the part has been read, with its label. Rows go by `lines`, so that a change of
    /// the columns that are fetched loses or repeats none.
    pub bytes: u64,
    pub lines: u64,
}

impl Resume {
    fn bytes_of_text(&self, part: &Part) -> u64 {
        self.bytes.saturating_sub(part.label().len() as u64)
    }
}

/// One pass through a package.
pub struct Walk<'a> {
    pub settings: &'a Unpacking,
    writer: &'a Writer,
    filter: MemberFilter<'a>,
    file_name: Arc<str>,
    /// The number and the path of the current member of each archive, from the outermost.
    members: Vec<(u32, String)>,
    layers: usize,
    /// Nothing once that part has been reached.
    resume: Option<Resume>,
    expansion_left: u64,
    members_seen: u64,
    /// A member that is not read, to name if no other is.
    left_out: Option<(Choice, String)>,
    has_part: bool,
    is_in_part: bool,
}

impl<'a> Walk<'a> {
    pub fn new(
        settings: &'a Unpacking,
        writer: &'a Writer,
        file_name: Arc<str>,
        resume: Option<Resume>,
    ) -> Self {
        Self {
            settings,
            writer,
            filter: MemberFilter::new(settings),
            file_name,
            members: Vec::new(),
            layers: 0,
            resume,
            expansion_left: 0,
            members_seen: 0,
            left_out: None,
            has_part: false,
            is_in_part: false,
        }
    }

    pub fn run(&mut self, file: &Blob) -> anyhow::Result<()> {
        self.expansion_left = expansion_limit(file.size, self.settings);
        self.visit(file)?;
        match self.left_out.as_ref().filter(|_| !self.has_part) {
            Some((Choice::Ignore, name)) => bail!(
                "all its members are hidden or temporary files or notes, such as {}; name them in format.members",
                quote(name)
            ),
            Some((_, name)) => {
                bail!("no member matches format.members; the first is {}", quote(name))
            }
            None => Ok(()),
        }
    }

    /// After an error: whether the last part was not sent to its end.
    pub fn is_in_part(&self) -> bool {
        self.is_in_part
    }

    /// After an error: its reason, with the member that it is about.
    pub fn locate(&self, reason: &str) -> String {
        self.member().map_or(reason.into(), |member| format!("{IN_MEMBER} {member}: {reason}"))
    }

    fn member(&self) -> Option<String> {
        let paths = Vec::from_iter(self.members.iter().map(|(_, path)| path.as_str()));
        (!paths.is_empty()).then(|| paths.join("/"))
    }

    fn name(&self) -> Arc<str> {
        let name = self.members.last().map_or(&*self.file_name, |(_, path)| path);
        strip_encryption(name).unwrap_or(name).into()
    }

    fn visit(&mut self, blob: &Blob) -> anyhow::Result<()> {
        ensure!(
            self.layers <= MAX_LAYERS,
            "it has over {MAX_LAYERS} layers of compression, encryption and archives, which is the limit"
        );
        self.layers += 1;
        match FileKind::of(&blob.head(FileKind::HEAD_BYTES)?, &self.name(), self.settings) {
            FileKind::Text => self.send_text(blob),
            FileKind::Compressed(compression) => {
                let decompressed = self.decompress(blob, compression)?;
                self.visit(&decompressed)
            }
            FileKind::OpenPgp => self.decrypt(blob),
            FileKind::Zip => zip::visit(self, blob),
            FileKind::Tar => tar::visit(self, blob),
            FileKind::CompoundFile => self.send_workbook(blob),
            FileKind::Parquet => self.send_parquet(blob),
            FileKind::Avro => self.send_rows(blob, FormatType::Avro, avro::read),
            FileKind::Xml => self.send_rows(blob, FormatType::Xml, xml::read),
        }?;
        self.layers -= 1;
        Ok(())
    }

    fn decompress(&mut self, blob: &Blob, compression: Compression) -> anyhow::Result<Blob> {
        let stored = blob.clone();
        let open: Opener = Box::new(move || Ok(Box::new(compression.members(stored.reader())?)));
        self.decode(blob, open, |_| {}).map_err(|error| match error.downcast_ref() {
            Some(error) => anyhow!(compression.explain(error)),
            None => error,
        })
    }

    /// Checks all that `open` makes of `stored`, and shows it to `inspect`.
    pub fn decode(
        &mut self,
        stored: &Blob,
        open: Opener,
        mut inspect: impl FnMut(&[u8]),
    ) -> anyhow::Result<Blob> {
        stored.expect_rereads(0);
        decoded::check(open, |bytes| {
            inspect(bytes);
            self.expand(bytes.len() as u64)
        })
    }

    /// Counts bytes that come out of the file.
    pub fn expand(&mut self, bytes: u64) -> anyhow::Result<()> {
        self.check_expansion(bytes)?;
        self.expansion_left -= bytes;
        Ok(())
    }

    /// Fails if so many more bytes would pass the limit.
    pub fn check_expansion(&self, bytes: u64) -> anyhow::Result<()> {
        ensure!(bytes <= self.expansion_left, too_expanded(self.settings));
        Ok(())
    }

    pub fn count_members(&mut self, count: u64) -> anyhow::Result<()> {
        self.members_seen += count;
        ensure!(
            self.members_seen <= MAX_MEMBERS,
            "it has over {} members, which is the limit",
            HumanCount(MAX_MEMBERS)
        );
        Ok(())
    }

    /// Whether the member with this number and path is still to be read.
    pub fn wants(&mut self, number: u32, path: &str) -> anyhow::Result<bool> {
        let begun = self.resume.and_then(|resume| resume.place.get(self.members.len()).copied());
        if begun.is_some_and(|begun| number < begun) {
            return Ok(false);
        }
        let choice = self.filter.choose(path);
        if choice != Choice::Read {
            let is_first = |(first, _): &(Choice, _)| *first == Choice::Ignore && choice != *first;
            if self.left_out.as_ref().is_none_or(is_first) {
                self.left_out = Some((choice, path.into()));
            }
            if let Some(Resume { place, .. }) = self.resume.take_if(|_| begun == Some(number)) {
                let (member, name) = (Some(path.into()), path.into());
                let part = Part { place, member, name, rows: None, is_left_out: true };
                self.writer.send(Event::Part(part))?;
                self.has_part = true;
            }
        }
        Ok(choice == Choice::Read)
    }

    /// `open` gives the bytes of a member that `wants` has chosen.
    pub fn visit_member(
        &mut self,
        number: u32,
        path: String,
        open: impl FnOnce(&mut Self) -> anyhow::Result<Blob>,
    ) -> anyhow::Result<()> {
        ensure!(
            self.members.len() < MAX_NESTING,
            "archives are nested more than {MAX_NESTING} deep, which is the limit"
        );
        self.members.push((number, path));
        let blob = open(self)?;
        self.visit(&blob)?;
        self.members.pop();
        Ok(())
    }

    /// Returns the part, and how far it was read before.
    fn begin_part(&mut self, rows: Option<FormatType>) -> anyhow::Result<(Part, Option<Resume>)> {
        let place =
            std::array::from_fn(|depth| self.members.get(depth).map_or(0, |(number, _)| *number));
        let part = Part {
            place,
            member: self.member().map(Arc::from),
            name: self.name(),
            rows,
            is_left_out: false,
        };
        self.writer.send(Event::Part(part.clone()))?;
        (self.has_part, self.is_in_part) = (true, true);
        Ok((part, self.resume.take()))
    }

    fn send_text(&mut self, text: &Blob) -> anyhow::Result<()> {
        let (part, resume) = self.begin_part(None)?;
        let start = resume.map_or(0, |resume| resume.bytes_of_text(&part));
        self.writer.send_text(text, start)?;
        self.is_in_part = false;
        Ok(())
    }

    /// The rows before a damaged one are sent, as those of a text file would be.
    fn send_rows(
        &mut self,
        blob: &Blob,
        format: FormatType,
        read: impl FnOnce(&Blob, &Unpacking, &mut RowWriter) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (part, resume) = self.begin_part(Some(format))?;
        let mut rows = RowWriter::new(self.writer, resume.map_or(0, |resume| resume.lines));
        rows.bytes_to_skip = resume.map_or(0, |resume| resume.bytes_of_text(&part)) as i64;
        let outcome = read(blob, self.settings, &mut rows);
        rows.flush()?;
        outcome.with_context(|| format!("it cannot be read as {format}"))?;
        self.is_in_part = false;
        Ok(())
    }

    fn send_parquet(&mut self, blob: &Blob) -> anyhow::Result<()> {
        cfg_select! {
            feature = "parquet" => self.send_rows(&blob.for_random_access("a Parquet file")?, FormatType::Parquet, super::parquet::read),
            _ => left_out(blob, "a Parquet file", "parquet"),
        }
    }

    pub fn send_workbook(&mut self, blob: &Blob) -> anyhow::Result<()> {
        cfg_select! {
            feature = "excel" => {
                let mut left = self.expansion_left;
                self.send_rows(&blob.for_random_access("a workbook")?, FormatType::Excel, |blob, settings, rows| {
                    super::excel::read(blob, settings.sheet.as_ref(), &mut left, rows)
                })?;
                self.expansion_left = left;
                Ok(())
            }
            _ => left_out(blob, "a workbook", "excel"),
        }
    }

    fn decrypt(&mut self, blob: &Blob) -> anyhow::Result<()> {
        cfg_select! {
            feature = "pgp" => super::openpgp::decrypt(self, blob).and_then(|text| self.visit(&text)),
            _ => left_out(blob, "encrypted with OpenPGP", "pgp"),
        }
    }
}

#[cfg_attr(all(feature = "excel", feature = "parquet", feature = "pgp"), allow(dead_code))]
fn left_out(_: &Blob, what: &str, feature: &str) -> anyhow::Result<()> {
    bail!("the file is {what}, and this tailsift was built without the Cargo feature \"{feature}\"")
}
