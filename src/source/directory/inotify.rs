//! The one inotify instance of the process. Linux allows a user only 128 of them by default.
//!
//! Its thread never touches a file system, and a subscriber adds its watches on its own thread. So
//! a mount that hangs holds up only the sources that are on it.

use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use foldhash::HashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Opens are left out, since our own would come back as events.
const CHANGES: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::ONLYDIR);
const BUFFER_BYTES: usize = 64 << 10;

/// The kernel's number for a watched folder. All who watch one folder get the same.
pub type WatchId = i32;

/// A change in a watched folder, or to the folder itself if it has no name.
#[derive(Clone, PartialEq)]
pub struct Event {
    pub watch: WatchId,
    pub flags: ReadFlags,
    pub name: Option<OsString>,
}

/// It is called on the shared thread, and must not block.
type Receiver = Arc<dyn Fn(Event) + Send + Sync>;

/// One source's share of the instance. Dropping it removes its watches.
pub struct Subscription {
    instance: &'static Instance,
    receiver: Receiver,
}

struct Instance {
    descriptor: OwnedFd,
    watches: Mutex<Watches>,
}

#[derive(Default)]
struct Watches {
    receivers: HashMap<WatchId, Vec<Receiver>>,
    /// How many watches have been removed from the kernel.
    removals: u64,
}

impl Subscription {
    pub fn new(receiver: impl Fn(Event) + Send + Sync + 'static) -> io::Result<Self> {
        Ok(Self { instance: Instance::shared()?, receiver: Arc::new(receiver) })
    }

    pub fn add(&self, folder: &Path) -> io::Result<WatchId> {
        loop {
            let removals = self.instance.watches().removals;
            // This call can hang, so it is made without the lock.
            let id = inotify::add_watch(&self.instance.descriptor, folder, CHANGES)?;
            let mut watches = self.instance.watches();
            // Another subscriber may have had the same watch, and have just removed it.
            if watches.removals == removals || watches.receivers.contains_key(&id) {
                let receivers = watches.receivers.entry(id).or_default();
                receivers.retain(|receiver| !Arc::ptr_eq(receiver, &self.receiver));
                receivers.push(self.receiver.clone());
                return Ok(id);
            }
        }
    }

    pub fn remove(&self, id: WatchId) {
        let mut watches = self.instance.watches();
        let Some(receivers) = watches.receivers.get_mut(&id) else { return };
        receivers.retain(|receiver| !Arc::ptr_eq(receiver, &self.receiver));
        if receivers.is_empty() {
            watches.receivers.remove(&id);
            watches.removals += 1;
            // The kernel has removed the watch of a deleted folder by itself.
            let _ = inotify::remove_watch(&self.instance.descriptor, id);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let ids = Vec::from_iter(self.instance.watches().receivers.keys().copied());
        ids.into_iter().for_each(|id| self.remove(id));
    }
}

impl Instance {
    fn shared() -> io::Result<&'static Self> {
        static SHARED: Mutex<Option<&'static Instance>> = Mutex::new(None);
        let mut shared = SHARED.lock().expect("no holder panics");
        if let Some(instance) = *shared {
            return Ok(instance);
        }
        let descriptor = inotify::init(CreateFlags::CLOEXEC)?;
        let instance = &*Box::leak(Box::new(Self { descriptor, watches: Mutex::default() }));
        thread::Builder::new().name("watch".into()).spawn(|| instance.run())?;
        Ok(*shared.insert(instance))
    }

    fn watches(&self) -> MutexGuard<'_, Watches> {
        self.watches.lock().expect("no holder panics")
    }

    fn run(&self) {
        let mut buffer = vec![MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) => self.hand_out(&Event {
                    watch: event.wd(),
                    flags: event.events(),
                    name: event.file_name().map(|name| OsString::from_vec(name.to_bytes().into())),
                }),
                Err(Errno::INTR) => {}
                Err(error) => return tracing::warn!("file events have stopped: {error}"),
            }
        }
    }

    fn hand_out(&self, event: &Event) {
        let receivers = &self.watches().receivers;
        let send = |receiver: &Receiver| receiver(event.clone());
        if event.flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            receivers.values().flatten().for_each(send);
        } else {
            receivers.get(&event.watch).into_iter().flatten().for_each(send);
        }
    }
}
