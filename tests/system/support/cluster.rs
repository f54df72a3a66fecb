//! Three Kafka brokers that belong to one test, set up as for production.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::{Metadata, MetadataPartition, MetadataTopic};
use rdkafka::producer::{BaseProducer, Producer};

use super::process::parse;
use super::{Broker, Kafka, TIMEOUT, eventually, eventually_some};

const PROPERTIES: &str = include_str!("../../servers/kafka-cluster.properties");

/// A small machine has room for one cluster at a time.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Cluster {
    brokers: [Broker; 3],
    /// The last field, so that the brokers end before the next cluster starts.
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    pub const IDS: [i32; 3] = [1, 2, 3];

    /// Waits until no other test has a cluster.
    pub fn started() -> Self {
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cluster = Self { brokers: Self::IDS.map(|_| Broker::stopped()), _turn: turn };
        let voters =
            Self::IDS.map(|id| format!("{id}@127.0.0.1:{}", cluster.broker(id).port() + 1));
        let voters = voters.join(",");
        for id in Self::IDS {
            let broker = cluster.broker(id);
            broker
                .configure(&format!("{PROPERTIES}node.id={id}\ncontroller.quorum.voters={voters}"));
            broker.spawn();
        }
        cluster.brokers.iter_mut().for_each(Broker::await_started);
        cluster.await_in_sync();
        // The first transactional producer makes the brokers choose a coordinator.
        let producer: BaseProducer =
            cluster.kafka().client_config().set("transactional.id", "first").create().unwrap();
        producer.init_transactions(TIMEOUT).unwrap();
        cluster
    }

    pub fn kafka(&self) -> Kafka {
        Kafka { address: self.brokers.each_ref().map(|broker| broker.kafka().address).join(",") }
    }

    pub fn broker(&mut self, id: i32) -> &mut Broker {
        &mut self.brokers[id as usize - 1]
    }

    /// Creates a topic with three replicas, and a partition for each of `leaders`.
    pub fn create_topic(&self, topic: &str, leaders: &[i32], settings: &[(&str, &str)]) {
        let replicas = |&leader: &i32| [leader, leader % 3 + 1, (leader + 1) % 3 + 1];
        let replicas: Vec<_> = leaders.iter().map(replicas).collect();
        let replicas: Vec<_> = replicas.iter().map(|ids| &ids[..]).collect();
        let mut new =
            NewTopic::new(topic, leaders.len() as i32, TopicReplication::Variable(&replicas));
        new.config = settings.to_vec();
        let admin: AdminClient<DefaultClientContext> =
            self.kafka().client_config().create().unwrap();
        block_on(admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_view("the new topic", Self::IDS, |view| find(view, topic).is_some());
    }

    /// The broker that leads the topic's partition 0.
    pub fn leader(&self, topic: &str) -> i32 {
        eventually_some(&format!("a leader of {topic}"), || {
            let leader = find(&view_of(&self.kafka())?, topic)?.partitions().first()?.leader();
            Self::IDS.contains(&leader).then_some(leader)
        })
    }

    /// Its topic has one partition, so one broker coordinates all transactions.
    pub fn transaction_coordinator(&self) -> i32 {
        self.leader("__transaction_state")
    }

    /// Its topic has one partition, so one broker coordinates all groups.
    pub fn group_coordinator(&self) -> i32 {
        self.leader("__consumer_offsets")
    }

    /// The broker that notices when another is lost. Its own loss takes longest to notice.
    pub fn active_controller(&self) -> i32 {
        let file = self.brokers[0].directory().join("data/__cluster_metadata-0/quorum-state");
        eventually_some("an active controller", || {
            let leader = parse(&fs::read_to_string(&file).ok()?)["leaderId"].as_i64()? as i32;
            Self::IDS.contains(&leader).then_some(leader)
        })
    }

    /// Waits until the other brokers lead all partitions.
    #[track_caller]
    pub fn await_failover(&self, lost: i32) {
        let others = Self::IDS.into_iter().filter(|&id| id != lost);
        self.await_view("new leaders", others, |view| {
            partitions(view).all(|partition| ![lost, -1].contains(&partition.leader()))
        });
    }

    /// Waits until all brokers serve and have all records, so that any one can be spared.
    #[track_caller]
    pub fn await_in_sync(&self) {
        self.await_view("all replicas to be in sync", Self::IDS, |view| {
            view.brokers().len() == 3
                && partitions(view)
                    .all(|partition| partition.isr().len() == partition.replicas().len())
        });
    }

    /// Asks each of the brokers, because one that has been away has an old view.
    #[track_caller]
    fn await_view(
        &self,
        what: &str,
        ids: impl IntoIterator<Item = i32>,
        holds: impl Fn(&Metadata) -> bool,
    ) {
        for id in ids {
            let kafka = self.brokers[id as usize - 1].kafka();
            eventually(what, || view_of(&kafka).is_some_and(|view| holds(&view)));
        }
    }
}

fn view_of(kafka: &Kafka) -> Option<Metadata> {
    let client: BaseConsumer = kafka.client_config().create().unwrap();
    client.fetch_metadata(None, Duration::from_secs(2)).ok()
}

fn find<'a>(view: &'a Metadata, topic: &str) -> Option<&'a MetadataTopic> {
    view.topics().iter().find(|found| found.name() == topic)
}

fn partitions(view: &Metadata) -> impl Iterator<Item = &MetadataPartition> {
    view.topics().iter().flat_map(MetadataTopic::partitions)
}
