//! Joins the requests to create a topic that wait at the same time.
//!
//! A broker passes such requests to the controller one by one, about fifty a second. A thousand
//! new pipelines would wait for minutes.

use std::collections::BTreeMap;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Weak};

use foldhash::HashSet;

use crate::kafka::client::{AdminError, NewTopic, pool};

type Outcome = Result<(), AdminError>;

/// The requests of all clients that have the same properties.
#[derive(Default)]
pub struct CreationQueue {
    waiting: Mutex<Vec<(NewTopic, Sender<Outcome>)>>,
    /// Its holder sends a batch.
    turn: Mutex<()>,
}

impl CreationQueue {
    pub fn shared(key: &pool::Key) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<pool::Key, Weak<CreationQueue>>> = Mutex::new(BTreeMap::new());
        let mut all = ALL.lock().expect("no holder panics");
        all.retain(|_, queue| queue.strong_count() > 0);
        all.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            all.insert(key.clone(), Arc::downgrade(&queue));
            queue
        })
    }

    /// `send` may get the topics of other callers, and another caller may send this one.
    pub fn create(
        &self,
        topic: NewTopic,
        send: impl Fn(&[NewTopic]) -> Result<Vec<Outcome>, AdminError>,
    ) -> Outcome {
        let (answer, answered) = channel();
        self.waiting.lock().expect("no holder panics").push((topic, answer));
        loop {
            let _turn = self.turn.lock().expect("no holder panics");
            if let Ok(outcome) = answered.try_recv() {
                return outcome;
            }
            let (topics, answers) = self.take_batch();
            let outcomes = send(&topics).unwrap_or_else(|error| vec![Err(error); topics.len()]);
            answers.iter().zip(outcomes).for_each(|(answer, outcome)| drop(answer.send(outcome)));
        }
    }

    /// A request may name a topic only once.
    fn take_batch(&self) -> (Vec<NewTopic>, Vec<Sender<Outcome>>) {
        let mut waiting = self.waiting.lock().expect("no holder panics");
        let mut names = HashSet::default();
        waiting.extract_if(.., |(topic, _)| names.insert(topic.name.clone())).unzip()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use itertools::Itertools;
    use rdkafka::error::RDKafkaErrorCode as Code;

    use super::*;

    #[test]
    fn waiting_callers_share_a_request_and_each_gets_its_own_outcome() {
        let (queue, sizes) = (CreationQueue::default(), Mutex::new(Vec::new()));
        let send = |topics: &[NewTopic]| {
            assert!(topics.iter().map(|topic| &topic.name).all_unique());
            sizes.lock().unwrap().push(topics.len());
            let is_good = topics.iter().map(|topic| topic.name != "bad");
            Ok(is_good
                .map(|is_good| is_good.then_some(()).ok_or(Code::InvalidTopic.into()))
                .collect())
        };
        let create = |name: &str| {
            let topic =
                NewTopic { name: name.into(), partitions: None, replicas: None, settings: vec![] };
            assert_eq!(queue.create(topic, send).is_err(), name == "bad");
        };
        thread::scope(|threads| {
            let _turn = queue.turn.lock().unwrap();
            for name in ["a", "bad", "b", "a"] {
                threads.spawn(move || create(name));
            }
            while queue.waiting.lock().unwrap().len() < 4 {
                thread::yield_now();
            }
        });
        assert_eq!(*sizes.lock().unwrap(), [3, 1]);
    }
}
