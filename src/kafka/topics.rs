//! Finds topics, creates the missing ones, and checks that each is fit for its purpose.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
    TopicResult,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::MetadataBroker;

use super::client::{Client, Context, TIMEOUT};
use super::probe::Probe;
use super::{Error, Settings, Task};
use crate::record::USUAL_TOPIC_BYTES;

const BROKER_DEFAULT: i32 = -1;
const CREATION_POLL: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Records,
    DeadLetters,
    /// The consumer group hands out one partition for each lane.
    Progress {
        lanes: u16,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub purpose: Purpose,
}

/// A topic that exists.
#[derive(Debug, Clone)]
pub struct Topic {
    pub name: Arc<str>,
    pub partitions: u32,
    /// The largest batch that it takes.
    pub max_bytes: usize,
    /// It keeps only the last record of each key, and refuses a record without one.
    pub is_compacted: bool,
}

pub struct Topics<'a> {
    settings: &'a Settings,
    probe: Probe,
    admin: Client<AdminClient<Context>>,
}

impl Topic {
    /// For writing small records to partition 0 of a topic that is known to exist.
    pub(super) fn assumed(name: &Arc<str>) -> Self {
        Self { name: name.clone(), partitions: 1, max_bytes: USUAL_TOPIC_BYTES, is_compacted: true }
    }
}

impl<'a> Topics<'a> {
    pub fn connect(settings: &'a Settings) -> Result<Self, Error> {
        Ok(Self {
            settings,
            probe: Probe::new(settings)?,
            admin: Client::new(&settings.client_config(&[], &[]))?,
        })
    }

    /// Like `get`, but first creates the topic or the partitions that are missing.
    pub fn provide(&self, wanted: Wanted) -> Result<Topic, Error> {
        let (name, least) = (wanted.name, wanted.least_partitions());
        let mut partitions = self.probe.partitions(name)?;
        match partitions {
            None => self.create(&wanted, options())?,
            Some(count) if count < least => {
                let more = NewPartitions::new(name, least as usize);
                let results = block_on(self.admin.create_partitions([&more], &options()));
                self.check(Task::AddPartitions(name), results)?;
            }
            Some(_) => {}
        }
        let began = Instant::now();
        while partitions < Some(least) && began.elapsed() < TIMEOUT {
            thread::sleep(CREATION_POLL);
            partitions = self.probe.partitions(name)?;
        }
        self.inspect(wanted, partitions.ok_or_else(|| wanted.missing())?)
    }

    fn create(&self, wanted: &Wanted, options: AdminOptions) -> Result<(), Error> {
        let results = block_on(self.admin.create_topics([&new_topic(wanted)], &options));
        self.check(Task::Create(wanted.name), results)
    }

    fn check(&self, task: Task, results: KafkaResult<Vec<TopicResult>>) -> Result<(), Error> {
        for result in results.map_err(|error| self.probe.explain(Task::Reach, &error))? {
            match result {
                // Another instance was quicker.
                Ok(_) | Err((_, Code::TopicAlreadyExists | Code::InvalidPartitions)) => {}
                Err((_, code)) => {
                    return Err(self.probe.explain(task, &KafkaError::AdminOp(code)));
                }
            }
        }
        Ok(())
    }

    /// The addresses that the brokers advertise, all of which answer. Any `topic` will do.
    pub fn reach_brokers(&self, topic: &str) -> Result<Vec<String>, Error> {
        let reach = |broker: &MetadataBroker| {
            let (id, host, port) = (broker.id(), broker.host(), broker.port() as u16);
            connect(host, port).map(|()| format!("{host}:{port}")).map_err(|error| {
                Error::Unavailable(format!(
                    "{} answers, but broker {id} advertises {host}:{port}, which cannot be reached \
                     from here ({error}); mend its advertised.listeners",
                    self.settings.brokers
                ))
            })
        };
        self.probe.metadata(topic)?.brokers().iter().map(reach).collect()
    }

    /// Fails if the brokers say that the user may not read, write or join. Says whether they told.
    pub fn check_right(&self, task: Task) -> Result<bool, Error> {
        match self.probe.allows(task) {
            Some(false) => Err(task.forbidden()),
            answer => Ok(answer.is_some()),
        }
    }

    /// Fails as `provide` would for a topic that does not exist, and creates nothing.
    pub fn check_creation(&self, wanted: &Wanted) -> Result<(), Error> {
        self.create(wanted, options().validate_only(true))
    }

    pub fn get(&self, wanted: Wanted) -> Result<Topic, Error> {
        self.find(wanted)?.ok_or_else(|| wanted.missing())
    }

    /// Fails if the topic exists and is unfit.
    pub fn find(&self, wanted: Wanted) -> Result<Option<Topic>, Error> {
        let partitions = self.probe.partitions(wanted.name)?;
        partitions.map(|partitions| self.inspect(wanted, partitions)).transpose()
    }

    fn inspect(
        &self,
        wanted @ Wanted { name, purpose }: Wanted,
        partitions: u32,
    ) -> Result<Topic, Error> {
        let (policy, max_bytes) = if self.settings.is_embedded {
            ("compact".into(), USUAL_TOPIC_BYTES)
        } else {
            self.describe(name)?
        };
        if matches!(purpose, Purpose::Progress { .. }) && policy != "compact" {
            return Err(Error::Refused(format!(
                "the progress topic {name} has cleanup.policy={policy}, under which positions \
                 would vanish and files be sent again; set it to compact"
            )));
        }
        if partitions < wanted.least_partitions() {
            let lanes = wanted.least_partitions();
            return Err(Error::Refused(format!(
                "the progress topic {name} has {partitions} partitions, and needs one for each of \
                 {lanes} lanes"
            )));
        }
        let max_bytes =
            max_bytes.min(self.settings.number("message.max.bytes").unwrap_or(usize::MAX));
        let is_compacted = policy.contains("compact") && !self.settings.is_embedded;
        Ok(Topic { name: name.into(), partitions, max_bytes, is_compacted })
    }

    /// A topic's `cleanup.policy` and `max.message.bytes`.
    fn describe(&self, name: &str) -> Result<(String, usize), Error> {
        // The client hides why an answer is empty: a missing right, or a broker that has yet to
        // hear of a new topic.
        for pause in [0, 20, 200, 1000] {
            thread::sleep(Duration::from_millis(pause));
            let answer = block_on(
                self.admin.describe_configs(&[ResourceSpecifier::Topic(name)], &options()),
            );
            let resources =
                answer.map_err(|error| self.probe.explain(Task::ReadSettings(name), &error))?;
            let value = |setting| resources.first()?.as_ref().ok()?.get(setting)?.value.clone();
            if let Some(policy) = value("cleanup.policy") {
                return Ok((
                    policy,
                    value("max.message.bytes")
                        .and_then(|bytes| bytes.parse().ok())
                        .unwrap_or(USUAL_TOPIC_BYTES),
                ));
            }
        }
        Err(Task::ReadSettings(name).forbidden())
    }
}

impl Wanted<'_> {
    fn missing(&self) -> Error {
        Error::Refused(format!("the topic {} does not exist", self.name))
    }

    fn least_partitions(&self) -> u32 {
        if let Purpose::Progress { lanes } = self.purpose { lanes.into() } else { 1 }
    }
}

fn new_topic<'a>(&Wanted { name, purpose }: &Wanted<'a>) -> NewTopic<'a> {
    let topic =
        |partitions| NewTopic::new(name, partitions, TopicReplication::Fixed(BROKER_DEFAULT));
    match purpose {
        Purpose::Records => topic(BROKER_DEFAULT),
        Purpose::DeadLetters => topic(BROKER_DEFAULT).set("retention.ms", "2592000000"),
        // The newest segment is never compacted, so a small one keeps restarts short.
        Purpose::Progress { lanes } => topic(lanes.into())
            .set("cleanup.policy", "compact")
            // Commit markers stay this long after compaction, and every start reads them.
            .set("delete.retention.ms", "3600000")
            .set("segment.bytes", "52428800")
            .set("segment.ms", "14400000"),
    }
}

fn connect(host: &str, port: u16) -> io::Result<()> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT).map(drop));
    }
    outcome
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
