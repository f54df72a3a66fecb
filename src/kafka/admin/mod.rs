//! Finds topics, creates the missing ones, and checks that each has the settings that it needs.

mod batching;
mod creation;

use std::collections::BTreeMap;
use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataBroker};

use self::batching::CreationQueue;
use self::creation::{DELETE_RETENTION_MS, Replicas};
use super::client::{AdminError, Context, KafkaClient, Probe, TIMEOUT};
use super::{
    Error, KafkaSettings, Operation, Result, Topic, TopicPurpose, TopicSpec, USUAL_TOPIC_BYTES,
};
use crate::kafka::client::admin_api;
use crate::reader::TimeLimits;
use crate::text::count;

const CREATION_POLL: Duration = Duration::from_millis(5);

/// A connection for finding, creating and checking topics.
pub struct Cluster<'a> {
    settings: &'a KafkaSettings,
    probe: Probe,
    admin: KafkaClient<AdminClient<Context>>,
}

impl<'a> Cluster<'a> {
    pub fn connect(settings: &'a KafkaSettings) -> Result<Self> {
        let probe = Probe::new(settings)?;
        Ok(Self { settings, probe, admin: KafkaClient::new(&settings.client_config(&[], &[]))? })
    }

    /// Like `get`, but first creates the topic or the partitions that are missing.
    pub fn get_or_create(&self, wanted: TopicSpec) -> Result<Topic> {
        let (name, min) = (wanted.name, wanted.min_partitions());
        let mut partitions = self.probe.partitions(name)?;
        if partitions.is_none() {
            if wanted.purpose != TopicPurpose::Records {
                let name = wanted.data_topic;
                self.get_or_create(TopicSpec { name, purpose: TopicPurpose::Records, ..wanted })?;
            }
            self.create(wanted, false)?;
            partitions = self.await_partitions(name, 1)?;
        }
        // Also after creating it: a pipeline with fewer lanes may have been quicker.
        if partitions.is_some_and(|count| count < min.into()) {
            partitions = Some(self.grow(wanted)?);
        }
        self.inspect(wanted, partitions.ok_or_else(|| wanted.missing())?)
    }

    /// Adds the partitions that an existing topic lacks, and returns how many it has then.
    pub fn grow(&self, wanted: TopicSpec) -> Result<u32> {
        let (name, min) = (wanted.name, wanted.min_partitions());
        let outcome = admin_api::add_partitions(self.admin.inner(), name, min);
        self.check(Operation::AddPartitions(name), outcome, Code::InvalidPartitions)?;
        self.await_partitions(name, min)?.ok_or_else(|| wanted.missing())
    }

    /// The topic's partitions, once there are `min` or the time is up.
    fn await_partitions(&self, name: &str, min: u16) -> Result<Option<u32>> {
        let began = Instant::now();
        loop {
            thread::sleep(CREATION_POLL);
            let partitions = self.probe.partitions(name)?;
            if partitions >= Some(min.into()) || began.elapsed() >= TIMEOUT {
                return Ok(partitions);
            }
        }
    }

    fn create(&self, wanted: TopicSpec, validate_only: bool) -> Result {
        let replicas = self.replicas_for(wanted)?;
        let follows_data_topic = wanted.purpose == TopicPurpose::Route
            && !self.settings.is_embedded
            && self.probe.partitions(wanted.data_topic)?.is_some();
        let settings = follows_data_topic.then(|| self.describe(wanted.data_topic)).transpose()?;
        let policy = settings.as_ref().and_then(|settings| settings.get("cleanup.policy"));
        let policy = policy.map(String::as_str).filter(|policy| policy.contains("compact"));
        let outcome = creation::create(wanted, replicas, policy, validate_only, |topic| {
            let send =
                |topics: &[_]| admin_api::create_topics(self.admin.inner(), topics, validate_only);
            match validate_only {
                true => send(&[topic])?.remove(0),
                false => CreationQueue::shared(self.admin.key()).create(topic, send),
            }
        });
        self.check(Operation::Create(wanted.name), outcome, Code::TopicAlreadyExists)
    }

    /// `already_done` is the error which says that another instance was quicker.
    fn check(
        &self,
        operation: Operation,
        outcome: Result<(), AdminError>,
        already_done: Code,
    ) -> Result {
        let Err(AdminError { code, reason }) = outcome else { return Ok(()) };
        match code {
            _ if code == already_done => Ok(()),
            Code::OperationTimedOut => Err(self.explain(operation, &KafkaError::AdminOp(code))),
            _ => Err(self.admin.inner().context().describe(operation, Some(code), &reason)),
        }
    }

    /// The admin client keeps to one broker, which may be the one that has failed. Only the probe
    /// collects the reasons.
    fn explain(&self, operation: Operation, error: &KafkaError) -> Error {
        self.admin.inner().context().prevent_reuse();
        self.probe.explain(operation, error)
    }

    fn replicas_for(&self, wanted: TopicSpec) -> Result<Replicas> {
        let metadata = self.probe.metadata(wanted.data_topic)?;
        let brokers = metadata.brokers().len().try_into().unwrap_or(u16::MAX);
        Ok(Replicas::new(brokers, replicas_of(&metadata)))
    }

    /// Warnings about settings with which an existing topic could lose positions or dead letters.
    pub fn risks(&self, wanted: TopicSpec) -> Result<Vec<String>> {
        let TopicSpec { name, purpose, .. } = wanted;
        let mut risks = Vec::new();
        let loss = match purpose {
            TopicPurpose::Records | TopicPurpose::Route | TopicPurpose::Hints => return Ok(risks),
            TopicPurpose::DeadLetters => "the dead letters",
            TopicPurpose::Progress { .. } => "the positions",
            TopicPurpose::History { .. } => "the files' histories",
        };
        let found = replicas_of(&self.probe.metadata(name)?).unwrap_or_default();
        let advised = self.replicas_for(wanted)?.wanted;
        if found < advised {
            risks.push(format!(
                "it has {} and should have {advised}, so that {loss} survive the loss of a broker; \
                 add replicas with kafka-reassign-partitions.sh",
                count(found.into(), "replica")
            ));
        }
        if matches!(purpose, TopicPurpose::Progress { .. })
            && found.max(advised) > 1
            && let Some(retention) = self.describe(name)?.get("delete.retention.ms")
            && retention.parse::<u64>().ok() < DELETE_RETENTION_MS.parse().ok()
        {
            risks.push(format!(
                "a replica that is offline for longer than delete.retention.ms={retention} misses \
                 deletions and commit markers; set it to {DELETE_RETENTION_MS}"
            ));
        }
        Ok(risks)
    }

    /// Whether anything was ever written to the topic, even if it has expired since.
    pub fn was_written_to(&self, topic: &Topic) -> Result<bool> {
        self.probe.was_written_to(topic)
    }

    /// The addresses that the brokers advertise, all of which answer. Any `topic` will do.
    pub fn reach_brokers(&self, topic: &str) -> Result<Vec<String>> {
        let reach = |broker: &MetadataBroker| {
            let (id, host, port) = (broker.id(), broker.host(), broker.port() as u16);
            connect(host, port).map(|()| format!("{host}:{port}")).map_err(|error| {
                Error::Unavailable(format!(
                    "{} answers, but broker {id} advertises {host}:{port}, which cannot be reached \
                     from here ({error}); fix its advertised.listeners",
                    self.settings.brokers
                ))
            })
        };
        self.probe.metadata(topic)?.brokers().iter().map(reach).collect()
    }

    /// Fails if the brokers say that the ACL is missing. Returns false if they do not report ACLs.
    pub fn check_acl(&self, operation: Operation) -> Result<bool> {
        match self.probe.allows(operation) {
            Some(false) => Err(operation.forbidden()),
            answer => Ok(answer.is_some()),
        }
    }

    /// Fails as `get_or_create` would for a topic that does not exist, and creates nothing.
    pub fn check_creation(&self, wanted: &TopicSpec) -> Result {
        self.create(*wanted, true)
    }

    pub fn get(&self, wanted: TopicSpec) -> Result<Topic> {
        self.find(wanted)?.ok_or_else(|| wanted.missing())
    }

    /// Fails if the topic exists with unsuitable settings.
    pub fn find(&self, wanted: TopicSpec) -> Result<Option<Topic>> {
        let partitions = self.probe.partitions(wanted.name)?;
        partitions.map(|partitions| self.inspect(wanted, partitions)).transpose()
    }

    fn inspect(&self, wanted: TopicSpec, partitions: u32) -> Result<Topic> {
        let TopicSpec { name, purpose, .. } = wanted;
        let is_embedded = self.settings.is_embedded;
        let settings = if is_embedded { BTreeMap::new() } else { self.describe(name)? };
        let policy = settings.get("cleanup.policy").map_or("", String::as_str);
        if matches!(purpose, TopicPurpose::Progress { .. }) && policy != "compact" && !is_embedded {
            return Err(Error::Refused(format!(
                "the progress topic {name} has cleanup.policy={policy}, so Kafka would delete \
                 positions and files would be sent again; set it to compact"
            )));
        }
        let lanes = wanted.min_partitions();
        if partitions < lanes.into() {
            return Err(Error::Refused(format!(
                "the progress topic {name} has {partitions} partitions, and needs one for each of \
                 {lanes} lanes"
            )));
        }
        let max_bytes = settings.get("max.message.bytes").and_then(|bytes| bytes.parse().ok());
        let client_limit = self.settings.number("message.max.bytes").unwrap_or(usize::MAX);
        let max_bytes = max_bytes.unwrap_or(USUAL_TOPIC_BYTES).min(client_limit);
        let is_compacted = policy.contains("compact");
        let is_recompressed =
            settings.get("compression.type").is_none_or(|codec| codec != "producer");
        // No limit is written as -1.
        let time = |key: &str| settings.get(key)?.parse().ok().map(Duration::from_millis);
        let replaces_times =
            settings.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime");
        // Before Kafka 3.6, one setting limited both directions.
        let limit = |key| {
            let limits = time(key).into_iter().chain(time("message.timestamp.difference.max.ms"));
            limits.min().filter(|_| !replaces_times)
        };
        let times = TimeLimits {
            retention: time("retention.ms").filter(|_| policy.contains("delete")),
            max_age: limit("message.timestamp.before.max.ms"),
            max_ahead: limit("message.timestamp.after.max.ms"),
        };
        let name = name.into();
        Ok(Topic {
            name,
            partitions,
            max_bytes,
            is_compacted,
            is_recompressed,
            times,
            replaces_times,
        })
    }

    /// Reads a topic's settings.
    fn describe(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        // The client hides why an answer is empty: a missing ACL, or a broker that has yet to
        // hear of a new topic.
        for pause in [0, 20, 200, 1000] {
            thread::sleep(Duration::from_millis(pause));
            let answer =
                block_on(self.admin.describe_configs(&[ResourceSpecifier::Topic(name)], &options));
            let resources =
                answer.map_err(|error| self.explain(Operation::ReadSettings(name), &error))?;
            let entries = resources.into_iter().flatten().flat_map(|resource| resource.entries);
            let settings: BTreeMap<_, _> =
                entries.filter_map(|entry| Some((entry.name, entry.value?))).collect();
            if settings.contains_key("cleanup.policy") {
                return Ok(settings);
            }
        }
        Err(Operation::ReadSettings(name).forbidden())
    }
}

/// The fewest replicas that a partition of the described topic has. Nothing if it does not exist.
fn replicas_of(metadata: &Metadata) -> Option<u16> {
    let partitions = metadata.topics().first()?.partitions().iter();
    partitions.map(|partition| partition.replicas().len()).min()?.try_into().ok()
}

fn connect(host: &str, port: u16) -> io::Result<()> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT).map(drop));
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::EmbeddedBroker;

    #[test]
    fn an_admin_client_that_got_no_answer_is_not_used_again() {
        let broker = EmbeddedBroker::start([]).unwrap();
        let settings = broker.settings();
        let cluster = Cluster::connect(&settings).unwrap();
        let timeout = Err(Code::OperationTimedOut.into());
        cluster.check(Operation::Create("a"), timeout, Code::TopicAlreadyExists).unwrap_err();
        assert!(!cluster.admin.inner().context().is_reusable());
        // A client that is still closing crashes when the test program exits.
        std::mem::forget(cluster);
    }
}
