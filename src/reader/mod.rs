//! One file's bytes to ordered batches, converted in parallel.
//!
//! Every command that reads goes through here, so a record that previews well is published with
//! the same bytes. Reading can stop after any batch and go on from its bookmark.

mod blocks;
mod compare;
mod content;
mod convert;
mod loose;
mod parser;
mod plan;
mod pool;
#[cfg(test)]
mod properties;
mod recipe;
mod snapshot;
mod survey;
mod types;

use std::collections::VecDeque;
use std::sync::Arc;

pub use compare::{Comparison, Depth, compare, cover, head};
pub use loose::{Fate, Loose};
pub use pool::Pool;
pub use recipe::{Limits, Policy, Recipe};
pub use snapshot::Snapshot;
pub use survey::Survey;
pub use types::{TypeStore, Types};

use self::blocks::{Block, Blocks, Cutter};
use self::content::Content;
use self::convert::{Conversion, Converted, Interruption, add_announced, convert};
use self::plan::Plan;
use self::pool::Task;
use crate::format::{self, Compression, Framer, Head, Input, Layout, Shape};
use crate::output::{Envelope, Refused};
use crate::record::{Batch, Bookmark, Fault, FaultKind, Origin, Place};

/// Handing a smaller block to another thread would cost more than converting it.
const INLINE_BYTES: usize = 64 << 10;
/// About the most that a block should grow to through names and dead-letter envelopes.
const EXPANSION_BYTES: usize = 4 << 20;
const ENVELOPE_BYTES: usize = 400;
const MOST_BLOCKS_AHEAD: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the file changed while it was being read")]
    Changed,
    #[error("the {0} data ends too early")]
    CutShort(Compression),
    #[error("{0}")]
    Unreadable(String),
    #[error("line {}: {}, and on_error is \"fail\"", .0.line, .1.message)]
    Halted(Place, Fault),
    #[error("cannot store the inferred types: {0:#}")]
    Types(anyhow::Error),
}

/// What the files of a pipeline share.
#[derive(Clone)]
pub struct Engine {
    pub recipe: Arc<Recipe>,
    pub types: Arc<Types>,
    pub pool: Arc<Pool>,
}

/// Which file to read, and from where.
#[derive(Debug, Clone)]
pub struct Request {
    pub origin: Arc<Origin>,
    /// The name that says what format the file has. Rotation may have changed the path since.
    pub name: Arc<str>,
    pub input: Input,
    pub bookmark: Bookmark,
    pub layout: Option<Arc<Layout>>,
    pub predecessor: Option<Arc<Layout>>,
}

impl Request {
    /// All of a file that will not grow.
    pub fn whole(origin: Origin) -> Self {
        let name = origin.path.clone();
        Self {
            origin: Arc::new(origin),
            name,
            input: Input::Sealed,
            bookmark: Bookmark::default(),
            layout: None,
            predecessor: None,
        }
    }
}

pub struct Reader<'a> {
    engine: &'a Engine,
    request: Request,
    blocks: Blocks<'a>,
    /// Nothing until the layout is known.
    tools: Option<(Cutter, Arc<Plan>)>,
    work: fn(&Plan, &Block) -> Conversion,
    /// Read, but not yet given to a worker.
    waiting: VecDeque<Arc<Block>>,
    converting: VecDeque<(Arc<Block>, Task<Conversion>)>,
    /// Comes out after the batches before it.
    failure: Option<ReadError>,
    /// Rows above the header, which go into the first batch.
    skipped: u64,
    /// Until the bookmark moves from here, a layout that was just found does not go with it.
    unshaped: Option<Bookmark>,
}

impl Engine {
    pub fn open<'a>(
        &'a self,
        snapshot: &'a Snapshot<'a>,
        mut request: Request,
    ) -> Result<Reader<'a>, ReadError> {
        let Recipe { format, schema, .. } = &*self.recipe;
        let content =
            Content::open(snapshot, request.bookmark.restart, request.bookmark.cursor.offset)?;
        let mut blocks = Blocks::new(content, request.bookmark, request.input);
        let (inferred, mut skipped) = (self.types.known(), 0);
        let unshaped = request.layout.is_none().then_some(request.bookmark);
        if unshaped.is_some() {
            let (path, predecessor) = (&*request.name, request.predecessor.as_deref());
            let detect = |bytes: &[u8], input| {
                format::detect(Head {
                    path,
                    bytes,
                    input,
                    format,
                    schema,
                    inferred: &inferred,
                    predecessor,
                })
            };
            if let Some(detected) = blocks.find_start(format.record_bytes.is_none(), detect)? {
                self.check_size(&detected.layout)?;
                (request.layout, skipped) = (Some(Arc::new(detected.layout)), detected.skipped);
            }
        }
        let tools = request
            .layout
            .as_ref()
            .map(|layout| self.tools(layout, &request.origin))
            .transpose()?;
        Ok(Reader {
            engine: self,
            request,
            blocks,
            tools,
            work: convert,
            waiting: VecDeque::new(),
            converting: VecDeque::new(),
            failure: None,
            skipped,
            unshaped,
        })
    }

    /// A position that its topic refuses would hold up every other file for ever.
    fn check_size(&self, layout: &Layout) -> Result<(), ReadError> {
        let limit = self.recipe.limits.position_bytes / 2;
        if serde_json::to_vec(layout).is_ok_and(|stored| stored.len() <= limit) {
            return Ok(());
        }
        Err(ReadError::Unreadable(format!(
            "the header is over {limit} bytes, which is the limit: half of what the progress topic accepts"
        )))
    }

    fn tools(
        &self,
        layout: &Layout,
        origin: &Arc<Origin>,
    ) -> Result<(Cutter, Arc<Plan>), ReadError> {
        let plan = Plan::new(self.recipe.clone(), layout, origin.clone(), self.types.known());
        let plan = plan.map_err(|fault| ReadError::Unreadable(fault.message))?;
        let names_bytes = plan.binding.as_ref().map_or(0, |binding| binding.template.fixed_bytes());
        let most_frames =
            (EXPANSION_BYTES / (ENVELOPE_BYTES + origin.path.len() + names_bytes)).max(1);
        let framer = Framer::new(&plan.layout, &self.recipe.format);
        Ok((Cutter { framer, encoding: plan.layout.encoding, most_frames }, Arc::new(plan)))
    }

    /// The dead letter for a file that cannot be read beyond `bookmark`. It is not a record, so
    /// it has no counts.
    pub fn refuse_file(&self, origin: Arc<Origin>, bookmark: &Bookmark, reason: &str) -> Batch {
        let mut batch = Batch::new(origin.clone());
        let place = Place { offset: bookmark.fingerprint.length, line: bookmark.cursor.lines + 1 };
        let faults = &[Fault::new(FaultKind::UnreadableFile, reason)];
        let envelope =
            Envelope { origin, context: None, max_bytes: self.recipe.limits.dead_letter_bytes };
        envelope.add(
            Refused { place, length: 0, raw: &[], text: Some(""), faults, field: None },
            &mut batch,
        );
        batch
    }
}

impl Reader<'_> {
    /// Stands after the last batch that was given out.
    pub fn bookmark(&self) -> Bookmark {
        self.request.bookmark
    }

    /// The layout that goes with `bookmark`. Before the first byte there is none to keep.
    pub fn layout(&self) -> Option<&Arc<Layout>> {
        self.request.layout.as_ref().filter(|_| self.unshaped != Some(self.request.bookmark))
    }

    pub fn is_compressed(&self) -> bool {
        self.blocks.is_compressed()
    }

    /// At the end: whether the beginning of a record is waiting for its rest.
    pub fn has_leftover(&self) -> bool {
        self.blocks.has_leftover()
    }

    pub fn next_batch(&mut self) -> Result<Option<Batch>, ReadError> {
        Ok(self.next()?.map(|converted| converted.batch))
    }

    /// Adds all records to `survey` instead of converting them, and gives the file's layout.
    pub fn survey(&mut self, survey: &mut Survey) -> Result<Option<Arc<Layout>>, ReadError> {
        self.work = survey::survey;
        while let Some(converted) = self.next()? {
            survey.merge(converted.survey);
        }
        Ok(self.request.layout.clone())
    }

    fn next(&mut self) -> Result<Option<Converted>, ReadError> {
        loop {
            self.look_ahead();
            let Some((block, task)) = self.converting.pop_front() else { return self.finish() };
            match task.wait() {
                Ok(converted) => return Ok(Some(self.pass(block.end, converted))),
                Err(Interruption::Undecided) => self.infer(block)?,
                Err(Interruption::Halt(index, place, fault)) => {
                    self.converting.clear();
                    self.waiting = self
                        .tools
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
        let mut has_records = false;
        while let Some(block) = self.read_block() {
            has_records |= !block.frames.is_empty();
        }
        self.failure.take().map_or(Ok(()), Err)?;
        self.request.bookmark =
            Bookmark { counts: self.request.bookmark.counts, ..self.blocks.bookmark() };
        Ok(has_records)
    }

    fn read_block(&mut self) -> Option<Arc<Block>> {
        let (cutter, _) = self.tools.as_mut().filter(|_| self.failure.is_none())?;
        self.blocks.next(cutter).map_err(|error| self.failure = Some(error)).ok()?.map(Arc::new)
    }

    fn look_ahead(&mut self) {
        let mut bytes_ahead: usize =
            self.converting.iter().map(|(block, _)| block.bytes.len()).sum();
        while self.converting.len() <= self.engine.pool.threads().min(MOST_BLOCKS_AHEAD)
            && bytes_ahead < 2 * EXPANSION_BYTES
        {
            let Some(block) = self.waiting.pop_front().or_else(|| self.read_block()) else {
                return;
            };
            let Some((_, plan)) = &self.tools else { return };
            let job = {
                let (work, plan, block) = (self.work, plan.clone(), block.clone());
                move || work(&plan, &block)
            };
            let is_small = block.bytes.len() < INLINE_BYTES && self.blocks.is_done();
            bytes_ahead += block.bytes.len();
            self.converting.push_back((
                block,
                if is_small { Task::Done(job()) } else { self.engine.pool.spawn(job) },
            ));
        }
    }

    /// Decides the undecided columns from `first` and the blocks after it, and converts those anew.
    fn infer(&mut self, first: Arc<Block>) -> Result<(), ReadError> {
        let started = self.converting.drain(..).map(|(block, _)| block);
        let mut sample: VecDeque<_> =
            std::iter::once(first).chain(started).chain(self.waiting.drain(..)).collect();
        let sum = |sample: &VecDeque<Arc<Block>>, size: fn(&Block) -> usize| {
            sample.iter().map(|block| size(block)).sum::<usize>()
        };
        while sum(&sample, |block| block.frames.len()) < types::SAMPLE_RECORDS
            && sum(&sample, |block| block.bytes.len()) < types::SAMPLE_BYTES
            && let Some(block) = self.read_block()
        {
            sample.push_back(block);
        }
        if let Some((_, plan)) = &mut self.tools {
            self.engine.types.learn(plan, sample.iter().map(Arc::as_ref))?;
            *plan = self.engine.tools(&plan.layout, &self.request.origin)?.1;
        }
        self.waiting = sample;
        Ok(())
    }

    fn pass(&mut self, end: Bookmark, mut converted: Converted) -> Converted {
        let Converted { batch, announced, .. } = &mut converted;
        let before = self.request.bookmark;
        batch.counts.skipped += std::mem::take(&mut self.skipped);
        batch.input_bytes = end.fingerprint.length - before.fingerprint.length;
        let announced = add_announced(before.announced, *announced);
        self.request.bookmark = Bookmark { counts: before.counts, announced, ..end };
        self.request.bookmark.counts += batch.counts;
        converted
    }

    fn finish(&mut self) -> Result<Option<Converted>, ReadError> {
        let (reached, read) = (self.blocks.bookmark(), self.request.bookmark);
        let has_moved = reached.cursor != read.cursor || reached.fingerprint != read.fingerprint;
        if has_moved && self.failure.is_none() {
            // Only a header was passed.
            return Ok(Some(self.pass(reached, Batch::new(self.request.origin.clone()).into())));
        }
        self.failure.take().map_or(Ok(()), Err)?;
        if self.request.input != Input::Sealed {
            return Ok(None);
        }
        let is_json = self.layout().is_some_and(|layout| layout.shape == Shape::Json);
        let (nesting, records) = (read.cursor.nesting, read.counts.read());
        Err(ReadError::Unreadable(match read.announced {
            Some(announced) if announced != records => {
                format!("the trailer announces {announced} records, but the file has {records}")
            }
            _ if is_json && nesting.depth > 0 => "the file ends before its JSON does".into(),
            _ if is_json && !nesting.found && !self.engine.recipe.format.records.is_empty() => {
                "the file has nothing at format.records".into()
            }
            _ => return Ok(None),
        }))
    }
}
