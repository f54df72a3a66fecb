//! The process around the pipelines: the HTTP listener, reloading and stopping.

mod config_watch;
mod once;
mod reload;
pub mod signals;
mod systemd;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use self::once::RunSummary;
use self::reload::ReloadEvent;
pub use self::reload::Reloader;
use self::signals::{SignalRequest, Signals};
use self::systemd::Systemd;
use crate::catalog::FileSearch;
use crate::cli::terminal::PROGRESS;
use crate::cli::{CommandResult, Exit};
use crate::config::{Config, InputFiles};
use crate::dlq::{LetterWatcher, Watched};
use crate::monitor::{self, CommandOptions, Monitor};
use crate::pipeline::{
    LaneError, OtherPipelines, Pipeline, ProcessContext, RunMode, RunResult, supervise,
};
use crate::reader::ThreadPool;
use crate::tasks;

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9780));
/// What is not committed by then is read again at the next start.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SHORT_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The running process: its pipelines, their monitor and its signals.
pub struct Daemon {
    monitor: Arc<Monitor>,
    search: Arc<FileSearch>,
    process: Arc<ProcessContext>,
    signals: Signals,
    /// Nothing without a listener to show its counts, and under `--once`.
    letters: Option<LetterWatcher>,
    /// By name. A removed pipeline stays until its task has ended.
    pipelines: BTreeMap<Arc<str>, PipelineTask>,
}

/// A pipeline's task.
struct PipelineTask {
    identity: u64,
    others: OtherPipelines,
    watched: Watched,
    stop: CancellationToken,
    task: JoinHandle<RunResult>,
}

impl Daemon {
    pub fn new(
        config: &Config,
        once: bool,
        pace: Option<Box<dyn Fn() + Send + Sync>>,
    ) -> anyhow::Result<Self> {
        let descriptors = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });
        let process = ProcessContext {
            instance: fastrand::u64(..),
            parsers: Arc::new(ThreadPool::new("parse", config.threads)),
            mode: RunMode::new(once),
            pace,
            configured_lanes: 0.into(),
        };
        let (process, signals) = (Arc::new(process), Signals::catch()?);
        Ok(Self {
            monitor: Arc::default(),
            search: Arc::default(),
            process,
            signals,
            letters: None,
            pipelines: BTreeMap::new(),
        })
    }

    /// With `any_port`, another port stands in for the usual one if that is taken.
    pub fn listen(
        mut self,
        config: &Config,
        options: CommandOptions,
        any_port: bool,
    ) -> anyhow::Result<Self> {
        let Some(address) =
            config.listen.or((!self.process.mode.stops_when_idle).then_some(DEFAULT_ADDRESS))
        else {
            return Ok(self);
        };
        let spare = (any_port && config.listen.is_none()).then(|| SocketAddr::new(address.ip(), 0));
        let candidates: Vec<_> = [address].into_iter().chain(spare).collect();
        let listener = TcpListener::bind(&candidates[..]).with_context(|| {
            format!("cannot listen on {address}; set http.listen to another address")
        })?;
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
        let search = self.search.clone();
        let find = move |name: &str, text: &str| search.find(name, text);
        monitor::serve(listener, self.monitor.clone(), page_node, options, Arc::new(find))?;
        self.letters = (!self.process.mode.stops_when_idle).then(LetterWatcher::start);
        Ok(self)
    }

    /// `json` is the form of the summary that `--once` prints.
    pub fn run(self, config: Config, reloader: Reloader, json: bool) -> CommandResult {
        if self.process.mode.stops_when_idle {
            self.run_once(config).report(json)
        } else {
            self.serve(config, reloader)
        }
    }

    /// Runs until a signal stops it, or another daemon has taken over all its pipelines.
    fn serve(mut self, config: Config, mut reloader: Reloader) -> CommandResult {
        let mut systemd = Systemd::new();
        let fixed = |config: &Config| {
            (config.threads, config.watches_files, config.listen, config.status_page)
        };
        let at_start = fixed(&config);
        let mut taken_over = 0;
        self.apply(config.pipelines);
        systemd.ready();
        loop {
            systemd.report(&self.monitor, self.monitor.find_stuck());
            match self.signals.wait(POLL_INTERVAL) {
                Some(SignalRequest::Stop) => break,
                Some(SignalRequest::Reload) => {
                    systemd.reloading();
                    reloader.start(InputFiles::default());
                }
                None => {
                    let is_taken_over =
                        |result: &&RunResult| matches!(result, Err(LaneError::TakenOver));
                    taken_over += self.collect().iter().filter(is_taken_over).count();
                }
            }
            if let Some(files) = reloader.changed_files() {
                info!("a file of the configuration has changed");
                systemd.reloading();
                reloader.start(files);
            }
            if let Some(event) = reloader.poll() {
                match event {
                    ReloadEvent::Loaded(Ok(config)) => {
                        if fixed(&config) != at_start {
                            warn!("changes to threads, watch_config and [http] need a restart");
                        }
                        self.apply(config.pipelines);
                        taken_over = 0;
                        self.monitor.reloaded();
                    }
                    ReloadEvent::Loaded(Err(reason)) => self.monitor.reload_refused(&reason.0),
                    ReloadEvent::Slow => warn!(
                        "the configuration is still loading, and the old one stays until then; \
                         check whether a source or a file that it names is on a mount that hangs"
                    ),
                }
                systemd.ready();
            }
            if taken_over > 0 && self.pipelines.is_empty() {
                break;
            }
        }
        systemd.stopping();
        self.stop();
        Ok(Exit::Done)
    }

    fn run_once(mut self, config: Config) -> RunSummary {
        let (began, mut results) = (Instant::now(), Vec::new());
        self.apply(config.pipelines);
        once::start_progress();
        while !self.pipelines.is_empty()
            && self.signals.wait(SHORT_POLL_INTERVAL) != Some(SignalRequest::Stop)
        {
            results.extend(self.collect());
            self.monitor.find_stuck();
            if !PROGRESS.is_hidden() {
                once::show_progress(&self.monitor.statuses());
            }
        }
        PROGRESS.finish_and_clear();
        self.stop();
        RunSummary::new(&self.monitor.statuses(), &results, began.elapsed())
    }

    /// Leaves alone what runs with the same settings, and starts, restarts or stops the rest.
    fn apply(&mut self, pipelines: Vec<Pipeline>) {
        let lanes = pipelines.iter().map(|pipeline| u64::from(pipeline.lanes)).sum();
        self.process.configured_lanes.store(lanes, Ordering::Relaxed);
        for name in self.monitor.statuses().into_iter().map(|status| status.description.name) {
            if !pipelines.iter().any(|pipeline| pipeline.name == name) {
                self.pipelines.get(&name).inspect(|running| running.stop.cancel());
                self.monitor.remove(&name);
                self.search.remove(&name);
            }
        }
        let mut watched = Vec::new();
        for pipeline in pipelines.into_iter().map(Arc::new) {
            let (name, identity) = (pipeline.name.clone(), pipeline.identity);
            let others = pipeline.others.clone();
            let is_current = |running: &PipelineTask| {
                running.identity == identity
                    && running.others.are_all_among(&others)
                    && !running.stop.is_cancelled()
                    && !running.task.is_finished()
            };
            if let Some(running) = self.pipelines.get(&name).filter(|running| is_current(running)) {
                watched.push(running.watched.clone());
                continue;
            }
            let predecessor = self.pipelines.remove(&name).inspect(|running| running.stop.cancel());
            let (process, stop) = (self.process.clone(), CancellationToken::new());
            let monitor = self.monitor.add(pipeline.description());
            self.search.add(pipeline.clone());
            let own = watched.push_mut((pipeline.clone(), monitor.clone())).clone();
            let own_stop = stop.clone();
            let task = tasks::spawn(async move {
                // Two at once would fence each other.
                if let Some(running) = predecessor {
                    drop(running.task.await);
                }
                supervise(pipeline, process, monitor, own_stop).await
            });
            self.pipelines
                .insert(name, PipelineTask { identity, others, watched: own, stop, task });
        }
        if let Some(letters) = &self.letters {
            letters.watch(watched);
        }
    }

    /// The results of the pipelines that have ended since the last call.
    fn collect(&mut self) -> Vec<RunResult> {
        let ended = self.pipelines.extract_if(.., |_, running| running.task.is_finished());
        ended
            .map(|(_, running)| {
                tasks::block_on(running.task).expect("a supervisor contains its panics")
            })
            .collect()
    }

    fn stop(&mut self) {
        self.pipelines.values().for_each(|running| running.stop.cancel());
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !self.pipelines.is_empty() && Instant::now() < deadline {
            self.signals.wait(SHORT_POLL_INTERVAL);
            self.collect();
        }
    }
}
