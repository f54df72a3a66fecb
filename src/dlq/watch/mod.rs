//! Keeps the count of every pipeline's open dead letters up to date, for the metrics and the page.
//!
//! One thread and one reader serve all pipelines. They take turns, and each turn is short.

mod follower;
mod tally;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use self::follower::Follower;
use crate::kafka::TopicReader;
use crate::monitor::PipelineMonitor;
use crate::pipeline::Pipeline;

/// How soon a commit with dead letters is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A turn is followed by a pause of this many times its length, so that loading files comes first.
const PAUSE_FACTOR: u32 = 3;
/// A turn that is slower than this allows has waited for a broker, and has used no processor.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// A pipeline, and the monitor that gets its count.
pub type Watched = (Arc<Pipeline>, Arc<PipelineMonitor>);

/// The handle of the thread that counts. The thread ends after it is dropped.
pub struct LetterWatcher(Sender<Vec<Watched>>);

impl LetterWatcher {
    pub fn start() -> Self {
        let (sender, changes) = channel();
        let thread = thread::Builder::new().name("dead letters".into());
        thread.spawn(move || run(&changes)).expect("the system has room for a thread");
        Self(sender)
    }

    /// Replaces the list of pipelines. Those that are unchanged are not counted again.
    pub fn watch(&self, pipelines: Vec<Watched>) {
        let _ = self.0.send(pipelines);
    }
}

fn run(changes: &Receiver<Vec<Watched>>) {
    // The one whose last turn is longest ago comes first.
    let mut followers = VecDeque::<Follower>::new();
    // All pipelines have the same `[kafka]` settings until a reload.
    let mut reader: Option<TopicReader> = None;
    let mut pause = POLL_INTERVAL;
    loop {
        match changes.recv_timeout(pause) {
            Ok(pipelines) => (followers, reader) = (replace(followers, pipelines), None),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        pause = POLL_INTERVAL;
        if let Some(index) = followers.iter().position(Follower::is_due) {
            let began = Instant::now();
            followers[index].take_turn(&mut reader);
            followers.rotate_left(index + 1);
            pause = (began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE);
        }
    }
}

fn replace(mut earlier: VecDeque<Follower>, pipelines: Vec<Watched>) -> VecDeque<Follower> {
    let follower = |watched| {
        let same = earlier.iter().position(|follower| follower.follows(&watched));
        same.and_then(|index| earlier.remove(index)).unwrap_or_else(|| Follower::new(watched))
    };
    pipelines.into_iter().map(follower).collect()
}
