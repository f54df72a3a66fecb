//! What a pipeline remembers of its files, and the guesses that it has made about them.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use serde::Serialize;

use crate::format::{FormatMemory, Guess};

/// A feed can bring new columns without end, and each may be a close call.
const MAX_GUESSES: usize = 20_000;

type SaveMemory = Box<dyn Fn(&FormatMemory) + Send + Sync>;

/// A pipeline's memory of formats, and the list of guesses that it has logged.
#[derive(Default)]
pub struct Guesses {
    /// The name for the log. A command such as `preview` has none.
    pipeline: Option<Arc<str>>,
    memory: Mutex<Arc<FormatMemory>>,
    store: Option<SaveMemory>,
    reported: Arc<Mutex<Reported>>,
}

#[derive(Default)]
struct Reported {
    decisions: Vec<Decision>,
    indexes: HashMap<Arc<str>, usize>,
}

/// A guess, with the first file that it was made for.
#[derive(Debug, Clone, Serialize)]
pub struct Decision {
    pub path: Arc<str>,
    pub message: Arc<str>,
    /// How many times it was made.
    pub count: u64,
}

impl Guesses {
    /// What is learnt lasts as long as one command.
    pub fn new(memory: FormatMemory) -> Self {
        Self { memory: Mutex::new(memory.into()), ..Self::default() }
    }

    /// `store` is given each addition to the memory.
    pub fn stored(
        pipeline: Arc<str>,
        memory: FormatMemory,
        store: impl Fn(&FormatMemory) + Send + Sync + 'static,
    ) -> Self {
        Self { pipeline: Some(pipeline), store: Some(Box::new(store)), ..Self::new(memory) }
    }

    /// A copy that stores nothing. A guess is still logged only once.
    pub(in crate::reader) fn trial(&self) -> Arc<Self> {
        let (pipeline, reported) = (self.pipeline.clone(), self.reported.clone());
        Arc::new(Self { pipeline, memory: Mutex::new(self.memory()), store: None, reported })
    }

    pub fn memory(&self) -> Arc<FormatMemory> {
        self.memory.lock().expect("no holder panics").clone()
    }

    pub fn has_seen_nothing(&self) -> bool {
        *self.memory() == FormatMemory::default()
    }

    pub fn remember(&self, learnt: FormatMemory) {
        let mut memory = self.memory.lock().expect("no holder panics");
        let news = memory.additions_in(learnt);
        if news != FormatMemory::default() {
            self.store.iter().for_each(|store| store(&news));
            Arc::make_mut(&mut memory).merge(news);
        }
    }

    /// Logs a guess, unless it has been made before.
    pub fn report(&self, path: &Arc<str>, guess: &Guess) {
        let message = Arc::<str>::from(guess.to_string());
        let Reported { decisions, indexes } = &mut *self.reported.lock().expect("no holder panics");
        if let Some(&index) = indexes.get(&message) {
            decisions[index].count += 1;
        } else if decisions.len() < MAX_GUESSES {
            tracing::warn!(target: crate::text::DECISIONS_TARGET, pipeline = self.pipeline.as_deref(), "{path}: {message}");
            indexes.insert(message.clone(), decisions.len());
            decisions.push(Decision { path: path.clone(), message, count: 1 });
        }
    }

    /// In the order in which they were first made.
    pub fn decisions(&self) -> Vec<Decision> {
        self.reported.lock().expect("no holder panics").decisions.clone()
    }
}
