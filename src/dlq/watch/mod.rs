//! Keeps the count of every pipeline's open dead letters up to date, for the metrics and the page.
//!
//! One thread and one reader serve all pipelines. They take turns, and each turn is short.

mod follower;
mod tally;

use std::collections::BTreeMap;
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
    let mut followers = BTreeMap::<Arc<str>, Follower>::new();
    // All pipelines have the same `[kafka]` settings until a reload.
    let mut reader: Option<TopicReader> = None;
    loop {
        let is_busy = followers.values().any(Follower::is_due);
        match changes.recv_timeout(if is_busy { Duration::ZERO } else { POLL_INTERVAL }) {
            Ok(pipelines) => {
                let mut earlier = std::mem::take(&mut followers);
                followers.extend(pipelines.into_iter().map(|watched| {
                    let name = watched.0.name.clone();
                    let same = earlier.remove(&name).filter(|known| known.follows(&watched));
                    (name, same.unwrap_or_else(|| Follower::new(watched)))
                }));
                reader = None;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        for follower in followers.values_mut().filter(|follower| follower.is_due()) {
            let began = Instant::now();
            follower.take_turn(&mut reader);
            thread::sleep((began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE));
        }
    }
}
