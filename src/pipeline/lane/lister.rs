//! Finds a pipeline's files: by listing the source now and then, and by watching it in between.
//!
//! One listing serves all the lanes that run here. A lane that starts during a listing hears the
//! rest of it, and another follows at once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once};
use std::thread;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::events::{Event, Sender};
use crate::pipeline::Pipeline;
use crate::pipeline::error::contain;
use crate::record::FileId;
use crate::source::{Entry, Hint, ListingExtent, Source};

const CHUNK_ENTRIES: usize = 256;
/// Beyond this, a listing is cheaper than remembering which paths changed.
const MAX_HINTS: usize = 200_000;
/// A full listing is followed by a pause of this many times its length.
const MIN_REST: u32 = 9;
/// While file events arrive, a listing is only a safeguard.
const REST_WHILE_WATCHING: u32 = 150;
const LONGEST_REST_WHILE_WATCHING: Duration = Duration::from_secs(300);
/// How soon it is noticed that a lane has ended, or has room again.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// One attempt of a lane.
pub struct Listener {
    pub lane: u16,
    pub events: Sender,
    /// Paths that may have changed. Each is there once, however often its file is written.
    pub hints: Mutex<BTreeSet<Arc<str>>>,
    /// So many files are queued that the listing should wait.
    pub is_swamped: AtomicBool,
    pub ended: CancellationToken,
}

pub struct Lister {
    pipeline: Arc<Pipeline>,
    source: Arc<dyn Source>,
    /// Each listener gets one full listing each time that it joins.
    once: bool,
    audience: Mutex<Audience>,
    stirred: Condvar,
    warned: Once,
}

#[derive(Default)]
struct Audience {
    listeners: Vec<Arc<Listener>>,
    /// Someone has joined since the last full listing began.
    has_newcomer: bool,
    /// The watch has lost track.
    wants_listing: bool,
    has_thread: bool,
}

impl Lister {
    pub fn new(pipeline: Arc<Pipeline>, source: Arc<dyn Source>, once: bool) -> Arc<Self> {
        Arc::new(Self {
            pipeline,
            source,
            once,
            audience: Mutex::default(),
            stirred: Condvar::new(),
            warned: Once::new(),
        })
    }

    pub fn join(self: &Arc<Self>, listener: Arc<Listener>) {
        let mut audience = self.audience();
        audience.listeners.push(listener);
        audience.has_newcomer = true;
        self.stirred.notify_all();
        if !std::mem::replace(&mut audience.has_thread, true) {
            let lister = self.clone();
            let thread = thread::Builder::new().name("list".into());
            thread.spawn(move || lister.serve()).expect("the system has room for a thread");
        }
    }

    fn audience(&self) -> MutexGuard<'_, Audience> {
        let mut audience = self.audience.lock().expect("no holder panics");
        audience.listeners.retain(|listener| !listener.ended.is_cancelled());
        audience
    }

    fn listeners(&self) -> Vec<Arc<Listener>> {
        self.audience().listeners.clone()
    }

    fn serve(self: Arc<Self>) {
        let served = contain(|| {
            self.run();
            Ok(())
        });
        if let Err(failure) = served {
            let listeners = std::mem::take(&mut *self.audience()).listeners;
            listeners
                .iter()
                .for_each(|listener| drop(listener.events.send(Event::Failed(failure.clone()))));
        }
    }

    /// Ends when nobody listens.
    fn run(self: &Arc<Self>) {
        let lister = self.clone();
        let hint_taker = Box::new(move |hint| lister.take_hint(hint));
        let mut watch = if self.once { None } else { self.source.clone().watch(hint_taker) };
        while let Some(listeners) = self.begin_listing() {
            // The watch comes first, so that no change falls between the two.
            watch.iter_mut().for_each(|watch| watch.renew());
            let length = self.list(ListingExtent::Everything, &listeners);
            if self.once {
                // One that has joined again meanwhile is there twice.
                let waiting = &mut self.audience().listeners;
                for served in &listeners {
                    let index = waiting.iter().position(|listener| Arc::ptr_eq(served, listener));
                    index.into_iter().for_each(|index| drop(waiting.remove(index)));
                }
            } else {
                self.rest(length, watch.as_ref().is_some_and(|watch| watch.is_reliable()));
            }
        }
    }

    /// Those who will hear all of the next listing.
    fn begin_listing(&self) -> Option<Vec<Arc<Listener>>> {
        let mut audience = self.audience();
        (audience.has_newcomer, audience.wants_listing) = (false, false);
        audience.has_thread = !audience.listeners.is_empty();
        audience.has_thread.then(|| audience.listeners.clone())
    }

    /// Between two full listings, of which the last had this length.
    fn rest(&self, length: Duration, is_watched: bool) {
        let (ended, interval) = (Instant::now(), self.pipeline.scan_interval);
        let earliest = ended + length * MIN_REST;
        while self.source.is_service()
            && Instant::now() + interval < earliest
            && self.pause(Instant::now() + interval, |_| false)
        {
            self.list(ListingExtent::Recent, &self.listeners());
        }
        self.pause(earliest, |_| false);
        let rest = if is_watched {
            (length * REST_WHILE_WATCHING).min(LONGEST_REST_WHILE_WATCHING)
        } else {
            Duration::ZERO
        };
        self.pause(ended + rest.max(interval), |audience| audience.wants_listing);
    }

    /// Says whether it lasted to its end. A newcomer cuts it short, as does an empty audience.
    fn pause(&self, end: Instant, is_over: impl Fn(&Audience) -> bool) -> bool {
        loop {
            let audience = self.audience();
            if audience.has_newcomer || audience.listeners.is_empty() || is_over(&audience) {
                return false;
            }
            let Some(left) = end.checked_duration_since(Instant::now()) else { return true };
            drop(self.stirred.wait_timeout(audience, left.min(POLL_INTERVAL)));
        }
    }

    fn take_hint(&self, hint: Hint) {
        let hint = match hint {
            // Only a listing tells whether it is a file, and then stops the lanes.
            Hint::Path(path) if self.pipeline.check_file_is_ours(&path).is_err() => {
                Hint::Everything
            }
            other => other,
        };
        let mut audience = self.audience();
        let is_taken = |path: &Arc<str>| {
            audience
                .listeners
                .iter()
                .filter(|listener| self.is_for(listener, path))
                .all(|listener| listener.hint(path))
        };
        if !matches!(&hint, Hint::Path(path) if is_taken(path)) {
            audience.wants_listing = true;
            self.stirred.notify_all();
        }
    }

    fn is_for(&self, listener: &Listener, path: &str) -> bool {
        self.pipeline.lanes == 1 || FileId::new(0, path).lane(self.pipeline.lanes) == listener.lane
    }

    /// Lists for as long as one of `first` listens. Gives the time that was spent on the source.
    fn list(&self, extent: ListingExtent, first: &[Arc<Listener>]) -> Duration {
        let (began, mut waited, mut chunk) = (Instant::now(), Duration::ZERO, Vec::new());
        let errors = self.source.list(extent, &mut |entry| {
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
        let errors = Vec::from_iter(errors.iter().map(ToString::to_string));
        for listener in first {
            // It fails only if the lane has ended.
            let _ = listener.events.send(Event::ListingEnded(extent, errors.clone()));
        }
        began.elapsed() - waited
    }

    fn hand_out(&self, entries: Vec<Entry>) {
        let checked = entries.iter().try_for_each(|entry| self.pipeline.check_entry_is_ours(entry));
        for listener in self.listeners() {
            if let Err(failure) = &checked {
                let _ = listener.events.send(Event::Failed(failure.clone()));
                continue;
            }
            let own = entries.iter().filter(|entry| self.is_for(&listener, &entry.path));
            // It fails only if the lane has ended.
            let _ = listener.events.send(Event::Listed(own.cloned().collect()));
        }
    }

    fn await_room(&self) -> Duration {
        let began = Instant::now();
        while self.listeners().iter().any(|listener| listener.is_swamped.load(Ordering::Relaxed)) {
            thread::sleep(POLL_INTERVAL);
        }
        began.elapsed()
    }
}

impl Listener {
    pub fn new(lane: u16, events: Sender) -> Arc<Self> {
        Arc::new(Self {
            lane,
            events,
            hints: Mutex::default(),
            is_swamped: AtomicBool::new(false),
            ended: CancellationToken::new(),
        })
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
