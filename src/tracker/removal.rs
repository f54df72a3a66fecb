//! `after`: deleting or moving a file once all of it is committed.
//!
//! 1. The file is renamed to a hidden name, out of reach of writers that open it by name.
//! 2. It is compared with what was read. If it differs, it is put back.
//! 3. `leaving` is committed. From then on, a file of the same name and content is a new file.
//! 4. The file is removed, and then its position.
//!
//! After a crash, the committed position says which step comes next, and each can be repeated.

use super::Tracker;
use super::job::{Outcome, Sink, Site, Update};
use super::tracks::{Activity, Track};
use crate::progress::{Position, State};
use crate::reader::{self, Depth, ReadError, Snapshot};
use crate::record::FileId;
use crate::source::{After, Entry, Writers};

impl Tracker {
    pub(super) fn consider_removal(&mut self, id: FileId) {
        let Some(track) = self.tracks.get_mut(id) else { return };
        let position = &track.position;
        let is_wanted = match self.rules.after {
            After::Keep => false,
            After::Delete => !position.incomplete,
            After::Move(_) => true,
        };
        let is_committed = track.committed.is_some() && track.committed == position.ending();
        let is_resting =
            track.is_held_back || !position.leaving && (track.needs_visit || track.live.is_some());
        if (is_wanted && track.is_attached || position.leaving)
            && is_committed
            && track.activity == Activity::Idle
            && !is_resting
        {
            track.activity = Activity::Removing;
            self.schedule.push(id, position.size, false);
        }
    }

    /// Whether a step that failed or was cut short may have left the file under its hidden name.
    pub(super) fn is_set_aside(&self, Track { position, is_attached, .. }: &Track) -> bool {
        let can_be = *is_attached && position.state == State::Finished && !self.source.is_service();
        can_be && !matches!(self.source.aside(&position.path, position.id), Ok(None))
    }

    pub(super) fn resume_removal(&mut self, id: FileId) {
        let track = &mut self.tracks[id];
        self.schedule.follow(id, track.position.path.clone());
        if track.activity == Activity::Idle && !track.is_held_back {
            (track.activity, track.live) = (Activity::Removing, None);
            self.schedule.push(id, track.position.size, false);
        }
    }

    pub(super) fn removed(&mut self, id: FileId) {
        if self.source.is_service() {
            self.removed.insert(self.tracks[id].position.path.clone());
        }
        // Under another hard link, the same bytes are still there and must not be read again.
        let other_name =
            self.aliases.iter().find(|(_, of)| **of == id).map(|(path, _)| path.clone());
        match other_name {
            Some(path) => {
                self.tracks[id].position.leaving = false;
                self.pending.push(path);
            }
            None => self.forget(id),
        }
    }
}

pub fn run(site: &Site, position: &mut Position, sink: Sink) -> Outcome {
    let before = position.clone();
    let outcome = if position.leaving { remove(site, position) } else { set_aside(site, position) };
    if *position != before {
        sink(Update { position: Box::new(position.clone()), batch: None, event: None });
    }
    outcome.unwrap_or_else(|error| Outcome::Trouble(format!("cannot move or delete it: {error}")))
}

fn set_aside(site: &Site, position: &mut Position) -> Result<Outcome, ReadError> {
    let (source, path, id) = (&site.source, &position.path, position.id);
    if source.aside(path, id)?.is_none()
        && source.stat(path)?.is_some_and(|entry| entry.stamp.version == position.version)
    {
        source.set_aside(path, id)?;
    }
    match source.aside(path, id)? {
        Some(aside) if is_as_read(site, &aside, position, true)? => {
            position.leaving = true;
            Ok(Outcome::SetAside)
        }
        _ => put_back(site, position),
    }
}

fn remove(site: &Site, position: &mut Position) -> Result<Outcome, ReadError> {
    match site.source.aside(&position.path, position.id)? {
        Some(aside)
            if site.rules.after == After::Keep || !is_as_read(site, &aside, position, false)? =>
        {
            // An object cannot be set aside, so this may be a new one that came after the removal.
            if site.source.is_service() && aside.stamp.version != position.version {
                Ok(Outcome::Removed)
            } else {
                put_back(site, position)
            }
        }
        _ => Ok(site
            .source
            .dispose(&position.path, position.id, position.version, &site.rules.after)
            .map(|()| Outcome::Removed)?),
    }
}

fn put_back(site: &Site, position: &mut Position) -> Result<Outcome, ReadError> {
    site.source.dispose(&position.path, position.id, position.version, &After::Keep)?;
    (position.leaving, position.state) = (false, State::Tailing);
    Ok(Outcome::Moved)
}

fn is_as_read(
    site: &Site,
    aside: &Entry,
    position: &Position,
    compares_content: bool,
) -> Result<bool, ReadError> {
    if site.source.is_service() {
        return Ok(aside.stamp.version == position.version);
    }
    let file = site.source.open(aside)?;
    if file.writers() == Writers::Some
        || aside.inode != position.inode
        || file.stamp()?.size != position.size
    {
        return Ok(false);
    }
    let compare =
        || reader::compare(&Snapshot::new(&*file, position.size), &position.bookmark, Depth::Full);
    Ok(!compares_content || compare()?.continues())
}
