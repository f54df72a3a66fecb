//! One visit to a file: check that the position continues in it, then read what is new.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::job::{Event, Outcome, Sink, Site, Update};
use super::tracks::{Held, Live, Skip};
use crate::format::Input;
use crate::progress::{Failure, Position, State};
use crate::reader::{self, Comparison, Depth, ReadError, Reader, Request, Snapshot};
use crate::record::{Batch, Bookmark, Fingerprint, Origin};
use crate::source::rotation::ancestry;
use crate::source::{Admission, Handle, Stamp, Writers};

/// A file that grew is compared in full up to these sizes, and beyond them only at both ends.
const FULL_CHECK_BYTES_WHILE_TAILING: u64 = 1 << 20;
const FULL_CHECK_BYTES_AFTER_A_PAUSE: u64 = 256 << 20;
/// After this much, other large files get their turn.
const TURN_BYTES: u64 = 256 << 20;
/// A file that is being copied in is given this long, so that types are not inferred from a scrap.
const ARRIVAL_GRACE: Duration = Duration::from_millis(150);
const ARRIVAL_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_POLL: Duration = Duration::from_secs(5);
const SHORTEST_POLL: Duration = Duration::from_millis(20);

/// `is_plain_change` says that nothing suggests more than an append or a rename.
pub fn depth_for(position: &Position, is_verified: bool, is_plain_change: bool) -> Depth {
    let limit =
        if is_verified { FULL_CHECK_BYTES_WHILE_TAILING } else { FULL_CHECK_BYTES_AFTER_A_PAUSE };
    if is_plain_change && position.offset() > limit { Depth::Windows } else { Depth::Full }
}

pub fn run(site: &Site, position: &mut Position, live: &mut Live, sink: Sink) -> Outcome {
    let sent = position.clone();
    let mut visit = Visit { site, began: (site.clock)(), position, sent, live, sink };
    let outcome = visit.run();
    *visit.position = visit.sent;
    outcome.unwrap_or_else(|error| Outcome::from_error(error, &position.path))
}

impl Outcome {
    pub(super) fn from_error(error: ReadError, path: &str) -> Self {
        match error {
            ReadError::Changed => Self::Moved,
            ReadError::Io(error) if error.kind() == ErrorKind::NotFound => Self::Moved,
            ReadError::Halted(..) => Self::Halted(format!("{path}, {error}")),
            other => Self::Trouble(other.to_string()),
        }
    }
}

struct Visit<'a> {
    site: &'a Site,
    began: Timestamp,
    position: &'a mut Position,
    /// The position as it will be committed.
    sent: Position,
    live: &'a mut Live,
    sink: Sink<'a>,
}

impl Visit<'_> {
    fn run(&mut self) -> Result<Outcome, ReadError> {
        let source = &self.site.source;
        if source.is_service() && self.live.skip.take().is_some() {
            // An object never grows, so there is no need to find its end.
            self.take_stamp(self.live.entry.stamp);
            (self.position.state, self.position.incomplete, self.position.uncounted) =
                (State::Finished, true, true);
            self.send(None, None)?;
            return Ok(Outcome::Read { come_back: None });
        }
        // A file that has changed since it was identified may be a copy with a reused inode.
        let is_doubtful = self.live.handle.is_none()
            && source.reuses_inodes()
            && !self.position.has_records()
            && ancestry(&self.position.path).is_some();
        let is_version_pinned = is_doubtful || self.live.skip == Some(Skip::Copy);
        let held = self.live.handle.take().map_or_else(
            || source.open(&self.live.entry).map(|file| Held { file, ticket: None }),
            Ok,
        )?;
        let outcome = self.run_on(&*held.file, is_version_pinned);
        if outcome.as_ref().map_or_else(|error| matches!(error, ReadError::Changed), |_| true)
            && !source.is_service()
        {
            self.live.handle = Some(held);
        }
        outcome
    }

    fn run_on(&mut self, file: &dyn Handle, is_version_pinned: bool) -> Result<Outcome, ReadError> {
        // Writers are asked about before the size is taken, so that a settled size is final.
        let is_arriving =
            self.position.offset() == 0 && self.began < self.live.first_noticed + ARRIVAL_GRACE;
        let writers =
            (self.has_rested(self.site.rules.settle) || is_arriving).then(|| file.writers());
        let stamp = file.stamp()?;
        if stamp.version != self.live.entry.stamp.version {
            if is_version_pinned {
                return Ok(Outcome::Moved);
            }
            self.live.entry.stamp = stamp;
        }
        if is_arriving
            && writers == Some(Writers::Some)
            && !self.has_rested(ARRIVAL_PAUSE)
            && self.live.skip.is_none()
        {
            self.live.not_before = self.began + ARRIVAL_PAUSE;
            return Ok(Outcome::Read { come_back: Some(self.live.not_before) });
        }
        let is_settled = self.is_settled(writers);
        let size = if let Some(Skip::Existing(size)) = self.live.skip {
            size.min(stamp.size)
        } else {
            stamp.size
        };
        let snapshot = Snapshot::new(file, size);
        match self.compare(&snapshot, stamp)? {
            Comparison::Continues(bookmark) => self.position.bookmark = bookmark,
            Comparison::Differs => return Ok(Outcome::Differs),
            // A short file cannot be a stalled copy of much, and its writer may hold it open for
            // ever.
            _ if is_settled
                || size < Fingerprint::HEAD_BYTES
                    && !self.site.rules.once
                    && self.has_rested(self.site.rules.settle) =>
            {
                return Ok(Outcome::Differs);
            }
            _ => return Ok(Outcome::Shorter { come_back: self.next_poll() }),
        }
        (self.live.verified, self.live.is_short, self.live.known_size) =
            (Some(stamp.version), false, stamp.size);
        self.take_stamp(stamp);

        let has_stalled = self
            .live
            .stuck
            .is_some_and(|(_, since)| self.began >= since + self.site.rules.patience);
        let input = match self.live.skip {
            Some(Skip::Copy) => Input::Sealed,
            _ if is_settled && size == stamp.size => Input::Sealed,
            _ if has_stalled => Input::Stalled,
            _ => Input::Growing,
        };
        match self
            .site
            .engine
            .open(&snapshot, self.request(input))
            .and_then(|reader| self.read(file, reader, input, size < stamp.size))
        {
            Err(error @ (ReadError::Unreadable(_) | ReadError::CutShort(_))) => {
                self.fail(error.to_string())
            }
            other => other,
        }
    }

    fn has_rested(&self, duration: Duration) -> bool {
        self.site.rules.has_rested(&self.live.entry, duration, self.began)
    }

    fn is_settled(&self, writers: Option<Writers>) -> bool {
        let rules = &self.site.rules;
        let has_settled = match writers {
            Some(Writers::None) => self.has_rested(rules.settle),
            Some(Writers::Unknown) => self.has_rested(rules.blind_settle),
            Some(Writers::Some) | None => false,
        };
        has_settled
            || self.live.entry.admission == Admission::Marked
            || self.site.source.is_service()
    }

    /// A file that is rewritten while it is read may seem to end in the middle of a line.
    fn is_still_settled(&self, file: &dyn Handle) -> Result<bool, ReadError> {
        let is_vouched_for = self.site.rules.once
            || self.live.entry.admission == Admission::Marked
            || self.site.source.is_service();
        Ok(is_vouched_for || file.stamp()?.version == self.position.version)
    }

    fn next_poll(&self) -> Timestamp {
        let (settle, now) = (self.site.rules.settle, (self.site.clock)());
        Some(self.live.entry.stamp.changed + settle)
            .filter(|time| *time > now)
            .unwrap_or(now + settle.clamp(SHORTEST_POLL, LONGEST_POLL))
    }

    fn compare(&self, snapshot: &Snapshot, stamp: Stamp) -> Result<Comparison, ReadError> {
        let position = &*self.position;
        let is_same_file =
            self.live.entry.inode == position.inode && !self.site.source.is_service();
        let is_same_version = stamp.version == self.live.verified.unwrap_or(position.version);
        // Timestamps are coarse, so a small file is compared even if it looks unchanged.
        let is_trusted = is_same_version
            && (self.site.source.is_service()
                || position.offset() > FULL_CHECK_BYTES_WHILE_TAILING && position.compressed);
        if position.offset() == 0 || is_trusted {
            return Ok(Comparison::Continues(position.bookmark));
        }
        let is_verified = self.live.verified.is_some() || is_same_version;
        reader::compare(
            snapshot,
            &position.bookmark,
            depth_for(
                position,
                is_verified,
                is_same_file && (is_same_version || stamp.size > position.size),
            ),
        )
    }

    fn take_stamp(&mut self, Stamp { size, version, modified, .. }: Stamp) {
        let position = &mut *self.position;
        (position.inode, position.version, position.size, position.modified) =
            (self.live.entry.inode, version, size, modified);
        position.gone = None;
    }

    fn origin(&self) -> Arc<Origin> {
        let Site { pipeline, node, .. } = self.site;
        Arc::new(Origin {
            pipeline: pipeline.clone(),
            node: node.clone(),
            file: self.position.id,
            path: self.position.path.clone(),
        })
    }

    fn request(&self, input: Input) -> Request {
        let Position { bookmark, layout, predecessor, .. } = self.position.clone();
        Request {
            origin: self.origin(),
            name: self.position.first_path().clone(),
            input,
            bookmark,
            layout,
            predecessor,
            holes_from: None,
        }
    }

    fn read(
        &mut self,
        file: &dyn Handle,
        mut reader: Reader,
        input: Input,
        has_more: bool,
    ) -> Result<Outcome, ReadError> {
        let (start, was_finished) =
            (self.position.offset(), self.position.state == State::Finished);
        let is_skipping = self.live.skip.is_some();
        self.position.compressed = reader.is_compressed();
        if let Some(skip) = self.live.skip {
            self.position.uncounted = reader.skip_all()?;
            self.live.skip = None;
            self.position.incomplete |= self.position.uncounted && skip != Skip::Copy;
            self.take_bookmark(&reader);
        }
        let can_pause =
            !self.position.compressed && !self.site.source.is_service() && !self.site.rules.once;
        while let Some(batch) = reader.next_batch()? {
            let Bookmark { cursor, fingerprint, .. } = reader.bookmark();
            if fingerprint.length > cursor.offset && !self.is_still_settled(file)? {
                return Err(ReadError::Changed);
            }
            self.take_bookmark(&reader);
            (self.position.state, self.position.failure) = (State::Reading, None);
            self.position.incomplete |= batch.truncated;
            self.send(Some(batch), None)?;
            if can_pause && self.position.offset() - start >= TURN_BYTES {
                return Ok(Outcome::Read { come_back: Some(self.began) });
            }
        }
        let (has_progressed, has_leftover) =
            (self.position.offset() > start, reader.has_leftover());
        let is_finished =
            input == Input::Sealed || was_finished && !has_progressed && !has_leftover;
        (self.position.state, self.position.failure) =
            (if is_finished { State::Finished } else { State::Tailing }, None);
        let is_news = is_finished && (has_progressed || !was_finished) && !is_skipping;
        self.send(None, is_news.then_some(Event::FileFinished))?;

        let (now, offset) = ((self.site.clock)(), self.position.bookmark.cursor.offset);
        self.live.stuck = has_leftover.then(|| {
            self.live.stuck.filter(|(stuck_at, _)| *stuck_at == offset).unwrap_or((offset, now))
        });
        if !has_progressed {
            // A huge record or archive that is still arriving would be scanned again at every
            // write.
            self.live.not_before = now + 4 * now.duration_since(self.began).unsigned_abs();
        }
        Ok(Outcome::Read {
            come_back: if has_more {
                Some(self.began)
            } else {
                (!is_finished).then(|| self.next_poll())
            },
        })
    }

    fn take_bookmark(&mut self, reader: &Reader) {
        (self.position.bookmark, self.position.layout) =
            (reader.bookmark(), reader.layout().cloned());
        self.position.predecessor.take_if(|_| self.position.layout.is_some());
    }

    /// The position stays, and one dead letter says why.
    fn fail(&mut self, reason: String) -> Result<Outcome, ReadError> {
        let is_news = self.position.failure.as_ref().is_none_or(|failure| failure.reason != reason)
            && self.live.skip.is_none();
        let letter = is_news
            .then(|| self.site.engine.refuse_file(self.origin(), &self.position.bookmark, &reason));
        (self.position.state, self.position.failure) =
            (State::Failed, Some(Box::new(Failure { reason, settings: self.site.rules.settings })));
        if self.live.skip.take().is_some() {
            (self.position.state, self.position.failure, self.position.incomplete) =
                (State::Finished, None, true);
        }
        self.send(letter, is_news.then_some(Event::FileFailed))?;
        Ok(Outcome::Read { come_back: None })
    }

    fn send(&mut self, batch: Option<Batch>, event: Option<Event>) -> Result<(), ReadError> {
        if batch.is_some() || event.is_some() || *self.position != self.sent {
            if !(self.sink)(Update { position: Box::new(self.position.clone()), batch, event }) {
                return Err(std::io::Error::other("the lane is closing").into());
            }
            self.sent.clone_from(self.position);
        }
        Ok(())
    }
}
