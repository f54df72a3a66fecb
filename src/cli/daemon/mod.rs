//! The process around the pipelines: the HTTP listener, reloading and stopping.

mod once;
mod reload;
pub mod signals;
mod systemd;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use self::once::Summary;
use self::reload::{Event, Load, Reloader};
use self::signals::{Request, Signals};
use self::systemd::Manager;
use crate::cli::terminal::PROGRESS;
use crate::cli::{Exit, Outcome};
use crate::config::Config;
use crate::monitor::{self, Monitor};
use crate::pipeline::{LaneError, OtherPipelines, Pipeline, ProcessContext, RunResult, supervise};
use crate::reader::ThreadPool;

const USUAL_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9780));
/// What is not committed by then is read again at the next start.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
const DAEMON_TURN: Duration = Duration::from_millis(200);
const SHORT_TURN: Duration = Duration::from_millis(10);

pub struct Service {
    pub monitor: Arc<Monitor>,
    host: Arc<ProcessContext>,
    signals: Signals,
    /// By name. A removed pipeline stays until its thread has ended.
    workers: BTreeMap<Arc<str>, Worker>,
}

/// A pipeline's thread.
struct Worker {
    identity: u64,
    rivals: OtherPipelines,
    stop: CancellationToken,
    thread: JoinHandle<RunResult>,
}

impl Service {
    pub fn new(
        config: &Config,
        once: bool,
        pace: Option<Box<dyn Fn() + Send + Sync>>,
    ) -> anyhow::Result<Self> {
        let descriptors = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });
        let host = ProcessContext {
            instance: fastrand::u64(..),
            parsers: Arc::new(ThreadPool::giving_way("parse", config.threads)),
            once,
            pace,
        };
        Ok(Self {
            monitor: Arc::default(),
            host: Arc::new(host),
            signals: Signals::catch()?,
            workers: BTreeMap::new(),
        })
    }

    /// With `any_port`, another port stands in for the usual one if that is taken.
    pub fn listen(self, config: &Config, any_port: bool) -> anyhow::Result<Self> {
        let Some(address) = config.listen.or((!self.host.once).then_some(USUAL_ADDRESS)) else {
            return Ok(self);
        };
        let spare = (any_port && config.listen.is_none()).then(|| SocketAddr::new(address.ip(), 0));
        let candidates: Vec<_> = [address].into_iter().chain(spare).collect();
        let listener = TcpListener::bind(&candidates[..])
            .with_context(|| format!("cannot listen on {address}; choose another http.listen"))?;
        let page_node =
            config.status_page.unwrap_or(address.ip().is_loopback()).then(|| config.node.clone());
        match (listener.local_addr()?, &page_node) {
            (address, Some(_)) => info!("the status page is at http://{address}/"),
            (address, None) => info!("metrics are at http://{address}/metrics"),
        }
        // With no pipeline to ask, /readyz would succeed until the first one has started.
        for pipeline in &config.pipelines {
            self.monitor.add(pipeline.description());
        }
        monitor::serve(listener, self.monitor.clone(), page_node)?;
        Ok(self)
    }

    /// Runs until a signal stops it, or another daemon has taken over all its pipelines.
    pub fn run(mut self, config: Config, load: Load) -> Outcome {
        let mut reloader = Reloader::new(load);
        let mut manager = Manager::new();
        let fixed = (config.threads, config.listen, config.status_page);
        let mut taken_over = 0;
        self.apply(config.pipelines);
        manager.ready();
        loop {
            manager.report(&self.monitor, self.monitor.find_stuck());
            match self.signals.wait(DAEMON_TURN) {
                Some(Request::Stop) => break,
                Some(Request::Reload) => {
                    manager.reloading();
                    reloader.start();
                }
                None => {
                    let is_taken_over =
                        |ending: &&RunResult| matches!(ending, Err(LaneError::TakenOver));
                    taken_over += self.collect().iter().filter(is_taken_over).count();
                }
            }
            if let Some(event) = reloader.poll() {
                match event {
                    Event::Loaded(Ok(config)) => {
                        if (config.threads, config.listen, config.status_page) != fixed {
                            warn!("changes to threads and [http] take effect at the next start");
                        }
                        self.apply(config.pipelines);
                        taken_over = 0;
                        info!("reloaded the configuration");
                    }
                    Event::Loaded(Err(reason)) => error!("the old configuration stays: {reason}"),
                    Event::Slow => warn!(
                        "the configuration is still loading, and the old one stays until then; \
                         check whether a source or a file that it names is on a mount that hangs"
                    ),
                }
                manager.ready();
            }
            if taken_over > 0 && self.workers.is_empty() {
                break;
            }
        }
        manager.stopping();
        self.stop();
        Ok(Exit::Done)
    }

    pub fn run_once(mut self, config: Config) -> anyhow::Result<Summary> {
        let (began, mut endings) = (Instant::now(), Vec::new());
        self.apply(config.pipelines);
        once::start_progress();
        while !self.workers.is_empty() && self.signals.wait(SHORT_TURN) != Some(Request::Stop) {
            endings.extend(self.collect());
            self.monitor.find_stuck();
            if !PROGRESS.is_hidden() {
                once::show_progress(&self.monitor.statuses());
            }
        }
        PROGRESS.finish_and_clear();
        self.stop();
        Ok(Summary::new(&self.monitor.statuses(), &endings, began.elapsed()))
    }

    /// Leaves alone what runs with the same settings, and starts, restarts or stops the rest.
    fn apply(&mut self, pipelines: Vec<Pipeline>) {
        for name in self.monitor.statuses().into_iter().map(|status| status.description.name) {
            if !pipelines.iter().any(|pipeline| pipeline.name == name) {
                self.workers.get(&name).inspect(|worker| worker.stop.cancel());
                self.monitor.remove(&name);
            }
        }
        for pipeline in pipelines {
            let (name, identity) = (pipeline.name.clone(), pipeline.identity);
            let rivals = pipeline.rivals.clone();
            let is_current = |worker: &Worker| {
                worker.identity == identity
                    && worker.rivals.are_all_among(&rivals)
                    && !worker.stop.is_cancelled()
                    && !worker.thread.is_finished()
            };
            if self.workers.get(&name).is_some_and(is_current) {
                continue;
            }
            let predecessor = self.workers.remove(&name).inspect(|worker| worker.stop.cancel());
            let (host, monitor, stop) = (
                self.host.clone(),
                self.monitor.add(pipeline.description()),
                CancellationToken::new(),
            );
            let own_stop = stop.clone();
            let thread = thread::spawn(move || {
                // Two at once would fence each other.
                predecessor.into_iter().for_each(|worker| drop(worker.thread.join()));
                supervise(Arc::new(pipeline), host, monitor, own_stop)
            });
            self.workers.insert(name, Worker { identity, rivals, stop, thread });
        }
    }

    /// The endings of the pipelines that have ended since the last call.
    fn collect(&mut self) -> Vec<RunResult> {
        let ended = self.workers.extract_if(.., |_, worker| worker.thread.is_finished());
        ended
            .map(|(_, worker)| worker.thread.join().expect("a supervisor contains its panics"))
            .collect()
    }

    fn stop(&mut self) {
        self.workers.values().for_each(|worker| worker.stop.cancel());
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !self.workers.is_empty() && Instant::now() < deadline {
            self.signals.wait(SHORT_TURN);
            self.collect();
        }
    }
}
