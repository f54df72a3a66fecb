//! File events. They are only hints: a periodic listing finds whatever they miss.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use notify::RecursiveMode::{NonRecursive, Recursive};
use notify::event::{CreateKind, ModifyKind, RemoveKind};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, Watcher};

use super::names::{to_path, to_text};
use super::tree::Tree;
use crate::source::{Hint, Watch, split_path};

/// A watch on a directory through inotify.
pub struct DirectoryWatch {
    tree: Arc<Tree>,
    watcher: RecommendedWatcher,
    /// The root that is watched, with its device and inode.
    watched: Option<(String, u64, u64)>,
    /// Events were lost, so there may be folders without a watch.
    has_gaps: Arc<AtomicBool>,
    has_warned: bool,
}

impl DirectoryWatch {
    pub fn new(tree: Arc<Tree>, hint: Box<dyn Fn(Hint) + Send + Sync>) -> notify::Result<Self> {
        let has_gaps = Arc::new(AtomicBool::new(false));
        let handler = {
            let (tree, has_gaps) = (tree.clone(), has_gaps.clone());
            move |event: notify::Result<Event>| match event {
                Ok(event) if !event.need_rescan() => hints(&tree, &event).for_each(&hint),
                _ => {
                    has_gaps.store(true, Ordering::Relaxed);
                    hint(Hint::Everything);
                }
            }
        };
        // Our own opens would come back as events under the default mask.
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE)
            .with_follow_symlinks(tree.follow_links);
        let watcher = RecommendedWatcher::new(handler, config)?;
        Ok(Self { tree, watcher, watched: None, has_gaps, has_warned: false })
    }
}

fn hints(tree: &Tree, event: &Event) -> impl Iterator<Item = Hint> {
    event.paths.iter().filter_map(move |path| {
        let (selection, text) = (tree.selection(), to_text(path));
        let is_folder = match event.kind {
            EventKind::Create(CreateKind::Folder) | EventKind::Remove(RemoveKind::Folder) => true,
            EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(_)) => path.is_dir(),
            _ => false,
        };
        match &selection.marker {
            _ if is_folder => {
                (selection.depth > 1 || !tree.is_kind_known()).then_some(Hint::Everything)
            }
            Some(marker) if marker.matches(split_path(&text).1) => Some(
                marker.marked_by(&text).map_or(Hint::Everything, |path| Hint::Path(path.into())),
            ),
            _ => Some(Hint::Path(text.into())),
        }
    })
}

impl Watch for DirectoryWatch {
    fn renew(&mut self) {
        let selection = self.tree.selection();
        let path = to_path(&selection.root);
        let root = path.metadata().ok().map(|metadata| {
            (selection.root.clone(), metadata.dev(), super::file::inode(&metadata))
        });
        if self.has_gaps.swap(false, Ordering::Relaxed) || root != self.watched {
            if let Some((old, ..)) = self.watched.take().filter(|old| Some(old) != root.as_ref()) {
                let _ = self.watcher.unwatch(&to_path(&old));
            }
            let mode = if selection.depth > 1 { Recursive } else { NonRecursive };
            match self.watcher.watch(&path, mode) {
                Ok(()) => self.watched = root,
                Err(error) if root.is_some() && !std::mem::replace(&mut self.has_warned, true) => {
                    tracing::warn!(
                        "cannot watch {}, so changes are found every scan_interval: {error}",
                        selection.root
                    );
                }
                Err(_) => {}
            }
        }
    }

    fn is_reliable(&self) -> bool {
        self.watched.is_some() && self.tree.mounts.are_all_local()
    }
}
