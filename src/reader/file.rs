//! The reading of one file: its blocks go to the parsers, and their batches come back in order.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;

use super::blocks::{Block, BlockReader, Cutter};
use super::context::{EXPANSION_BYTES, ReaderContext};
use super::convert::{BadLine, Converted, LastRecord, add_announced, check, convert, skip};
use super::decode::{Interruption, RowDecoder};
use super::error::ReadError;
use super::inference::{ColumnStats, SAMPLE_BYTES, SAMPLE_RECORDS, collect_stats};
use super::json_keys::{ProtectedKeySearch, columns_in};
use super::plan::FilePlan;
use super::pool::Task;
use super::settings::ConversionSettings;
use super::unwrap::{Content, IN_MEMBER, Part, Snapshot, stamp};
use crate::format::{self, FormatMemory, FormatType, Guess, Head, Input, Layout, Shape};
use crate::record::{Batch, Bookmark, Origin, RecordEnd};

/// Handing a smaller block to another thread would cost more than converting it.
const INLINE_BYTES: usize = 64 << 10;
const MAX_BLOCKS_AHEAD: usize = 8;
const MISSING_TRAILER: &str = "the file ends without a trailer that matches format.trailer and \
                               has a count; if it was cut short, deliver it again";

/// The file to read, and the place to start from.
#[derive(Debug, Clone)]
pub struct ReadRequest {
    pub origin: Arc<Origin>,
    pub input: Input,
    /// Records may be held back until more rows show what a growing file is.
    pub may_wait: bool,
    pub bookmark: Bookmark,
    pub layout: Option<Arc<Layout>>,
    pub predecessor: Option<Arc<Layout>>,
    /// Reading stops at a run of NULs from this offset on, since a writer may still fill it.
    pub holes_from: Option<u64>,
}

impl ReadRequest {
    /// All of a file that will not grow.
    pub fn whole(origin: Origin) -> Self {
        Self {
            origin: Arc::new(origin),
            input: Input::Sealed,
            may_wait: false,
            bookmark: Bookmark::default(),
            layout: None,
            predecessor: None,
            holes_from: None,
        }
    }
}

/// The result for one block. Only `column_stats` fills the second part.
type Conversion = Result<(Converted, ColumnStats), Interruption>;

/// A reader of one file, which gives out its batches in order.
pub struct Reader<'a> {
    context: &'a ReaderContext,
    request: ReadRequest,
    blocks: BlockReader,
    /// The name that says what format the file has.
    name: Arc<str>,
    /// That of the request, or in an archive that of the current member.
    origin: Arc<Origin>,
    /// The file is a package that is not complete, so none of it is read.
    is_held_back: bool,
    /// They exist once the layout is known.
    cutter_and_plan: Option<(Cutter, Arc<FilePlan>)>,
    work: fn(&FilePlan, &Block) -> Conversion,
    /// The blocks that are read, but not yet given to a thread.
    waiting: VecDeque<Arc<Block>>,
    converting: VecDeque<(Arc<Block>, Task<Conversion>)>,
    /// It is returned after the batches before it.
    failure: Option<ReadError>,
    /// Rows above the header, which go into the first batch.
    skipped: u64,
    /// What the pipeline remembers of the file, once some of it has been read under its layout.
    observed: Option<FormatMemory>,
    /// The next block begins with a row that has changed the layout.
    has_new_layout: bool,
    /// No batch has told of the file's columns yet, or of those of its latest header.
    has_new_columns: bool,
    /// Until the bookmark moves from here, a layout that was just found does not go with it.
    detected_at: Option<Bookmark>,
}

impl<'a> Reader<'a> {
    pub fn open(
        context: &'a ReaderContext,
        snapshot: &Snapshot,
        mut request: ReadRequest,
    ) -> Result<Self, ReadError> {
        let ConversionSettings { format, limits, .. } = &*context.conversion;
        let content = Content::resume(snapshot, &request.bookmark)?;
        let is_held_back = content.is_package() && request.input != Input::Sealed;
        if content.is_package() {
            (request.input, request.may_wait) = (Input::Sealed, false);
            request.bookmark.cursor.offset = content.offset();
            if !is_held_back {
                request.bookmark.stamp = stamp(snapshot, &request.bookmark)?;
            }
        }
        // Records of a fixed size may be padded with NULs.
        let holes_from = request.holes_from.filter(|_| format.record_bytes.is_none());
        let mut reader = Self {
            context,
            blocks: BlockReader::new(
                content,
                request.bookmark,
                request.input,
                limits.block_bytes,
                holes_from,
            ),
            name: snapshot.name.clone(),
            origin: request.origin.clone(),
            request,
            is_held_back,
            cutter_and_plan: None,
            work: |plan, block| Ok((convert(plan, block)?, ColumnStats::default())),
            waiting: VecDeque::new(),
            converting: VecDeque::new(),
            failure: None,
            skipped: 0,
            observed: None,
            has_new_layout: false,
            has_new_columns: false,
            detected_at: None,
        };
        if !is_held_back {
            reader.begin()?;
        }
        Ok(reader)
    }

    fn begin(&mut self) -> Result<(), ReadError> {
        if self.blocks.is_package() && self.blocks.part().is_none() {
            self.next_part().map(drop)
        } else {
            self.plan().map_err(|error| self.locate(error))
        }
    }

    /// At the end: goes on with a package's next part, if there is one.
    fn next_part(&mut self) -> Result<bool, ReadError> {
        let has_part = self.blocks.next_part()?;
        if has_part {
            (self.request.layout, self.request.predecessor) = (None, None);
            if let Some((stamp, part)) =
                self.request.bookmark.stamp.as_mut().zip(self.blocks.part())
            {
                stamp.has_parquet |= part.rows == Some(FormatType::Parquet);
            }
            self.plan().map_err(|error| self.locate(error))?;
        }
        Ok(has_part)
    }

    /// Finds the layout of the file or of the current part, unless the request has it.
    fn plan(&mut self) -> Result<(), ReadError> {
        let (context, part) = (self.context, self.blocks.part().cloned());
        if let Some(Part { member: Some(member), .. }) = &part {
            let path = format!("{}/{member}", self.request.origin.path).into();
            self.origin = Arc::new(Origin { path, ..Origin::clone(&self.request.origin) });
        }
        let is_new = self.request.layout.is_none();
        if is_new {
            (self.detected_at, self.has_new_columns) = (Some(self.request.bookmark), true);
            self.detect(part.as_ref())?;
        }
        let plan = self.request.layout.as_ref().map(|layout| context.plan(layout, &self.origin));
        self.cutter_and_plan =
            plan.transpose()?.map(|plan| (context.cutter(&plan), Arc::new(plan)));
        if !is_new || self.cutter_and_plan.is_none() {
            // The earlier reads of a growing file may have had no valid record to search.
            let counts = self.request.bookmark.counts;
            let is_unsearched = counts.published + counts.filtered == 0;
            return if is_unsearched { self.find_protected_keys() } else { Ok(()) };
        }
        let path = &self.origin.path;
        if context.conversion.path_pattern.as_ref().is_some_and(|pattern| !pattern.is_match(path)) {
            context.guesses.report(path, &Guess::PathPattern);
        }
        self.find_protected_keys()
    }

    fn detect(&mut self, part: Option<&Part>) -> Result<(), ReadError> {
        let (context, request, path) = (self.context, &self.request, &self.origin.path);
        let ConversionSettings { format_type, format, schema, .. } = &*context.conversion;
        let (inferred, memory) = (context.types.known(), context.guesses.memory());
        let detect = |bytes: &[u8], input| {
            let head = Head {
                path: part.map_or(&self.name, |part| &part.name),
                bytes,
                input,
                may_wait: request.may_wait,
                format_type: *format_type,
                rows: part.and_then(|part| part.rows),
                format,
                schema,
                inferred: &inferred,
                memory: &memory,
                predecessor: request.predecessor.as_deref(),
            };
            format::detect(head, |guess| context.guesses.report(path, guess))
        };
        if let Some(detected) = self.blocks.find_start(format.record_bytes.is_none(), detect)? {
            context.check_size(&detected.layout)?;
            (self.skipped, self.observed) = (detected.skipped, Some(detected.observed));
            self.request.layout = Some(context.cache.share(detected.layout));
        }
        Ok(())
    }

    /// Adds the member's name to the reason why its text cannot be read.
    fn locate(&self, error: ReadError) -> ReadError {
        match (error, self.blocks.part().and_then(|part| part.member.as_ref())) {
            (ReadError::Unreadable(reason), Some(member)) if !reason.starts_with(IN_MEMBER) => {
                // That setting is for files.
                let reason = reason.split("; add it to exclude").next().unwrap_or_default();
                ReadError::Unreadable(format!(
                    "{IN_MEMBER} {member}: {reason}; format.members can leave it out"
                ))
            }
            (error, _) => error,
        }
    }

    fn find_protected_keys(&mut self) -> Result<(), ReadError> {
        let Some((_, plan)) = &self.cutter_and_plan else { return Ok(()) };
        let (plan, mut search, mut bytes) = (plan.clone(), ProtectedKeySearch::new(plan), 0);
        while !search.is_done()
            && bytes < SAMPLE_BYTES
            && let Some(block) = self.read_block()
        {
            search.add(&plan, &block);
            bytes += block.bytes.len();
            self.waiting.push_back(block);
        }
        // An error may have hidden the records that have the keys.
        search
            .finish(&plan)
            .map_err(|reason| self.failure.take().unwrap_or(ReadError::Unreadable(reason)))
    }

    /// The place after the last batch that was given out.
    pub fn bookmark(&self) -> Bookmark {
        self.request.bookmark
    }

    /// The layout that goes with `bookmark`. Before the first byte there is none to keep.
    pub fn layout(&self) -> Option<&Arc<Layout>> {
        self.request.layout.as_ref().filter(|_| self.detected_at != Some(self.request.bookmark))
    }

    pub fn is_compressed(&self) -> bool {
        self.blocks.is_compressed()
    }

    pub fn is_package(&self) -> bool {
        self.blocks.is_package()
    }

    /// At the end: whether the beginning of a record is waiting for its rest.
    pub fn has_leftover(&self) -> bool {
        self.is_held_back || self.blocks.has_leftover()
    }

    /// At the end: the offset of the run of NULs at which reading stopped.
    pub fn hole(&self) -> Option<u64> {
        self.blocks.hole()
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>, ReadError> {
        Ok(self.next()?.map(|(converted, _)| converted.batch))
    }

    /// Reads to the end and makes no messages. The bookmark then has the counts.
    pub fn check(&mut self, mut visit: impl FnMut(BadLine)) -> Result<(), ReadError> {
        self.work = |plan, block| Ok((check(plan, block)?, ColumnStats::default()));
        while let Some((checked, _)) = self.next()? {
            let member = self.blocks.part().and_then(|part| part.member.as_ref());
            for bad in checked.bad_lines {
                visit(BadLine { member: member.cloned(), ..bad });
            }
        }
        Ok(())
    }

    /// The columns that the records of the first block have, under their names in the settings.
    pub fn first_columns(&mut self) -> Vec<Arc<str>> {
        let mut names = Vec::new();
        if let Some(block) = self.waiting.pop_front().or_else(|| self.read_block())
            && let Some((_, plan)) = &self.cutter_and_plan
        {
            let mut seen = HashSet::default();
            // A new header ends the sample.
            let _ = RowDecoder::new(plan).visit(&block, usize::MAX, |row| {
                let present = row.binding.slots.iter().filter(|slot| !slot.is_missing());
                let present = present.map(|slot| slot.column.name.clone());
                names.extend(present.filter(|name| seen.insert(name.clone())));
            });
        }
        names
    }

    /// Adds all records to `total` instead of converting them, and gives the file's layout.
    pub fn column_stats(
        &mut self,
        total: &mut ColumnStats,
    ) -> Result<Option<Arc<Layout>>, ReadError> {
        self.work = |plan, block| {
            Ok((Batch::new(plan.origin().clone()).into(), collect_stats(plan, block)?))
        };
        // Records are not counted here, and trailers are not read.
        self.request.bookmark.uncounted = true;
        while let Some((_, stats)) = self.next()? {
            total.merge(stats);
        }
        Ok(self.request.layout.clone())
    }

    fn next(&mut self) -> Result<Option<(Converted, ColumnStats)>, ReadError> {
        if self.is_held_back {
            return Ok(None);
        }
        loop {
            let next = self.next_in_part().map_err(|error| self.locate(error))?;
            if next.is_some() || !self.next_part()? {
                return Ok(next);
            }
        }
    }

    fn next_in_part(&mut self) -> Result<Option<(Converted, ColumnStats)>, ReadError> {
        loop {
            self.look_ahead();
            let Some((block, task)) = self.converting.pop_front() else {
                return Ok(self.finish()?.map(|rest| (rest, ColumnStats::default())));
            };
            match task.wait() {
                Ok((converted, stats)) => return Ok(Some((self.pass(&block, converted), stats))),
                Err(Interruption::Undecided) => self.infer(block)?,
                Err(Interruption::NewLayout(index, layout, guess)) => {
                    self.change_layout(block, index, *layout, guess)?;
                }
                Err(Interruption::Halt(index, place, fault)) => {
                    self.converting.clear();
                    self.waiting = self
                        .cutter_and_plan
                        .iter_mut()
                        .map(|(cutter, _)| Arc::new(cutter.cut_before(&block, index)))
                        .collect();
                    self.failure = Some(ReadError::Halted(place, fault));
                }
            }
        }
    }

    /// Moves to the end without converting, as if every record had been published before. Says
    /// whether there was any.
    pub fn skip_all(&mut self) -> Result<bool, ReadError> {
        if std::mem::take(&mut self.is_held_back) {
            self.begin()?;
        }
        let mut has_records = self.skip_part()?;
        while self.next_part()? {
            has_records |= self.skip_part()?;
        }
        Ok(has_records)
    }

    fn skip_part(&mut self) -> Result<bool, ReadError> {
        self.skipped = 0;
        let mut has_records = false;
        while let Some(block) = self.waiting.pop_front().or_else(|| self.read_block())
            && let Some((_, plan)) = &self.cutter_and_plan
        {
            let converted = match skip(plan, &block) {
                Ok(converted) => converted,
                Err(Interruption::NewLayout(index, layout, guess)) => {
                    self.change_layout(block, index, *layout, guess)?;
                    continue;
                }
                Err(_) => unreachable!("no value is looked at"),
            };
            has_records |= converted.last_record.is_some();
            self.request.bookmark.uncounted |= has_records;
            self.pass(&block, converted);
        }
        self.failure.take().map_or(Ok(()), Err)?;
        self.pass_rest();
        Ok(has_records)
    }

    fn read_block(&mut self) -> Option<Arc<Block>> {
        let (cutter, _) = self.cutter_and_plan.as_mut().filter(|_| self.failure.is_none())?;
        self.blocks.next(cutter).map_err(|error| self.failure = Some(error)).ok()?.map(Arc::new)
    }

    fn look_ahead(&mut self) {
        let mut bytes_ahead: usize =
            self.converting.iter().map(|(block, _)| block.bytes.len()).sum();
        while self.converting.len() <= self.context.pool.threads().min(MAX_BLOCKS_AHEAD)
            && bytes_ahead < 2 * EXPANSION_BYTES
        {
            let Some(block) = self.waiting.pop_front().or_else(|| self.read_block()) else {
                return;
            };
            let Some((_, plan)) = &self.cutter_and_plan else { return };
            let job = {
                let (work, plan, block) = (self.work, plan.clone(), block.clone());
                move || work(&plan, &block)
            };
            let is_small = block.bytes.len() < INLINE_BYTES && self.blocks.is_done();
            bytes_ahead += block.bytes.len();
            self.converting.push_back((
                block,
                if is_small { Task::Done(job()) } else { self.context.pool.spawn(job) },
            ));
        }
    }

    /// Takes back all blocks that have been given out, so that they are converted anew.
    fn take_back(&mut self) -> &mut VecDeque<Arc<Block>> {
        self.converting.drain(..).rev().for_each(|(block, _)| self.waiting.push_front(block));
        &mut self.waiting
    }

    /// A batch has one layout. So the frames before `index` become a block of their own, and the
    /// rest asks for the change again when its turn comes.
    fn change_layout(
        &mut self,
        block: Arc<Block>,
        index: usize,
        layout: Layout,
        guess: Option<Guess>,
    ) -> Result<(), ReadError> {
        self.take_back();
        let Some((cutter, plan)) = &mut self.cutter_and_plan else { return Ok(()) };
        if index > 0 {
            let parts = cutter.split(&block, index).map(Arc::new);
            parts.into_iter().rev().for_each(|part| self.waiting.push_front(part));
            return Ok(());
        }
        self.context.check_size(&layout)?;
        if guess == Some(Guess::NewHeader) {
            format::check_later_header(&plan.layout, &layout, &plan.conversion.schema)
                .map_err(|reason| ReadError::Unreadable(reason.into()))?;
        }
        guess.iter().for_each(|guess| self.context.guesses.report(&self.origin.path, guess));
        *plan = Arc::new(self.context.plan(&layout, &self.origin)?);
        self.request.layout = Some(Arc::new(layout));
        self.has_new_columns |= !matches!(guess, Some(Guess::MixedDates(_)));
        self.has_new_layout = true;
        self.waiting.push_front(block);
        Ok(())
    }

    /// Decides the undecided columns from `first` and the blocks after it, and converts those anew.
    fn infer(&mut self, first: Arc<Block>) -> Result<(), ReadError> {
        let mut sample = std::mem::take(self.take_back());
        sample.push_front(first);
        let sum = |sample: &VecDeque<Arc<Block>>, size: fn(&Block) -> usize| {
            sample.iter().map(|block| size(block)).sum::<usize>()
        };
        while sum(&sample, |block| block.frames.len()) < SAMPLE_RECORDS
            && sum(&sample, |block| block.bytes.len()) < SAMPLE_BYTES
            && let Some(block) = self.read_block()
        {
            sample.push_back(block);
        }
        if let Some((_, plan)) = &mut self.cutter_and_plan {
            self.context.types.learn(
                plan,
                sample.iter().map(Arc::as_ref),
                &self.context.guesses,
            )?;
            *plan = Arc::new(self.context.plan(&plan.layout, &self.origin)?);
        }
        self.waiting = sample;
        Ok(())
    }

    /// Moves the bookmark past `block`.
    fn pass(&mut self, block: &Block, mut converted: Converted) -> Converted {
        self.observed
            .take()
            .into_iter()
            .for_each(|observed| self.context.guesses.remember(observed));
        let before = self.request.bookmark;
        let batch = &mut converted.batch;
        batch.counts.skipped += std::mem::take(&mut self.skipped);
        batch.input_bytes = block.end.fingerprint.length - before.fingerprint.length;
        if let Some((_, plan)) = self.cutter_and_plan.as_ref().filter(|_| self.has_new_columns) {
            batch.columns = match &plan.binding {
                Some(binding) => binding.header.clone(),
                None => columns_in(plan, block).map(Arc::new),
            };
            for doubt in plan.doubts(batch.columns.as_deref()) {
                self.context.guesses.report(&self.origin.path, &doubt);
            }
            self.has_new_columns = batch.columns.is_none() && plan.binding.is_none();
        }
        // A file whose end is written again resumes at its last record, but the layout would not go
        // back with it. So a new header counts as a record here.
        let header = LastRecord { index: 0, announced: None };
        let header = (std::mem::take(&mut self.has_new_layout) && !block.frames.is_empty())
            .then_some(header);
        let record_end = match (converted.last_record.or(header), &mut self.cutter_and_plan) {
            (Some(LastRecord { index, announced }), Some((cutter, _))) => {
                let Bookmark { cursor, fingerprint, .. } = cutter.after_frame(block, index);
                let announced = add_announced(before.announced, announced);
                Some(RecordEnd { cursor, fingerprint, announced })
            }
            _ => before.record_end(),
        };
        let Bookmark { cursor, fingerprint, restart, part, without_names, .. } = block.end;
        let before = match part == before.part {
            true => before,
            false => Bookmark { announced: None, earlier_records: before.counts.read(), ..before },
        };
        self.request.bookmark = Bookmark {
            cursor,
            fingerprint,
            restart,
            announced: add_announced(before.announced, converted.announced),
            // A package is never read before its end is written.
            last_record_end: record_end
                .filter(|end| part.is_none() && end.fingerprint.length < fingerprint.length),
            part,
            without_names,
            ..before
        };
        self.request.bookmark.counts += batch.counts;
        converted
    }

    /// Moves the bookmark past the bytes that are in no block, such as a header with no row below.
    fn pass_rest(&mut self) -> Option<Converted> {
        let (end, read) = (self.blocks.bookmark(), self.request.bookmark);
        let has_moved = end.cursor != read.cursor || end.fingerprint != read.fingerprint;
        has_moved.then(|| {
            let batch = Batch::new(self.origin.clone());
            self.pass(&Block { end, ..Block::default() }, batch.into())
        })
    }

    fn finish(&mut self) -> Result<Option<Converted>, ReadError> {
        self.failure.take().map_or(Ok(()), Err)?;
        if let Some(converted) = self.pass_rest() {
            return Ok(Some(converted));
        }
        if self.request.input == Input::Sealed {
            self.check_end()?;
        }
        Ok(None)
    }

    /// At the end: fails unless a whole file may end here.
    pub fn check_end(&self) -> Result<(), ReadError> {
        if self.blocks.part().is_some_and(|part| part.is_left_out) {
            return Ok(());
        }
        self.check_json_end().and_then(|()| self.check_trailer()).map_err(ReadError::Unreadable)
    }

    fn check_json_end(&self) -> Result<(), String> {
        let nesting = self.request.bookmark.cursor.nesting;
        if self.layout().is_none_or(|layout| layout.shape != Shape::Json) {
            Ok(())
        } else if nesting.depth > 0 {
            Err("the file ends before its JSON does".into())
        } else if !nesting.found && !self.context.conversion.format.records.is_empty() {
            Err("the file has nothing at format.records".into())
        } else {
            Ok(())
        }
    }

    fn check_trailer(&self) -> Result<(), String> {
        let format = &self.context.conversion.format;
        let read = &self.request.bookmark;
        let records = read.counts.read() - read.earlier_records;
        // Of the files whose rows are converted, only a sheet can have a trailer.
        let is_table = self.request.layout.as_ref().is_some_and(|layout| layout.table().is_some());
        let has_rows = !is_table && self.blocks.part().is_some_and(|part| part.rows.is_some());
        let is_exempt = read.fingerprint.length == 0 || read.uncounted && records == 0 || has_rows;
        if !format.counts_records() || is_exempt {
            return Ok(());
        }
        let announced = match self.cutter_and_plan {
            Some(_) => read.announced,
            None => add_announced(read.announced, format.announced_in(self.blocks.head())),
        };
        let ends_with_trailer = match read.part {
            Some(_) => announced.is_some(),
            None => announced != read.record_end().and_then(|end| end.announced),
        };
        match announced {
            Some(announced) if announced == records && !read.uncounted => Ok(()),
            _ if !ends_with_trailer => Err(MISSING_TRAILER.into()),
            Some(announced) if announced < records || !read.uncounted => Err(format!(
                "the trailer announces {announced} records, but the file has {records}"
            )),
            // Nobody counted the records that were passed over.
            _ => Ok(()),
        }
    }
}
