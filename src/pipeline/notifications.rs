//! `notifications`: takes S3's events from a queue to the lanes that own their objects.
//!
//! A queue gives a message to one receiver, and the object may belong to another instance or
//! pipeline, or to several. So each receiver writes the new paths to a topic that is named after the
//! queue, and deletes the message. Each also reads that whole topic, and keeps what is its own.
//!
//! The alternative is to release a message until the right instance gets it. That has no bound on
//! its delay, fills a redrive queue, cannot serve two owners, and never ends for a message that
//! nobody wants. The progress topic would not reach other pipelines, and every start reads it.
//!
//! A path is only a hint. The lane asks the bucket what is there, and listings find what is lost.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Pipeline;
use crate::kafka::{
    Cluster, Guarantee, Operation, Producer, Topic, TopicPurpose, TopicSpec, TopicTail,
};
use crate::monitor::{NotificationKind, PipelineMonitor};
use crate::progress::ProgressRecord;
use crate::source::bucket::notifications::{Notification, Queue, QueueAddress};
use crate::source::{Hint, Source, Watch};
use crate::tasks;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_PATHS_AT_ONCE: usize = 1000;
const MIN_RETRY_PAUSE: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(30);
/// The topic is read from this long before the watch began, since the hosts' clocks differ.
const REPLAY: Duration = Duration::from_secs(10);
/// While events arrive, a listing is followed by a pause of this many times its length.
const PAUSE_FACTOR: u32 = 150;
const MIN_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_secs(3600);

type OnHint = Box<dyn Fn(Hint) + Send + Sync>;

/// A pipeline's settings for notifications.
#[derive(Clone)]
pub struct Notifications {
    pub queue: QueueAddress,
    pub topic: Arc<str>,
    /// A `scan_interval` that is set explicitly also holds while events arrive.
    pub keeps_scan_interval: bool,
}

impl Notifications {
    pub fn default_topic(queue: &QueueAddress) -> Arc<str> {
        format!("tailsift.sqs.{}", queue.name()).into()
    }

    pub(super) fn wanted_topic<'a>(&'a self, pipeline: &'a Pipeline) -> TopicSpec<'a> {
        let data_topic = &pipeline.topics.data;
        TopicSpec { name: &self.topic, purpose: TopicPurpose::Hints, data_topic }
    }
}

/// Watches through the pipeline's queue if it has one, and otherwise as the source itself can.
pub fn watch(
    pipeline: &Arc<Pipeline>,
    source: &Arc<dyn Source>,
    monitor: &Arc<PipelineMonitor>,
    on_hint: OnHint,
) -> Option<Box<dyn Watch>> {
    let Some(settings) = pipeline.notifications.clone() else {
        return source.clone().watch(on_hint);
    };
    let relay = Arc::new(Relay {
        settings,
        pipeline: pipeline.clone(),
        source: source.clone(),
        monitor: monitor.clone(),
        on_hint,
        is_failing: AtomicBool::new(false),
    });
    let stop = CancellationToken::new();
    let watch = QueueWatch { relay: relay.clone(), _stop: stop.clone().drop_guard() };
    tasks::spawn(async move {
        stop.run_until_cancelled(relay.run()).await;
        relay.monitor.notifications_ended();
    });
    Some(Box::new(watch))
}

struct QueueWatch {
    relay: Arc<Relay>,
    _stop: DropGuard,
}

impl Watch for QueueWatch {
    fn renew(&mut self) {}

    fn is_reliable(&self) -> bool {
        !self.relay.is_failing.load(Ordering::Relaxed)
    }

    fn pause_after(&self, listing: Duration) -> Duration {
        match self.relay.settings.keeps_scan_interval {
            true => Duration::ZERO,
            false => (listing * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE),
        }
    }
}

struct Relay {
    settings: Notifications,
    pipeline: Arc<Pipeline>,
    source: Arc<dyn Source>,
    monitor: Arc<PipelineMonitor>,
    on_hint: OnHint,
    is_failing: AtomicBool,
}

impl Relay {
    async fn run(&self) {
        let mut pause = MIN_RETRY_PAUSE;
        loop {
            let Err(error) = self.attempt().await;
            self.monitor.notifications_failed(&format!("{error:#}"));
            let has_worked = !self.set_failing(true).await;
            pause = if has_worked { MIN_RETRY_PAUSE } else { MAX_RETRY_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    async fn attempt(&self) -> Result<Infallible> {
        let (Pipeline { kafka, location, .. }, since) =
            (&*self.pipeline, Timestamp::now() - REPLAY);
        let queue = tasks::blocking(|| Queue::new(&self.settings.queue, &location.store)).await?;
        queue.check_deletion().await?;
        let connect = || {
            let topic = self.find_topic()?;
            let tail = TopicTail::open(kafka, &topic.name, since)?;
            anyhow::Ok((Producer::connect(kafka, Guarantee::None, &[&topic], None)?, tail, topic))
        };
        let (producer, tail, topic) = tasks::blocking(connect).await?;
        tokio::select! {
            failure = self.forward(&queue, producer, &topic) => failure,
            failure = self.follow(tail) => failure,
        }
    }

    fn find_topic(&self) -> Result<Topic> {
        let (kafka, wanted) = (&self.pipeline.kafka, self.settings.wanted_topic(&self.pipeline));
        let cluster = Cluster::connect(kafka)?;
        let topic =
            if kafka.create_topics { cluster.get_or_create(wanted) } else { cluster.get(wanted) }?;
        cluster.check_acl(Operation::Write(wanted.name))?;
        Ok(topic)
    }

    /// From the queue to the topic. After a crash between the two steps, the paths are repeated.
    async fn forward(
        &self,
        queue: &Queue,
        mut producer: Producer,
        topic: &Topic,
    ) -> Result<Infallible> {
        // The first answer shows that the queue works, and so it is not waited for.
        let mut messages = queue.receive(Duration::ZERO).await?;
        loop {
            let paths = messages.iter().flat_map(|message| self.paths_in(&message.body));
            let records = Vec::from_iter(paths.map(|key| (0, ProgressRecord { key, value: None })));
            if !records.is_empty() {
                tasks::blocking(|| producer.commit(topic, records)).await?;
            }
            if !messages.is_empty() {
                queue.delete(&messages).await?;
            }
            self.monitor.notifications_work();
            self.set_failing(false).await;
            messages = queue.receive(Queue::MAX_WAIT).await?;
        }
    }

    fn paths_in(&self, message: &str) -> Vec<String> {
        let (kind, paths) = match Notification::parse(message) {
            Notification::Created(paths) => (NotificationKind::Created, paths),
            Notification::Other => (NotificationKind::Other, Vec::new()),
            Notification::Unknown => (NotificationKind::Unknown, Vec::new()),
        };
        self.monitor.notified(kind);
        paths
    }

    /// From the topic to the lanes.
    async fn follow(&self, tail: TopicTail) -> Result<Infallible> {
        loop {
            let keys = tail.take_keys(MAX_PATHS_AT_ONCE)?;
            if keys.is_empty() {
                sleep(POLL_INTERVAL).await;
                continue;
            }
            let hint = |key: &Vec<u8>| self.hint(&String::from_utf8_lossy(key));
            tasks::blocking(|| keys.iter().for_each(hint)).await;
            // A backlog must not keep the queue from its turn.
            tokio::task::yield_now().await;
        }
    }

    fn hint(&self, path: &str) {
        // Events come in any order, and only a listing shows the files that must be sent first.
        let needs_listing = self.pipeline.is_strict_order();
        for hint in self.source.hints_for(path) {
            (self.on_hint)(if needs_listing { Hint::Everything } else { hint });
        }
    }

    /// Returns the earlier state. A change needs a listing, since others have taken events.
    async fn set_failing(&self, is_failing: bool) -> bool {
        let was_failing = self.is_failing.swap(is_failing, Ordering::Relaxed);
        if was_failing != is_failing {
            tasks::blocking(|| (self.on_hint)(Hint::Everything)).await;
        }
        was_failing
    }
}
