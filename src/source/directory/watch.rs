//! File events. They are only hints: a periodic listing finds whatever they miss.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use foldhash::HashMap;
use rustix::fs::inotify::ReadFlags;
use walkdir::WalkDir;

use super::inotify::{Event, Subscription, WatchId};
use super::tree::Tree;
use crate::source::names::{to_path, to_text};
use crate::source::{Hint, Watch, split_path};
use crate::tasks::JobQueue;

/// Beyond this, a source's events count as lost. The kernel's own queue is as long.
const MAX_WAITING_EVENTS: usize = 16_384;

/// A watch on a directory through inotify.
pub struct DirectoryWatch {
    folders: Arc<Folders>,
    has_warned: bool,
}

/// The watched folders of one source, and what their events mean for it.
struct Folders {
    tree: Arc<Tree>,
    hint: Box<dyn Fn(Hint) + Send + Sync>,
    subscription: Subscription,
    state: Mutex<FolderState>,
}

#[derive(Default)]
struct FolderState {
    /// The root that is watched, with its device and inode.
    root: Option<(String, u64, u64)>,
    paths: HashMap<WatchId, PathBuf>,
    /// There may be folders without a watch.
    has_gaps: bool,
}

/// Takes events from the shared thread to a thread that may block.
struct Inbox {
    events: Mutex<Vec<Event>>,
    jobs: JobQueue,
    folders: OnceLock<Weak<Folders>>,
}

impl DirectoryWatch {
    pub fn new(tree: Arc<Tree>, hint: Box<dyn Fn(Hint) + Send + Sync>) -> io::Result<Self> {
        let (events, folders, state) = Default::default();
        let inbox = Arc::new(Inbox { events, jobs: JobQueue::new(1), folders });
        let own_inbox = inbox.clone();
        let subscription = Subscription::new(move |event| own_inbox.push(event))?;
        let folders = Arc::new(Folders { tree, hint, subscription, state });
        inbox.folders.get_or_init(|| Arc::downgrade(&folders));
        Ok(Self { folders, has_warned: false })
    }
}

impl Inbox {
    fn push(self: &Arc<Self>, mut event: Event) {
        let mut events = self.events.lock().expect("no holder panics");
        if events.len() == MAX_WAITING_EVENTS {
            event.flags = ReadFlags::QUEUE_OVERFLOW;
        }
        if events.is_empty() {
            let inbox = self.clone();
            self.jobs.push(move || inbox.deliver());
        }
        if events.len() <= MAX_WAITING_EVENTS && events.last() != Some(&event) {
            events.push(event);
        }
    }

    fn deliver(&self) {
        let events = std::mem::take(&mut *self.events.lock().expect("no holder panics"));
        if let Some(folders) = self.folders.get().and_then(Weak::upgrade) {
            events.iter().filter_map(|event| folders.handle(event)).for_each(&folders.hint);
        }
    }
}

impl Folders {
    fn state(&self) -> MutexGuard<'_, FolderState> {
        self.state.lock().expect("no holder panics")
    }

    fn handle(&self, Event { watch, flags, name }: &Event) -> Option<Hint> {
        let (mut state, selection) = (self.state(), self.tree.selection());
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            state.has_gaps = true;
            return Some(Hint::Everything);
        }
        let folder = state.paths.get(watch)?;
        let Some(name) = name else {
            if flags.contains(ReadFlags::IGNORED) {
                // A new root can have the inode of the one that was deleted.
                state.has_gaps |= *folder == to_path(&selection.root);
                state.paths.remove(watch);
                self.subscription.remove(*watch);
            }
            return (!flags.contains(ReadFlags::ATTRIB)).then_some(Hint::Everything);
        };
        let path = folder.join(name);
        let has_come = flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO);
        if flags.contains(ReadFlags::ISDIR) || has_come && path.is_dir() {
            let may_enter = flags.contains(ReadFlags::ISDIR) || self.tree.follow_links;
            if flags.contains(ReadFlags::MOVED_FROM) {
                self.unwatch(&mut state, |watched| watched.starts_with(&path));
            } else if has_come && may_enter && selection.depth > 1 {
                state.has_gaps |= self.watch(&mut state, &path).is_err();
            }
            let matters = selection.depth > 1 || !self.tree.is_kind_known();
            return (matters && !flags.contains(ReadFlags::ATTRIB)).then_some(Hint::Everything);
        }
        let text = to_text(&path);
        Some(match &selection.marker {
            Some(marker) if marker.matches(split_path(&text).1) => {
                marker.marked_by(&text).map_or(Hint::Everything, |path| Hint::Path(path.into()))
            }
            _ => Hint::Path(text.into()),
        })
    }

    /// Watches `top`, and the folders in it if the source has any.
    fn watch(&self, state: &mut FolderState, top: &Path) -> io::Result<()> {
        let depth = if self.tree.selection().depth > 1 { usize::MAX } else { 0 };
        let walk = WalkDir::new(top).follow_links(self.tree.follow_links).max_depth(depth);
        for entry in walk.into_iter().flatten() {
            if entry.depth() == 0 || entry.file_type().is_dir() {
                match self.subscription.add(entry.path()) {
                    Ok(id) => drop(state.paths.insert(id, entry.into_path())),
                    Err(error) if entry.depth() > 0 && is_unlisted(&error) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    fn unwatch(&self, state: &mut FolderState, is_gone: impl Fn(&Path) -> bool) {
        let gone = state.paths.extract_if(|_, path| is_gone(path));
        gone.for_each(|(id, _)| self.subscription.remove(id));
    }
}

/// Whether the error is about a folder that a listing cannot enter either.
fn is_unlisted(error: &io::Error) -> bool {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
}

impl Watch for DirectoryWatch {
    fn renew(&mut self) {
        let (folders, mut state) = (&self.folders, self.folders.state());
        let selection = folders.tree.selection();
        let path = to_path(&selection.root);
        let root = path.metadata().ok().map(|metadata| {
            (selection.root.clone(), metadata.dev(), super::file::inode(&metadata))
        });
        if root != state.root {
            folders.unwatch(&mut state, |_| true);
            (state.has_gaps, state.root) = (root.is_some(), root);
        }
        if state.has_gaps && state.root.is_some() {
            match folders.watch(&mut state, &path) {
                Ok(()) => state.has_gaps = false,
                Err(error) if !std::mem::replace(&mut self.has_warned, true) => {
                    let remedy = match error.kind() {
                        ErrorKind::StorageFull => "; raise fs.inotify.max_user_watches",
                        _ => "",
                    };
                    tracing::warn!(
                        "cannot watch {}, so changes are found every scan_interval: {error}{remedy}",
                        selection.root
                    );
                }
                Err(_) => {}
            }
        }
    }

    fn is_reliable(&self) -> bool {
        let state = self.folders.state();
        state.root.is_some() && !state.has_gaps && self.folders.tree.mounts.are_all_local()
    }
}
