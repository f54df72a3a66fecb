//! Decides which elements are a file's records, where `format.records` does not say.

use anyhow::{anyhow, bail, ensure};
use itertools::Itertools;

use super::parser::{Handler, Origin, local_name};

pub const IS_ERROR: &str = "it is a server's error message, not data; fetch the file again";
/// So much is looked at before any record is published, if a child of the root has repeated by then.
const SAMPLE_BYTES: u64 = 1 << 20;
/// A first child that is larger than this is no record.
const MAX_SAMPLE_BYTES: u64 = 64 << 20;
const MAX_PATHS: usize = 1000;
const MAX_SUGGESTIONS: usize = 3;

/// The distinct paths in a document. The first is the root.
#[derive(Default)]
pub struct Outline {
    paths: Vec<Path>,
    /// The path of each open element, with a number that no other element has.
    open: Vec<(Option<usize>, u64)>,
    elements: u64,
    has_repetition: bool,
    has_repeated_child: bool,
    has_too_many_children: bool,
    /// The root's latest child, and the first that stood between two of a repeated child.
    last_child: Option<usize>,
    intruder: Option<usize>,
    has_news: bool,
}

#[derive(Default)]
struct Path {
    name: String,
    parent: Option<usize>,
    children: Vec<usize>,
    /// The number of the element that it was last seen in.
    seen_in: u64,
    /// One element has it twice.
    is_repeated: bool,
    has_attributes: bool,
    has_text: bool,
}

/// Whether an element's name says that it describes the file.
pub fn is_header(name: &str) -> bool {
    const ENDINGS: [&str; 8] =
        ["header", "head", "hdr", "meta", "metadata", "summary", "footer", "trailer"];
    let name = name.to_lowercase();
    name == "info" || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether the names are such as `orders` and `order`.
fn is_list_of(list: &str, item: &str) -> bool {
    let [list, item] = [list, item].map(|name| name.to_lowercase().replace(['_', '-'], ""));
    matches!(list.strip_prefix(&item), Some("s" | "es" | "list"))
        || list.strip_prefix("arrayof") == Some(&item)
        || item.strip_suffix('y').is_some_and(|stem| list.strip_suffix("ies") == Some(stem))
}

impl Outline {
    pub fn has_repeated_child(&self) -> bool {
        self.has_repeated_child
    }

    /// Whether `choose` may have another answer than at the last call.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Whether the document is such as S3's answer to a request that it refuses.
    pub fn is_error(&self) -> bool {
        ["error", "errorresponse"].iter().any(|name| self.paths[0].name.eq_ignore_ascii_case(name))
    }

    pub fn root_path(&self) -> String {
        self.pointer(0)
    }

    pub fn repeated_paths(&self) -> Vec<String> {
        self.repeated_in(0).into_iter().map(|path| self.pointer(path)).collect()
    }

    /// The names that lead to the records, or none if the root is empty.
    pub fn choose(&self) -> anyhow::Result<Vec<String>> {
        ensure!(!self.is_error(), IS_ERROR);
        let root = &self.paths[0];
        if root.children.is_empty() && !root.has_attributes && !root.has_text {
            return Ok(Vec::new());
        }
        if root.children.is_empty() || root.has_text || self.has_too_many_children {
            return Err(self.doubt("its root is no list of elements", [0]));
        }
        let named = root.children.iter().copied();
        let named =
            Vec::from_iter(named.filter(|&child| is_list_of(&root.name, &self.paths[child].name)));
        let repeated = self.repeated_in(0);
        let outside_named = |path: &usize| !named.contains(&self.child_of_root(*path));
        let candidates =
            named.iter().copied().chain(repeated.iter().copied().filter(outside_named));
        let record = match Vec::from_iter(candidates.chain(self.intruder).unique())[..] {
            [] => self.only_record()?,
            [child] if self.paths[child].parent == Some(0) => child,
            [inner] => bail!(self.doubt("the root has no repeated child", [inner])),
            ref several => {
                bail!(self.doubt("several elements could be the records", several.to_vec()))
            }
        };
        Ok(vec![root.name.clone(), self.paths[record].name.clone()])
    }

    /// In a document where nothing repeats: the root's one child that is no header, if it has fields.
    fn only_record(&self) -> anyhow::Result<usize> {
        let data = |parent: usize| {
            let children = self.paths[parent].children.iter().copied();
            children.filter(|&child| !is_header(&self.paths[child].name))
        };
        let is_plain = |path: usize| {
            let path = &self.paths[path];
            path.children.is_empty() && (path.has_text || !path.has_attributes)
        };
        let has_fields = |path: usize| match &self.paths[path].children[..] {
            [] => self.paths[path].has_attributes,
            children => children.iter().any(|&child| is_plain(child)),
        };
        let is_error = |path: usize| {
            ["error", "fault"].iter().any(|name| self.paths[path].name.eq_ignore_ascii_case(name))
        };
        let mut innermost = 0;
        while let Ok(child) = data(innermost).exactly_one()
            && !is_plain(child)
        {
            if innermost == 0 && has_fields(child) && !is_error(child) {
                return Ok(child);
            }
            innermost = child;
        }
        let structured = data(innermost).filter(|&child| innermost == 0 && !is_plain(child));
        Err(self.doubt("no element repeats", structured.chain([innermost])))
    }

    fn doubt(&self, reason: &str, paths: impl IntoIterator<Item = usize>) -> anyhow::Error {
        let paths = paths.into_iter().take(MAX_SUGGESTIONS);
        let examples = paths.map(|path| format!("{:?}", self.pointer(path))).join(" or ");
        anyhow!("{reason}; set format.records to the path of a record, such as {examples}")
    }

    /// The repeated paths below `parent`, without those inside another.
    fn repeated_in(&self, parent: usize) -> Vec<usize> {
        let within = |&child: &usize| match self.paths[child].is_repeated {
            true => vec![child],
            false => self.repeated_in(child),
        };
        self.paths[parent].children.iter().flat_map(within).collect()
    }

    /// `path` and its ancestors, up to the root.
    fn ancestry(&self, path: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(path), |&path| self.paths[path].parent)
    }

    fn child_of_root(&self, path: usize) -> usize {
        self.ancestry(path).take_while(|&path| path != 0).last().unwrap_or(path)
    }

    fn pointer(&self, path: usize) -> String {
        self.ancestry(path)
            .fold(String::new(), |rest, at| format!("/{}{rest}", self.paths[at].name))
    }

    /// Children of the root have room of their own, since the choice is among them.
    fn find_or_add(&mut self, parent: usize, name: &str) -> Option<usize> {
        let siblings = &self.paths[parent].children;
        if let Some(&known) = siblings.iter().find(|&&path| self.paths[path].name == name) {
            return Some(known);
        }
        if (if parent == 0 { siblings.len() } else { self.paths.len() }) >= MAX_PATHS {
            self.has_too_many_children |= parent == 0;
            return None;
        }
        let path = self.paths.len();
        self.paths.push(Path { name: name.into(), parent: Some(parent), ..Path::default() });
        self.paths[parent].children.push(path);
        Some(path)
    }

    fn count(&mut self, index: usize, parent_number: u64) {
        let path = &mut self.paths[index];
        let is_again = std::mem::replace(&mut path.seen_in, parent_number) == parent_number;
        let was_repeated = path.is_repeated;
        path.is_repeated |= is_again;
        self.has_news |= path.is_repeated != was_repeated;
        self.has_repetition |= is_again;
        if path.parent == Some(0) {
            self.has_repeated_child |= is_again;
            let before = self.last_child.replace(index);
            if is_again && before != Some(index) && self.intruder.is_none() {
                (self.intruder, self.has_news) = (before, true);
            }
        }
    }

    fn current(&mut self) -> Option<&mut Path> {
        Some(&mut self.paths[self.open.last()?.0?])
    }
}

impl Handler for Outline {
    fn open(&mut self, name: &str) -> anyhow::Result<()> {
        let name = local_name(name);
        let path = match self.open.last().copied() {
            None => {
                self.paths.push(Path { name: name.into(), ..Path::default() });
                Some(0)
            }
            Some((parent, number)) => parent
                .and_then(|parent| self.find_or_add(parent, name))
                .inspect(|&path| self.count(path, number)),
        };
        self.elements += 1;
        self.open.push((path, self.elements));
        Ok(())
    }

    fn attribute(&mut self, _: &str, _: &str, is_type: bool) {
        if let Some(path) = self.current() {
            path.has_attributes |= !is_type;
        }
    }

    fn text(&mut self, text: &str, _: Origin) {
        if let Some(path) = self.current() {
            path.has_text |= !text.trim_ascii().is_empty();
        }
    }

    fn close(&mut self, _: bool) -> anyhow::Result<()> {
        self.open.pop();
        Ok(())
    }

    fn has_enough(&self, bytes: u64) -> bool {
        let limit = if self.has_repeated_child { SAMPLE_BYTES } else { MAX_SAMPLE_BYTES };
        // A choice that rests on a single element needs the whole file.
        bytes > limit && self.has_repetition
    }
}
