//! Walks the folders of a source on a server, several at a time.

use std::io;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;

use super::attributes::Attributes;
use super::session::{Session, unless_gone};
use super::tree::Tree;
use crate::source::remote::RUNTIME;
use crate::source::{Admission, Entry, ErrorCause, MarkerAge, split_path};

const MAX_OPEN_FOLDERS: usize = 16;

/// One listing.
pub struct Walk<'a> {
    tree: &'a Tree,
    session: &'a Arc<Session>,
    /// The first link that was skipped only because `follow_links` is off.
    skipped_link: &'a OnceLock<String>,
    /// The real paths of `move_to` and `rejected_to`, which links and `/~/` can hide.
    real_targets: Vec<String>,
}

/// A folder that is yet to be read. All its paths end with a slash.
struct Folder {
    path: String,
    real_path: String,
    /// Of the files in it.
    depth: usize,
    /// The real paths of the root, and of each link on the way from there.
    real_roots: Arc<[String]>,
}

#[derive(Default)]
struct Contents {
    entries: Vec<Entry>,
    subfolders: Vec<Folder>,
}

impl<'a> Walk<'a> {
    pub fn new(
        tree: &'a Tree,
        session: &'a Arc<Session>,
        skipped_link: &'a OnceLock<String>,
    ) -> Self {
        Self { tree, session, skipped_link, real_targets: Vec::new() }
    }

    /// An error in a subfolder goes to `errors`, and the listing goes on.
    pub fn run(
        mut self,
        found: &mut dyn FnMut(Entry) -> bool,
        errors: &mut Vec<io::Error>,
    ) -> io::Result<()> {
        let Contents { mut entries, subfolders: mut waiting } = RUNTIME.block_on(self.start())?;
        loop {
            if !entries.drain(..).all(&mut *found) {
                return Err(ErrorCause::Stopped.error("the listing was stopped"));
            }
            let folders = waiting.split_off(waiting.len().saturating_sub(MAX_OPEN_FOLDERS));
            if folders.is_empty() {
                return Ok(());
            }
            let results =
                RUNTIME.block_on(join_all(folders.iter().map(|folder| self.read(folder))));
            for (folder, result) in folders.iter().zip(results) {
                match result {
                    Ok(contents) => {
                        entries.extend(contents.entries);
                        waiting.extend(contents.subfolders);
                    }
                    Err(error) if folder.depth == 1 || !self.session.is_usable() => {
                        return Err(error);
                    }
                    Err(error) => match ErrorCause::of(&error) {
                        // A folder that went while we listed hides nothing.
                        ErrorCause::Gone => {}
                        ErrorCause::Denied => {
                            errors.push(named(
                                &folder.path,
                                ErrorCause::UnreadableSubfolder,
                                &error,
                            ));
                        }
                        cause => errors.push(named(&folder.path, cause, &error)),
                    },
                }
            }
        }
    }

    /// Gives the one file that the address names, or else the root.
    async fn start(&mut self) -> io::Result<Contents> {
        let (tree, session) = (self.tree, self.session);
        if let Some((single, _)) = &tree.single
            && let Some(entry) = tree.stat(session, single).await?
        {
            let entries = Vec::from_iter(entry.admission.is_selected().then_some(entry));
            return Ok(Contents { entries, ..Contents::default() });
        }
        let path = tree.selection.root.clone();
        let targets = join_all(tree.target_folders.iter().map(|folder| session.real_path(folder)));
        let (real_path, targets) = futures::join!(session.real_path(&path), targets);
        // One that cannot be resolved cannot be listed either.
        self.real_targets = targets.into_iter().flatten().collect();
        let real_path = real_path?;
        if self.real_targets.contains(&real_path) {
            let reason =
                "move_to or rejected_to is this same folder, so moved files would be read again";
            return Err(io::Error::other(reason));
        }
        let root = Folder { path, real_roots: [real_path.clone()].into(), real_path, depth: 1 };
        Ok(Contents { subfolders: vec![root], ..Contents::default() })
    }

    async fn read(&self, folder: &Folder) -> io::Result<Contents> {
        let selection = &self.tree.selection;
        let (mut files, mut subfolders, mut doubtful) = (Vec::new(), Vec::new(), Vec::new());
        let mut add = |path: String, found: Attributes, link_target: Option<String>| {
            if found.kind.is_file() {
                files.push((path, found));
            } else if found.kind.is_dir() {
                subfolders.extend(self.subfolder(folder, path, link_target));
            }
        };
        for (name, attributes) in self.session.read_folder(&folder.path).await? {
            let path = format!("{}{name}", folder.path);
            match attributes.filter(|found| !found.kind.is_symlink()) {
                Some(found) => add(path, found, None),
                None => doubtful.push(path),
            }
        }
        for paths in doubtful.chunks(MAX_OPEN_FOLDERS) {
            let resolved =
                try_join_all(paths.iter().map(|path| self.resolve(folder, path))).await?;
            for (path, found) in paths.iter().zip(resolved) {
                found.into_iter().for_each(|(found, target)| add(path.clone(), found, target));
            }
        }

        // A folder that changes while it is read can show a name twice.
        files.sort_by(|(one, _), (other, _)| one.cmp(other));
        files.dedup_by(|(one, _), (other, _)| one == other);
        let is_marker = |path| {
            selection.marker.as_ref().is_some_and(|marker| marker.matches(split_path(path).1))
        };
        let markers = files.iter().filter(|(path, _)| is_marker(path));
        let markers = HashMap::from_iter(markers.map(|(path, found)| (&**path, found.modified)));
        let seen = Timestamp::now();
        let entries = files.iter().filter_map(|(path, file)| {
            let age = |marker: &str| MarkerAge::new(markers.get(marker).copied(), file.modified);
            let admission = selection.admit(path, age);
            admission.is_selected().then(|| file.entry(path, admission, seen))
        });
        Ok(Contents { entries: entries.collect(), subfolders })
    }

    fn enters(&self, parent: &Folder, path: &str) -> bool {
        parent.depth < self.tree.selection.depth && !self.tree.selection.excludes(path)
    }

    fn subfolder(
        &self,
        parent: &Folder,
        path: String,
        link_target: Option<String>,
    ) -> Option<Folder> {
        let (real_path, real_roots) = match link_target {
            Some(real) => (real.clone(), parent.real_roots.iter().cloned().chain([real]).collect()),
            None => {
                (format!("{}{}/", parent.real_path, split_path(&path).1), parent.real_roots.clone())
            }
        };
        (self.enters(parent, &path) && !self.real_targets.contains(&real_path)).then(|| Folder {
            path: path + "/",
            real_path,
            depth: parent.depth + 1,
            real_roots,
        })
    }

    /// For a link, or a name that came without attributes. Gives what counts as being there, with
    /// the real path if a link leads to it.
    async fn resolve(
        &self,
        folder: &Folder,
        path: &str,
    ) -> io::Result<Option<(Attributes, Option<String>)>> {
        let (tree, session) = (self.tree, self.session);
        let Some(own) = session.stat(path, false).await? else { return Ok(None) };
        if !own.kind.is_symlink() {
            return Ok(Some((own, None)));
        }
        let is_selected = tree.selection.admit(path, |_| MarkerAge::Missing) != Admission::Outside
            && !tree.selection.excludes(path);
        if !is_selected && !self.enters(folder, path) {
            return Ok(None);
        }
        if !tree.follow_links {
            self.skipped_link.get_or_init(|| path.into());
            return Ok(None);
        }
        let Some(found) = session.stat(path, true).await? else { return Ok(None) };
        // A target in the source is found anyway, and one above it would make a loop.
        let is_elsewhere = |real: &String| {
            let is_related = |other: &String| real.starts_with(other) || other.starts_with(real);
            !folder.real_roots.iter().chain(&self.real_targets).any(is_related)
        };
        let real = unless_gone(session.real_path(path).await)?.filter(is_elsewhere);
        Ok(real.map(|real| (found, Some(real))))
    }
}

pub fn named(folder: &str, cause: ErrorCause, error: &io::Error) -> io::Error {
    cause.error(format!("cannot list {folder}: {error}"))
}
