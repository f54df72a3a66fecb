//! What the files of a pipeline share, and what each is given to be read with.

use super::cutter::Cutter;
use super::plan::Plan;
use super::recent::Recent;
use super::{Guesses, Pool, ReadError, Recipe, Types};
use crate::format::{Framer, Layout};
use crate::output::{Envelope, Refused};
use crate::record::{Batch, Bookmark, Fault, FaultKind, Origin, Place};
use std::sync::Arc;

/// About the most that a block should grow to through names and dead-letter envelopes.
pub const EXPANSION_BYTES: usize = 4 << 20;
const ENVELOPE_BYTES: usize = 400;

#[derive(Clone)]
pub struct Engine {
    pub recipe: Arc<Recipe>,
    pub types: Arc<Types>,
    pub guesses: Arc<Guesses>,
    pub pool: Arc<Pool>,
    pub(super) recent: Arc<Recent>,
}

impl Engine {
    pub fn new(
        recipe: Arc<Recipe>,
        types: Arc<Types>,
        guesses: Arc<Guesses>,
        pool: Arc<Pool>,
    ) -> Self {
        Self { recipe, types, guesses, pool, recent: Arc::default() }
    }

    /// A position that its topic refuses would hold up every other file for ever.
    pub(super) fn check_size(&self, layout: &Layout) -> Result<(), ReadError> {
        let limit = self.recipe.limits.position_bytes / 2;
        if serde_json::to_vec(layout).is_ok_and(|stored| stored.len() <= limit) {
            return Ok(());
        }
        Err(ReadError::Unreadable(format!(
            "the header is over {limit} bytes, which is the limit: half of what the progress \
             topic accepts"
        )))
    }

    pub(super) fn plan(&self, layout: &Layout, origin: &Arc<Origin>) -> Result<Plan, ReadError> {
        let plan = Plan::new(
            self.recipe.clone(),
            layout,
            origin.clone(),
            self.types.known(),
            &self.recent,
        );
        plan.map_err(|fault| ReadError::Unreadable(fault.message))
    }

    pub(super) fn cutter(&self, plan: &Plan) -> Cutter {
        let origin = &plan.envelope.origin;
        let names_bytes = plan.binding.as_ref().map_or(0, |binding| binding.template.fixed_bytes());
        let most_frames =
            (EXPANSION_BYTES / (ENVELOPE_BYTES + origin.path.len() + names_bytes)).max(1);
        let framer = Framer::new(&plan.layout, &self.recipe.format);
        Cutter { framer, encoding: plan.layout.encoding, most_frames }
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
