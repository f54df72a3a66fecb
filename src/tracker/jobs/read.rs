//! One read of a file: check that the position continues in it, then send what is new.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{JobContext, Sink, Turn, check_file};
use crate::format::Input;
use crate::progress::{Approval, FileFailure, FileState, Position};
use crate::reader::{
    self, CompareDepth, Comparison, InferredTypes, ReadError, ReadRequest, Reader, Snapshot,
};
use crate::record::{Batch, Bookmark, Fault, FaultKind, FileId, Fingerprint};
use crate::source::report::is_report;
use crate::source::rotation::ancestry;
use crate::source::{Admission, Entry, ErrorCause, FileMeta, Inodes, SourceFile, Writers};
use crate::tracker::completeness::{self, Complete, Incomplete, TIME_RESOLUTION, usual_settle};
use crate::tracker::files::{Hole, OpenFile, ReadState, Skip};
use crate::tracker::update::{Checkpoint, FileEvent, Update};
use crate::tracker::{Acceptance, TrackerSettings};

/// A file that grew is compared in full up to these sizes, and beyond them only at both ends.
const FULL_CHECK_BYTES_WHILE_TAILING: u64 = 1 << 20;
const FULL_CHECK_BYTES_AFTER_A_PAUSE: u64 = 256 << 20;
/// After this much, other large files get a thread.
const MAX_BYTES_PER_READ: u64 = 256 << 20;
const MAX_EARLIER_VERSIONS: usize = 4;
const MAX_HOLE_WAIT: Duration = Duration::from_secs(60);
/// How long a file with I/O errors keeps its place under strict order. An outage of the source
/// must not reorder files, and one damaged file must not stop all others.
const MAX_ERROR_WAIT: Duration = Duration::from_secs(60);
/// Under strict order, later files wait for an upload for this many times its time to settle.
const MAX_SETTLE_PERIODS: i32 = 10;
/// A file that is listed as one version and is another whenever it is opened has an error.
const MAX_MISSES: u8 = 3;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The way in which a read ended.
#[derive(Debug)]
pub enum ReadOutcome {
    /// The file is finished, failed or rejected, until it changes.
    Done(Option<Complete>),
    /// It is to be read again at this time, or else when it changes.
    Unfinished(Option<Timestamp>),
    /// Under strict order: its last line can be sent at this time, and later files must wait.
    HoldsOrder(Timestamp),
    /// It starts like what was read, but is shorter. It may be a copy in progress.
    Shorter(Option<Timestamp>),
    Differs,
    /// It changed or went while the job looked at it.
    Moved,
    /// It has records to send, and its turn was cancelled.
    OutOfTurn,
    Error {
        reason: String,
        keeps_place: bool,
    },
    /// The pipeline cannot go on.
    Halted(String),
}

impl ReadOutcome {
    /// Whether later files may be sent. Otherwise this file may have records that come first.
    pub fn ends_turn(&self) -> bool {
        match self {
            Self::Done(_) | Self::Unfinished(_) | Self::Shorter(_) => true,
            Self::Error { keeps_place, .. } => !keeps_place,
            Self::HoldsOrder(_) | Self::Halted(_) => false,
            Self::Differs | Self::Moved | Self::OutOfTurn => false,
        }
    }
}

/// `is_plain_change` says that nothing suggests more than an append or a rename.
pub fn depth_for(position: &Position, is_verified: bool, is_plain_change: bool) -> CompareDepth {
    let limit =
        if is_verified { FULL_CHECK_BYTES_WHILE_TAILING } else { FULL_CHECK_BYTES_AFTER_A_PAUSE };
    if is_plain_change && position.offset() > limit {
        CompareDepth::Windows
    } else {
        CompareDepth::Full
    }
}

/// For a file that is not complete, and is shorter than what was read. A very short one that has
/// stopped growing cannot be a stalled copy of much, and its writer may hold it open for ever.
pub fn may_be_partial_copy(settings: &TrackerSettings, entry: &Entry, now: Timestamp) -> bool {
    entry.meta.size >= Fingerprint::HEAD_BYTES
        || !settings.policy.follows_files
        || now < entry.meta.changed + usual_settle(settings.settle)
}

/// Whether the file changed or went while a job looked at it.
pub fn has_moved(error: &ReadError) -> bool {
    matches!(error, ReadError::Changed) || has_cause(error, ErrorCause::Gone)
}

fn has_cause(error: &ReadError, cause: ErrorCause) -> bool {
    matches!(error, ReadError::Io(error) if ErrorCause::of(error) == cause)
}

pub fn run(
    context: &JobContext,
    position: &mut Position,
    state: &mut ReadState,
    turn: &mut Turn,
    sink: Sink,
) -> ReadOutcome {
    let (began, version) = ((context.clock)(), state.entry.meta.version);
    let mut read = Read {
        context,
        began,
        position: position.clone(),
        sent: position,
        state,
        turn,
        sink,
        checked_types: None,
        approval: None,
    };
    let error = match read.run() {
        Ok(outcome) => {
            (state.failing_since, state.misses) = (None, (0, 0));
            return outcome;
        }
        Err(Stop::OutOfTurn) => return ReadOutcome::OutOfTurn,
        Err(Stop::Error(error)) => error,
    };
    if let ReadError::Halted(..) = error {
        read.store_halt(&error);
    }
    let has_moved = has_moved(&error);
    let misses = if state.misses.0 == version { state.misses.1 } else { 0 };
    state.misses = (version, misses.saturating_add(has_moved.into()));
    match error {
        _ if has_moved && misses < MAX_MISSES => ReadOutcome::Moved,
        ReadError::Halted(..) => ReadOutcome::Halted(format!("{}, {error}", position.path)),
        _ => {
            let (settings, now) = (&context.settings, (context.clock)());
            let keeps_place = settings.is_strict_order
                && !has_cause(&error, ErrorCause::Denied)
                && now < *state.failing_since.get_or_insert(now) + MAX_ERROR_WAIT
                && settings.waits_until(now, state.first_seen);
            ReadOutcome::Error { reason: error.to_string(), keeps_place }
        }
    }
}

/// Why a read ends early.
enum Stop {
    OutOfTurn,
    Error(ReadError),
}

impl<E: Into<ReadError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

type Completeness = Result<Complete, Incomplete>;

struct Read<'a> {
    context: &'a JobContext,
    began: Timestamp,
    position: Position,
    /// The position as it will be committed.
    sent: &'a mut Position,
    state: &'a mut ReadState,
    turn: &'a mut Turn,
    sink: Sink<'a>,
    /// The types under which the file has just passed `accept`.
    checked_types: Option<Arc<InferredTypes>>,
    /// The approval that the next update uses up, with its key.
    approval: Option<(FileId, Approval)>,
}

impl Read<'_> {
    fn run(&mut self) -> Result<ReadOutcome, Stop> {
        let capabilities = self.state.entry.capabilities;
        if capabilities.appears_whole && self.state.skip.is_some() {
            return self.skip_unread();
        }
        if let Some(outcome) = self.wait_until_settled() {
            return Ok(outcome);
        }
        // A file that has changed since it was identified may be a copy with a reused inode.
        let is_doubtful = self.state.open_file.is_none()
            && capabilities.inodes == Inodes::Reused
            && !self.position.has_records()
            && ancestry(&self.position.path).is_some();
        let is_pinned = is_doubtful || self.state.skip == Some(Skip::Copy);
        let file = match self.state.open_file.take() {
            Some(file) => file,
            None => OpenFile { handle: self.context.source.open(&self.state.entry)?, permit: None },
        };
        let outcome = self.run_on(&file.handle, is_pinned);
        let is_usable =
            matches!(outcome, Ok(_) | Err(Stop::OutOfTurn | Stop::Error(ReadError::Changed)));
        if is_usable && capabilities.inodes != Inodes::None {
            self.state.open_file = Some(file);
        }
        outcome
    }

    /// Nothing if the file may be read now. A version that has been begun had settled by then.
    fn wait_until_settled(&self) -> Option<ReadOutcome> {
        let (settings, ReadState { entry, skip, first_seen, .. }) =
            (&self.context.settings, &*self.state);
        let time = completeness::settles_at(settings, entry);
        let is_begun = entry.meta.version == self.position.version;
        if !entry.capabilities.must_settle || skip.is_some() || is_begun || time <= self.began {
            return None;
        }
        // Every run sees the file anew. One that gave up before `settle` could never read it.
        let is_as_first_seen = entry.meta.changed <= *first_seen + TIME_RESOLUTION;
        // A file that never rests must not hold up the others for ever.
        let longest_upload = time.duration_since(entry.meta.changed) * MAX_SETTLE_PERIODS;
        let holds_order = settings.is_strict_order && time <= *first_seen + longest_upload;
        Some(match is_as_first_seen || settings.waits_until(time, *first_seen) {
            true if holds_order => ReadOutcome::HoldsOrder(time),
            waits => ReadOutcome::Unfinished(waits.then_some(time)),
        })
    }

    /// Passes over a file that cannot grow, or a report, without finding its last record.
    fn skip_unread(&mut self) -> Result<ReadOutcome, Stop> {
        self.take_meta(self.state.entry.meta);
        self.position.state = FileState::Finished;
        self.position.incomplete = true;
        self.position.uncounted = true;
        self.send(None, None)?;
        let settings = &self.context.settings;
        let complete =
            completeness::check(settings, &self.state.entry, self.began, || Writers::None);
        Ok(ReadOutcome::Done(complete.ok()))
    }

    fn run_on(
        &mut self,
        handle: &Arc<dyn SourceFile>,
        is_pinned: bool,
    ) -> Result<ReadOutcome, Stop> {
        let file = &**handle;
        let meta = file.meta()?;
        let entry = &mut self.state.entry;
        if meta.version != entry.meta.version {
            if is_pinned {
                return Err(ReadError::Changed.into());
            }
            entry.meta = meta;
            // The marker was compared with an earlier version.
            if entry.admission == Admission::Marked {
                entry.admission = Admission::Wanted;
            }
        }
        if self.position.offset() == 0 && is_report(&self.position.path, file)? {
            return self.skip_unread();
        }
        let completeness = self.check_completeness(file)?;
        let size = match self.state.skip {
            Some(Skip::Existing(size)) => size.min(meta.size),
            Some(Skip::Copy) | None => meta.size,
        };
        let (snapshot, settings) = (
            self.context.snapshot(handle.clone(), size, self.position.format_name()),
            &self.context.settings,
        );
        match self.compare(&snapshot, meta)? {
            Comparison::Continues(bookmark) => self.resume_from(bookmark)?,
            Comparison::Shorter | Comparison::Unfinished
                if let Err(reason) = completeness
                    && may_be_partial_copy(settings, &self.state.entry, self.began) =>
            {
                return Ok(ReadOutcome::Shorter(self.next_check(file, reason)));
            }
            _ => return Ok(ReadOutcome::Differs),
        }
        self.state.verified = Some(meta.version);
        self.state.is_short = false;
        self.state.known_size = meta.size;
        self.take_meta(meta);

        // `start = "end"` passes over less than the file has by now.
        let completeness = match completeness {
            _ if size < meta.size => Err(Incomplete::Until(self.began)),
            other => other,
        };
        if settings.accept.is_none() || completeness.is_ok() {
            self.approval = self.find_approval(file, &snapshot)?;
        }
        if let Some(acceptance) = settings.accept.as_ref().filter(|_| self.state.skip.is_none()) {
            if let Err(reason) = completeness {
                let has_unsent = self.position.offset() == 0 || self.sent.size != meta.size;
                return Ok(self.wait_for_completion(file, reason, has_unsent));
            }
            if let Some(reason) = self.judge(acceptance, file, &snapshot)? {
                return self.refuse(
                    file,
                    Fault::new(FaultKind::RejectedFile, reason),
                    completeness,
                );
            }
        }
        let request = self.request(self.input(completeness.ok()));
        let reader =
            Reader::open(&self.context.reader_context, &snapshot, request).map_err(Stop::from);
        match reader.and_then(|reader| self.read(file, reader, completeness)) {
            Err(Stop::Error(error @ (ReadError::Unreadable(_) | ReadError::CutShort(_)))) => {
                if settings.accept.is_some() || self.position.bookmark.part.is_some() {
                    self.ensure_unchanged(file)?;
                }
                self.refuse(
                    file,
                    Fault::new(FaultKind::UnreadableFile, error.to_string()),
                    completeness,
                )
            }
            other => other,
        }
    }

    /// Another file may have come to the path since the command ran, so the content decides.
    fn find_approval(
        &self,
        file: &dyn SourceFile,
        snapshot: &Snapshot,
    ) -> Result<Option<(FileId, Approval)>, ReadError> {
        for (key, approval) in self.context.settings.approvals.candidates(&self.position) {
            if approval.size.is_some_and(|size| size != self.position.size) {
                continue;
            }
            if approval.version != Some(self.position.version) {
                file.expect_second_pass();
                if !reader::begins_with(snapshot, approval.content)? {
                    continue;
                }
            }
            return Ok(Some((key, approval)));
        }
        Ok(None)
    }

    /// Gives the reason to reject a complete file. Otherwise the position holds its acceptance.
    fn judge(
        &mut self,
        acceptance: &Acceptance,
        file: &dyn SourceFile,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, Stop> {
        if self.position.accepted_version == Some(self.position.version) {
            return Ok(None);
        }
        file.expect_second_pass();
        let findings = check_file(
            &self.context.reader_context,
            snapshot,
            self.request(Input::Sealed),
            |_| {},
        )?;
        self.ensure_unchanged(file)?;
        // A file that was only touched or renamed has nothing to hold back.
        let has_new_records = findings.end.counts.read() > self.position.bookmark.counts.read();
        let was_loaded = self.position.has_records() || self.position.state == FileState::Finished;
        if has_new_records || !was_loaded {
            self.position.checked = Some(findings.end.fingerprint.content());
            let is_approved = self.approval.as_ref().is_some_and(|(_, approval)| {
                approval.skips_accept && Some(approval.content) == self.position.checked
            });
            let reason = match findings.objection(acceptance) {
                _ if is_approved => None,
                objection if objection.is_some() || acceptance.allows_duplicates => objection,
                // Under strict order, the earlier of two equal files must claim first.
                _ if !self.turn.wait() => return Err(Stop::OutOfTurn),
                _ => findings.duplication(self.context, &self.position)?,
            };
            if reason.is_some() {
                return Ok(reason);
            }
        }
        self.position.accepted_version = Some(self.position.version);
        self.checked_types = Some(findings.types);
        Ok(None)
    }

    /// It comes after a read, and so shows that the bytes were of the position's version.
    fn ensure_unchanged(&self, file: &dyn SourceFile) -> Result<(), ReadError> {
        if file.meta()?.version == self.position.version { Ok(()) } else { Err(ReadError::Changed) }
    }

    fn check_completeness(&self, file: &dyn SourceFile) -> Result<Completeness, Stop> {
        let now = (self.context.clock)();
        let (settings, entry) = (&self.context.settings, &self.state.entry);
        Ok(match completeness::check(settings, entry, now, || file.writers()) {
            // A writer may have added its last bytes and left since the size was taken.
            Ok(complete) if !complete.covers(file.meta()?.version) => Err(Incomplete::Until(now)),
            other => other,
        })
    }

    fn input(&self, complete: Option<Complete>) -> Input {
        match self.record_deadline() {
            _ if complete.is_some() || self.state.skip == Some(Skip::Copy) => Input::Sealed,
            Some(deadline) if self.began >= deadline => Input::Stalled,
            _ => Input::Growing,
        }
    }

    /// When the record at the cursor has waited long enough for its rest.
    fn record_deadline(&self) -> Option<Timestamp> {
        let (_, mut since) = self.state.open_record?;
        let format = &self.context.reader_context.conversion.format;
        let container = self.position.layout.as_ref().and_then(|layout| layout.container);
        // Each new line restarts the wait. In a container's log it may be of the other stream.
        if format.record_start.is_some() && container.is_none() {
            since = since.max(self.state.entry.meta.changed);
        }
        Some(since + self.context.settings.record_timeout)
    }

    /// When to see whether the file has become complete. Nothing if this run does not wait for it.
    fn next_check(&self, file: &dyn SourceFile, reason: Incomplete) -> Option<Timestamp> {
        let (settings, now) = (&self.context.settings, (self.context.clock)());
        let (settle, first_seen) = (usual_settle(settings.settle), self.state.first_seen);
        let poll = now + settle.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        let deadline = self.record_deadline().filter(|&deadline| deadline > self.began);
        let poll = deadline.map_or(poll, |deadline| deadline.min(poll));
        let follows = settings.policy.follows_files;
        match reason {
            Incomplete::HasWriter => follows.then_some(poll),
            // An open record or a hole may time out sooner.
            Incomplete::Until(time) if follows && self.state.open_record.is_some() => {
                Some(time.min(poll))
            }
            Incomplete::Until(time) if follows || time <= now => Some(time),
            // A log that has gone on growing under its writer will not settle in this run.
            Incomplete::Until(_)
                if now >= first_seen + settle && file.writers() == Writers::Some =>
            {
                None
            }
            Incomplete::Until(time) => settings.waits_until(time, first_seen).then_some(time),
        }
    }

    fn compare(&self, snapshot: &Snapshot, meta: FileMeta) -> Result<Comparison, ReadError> {
        let (position, entry) = (&self.position, &self.state.entry);
        let is_same_version = meta.version == self.state.verified.unwrap_or(position.version);
        // A file's times are coarse, so a small one is compared even if it looks unchanged.
        let is_large_archive =
            position.compressed && position.offset() > FULL_CHECK_BYTES_WHILE_TAILING;
        // A package was complete when it was begun, and its content can change with the settings.
        let is_package = position.bookmark.part.is_some();
        let is_trusted = is_same_version
            && meta.version == position.version
            && (entry.capabilities.inodes == Inodes::None || is_large_archive || is_package);
        if position.offset() == 0 || is_trusted {
            return Ok(Comparison::Continues(position.bookmark));
        }
        let is_verified = self.state.verified.is_some() || is_same_version;
        let is_same_file = entry.inode == position.inode && !entry.capabilities.appears_whole;
        let is_plain_change = is_same_file && (is_same_version || meta.size > position.size);
        let depth = depth_for(position, is_verified, is_plain_change);
        reader::compare(snapshot, &position.bookmark, depth)
    }

    /// The bookmark lies further back than ours if what follows the last record was rewritten.
    fn resume_from(&mut self, bookmark: Bookmark) -> Result<(), Stop> {
        self.position.bookmark = bookmark;
        if Checkpoint::of(&self.position) != Checkpoint::of(self.sent) {
            self.position.state = FileState::Tailing;
            self.send(None, None)?;
        }
        Ok(())
    }

    fn take_meta(&mut self, FileMeta { size, version, modified, .. }: FileMeta) {
        let position = &mut self.position;
        let is_written = (size, modified) != (position.size, position.modified);
        // A repair may add no record, as when it corrects the trailer.
        if is_written && (!position.has_records() || position.failure.is_some()) {
            position.arrive(self.state.entry.meta.changed);
        }
        let is_replaced = position.inode != self.state.entry.inode;
        if is_replaced && position.has_records() && position.unread_of(position.size) == 0 {
            position.earlier_versions.insert(0, position.version);
            position.earlier_versions.truncate(MAX_EARLIER_VERSIONS);
        }
        position.inode = self.state.entry.inode;
        position.version = version;
        position.size = size;
        position.modified = modified;
        position.gone = None;
    }

    /// Whether the next record begins a new delivery to a file that was loaded or passed over. The
    /// state alone does not tell, since part of a line or a replaced trailer makes it `tailing`.
    fn awaits_delivery(&self) -> bool {
        let Position { state, arrived, loaded, bookmark, .. } = &self.position;
        let is_loaded = state.has_ended() || loaded.is_some() && arrived <= loaded;
        self.position.has_records() && (is_loaded || bookmark.counts.read() == 0)
    }

    fn request(&self, input: Input) -> ReadRequest {
        let may_be_filled = input != Input::Sealed && self.state.skip.is_none();
        ReadRequest {
            origin: self.context.origin(&self.position).into(),
            input,
            may_wait: self.context.settings.policy.follows_files && self.state.skip.is_none(),
            bookmark: Bookmark { uncounted: self.position.uncounted, ..self.position.bookmark },
            layout: self.position.layout.clone(),
            predecessor: self.position.predecessor.clone(),
            holes_from: may_be_filled.then_some(self.state.holes.from),
        }
    }

    fn read(
        &mut self,
        file: &dyn SourceFile,
        mut reader: Reader,
        completeness: Completeness,
    ) -> Result<ReadOutcome, Stop> {
        let settings = &self.context.settings;
        let start = self.position.offset();
        let was_finished = self.position.state == FileState::Finished;
        let skip = self.state.skip;
        self.position.compressed = reader.is_compressed();
        if skip.is_some() {
            // What was passed over before an error must stay passed over.
            let skipped = reader.skip_all();
            self.take_bookmark(&reader);
            self.position.uncounted = *skipped.as_ref().unwrap_or(&true);
            skipped?;
            self.position.incomplete |= self.position.uncounted && skip != Some(Skip::Copy);
        }
        let can_pause = self.position.has_inode()
            && !self.position.compressed
            && settings.policy.follows_files
            && !settings.is_strict_order;
        while let Some(batch) = reader.next_batch()? {
            // A file that is rewritten while it is read may seem to end in the middle of a line.
            // Under `accept` and in a package, no byte of another version may be sent.
            let Bookmark { cursor, fingerprint, .. } = reader.bookmark();
            if fingerprint.length > cursor.offset
                || settings.accept.is_some()
                || reader.is_package()
            {
                self.ensure_unchanged(file)?;
            }
            // Since the check, another file may have given a new column another type.
            let types = &self.context.reader_context.types;
            if self.checked_types.take().is_some_and(|checked| !checked.agrees_with(types)) {
                return Err(ReadError::Changed.into());
            }
            if batch.counts.read() > 0 && self.awaits_delivery() {
                self.position.arrive(self.state.entry.meta.changed);
            }
            self.position.state = FileState::Reading;
            // What was skipped is accounted for apart from the records after it.
            if self.state.skip.is_some() {
                self.send(None, None)?;
            }
            self.take_bookmark(&reader);
            self.position.failure = None;
            self.position.incomplete |= batch.truncated;
            self.send(Some(batch), None)?;
            if can_pause && self.position.offset() - start >= MAX_BYTES_PER_READ {
                return Ok(ReadOutcome::Unfinished(Some(self.began)));
            }
        }

        let has_progressed = self.position.offset() > start;
        // Where nothing is held back, calling a file finished sends nothing that could be wrong. So
        // a touched file stays finished, and a single pass need not wait for unseen writers.
        let is_presumed_whole = settings.policy.expects_whole_files
            && settings.settle.is_none()
            && matches!(completeness, Err(Incomplete::Until(time)) if time > self.began);
        let needs_no_proof = !reader.has_leftover()
            && (was_finished && !has_progressed || is_presumed_whole && reader.check_end().is_ok());
        let is_finished = completeness.is_ok() || skip == Some(Skip::Copy) || needs_no_proof;
        self.position.state = if is_finished { FileState::Finished } else { FileState::Tailing };
        self.position.failure = None;
        let is_new = is_finished && (has_progressed || !was_finished) && skip.is_none();
        self.send(None, is_new.then_some(FileEvent::Ended))?;

        let has_given_up_hole = self.time_leftover(&reader, has_progressed);
        Ok(match completeness {
            Ok(complete) => ReadOutcome::Done(Some(complete)),
            Err(_) if is_finished && !settings.removes(&self.position) => ReadOutcome::Done(None),
            Err(_) if has_given_up_hole => ReadOutcome::Unfinished(Some(self.began)),
            Err(reason) => self.wait_for_completion(file, reason, reader.has_leftover()),
        })
    }

    /// Later files wait for one that has unsent records and only has to settle, since many programs
    /// end a file without a line end. A log that is open for writing holds up nothing.
    fn wait_for_completion(
        &self,
        file: &dyn SourceFile,
        reason: Incomplete,
        has_unsent: bool,
    ) -> ReadOutcome {
        let holds_order = || {
            self.context.settings.is_strict_order
                && has_unsent
                && matches!(reason, Incomplete::Until(time) if time > self.began)
                && file.writers() != Writers::Some
        };
        match self.next_check(file, reason) {
            Some(time) if holds_order() => ReadOutcome::HoldsOrder(time),
            time => ReadOutcome::Unfinished(time),
        }
    }

    /// Times the wait for what stands after the last whole record. Says whether the wait at a hole
    /// has just ended.
    fn time_leftover(&mut self, reader: &Reader, has_progressed: bool) -> bool {
        let (state, now) = (&mut *self.state, (self.context.clock)());
        let offset = self.position.bookmark.cursor.offset;
        let earlier = state.open_record.filter(|(open_at, _)| *open_at == offset);
        state.open_record = reader.has_leftover().then(|| earlier.unwrap_or((offset, now)));
        if !has_progressed {
            // A huge record or archive that is still arriving would be scanned again at every
            // write.
            state.not_before = now + 4 * now.duration_since(self.began).unsigned_abs();
        }
        let holes = &mut state.holes;
        holes.current = reader.hole().map(|offset| {
            let new = Hole { offset, first_seen: now, file_size: self.position.size };
            holes.current.filter(|hole| hole.offset == offset).unwrap_or(new)
        });
        // The holes behind it are as old, so a log that has many is delayed only once.
        let expired = holes.current.take_if(|hole| now >= hole.first_seen + MAX_HOLE_WAIT);
        expired.inspect(|hole| holes.from = hole.file_size).is_some()
    }

    fn take_bookmark(&mut self, reader: &Reader) {
        self.position.bookmark = reader.bookmark();
        self.position.layout = reader.layout().cloned();
        self.position.predecessor.take_if(|_| self.position.layout.is_some());
    }

    /// Fails or rejects the file. The position stays, and one dead letter says why.
    fn refuse(
        &mut self,
        file: &dyn SourceFile,
        fault: Fault,
        completeness: Completeness,
    ) -> Result<ReadOutcome, Stop> {
        if self.state.skip.is_some() {
            self.position.state = FileState::Finished;
            self.position.failure = None;
            self.position.incomplete = true;
            self.send(None, None)?;
            return Ok(ReadOutcome::Done(completeness.ok()));
        }
        let JobContext { settings, reader_context, .. } = self.context;
        let state = if fault.kind == FaultKind::RejectedFile {
            FileState::Rejected
        } else {
            FileState::Failed
        };
        let is_new =
            self.position.failure.as_ref().is_none_or(|failure| failure.reason != fault.message)
                || (self.sent.state, self.sent.checked) != (state, self.position.checked);
        let failure = FileFailure { reason: fault.message.clone(), settings: settings.revision };
        self.position.state = state;
        self.position.failure = Some(Box::new(failure));
        let origin = self.context.origin(&self.position).into();
        let checksum = self.position.checked.map(|content| content.checksum);
        let letter = is_new
            .then(|| reader_context.file_letter(origin, &self.position.bookmark, checksum, fault));
        self.send(letter, is_new.then_some(FileEvent::Ended))?;
        Ok(match completeness {
            Err(reason) if settings.removes(&self.position) => {
                self.wait_for_completion(file, reason, false)
            }
            _ => ReadOutcome::Done(completeness.ok()),
        })
    }

    /// Stores why the file has stopped the pipeline, for `files list`. Nothing else of the position
    /// changes, so the next run reads the file again.
    fn store_halt(&mut self, error: &ReadError) {
        if self.state.skip.is_none() && !self.sent.state.has_ended() {
            let reason = format!("it stopped the pipeline at {error}");
            let failure = FileFailure { reason, settings: self.context.settings.revision };
            self.position = Position { failure: Some(Box::new(failure)), ..self.sent.clone() };
            self.approval = None;
            // The lane may be closing already.
            let _ = self.send(None, None);
        }
    }

    fn send(&mut self, batch: Option<Batch>, event: Option<FileEvent>) -> Result<(), Stop> {
        if batch.is_none() && event.is_none() && self.position == *self.sent {
            self.state.skip = None;
            return Ok(());
        }
        if event.is_some() {
            let history = self.context.history.as_ref().filter(|_| self.position.loaded.is_none());
            let removed =
                || history?.last_removed(&self.position.path).filter(|id| *id != self.position.id);
            self.position.replaces = self.position.replaces.or_else(removed);
            self.position.loaded = Some((self.context.clock)());
        }
        let used_approval = self.approval.take().map(|(key, approval)| {
            self.position.arrived = Some(approval.arrived);
            let has_new_time = !self.context.source.keeps_times();
            self.position.first_modified = has_new_time.then_some(approval.modified);
            // Otherwise the next batch of a file that was rejected would count as a new delivery.
            self.position.loaded.take_if(|_| !self.position.state.has_ended());
            key
        });
        let from = Checkpoint::of(self.sent);
        let has_turn = batch.is_none() || self.turn.wait();
        let position = Box::new(self.position.clone());
        // A sink takes no more once its lane is closing.
        if !has_turn || !(self.sink)(Update { from, position, batch, event, used_approval }) {
            return Err(Stop::OutOfTurn);
        }
        if let Some(key) = used_approval {
            self.context.settings.approvals.remove(&self.position.path, key);
        }
        self.sent.clone_from(&self.position);
        self.state.skip = None;
        Ok(())
    }
}
