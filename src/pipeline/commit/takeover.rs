//! Stands in for fencing under `at_least_once`, by looking out for a later claim or a rewind.

use std::time::{Duration, Instant};

use crate::kafka::{Error, ProgressLog, ReadUntil, TopicReader};
use crate::pipeline::context::Lane;
use crate::progress::ProgressState;

const INTERVAL: Duration = Duration::from_secs(2);

pub struct TakeoverCheck {
    log: TopicReader,
    journal: ProgressLog,
    /// All that has been written since the lane was taken.
    news: ProgressState,
    next_look: Instant,
}

impl TakeoverCheck {
    pub fn new(lane: &Lane, log: TopicReader, journal: ProgressLog) -> Self {
        let news = ProgressState::without_files(lane.pipeline.name.clone());
        Self { log, journal, news, next_look: Instant::now() }
    }

    pub fn look(&mut self, lane: &Lane) -> Result<(), Error> {
        if Instant::now() >= self.next_look {
            self.journal.read_through(&self.log, &mut self.news, ReadUntil::Visible)?;
            self.next_look = Instant::now() + INTERVAL;
        }
        let is_fenced = lane.is_claimed_by_another(&self.news) || !self.news.rewound.is_empty();
        if is_fenced { Err(Error::Fenced) } else { Ok(()) }
    }
}
