//! Finds a lane's files: by listing the source now and then, and by watching it in between.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::events::{Event, Sender};
use super::supervisor::{Lane, pause};
use crate::record::FileId;
use crate::source::{Extent, Hint};

const CHUNK_ENTRIES: usize = 256;
/// Beyond this, a listing is cheaper than remembering which paths changed.
const MOST_HINTS: usize = 200_000;
/// A full listing is followed by a pause of this many times its length.
const LEAST_REST: u32 = 9;
/// While file events arrive, a listing is only a safeguard.
const REST_WHILE_WATCHING: u32 = 150;
const LONGEST_REST_WHILE_WATCHING: Duration = Duration::from_secs(300);

/// Paths that may have changed. Each is there once, however often its file is written.
pub type Hints = Arc<Mutex<BTreeSet<Arc<str>>>>;

pub struct Lister {
    pub lane: Arc<Lane>,
    pub hints: Hints,
    pub events: Sender,
    pub stop: CancellationToken,
}

impl Lister {
    pub fn run(self) {
        let Lane { source, pipeline, host, .. } = &*self.lane;
        if host.once {
            return self.list(Extent::Everything);
        }
        let (request, requests) = sync_channel(1);
        let mut watch = source.clone().watch(Box::new(self.hint_taker(request.clone())));
        while !self.stop.is_cancelled() {
            // The watch comes first, so that no change falls between the two.
            let is_watched = watch.as_mut().is_some_and(|watch| watch.renew());
            let began = Instant::now();
            self.list(Extent::Everything);
            let (ended, length) = (Instant::now(), began.elapsed());
            let earliest = ended + length * LEAST_REST;
            while source.is_immutable()
                && Instant::now() + pipeline.scan_interval < earliest
                && pause(&self.stop, pipeline.scan_interval)
            {
                self.list(Extent::Recent);
            }
            pause(&self.stop, earliest.saturating_duration_since(Instant::now()));
            let rest = if is_watched {
                (length * REST_WHILE_WATCHING).min(LONGEST_REST_WHILE_WATCHING)
            } else {
                Duration::ZERO
            };
            self.await_request(&requests, ended + rest.max(pipeline.scan_interval));
        }
    }

    fn await_request(&self, requests: &Receiver<()>, deadline: Instant) {
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && !self.stop.is_cancelled()
            && requests.recv_timeout(left.min(Duration::from_secs(1))).is_err()
        {}
    }

    fn hint_taker(&self, request_listing: SyncSender<()>) -> impl Fn(Hint) + use<> {
        let (hints, events) = (self.hints.clone(), self.events.clone());
        // A full channel already holds something that will wake its reader.
        move |hint| {
            let mut hints = hints.lock().expect("no holder panics");
            match hint {
                Hint::Path(path) if hints.len() < MOST_HINTS => {
                    if hints.insert(path) && hints.len() == 1 {
                        let _ = events.try_send(Event::Hinted);
                    }
                }
                _ => drop(request_listing.try_send(())),
            }
        }
    }

    fn list(&self, extent: Extent) {
        let Lane { source, pipeline, number, .. } = &*self.lane;
        let mut chunk = Vec::new();
        let errors = source.list(extent, &mut |entry| {
            if FileId::new(0, &entry.path).lane(pipeline.lanes) == *number {
                chunk.push(entry);
            }
            let is_heard = chunk.len() < CHUNK_ENTRIES
                || self.events.send(Event::Listed(std::mem::take(&mut chunk))).is_ok();
            is_heard && !self.stop.is_cancelled()
        });
        let _ = self.events.send(Event::Listed(chunk));
        if extent == Extent::Everything && !self.stop.is_cancelled() {
            let _ = self.events.send(Event::ListingEnded(errors));
        }
    }
}
