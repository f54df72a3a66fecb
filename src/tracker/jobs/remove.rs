//! `after` and `rejected_to`: deleting or moving a complete file once all of it is committed.
//!
//! 1. The file is renamed to a hidden name, out of reach of writers that open it by name.
//! 2. It is compared with what was read. If it differs, it is put back.
//! 3. `leaving` is committed. From then on, a file of the same name and content is a new file.
//! 4. The file is removed, and then its position.
//!
//! After a crash, the committed position says which step comes next, and each can be repeated.

use std::io;
use std::sync::Arc;

use super::{JobContext, Sink, report};
use crate::progress::{FileState, Position};
use crate::reader::{self, CompareDepth};
use crate::source::{After, Entry, ErrorCause, SourceFile, Writers};
use crate::tracker::completeness::Complete;
use crate::tracker::{FileEvent, Update};

/// The result of one step of `after`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemoveOutcome {
    SetAside,
    Removed,
    /// The file has changed since it was read.
    PutBack,
}

pub fn run(
    context: &JobContext,
    position: &mut Position,
    complete: Option<Complete>,
    sink: Sink,
) -> io::Result<RemoveOutcome> {
    let outcome = context.removals.alone(position.id, || match position.leaving {
        // A file can get another version by being set aside.
        true => remove(context, position).or_else(|error| match ErrorCause::of(&error) {
            ErrorCause::Gone => remove(context, position),
            _ => Err(error),
        }),
        false => set_aside(context, position, complete),
    })?;
    let mut event = None;
    match outcome {
        RemoveOutcome::SetAside => position.leaving = true,
        RemoveOutcome::Removed => {
            let Some(history) = &context.history else { return Ok(outcome) };
            history.add_removed(position);
            event = Some(FileEvent::Removed);
        }
        RemoveOutcome::PutBack => {
            position.leaving = false;
            if position.state == FileState::Finished {
                position.state = FileState::Tailing;
            }
        }
    }
    sink(Update { event, ..Update::in_place(Box::new(position.clone())) });
    Ok(outcome)
}

pub fn put_back_rewound(context: &JobContext, position: &Position) -> io::Result<()> {
    context.removals.alone(position.id, || put_back(context, position).map(drop))
}

fn set_aside(
    context: &JobContext,
    position: &Position,
    complete: Option<Complete>,
) -> io::Result<RemoveOutcome> {
    let (source, path, id) = (&context.source, &position.path, position.id);
    let is_complete = |entry: Entry| complete.is_some_and(|proof| proof.covers(entry.meta.version));
    if source.aside(path, id)?.is_none() && source.stat(path)?.is_some_and(is_complete) {
        source.set_aside(path, id)?;
    }
    match source.aside(path, id)? {
        Some(aside) if is_as_read(context, &aside, position, true)? => Ok(RemoveOutcome::SetAside),
        _ => put_back(context, position),
    }
}

fn remove(context: &JobContext, position: &Position) -> io::Result<RemoveOutcome> {
    let (source, settings) = (&context.source, &context.settings);
    let Position { path, id, version, .. } = position;
    let rejected_to =
        settings.rejected_to.as_ref().filter(|_| position.state != FileState::Finished);
    let after = if position.state == FileState::Finished { &settings.after } else { &After::Keep };
    let is_kept = *after == After::Keep && rejected_to.is_none();
    let found = source.aside(path, *id)?;
    let without_inode = found.as_ref().filter(|_| !position.has_inode());
    let found_version = without_inode.map_or(*version, |found| found.meta.version);
    match (found, rejected_to) {
        // An object cannot be set aside, so this may be a new one that came after the removal.
        (Some(found), _) if found.capabilities.appears_whole && found.meta.version != *version => {}
        (Some(aside), _) if is_kept || !is_as_read(context, &aside, position, false)? => {
            return put_back(context, position);
        }
        (Some(aside), Some(folder)) => {
            let report = report::build(context, &aside, position)?;
            source.reject(path, *id, found_version, folder, &report)?
        }
        // Only the marker can be left.
        (None, Some(folder)) => {
            source.dispose(path, *id, *version, &After::Move(folder.clone()))?
        }
        (_, None) => source.dispose(path, *id, found_version, after)?,
    }
    Ok(RemoveOutcome::Removed)
}

fn put_back(context: &JobContext, position: &Position) -> io::Result<RemoveOutcome> {
    context.source.dispose(&position.path, position.id, position.version, &After::Keep)?;
    Ok(RemoveOutcome::PutBack)
}

fn is_as_read(
    context: &JobContext,
    aside: &Entry,
    position: &Position,
    compares_content: bool,
) -> io::Result<bool> {
    if !position.has_inode() {
        let may_have_new_time = aside.path != position.path && aside.meta.size == position.size;
        return Ok(aside.meta.version == position.version
            || may_have_new_time && has_content(context, context.source.open(aside)?, position)?);
    }
    let file = context.source.open(aside)?;
    if file.writers() == Writers::Some
        || aside.inode != position.inode
        || file.meta()?.size != position.size
    {
        return Ok(false);
    }
    // The content of a package can change with the settings, and would take long to make again.
    let is_same_package =
        position.bookmark.part.is_some() && file.meta()?.modified == position.modified;
    if !compares_content || is_same_package {
        return Ok(true);
    }
    has_content(context, file, position)
}

fn has_content(
    context: &JobContext,
    file: Arc<dyn SourceFile>,
    position: &Position,
) -> io::Result<bool> {
    let (snapshot, read) =
        (context.snapshot(file, position.size, position.format_name()), &position.bookmark);
    let comparison =
        reader::compare(&snapshot, read, CompareDepth::Full).map_err(io::Error::other)?;
    Ok(comparison.is_unchanged(read))
}
