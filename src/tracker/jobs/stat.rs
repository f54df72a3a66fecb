//! Finds out what is at some paths, or in a folder.

use std::io;
use std::sync::Arc;
use std::thread;

use super::JobContext;
use super::probe::ContentProbe;
use crate::record::{FileId, Fingerprint};
use crate::source::Entry;
use crate::source::rotation::ancestry;

/// A path to look at.
pub struct StatRequest {
    pub path: Arc<str>,
    /// The id and the inode of a file there that has ended, which a removal may have set aside.
    pub finished: Option<(FileId, u64)>,
    pub wants_head: bool,
}

/// The file that was found at a path, if any.
pub struct StatAnswer {
    pub path: Arc<str>,
    pub entry: io::Result<Option<Entry>>,
    pub is_set_aside: bool,
    /// The fingerprint of its first bytes. It is empty if they are not known.
    pub head: Fingerprint,
}

/// A name that a search found.
pub struct FolderEntry {
    pub path: Arc<str>,
    pub has_rotation_name: bool,
}

pub fn stat_all(context: &JobContext, mut requests: Vec<StatRequest>) -> Vec<StatAnswer> {
    let share = requests.len().div_ceil(context.source.parallel_stats());
    thread::scope(|threads| {
        let mut others = Vec::new();
        while requests.len() > share {
            let requests = requests.split_off(requests.len() - share);
            others.push(threads.spawn(|| stat_in_turn(context, requests)));
        }
        let mut answers = stat_in_turn(context, requests);
        for other in others.into_iter().rev() {
            answers.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        answers
    })
}

fn stat_in_turn(context: &JobContext, requests: Vec<StatRequest>) -> Vec<StatAnswer> {
    let (source, probe) = (&*context.source, ContentProbe(context));
    let answer = |StatRequest { path, finished, wants_head }| {
        let entry = source.stat(&path);
        let found = entry.as_ref().ok().and_then(Option::as_ref);
        let is_set_aside = finished.is_some_and(|(id, inode)| {
            found.is_none_or(|found| found.inode != inode) && probe.is_set_aside(&path, id)
        });
        let mut head = Fingerprint::default();
        if let Some(Ok(bytes)) = found.filter(|_| wants_head).map(|found| probe.head(found)) {
            head.update(&bytes);
        }
        context.liveness.beat_unless_suspended();
        StatAnswer { path, entry, is_set_aside, head }
    };
    requests.into_iter().map(answer).collect()
}

pub fn list_folder(context: &JobContext, folder: &str) -> io::Result<Vec<FolderEntry>> {
    let entry = |path: String| FolderEntry {
        has_rotation_name: ancestry(&path).is_some(),
        path: path.into(),
    };
    let mut paths = context.source.paths_in(folder)?;
    // Rotation may use a folder beside the log. It is no part of the source, so it may be closed.
    let below = context.source.unlisted_subfolders(folder)?;
    paths.extend(below.iter().flat_map(|folder| context.source.paths_in(folder)).flatten());
    Ok(paths.into_iter().map(entry).collect())
}
