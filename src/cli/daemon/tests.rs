//! Faults that cannot be caused from outside the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::config::{Config, ConfigSource, Override, RequiredSettings};
use crate::kafka::EmbeddedBroker;
use crate::monitor::{Monitor, PipelinePhase, Status};
use crate::pipeline::{ProcessContext, RunMode, supervise};
use crate::reader::ThreadPool;
use crate::tasks;

#[test]
fn a_panic_costs_one_attempt_of_one_pipeline() {
    let inbox = tempfile::tempdir().unwrap();
    let source = Override::literal("source", inbox.path().to_str().unwrap());
    let request = ConfigSource { overrides: vec![source], ..ConfigSource::default() };
    let mut pipeline =
        Config::load(&request, RequiredSettings::Nothing).unwrap().pipelines.remove(0);
    let broker =
        EmbeddedBroker::start(pipeline.wanted_topics().iter().map(|topic| topic.name)).unwrap();
    pipeline.kafka = Arc::new(broker.settings());

    let is_broken = Arc::new(AtomicBool::new(true));
    let pace = {
        let is_broken = is_broken.clone();
        move || assert!(!is_broken.load(Ordering::Relaxed), "on purpose")
    };
    let host = ProcessContext {
        instance: 1,
        parsers: Arc::new(ThreadPool::new("parse", 1)),
        mode: RunMode::new(false),
        pace: Some(Box::new(pace)),
        configured_lanes: 1.into(),
    };
    let (monitor, stop) =
        (Monitor::default().add(pipeline.description()), CancellationToken::new());
    let supervisor = {
        let (monitor, stop) = (monitor.clone(), stop.clone());
        tasks::spawn(supervise(Arc::new(pipeline), Arc::new(host), monitor, stop))
    };
    let eventually = |is_reached: fn(&Status) -> bool| {
        let mut statuses = (0..6000)
            .map(|_| monitor.status())
            .inspect(|_| thread::sleep(Duration::from_millis(10)));
        assert!(statuses.any(|status| is_reached(&status)), "{:?}", monitor.status().phase);
    };

    eventually(
        |status| matches!(&status.phase, PipelinePhase::Stopped(reason) if reason.contains("on purpose")),
    );
    is_broken.store(false, Ordering::Relaxed);
    std::fs::write(inbox.path().join("a.log"), "one\ntwo\n").unwrap();
    eventually(|status| status.totals.counts.published == 2 && status.phase.is_up());
    stop.cancel();
    assert!(tasks::block_on(supervisor).unwrap().is_ok());
}
