//! Finds a pipeline's files: by listing the source now and then, and by watching it in between.
//!
//! One listing serves all the lanes that run here. A lane that starts during a listing gets the
//! rest of it, and another listing follows at once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::events::Event;
use crate::monitor::PipelineMonitor;
use crate::pipeline::{Pipeline, catch_task_panic, notifications};
use crate::record::FileId;
use crate::source::{Entry, ErrorCause, Hint, ListingExtent, Source};
use crate::tasks::{self, blocking};

const CHUNK_ENTRIES: usize = 256;
/// Beyond this, a listing is cheaper than remembering which paths changed.
const MAX_HINTS: usize = 200_000;
/// A full listing is followed by a pause of this many times its length.
const MIN_PAUSE_FACTOR: u32 = 9;
/// A folder that is missing cannot be watched, and costs nothing to look for.
const MISSING_FOLDER_PAUSE: Duration = Duration::from_secs(1);
/// How soon it is noticed that a lane has room again.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The receiver of listings and hints for one attempt of a lane.
pub struct Listener {
    pub lane: u16,
    events: Sender<Event>,
    /// Paths that may have changed. Each is there once, however often its file is written.
    pub hints: Mutex<BTreeSet<Arc<str>>>,
    /// So many files are queued that the listing should wait.
    pub is_overloaded: AtomicBool,
    ended: CancellationToken,
}

/// The task that lists and watches a pipeline's source.
pub struct Lister {
    pipeline: Arc<Pipeline>,
    source: Arc<dyn Source>,
    monitor: Arc<PipelineMonitor>,
    /// Without this, a listener gets only one full listing each time that it joins.
    watches: bool,
    state: Mutex<ListerState>,
    changed: Notify,
    warned: Once,
}

#[derive(Default)]
struct ListerState {
    listeners: Vec<Arc<Listener>>,
    /// A listener has joined since the last full listing began.
    has_new_listener: bool,
    /// The watch has missed changes.
    wants_listing: bool,
    has_task: bool,
}

/// How one listing went.
struct Listing {
    /// The time that was spent on the source.
    length: Duration,
    /// It found errors and no file.
    has_failed: bool,
}

impl Lister {
    pub fn new(
        pipeline: Arc<Pipeline>,
        source: Arc<dyn Source>,
        monitor: Arc<PipelineMonitor>,
        watches: bool,
    ) -> Arc<Self> {
        let (state, changed, warned) = (Mutex::default(), Notify::new(), Once::new());
        Arc::new(Self { pipeline, source, monitor, watches, state, changed, warned })
    }

    pub fn join(self: &Arc<Self>, listener: Arc<Listener>) {
        let mut state = self.state();
        state.listeners.push(listener);
        state.has_new_listener = true;
        self.changed.notify_one();
        if !std::mem::replace(&mut state.has_task, true) {
            tasks::spawn(self.clone().serve());
        }
    }

    pub fn leave(&self, listener: &Listener) {
        listener.ended.cancel();
        self.changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, ListerState> {
        let mut state = self.state.lock().expect("no holder panics");
        state.listeners.retain(|listener| !listener.ended.is_cancelled());
        state
    }

    fn listeners(&self) -> Vec<Arc<Listener>> {
        self.state().listeners.clone()
    }

    async fn serve(self: Arc<Self>) {
        if let Err(error) = catch_task_panic(self.run().map(Ok)).await {
            let listeners = std::mem::take(&mut *self.state()).listeners;
            for listener in listeners {
                blocking(|| listener.send(Event::Failed(error.clone()))).await;
            }
        }
    }

    /// Ends when nobody listens.
    async fn run(self: &Arc<Self>) {
        let lister = self.clone();
        let on_hint = Box::new(move |hint| lister.take_hint(hint));
        let start = || notifications::watch(&self.pipeline, &self.source, &self.monitor, on_hint);
        let mut watch = blocking(|| self.watches.then(start).flatten()).await;
        while let Some(listeners) = self.begin_listing() {
            let list = || {
                // The watch comes first, so that no change falls between the two.
                watch.iter_mut().for_each(|watch| watch.renew());
                let listing = self.list(ListingExtent::Everything, &listeners);
                let reliable = watch.as_ref().filter(|watch| watch.is_reliable());
                (
                    reliable.map(|watch| watch.pause_after(listing.length)).unwrap_or_default(),
                    listing,
                )
            };
            let (pause, listing) = blocking(list).await;
            if !self.watches {
                // One that has joined again meanwhile is there twice.
                let waiting = &mut self.state().listeners;
                for served in &listeners {
                    if let Some(index) = waiting.iter().position(|next| Arc::ptr_eq(served, next)) {
                        waiting.remove(index);
                    }
                }
            } else {
                drop(listeners);
                self.wait_for_next_listing(listing, pause).await;
            }
        }
    }

    /// The listeners that will get all of the next listing.
    fn begin_listing(&self) -> Option<Vec<Arc<Listener>>> {
        let mut state = self.state();
        (state.has_new_listener, state.wants_listing) = (false, false);
        state.has_task = !state.listeners.is_empty();
        state.has_task.then(|| state.listeners.clone())
    }

    /// Waits between two full listings.
    async fn wait_for_next_listing(
        &self,
        Listing { length, has_failed }: Listing,
        pause: Duration,
    ) {
        let (ended, interval) = (Instant::now(), self.pipeline.scan_interval);
        // The time until a source fails says nothing about its size.
        let (length, pause) = if has_failed { Default::default() } else { (length, pause) };
        let earliest = ended + length * MIN_PAUSE_FACTOR;
        while self.source.is_service()
            && Instant::now() + interval < earliest
            && self.pause(Instant::now() + interval, |_| false).await
        {
            blocking(|| self.list(ListingExtent::Recent, &self.listeners())).await;
        }
        self.pause(earliest, |_| false).await;
        let is_missing = has_failed && !self.source.is_service();
        let pause =
            if is_missing { interval.min(MISSING_FOLDER_PAUSE) } else { pause.max(interval) };
        self.pause(ended + pause, |state| state.wants_listing).await;
    }

    /// Returns whether it waited until `end`. It stops early if a listener joins or none is left.
    async fn pause(&self, end: Instant, is_over: impl Fn(&ListerState) -> bool) -> bool {
        let ends_early = || {
            let state = self.state();
            state.has_new_listener || state.listeners.is_empty() || is_over(&state)
        };
        while !ends_early() {
            let Some(left) = end.checked_duration_since(Instant::now()) else { return true };
            drop(timeout(left, self.changed.notified()).await);
        }
        false
    }

    fn take_hint(&self, hint: Hint) {
        // A path that another pipeline selects needs a listing, which tells whether it is a file.
        let Pipeline { others, location, .. } = &*self.pipeline;
        let is_taken = match &hint {
            Hint::Path(path) => others.check_path(location, path).is_ok() && self.send_hint(path),
            Hint::Everything => false,
        };
        if !is_taken {
            self.state().wants_listing = true;
            self.changed.notify_one();
        }
    }

    /// Returns whether the path's lane had room for it.
    fn send_hint(&self, path: &Arc<str>) -> bool {
        let state = self.state();
        let mut listeners = state.listeners.iter().filter(|listener| self.is_for(listener, path));
        listeners.all(|listener| listener.hint(path))
    }

    fn is_for(&self, listener: &Listener, path: &str) -> bool {
        self.pipeline.lanes == 1 || FileId::new(0, path).lane(self.pipeline.lanes) == listener.lane
    }

    /// Lists for as long as one of `first` listens.
    fn list(&self, extent: ListingExtent, first: &[Arc<Listener>]) -> Listing {
        let (began, mut waited, mut chunk) = (Instant::now(), Duration::ZERO, Vec::new());
        let mut is_empty = true;
        let errors = self.source.list(extent, &mut |entry| {
            is_empty = false;
            chunk.push(entry);
            if chunk.len() < CHUNK_ENTRIES {
                return true;
            }
            self.hand_out(std::mem::take(&mut chunk));
            waited += self.await_room();
            first.iter().any(|listener| !listener.ended.is_cancelled())
        });
        self.hand_out(chunk);
        if let Some(warning) = self.source.listing_warning() {
            self.warned.call_once(|| tracing::warn!(pipeline = &*self.pipeline.name, "{warning}"));
        }
        // A missing or closed directory may be a share that is not mounted yet.
        let has_only = |cause| {
            let mut causes = errors.iter().map(ErrorCause::of);
            self.source.is_service() && !errors.is_empty() && causes.all(|own| own == cause)
        };
        let is_missing = is_empty && has_only(ErrorCause::Gone);
        let has_listed_all_readable = has_only(ErrorCause::UnreadableSubfolder);
        let errors = Vec::from_iter(errors.iter().map(ToString::to_string));
        for listener in first {
            listener.send(Event::ListingEnded(extent, errors.clone()));
            if is_missing {
                listener.send(Event::SourceMissing);
            } else if has_listed_all_readable {
                listener.send(Event::ListedAllReadable);
            }
        }
        Listing { length: began.elapsed() - waited, has_failed: is_empty && !errors.is_empty() }
    }

    fn hand_out(&self, entries: Vec<Entry>) {
        let Pipeline { others, location, .. } = &*self.pipeline;
        let checked = entries.iter().try_for_each(|entry| others.check_entry(location, entry));
        for listener in self.listeners() {
            let own = entries.iter().filter(|entry| self.is_for(&listener, &entry.path));
            listener.send(match &checked {
                Ok(()) => Event::Listed(own.cloned().collect()),
                Err(error) => Event::Failed(error.clone()),
            });
        }
    }

    fn await_room(&self) -> Duration {
        let began = Instant::now();
        while self.listeners().iter().any(|lane| lane.is_overloaded.load(Ordering::Relaxed)) {
            thread::sleep(POLL_INTERVAL);
        }
        began.elapsed()
    }
}

impl Listener {
    pub fn new(lane: u16, events: Sender<Event>) -> Arc<Self> {
        let (hints, is_overloaded, ended) = Default::default();
        Arc::new(Self { lane, events, hints, is_overloaded, ended })
    }

    /// It blocks while the lane is behind.
    pub fn send(&self, event: Event) {
        // This fails only if the attempt has ended.
        let _ = self.events.blocking_send(event);
    }

    /// Says whether there was room.
    fn hint(&self, path: &Arc<str>) -> bool {
        let mut hints = self.hints.lock().expect("no holder panics");
        let has_room = hints.len() < MAX_HINTS;
        if has_room && hints.insert(path.clone()) && hints.len() == 1 {
            // A full channel already holds something that will wake its reader.
            let _ = self.events.try_send(Event::Hinted);
        }
        has_room
    }
}
