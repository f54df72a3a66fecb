//! One pipeline's settings, and the names that follow from them.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::{Notifications, OtherPipelines};
use crate::deadlines::Expectation;
use crate::kafka::{
    self, Cluster, LogItem, ProgressLog, ReadUntil, Topic, TopicPurpose, TopicSpec,
    USUAL_TOPIC_BYTES, in_parallel, room_within,
};
use crate::monitor::PipelineDescription;
use crate::output::{RegistryError, TimeUnits};
use crate::progress::{Owner, ProgressState, Scope};
use crate::reader::{ConversionSettings, TimeLimits};
use crate::source::SourceSettings;
use crate::tracker::{Acceptance, AgeLimit, FileOrder};

/// The settings of one pipeline: a source, its topics, and how its records are converted.
#[derive(Clone)]
pub struct Pipeline {
    pub name: Arc<str>,
    pub node: Arc<str>,
    pub kafka: Arc<kafka::KafkaSettings>,
    pub topics: TopicSet<Arc<str>>,
    pub location: SourceSettings,
    pub conversion: ConversionSettings,
    /// Nothing unless it is set explicitly, which also confirms that files may be sent again.
    pub start: Option<Start>,
    pub settle: Option<Duration>,
    pub scan_interval: Duration,
    pub notifications: Option<Notifications>,
    pub shared: Option<bool>,
    pub lanes: u16,
    pub order: Order,
    /// Nothing unless it is set explicitly, which also asks for strict order without a key.
    pub file_order: Option<FileOrder>,
    pub max_record_bytes: Option<usize>,
    pub accept: Option<Acceptance>,
    /// How long the history topic is to remember a file.
    pub history: Duration,
    pub expect: Vec<Expectation>,
    pub ignore_older: Option<AgeLimit>,
    /// In message bytes a second.
    pub rate_limit: Option<u64>,
    pub others: OtherPipelines,
    /// Changes with any setting. It covers secrets, so it must not leave the process.
    pub identity: u64,
    /// Changes with the settings that could make a failed file readable. It is stored.
    pub revision: u64,
}

/// The `start` setting: what a first run does with the data that is there already.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Beginning,
    End,
    /// Like `End`, but also after the progress topic was lost. It then skips unsent data too.
    ForceEnd,
}

/// The `order` setting: which partitions the records without a key go to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    File,
    None,
}

/// One `T` for each of the topics that a pipeline writes to.
#[derive(Debug, Clone)]
pub struct TopicSet<T> {
    pub data: T,
    /// The other topics that `routes` name.
    pub routed: Vec<T>,
    pub dead_letters: T,
    pub progress: T,
    pub events: Option<T>,
    pub history: Option<T>,
}

impl<T> TopicSet<T> {
    /// Each topic, with the setting that names it.
    pub fn with_settings(&self) -> impl Iterator<Item = (&'static str, &T)> {
        let others = [
            ("dead_letter_topic", Some(&self.dead_letters)),
            ("progress_topic", Some(&self.progress)),
            ("events_topic", self.events.as_ref()),
            ("history_topic", self.history.as_ref()),
        ];
        let others = others.into_iter().filter_map(|(setting, topic)| Some((setting, topic?)));
        self.for_records().map(|topic| ("topic", topic)).chain(others)
    }

    /// The data topics, in the order of the indexes that messages have for them.
    pub fn for_records(&self) -> impl Iterator<Item = &T> + Clone {
        std::iter::once(&self.data).chain(&self.routed)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.with_settings().map(|(_, topic)| topic)
    }

    /// Calls `convert` in the order of `iter`.
    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> TopicSet<U> {
        TopicSet {
            data: convert(&self.data),
            routed: self.routed.iter().map(&mut convert).collect(),
            dead_letters: convert(&self.dead_letters),
            progress: convert(&self.progress),
            events: self.events.as_ref().map(&mut convert),
            history: self.history.as_ref().map(convert),
        }
    }
}

pub fn default_history_topic(data_topic: &str) -> Arc<str> {
    format!("{data_topic}.history").into()
}

pub fn default_progress_topic(data_topic: &str) -> Arc<str> {
    format!("{data_topic}.progress").into()
}

impl Pipeline {
    /// Whether this node has the files of `node`. Those of a shared source have no node.
    pub fn is_here(&self, node: &Option<Arc<str>>) -> bool {
        node.as_ref().is_none_or(|node| *node == self.node)
    }

    pub fn description(&self) -> PipelineDescription {
        let has_routes = !self.conversion.shaping.routes.is_empty();
        PipelineDescription {
            routed_topics: self.topics.for_records().filter(|_| has_routes).cloned().collect(),
            name: self.name.clone(),
            source: self.location.address.clone(),
            topic: self.topics.data.to_string(),
            dead_letter_topic: self.topics.dead_letters.to_string(),
        }
    }

    pub fn order_of_files(&self) -> FileOrder {
        let usual = if self.lanes > 1 { FileOrder::Any } else { FileOrder::default() };
        self.file_order.unwrap_or(usual)
    }

    /// Whether all that waits in one file must be sent before anything of the next.
    pub fn is_strict_order(&self) -> bool {
        let asks_for_order = self.file_order.is_some() || !self.conversion.output.key.is_empty();
        asks_for_order && self.order_of_files() != FileOrder::Any
    }

    /// What to tell a user who may count on each key's records arriving in order.
    pub fn order_warning(&self) -> Option<&'static str> {
        let has_key = !self.conversion.output.key.is_empty();
        (has_key && self.lanes > 1 && self.file_order.is_none()).then_some(
            "order is not kept between lanes, so a key's records from two files can arrive in \
             either order; set lanes = 1, or file_order = \"any\" to accept that",
        )
    }

    /// Whether the pipeline must not run without its history topic. One that only moves or deletes
    /// files may, since release 0.1.0 needed no such topic.
    pub fn needs_history(&self) -> bool {
        self.accept.is_some() || !self.expect.is_empty()
    }

    pub fn progress_log(&self) -> ProgressLog {
        ProgressLog::new(&self.kafka, &self.topics.progress)
    }

    /// What the progress topic says, with the positions of the owners that are `wanted`.
    pub fn stored(
        &self,
        wanted: impl Fn(&Owner) -> bool + Send + Sync + 'static,
    ) -> Result<ProgressState, kafka::Error> {
        let mut state = self.empty_state(wanted);
        self.progress_log().read_if_present(&mut state).map(|()| state)
    }

    /// What the progress topic says up to its first open transaction, for a caller that cannot
    /// wait for that to end. `on_progress` is called for each answer and each record.
    pub fn stored_visible(&self, on_progress: impl Fn()) -> anyhow::Result<ProgressState> {
        let reader = self.progress_log().open()?;
        let topic = &self.topics.progress;
        anyhow::ensure!(reader.partitions()? > 0, "the topic {topic} does not exist yet");
        on_progress();
        let state = RefCell::new(self.empty_state(|_| true));
        let apply = |partition, item: LogItem| {
            on_progress();
            anyhow::Ok(state.borrow_mut().apply_from(partition, item.key, item.value)?)
        };
        let wanted = || state.borrow().wanted_partitions();
        self.progress_log().visit(&reader, ReadUntil::Visible, apply, wanted)?;
        Ok(state.into_inner())
    }

    /// An empty state that takes the positions of this node, and the shared ones.
    pub fn empty_state_here(&self) -> ProgressState {
        let own = Owner::Node(self.node.clone());
        self.empty_state(move |owner| *owner == own || *owner == Owner::Shared)
    }

    pub fn empty_state(
        &self,
        wanted: impl Fn(&Owner) -> bool + Send + Sync + 'static,
    ) -> ProgressState {
        let name = self.name.clone();
        ProgressState::new(name.clone(), move |scope| {
            scope.pipeline == name && wanted(&scope.owner)
        })
    }

    /// The scope of the positions, if the source is shared or if it is this node's own.
    pub(super) fn scope_if(&self, is_shared: bool) -> Scope {
        let owner = if is_shared { Owner::Shared } else { Owner::Node(self.node.clone()) };
        Scope { pipeline: self.name.clone(), owner }
    }

    /// The consumer group's name. Every transactional id starts with it.
    pub fn group(&self) -> String {
        format!("tailsift/{}/{}", self.topics.progress, self.name)
    }

    /// With another number of `lanes` a lane has other files, and so it has another id.
    pub fn transactional_id(&self, owner: &Owner, lane: u16, lanes: u16) -> String {
        match owner {
            Owner::Node(node) => format!("{}/{node}", self.group()),
            Owner::Shared => format!("{}/*/{lane}-of-{lanes}", self.group()),
        }
    }

    /// The transactional id of `dlq replay`, on whichever node it runs.
    pub fn replay_id(&self) -> String {
        format!("{}/*/replay", self.group())
    }

    pub fn wanted_topics(&self) -> TopicSet<TopicSpec<'_>> {
        let TopicSet { data, routed, dead_letters, progress, events, history } = &self.topics;
        let wanted = |name, purpose| TopicSpec { name, purpose, data_topic: data };
        TopicSet {
            data: wanted(data, TopicPurpose::Records),
            routed: routed.iter().map(|name| wanted(name, TopicPurpose::Route)).collect(),
            dead_letters: wanted(dead_letters, TopicPurpose::DeadLetters),
            progress: wanted(progress, TopicPurpose::Progress { lanes: self.lanes }),
            history: history
                .as_deref()
                .map(|name| wanted(name, TopicPurpose::History { retention: self.history })),
            events: events.as_deref().map(|name| wanted(name, TopicPurpose::Records)),
        }
    }

    /// The time units that the pipeline's fields keep, because they are registered already.
    pub fn registered_time_units(&self) -> Result<TimeUnits, RegistryError> {
        let mut all = TimeUnits::new();
        let Some(registry) = &self.conversion.output.registry else { return Ok(all) };
        let table = self.conversion.table(&[]);
        for topic in self.topics.for_records() {
            for (name, unit) in registry.time_units(topic, &table)? {
                if all.insert(name.clone(), unit).is_some_and(|other| other != unit) {
                    let reason = format!(
                        "{name} has another unit of time there than for the pipeline's other \
                         topics; set the column's precision"
                    );
                    return Err(RegistryError::Refused {
                        subject: format!("{topic}-value"),
                        reason,
                    });
                }
            }
        }
        Ok(all)
    }

    /// The conversion settings for the topics as they are. The usual limits hold for a data topic
    /// that is not among those `found`.
    pub fn conversion_for<'a>(
        &self,
        found: impl IntoIterator<Item = &'a Topic>,
    ) -> ConversionSettings {
        let mut conversion = self.conversion.clone();
        let max_record_bytes = self.max_record_bytes.unwrap_or(usize::MAX);
        for topic in &mut conversion.topics {
            topic.max_bytes = self.max_record_bytes.unwrap_or(room_within(USUAL_TOPIC_BYTES));
        }
        for found in found {
            let room = room_within(found.max_bytes);
            if let Some(topic) = conversion.topics.iter_mut().find(|topic| topic.name == found.name)
            {
                topic.max_bytes = room.min(max_record_bytes);
                topic.requires_key = found.is_compacted;
                topic.times =
                    if found.replaces_times { TimeLimits::default() } else { found.times };
            } else if found.name == self.topics.dead_letters {
                conversion.limits.dead_letter_bytes = room;
            } else if found.name == self.topics.progress {
                conversion.limits.position_bytes = room;
            }
        }
        conversion
    }

    /// Those of the data topics that exist.
    pub fn find_data_topics(&self) -> Result<Vec<Topic>, kafka::Error> {
        let cluster = Cluster::connect(&self.kafka)?;
        let found = in_parallel(self.wanted_topics().for_records(), |spec| cluster.find(*spec))?;
        Ok(found.into_iter().flatten().collect())
    }
}
