//! Which members of an archive are read.

use std::iter::successors;

use anyhow::ensure;

use crate::format::{Compression, Unpacking};
use crate::source::{DefaultExclusions, split_path};

const MAX_NAME_BYTES: usize = 4096;

/// The setting `format.members`, and the names that are always skipped.
pub struct MemberFilter<'a> {
    settings: &'a Unpacking,
    exclusions: DefaultExclusions,
}

/// What happens to a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Read,
    /// It holds no records, whatever the settings are.
    Ignore,
    /// `format.members` leaves it out.
    Exclude,
}

impl<'a> MemberFilter<'a> {
    pub fn new(settings: &'a Unpacking) -> Self {
        let glob = settings.members.as_ref().map_or("", |glob| glob.glob().glob());
        Self { settings, exclusions: DefaultExclusions::unless_named_in(glob) }
    }

    /// `path` is the member's path in its own archive.
    pub fn choose(&self, path: &str) -> Choice {
        if path.split('/').any(|name| name == "__MACOSX" || self.exclusions.matches(name)) {
            return Choice::Ignore;
        }
        let name = split_path(path).1;
        let Some(glob) = &self.settings.members else {
            let is_readme =
                name.split('.').next().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"));
            return if is_readme { Choice::Ignore } else { Choice::Read };
        };
        let compared = if glob.glob().glob().contains('/') { path } else { name };
        let mut names = successors(Some(compared), |name| {
            Compression::strip_extension(name).or(strip_encryption(name))
        });
        if names.any(|name| glob.is_match(name) || names_archive(name)) {
            Choice::Read
        } else {
            Choice::Exclude
        }
    }
}

/// A glob such as `*.csv` also means the members of the archives inside.
fn names_archive(name: &str) -> bool {
    strip_any(name, &["zip", "tar", "tgz"]).is_some()
}

/// The name of what an encrypted file holds.
pub fn strip_encryption(name: &str) -> Option<&str> {
    strip_any(name, &["gpg", "pgp", "asc"])
}

fn strip_any<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, extension) = name.rsplit_once('.')?;
    extensions.iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
}

/// A member's path with plain slashes. No member is written anywhere, but a path that leads out of
/// its archive could pass for another file's in a dead letter or for `path_pattern`.
pub fn member_path(written: &str) -> anyhow::Result<String> {
    ensure!(
        written.len() <= MAX_NAME_BYTES,
        "a member's name is over {MAX_NAME_BYTES} bytes, which is the limit"
    );
    let names = written.split(['/', '\\']).filter(|name| !["", "."].contains(name));
    let names = Vec::from_iter(names);
    ensure!(
        !written.starts_with(['/', '\\']) && !names.contains(&".."),
        "the member {} has a path that leads out of the archive; pack it with a relative path",
        crate::text::quote(written)
    );
    Ok(names.join("/"))
}
