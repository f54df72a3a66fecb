//! Instances that share a source.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::{
    Daemon, Fault, Pipeline, Proxy, Request, Store, assert_same, csv, csv_rows, eventually, ids,
    pause, seeded_rng, sorted,
};

/// The shortest that the broker allows, so that a death is soon noticed.
const SHORT_SESSION: &str = "kafka.properties.'session.timeout.ms' = '6000'";

#[track_caller]
fn await_shares(daemons: &[Daemon], expected: &[u64]) {
    eventually(&format!("shares of {expected:?} lanes"), || {
        sorted(daemons.iter().map(Daemon::lanes_owned).collect()) == expected
    });
}

fn put_numbered(store: &Store, numbers: std::ops::Range<u64>) {
    store.put_many(numbers.end - numbers.start, |index| {
        let number = numbers.start + index;
        (format!("in/{number}.csv"), csv(number * 10..number * 10 + 10))
    });
}

#[test]
fn instances_that_die_freeze_and_join_send_each_record_once() {
    const OBJECTS: u64 = 2000;
    const ROUNDS: u64 = 5;
    let (store, mut rng) = (Store::s3(), seeded_rng());
    // Slow enough for each fault to meet an instance at work.
    let proxy = Proxy::start(&store, |request| {
        if request.is_download() {
            std::thread::sleep(Duration::from_millis(fastrand::u64(..1000)));
        }
        Fault::None
    });
    let pipeline = store.pipeline(&format!("lanes = 8\n{}", proxy.setting()));
    let mut daemons = vec![pipeline.spawn(), pipeline.spawn(), pipeline.spawn()];
    await_shares(&daemons, &[2, 3, 3]);

    let each = OBJECTS / ROUNDS;
    for round in 0..ROUNDS {
        put_numbered(&store, round * each..(round + 1) * each);
        pause(&mut rng, 0..700);
        let mut victim = daemons.swap_remove(rng.usize(..daemons.len()));
        match round {
            // The others must take over, and finish the round's objects by themselves.
            0 | 2 => {
                if round == 0 {
                    victim.kill()
                } else {
                    victim.freeze()
                }
                let lost = Instant::now();
                await_shares(&daemons, &[4, 4]);
                pipeline.await_records((10 * (round + 1) * each) as usize);
                println!("the others had caught up {:?} later", lost.elapsed());
            }
            1 => {
                victim.freeze();
                pause(&mut rng, 0..2000);
            }
            3 => victim.kill(),
            _ => victim.terminate(),
        }
        if victim.is_running() {
            victim.wake();
        } else {
            victim = pipeline.spawn();
        }
        daemons.push(victim);
    }
    pipeline.await_records(10 * OBJECTS as usize);
    await_shares(&daemons, &[2, 3, 3]);
    daemons.iter_mut().for_each(|daemon| daemon.terminate());
    assert_eq!(pipeline.run_once()["read"], 0);
    pipeline.expect_ids_in_any_order(0..10 * OBJECTS);
    assert!(pipeline.dead_letters().is_empty());
}

#[test]
fn a_standby_takes_over_a_shared_directory() {
    let pipeline = Pipeline::with("shared = true");
    pipeline.set_global(SHORT_SESSION);
    pipeline.write("a.csv", csv(0..10));
    let [mut owner, standby] = Daemon::owner_and_standby(&pipeline);
    pipeline.expect_ids(0..10);

    owner.kill();
    pipeline.append("a.csv", csv_rows(10..20));
    pipeline.expect_ids(0..20);
    await_shares(&[standby], &[1]);
}

#[test]
fn instances_agree_on_a_type() {
    let store = Store::s3();
    let pipeline = store.pipeline("lanes = 4");
    let daemons = [pipeline.spawn(), pipeline.spawn()];
    await_shares(&daemons, &[2, 2]);
    // Alone, each object would give the column a type that depends on its number.
    store.put_many(40, |id| {
        (format!("in/{id}.csv"), format!("id,code\n{id},{}7\n", ["", "00"][id as usize % 2]))
    });
    eventually("a record or a dead letter for each", || {
        pipeline.records().len() + pipeline.dead_letters().len() == 40
    });
    let is_text =
        BTreeSet::from_iter(pipeline.records().iter().map(|record| record["code"].is_string()));
    assert_eq!(is_text.len(), 1);
    assert!(
        daemons.iter().all(|daemon| daemon.await_metric("records_read_total", &[], 1.0) < 40.0)
    );
}

#[test]
fn lanes_can_be_raised_but_not_lowered() {
    let store = Store::s3();
    let pipeline = store.pipeline("");
    for (round, lanes) in [(0, 1), (1, 2), (2, 5)] {
        put_numbered(&store, round * 30..(round + 1) * 30);
        pipeline.set(&format!("lanes = {lanes}"));
        assert_eq!(pipeline.run_once()["read"], 300);
    }
    pipeline.expect_ids_in_any_order(0..900);
    pipeline.set("lanes = 2");
    let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
    assert!(refusal.contains("can only be raised"), "{refusal}");
}

#[test]
fn an_instance_with_the_old_number_of_lanes_stops() {
    let store = Store::s3();
    put_numbered(&store, 0..30);
    let pipeline = store.pipeline("lanes = 2");
    let mut forgotten = pipeline.start();
    pipeline.await_records(300);
    forgotten.freeze();
    put_numbered(&store, 30..60);
    pipeline.set("lanes = 3");
    assert_eq!(pipeline.run_once()["read"], 300);
    forgotten.wake();
    forgotten.await_log("can only be raised");
    pipeline.expect_ids_in_any_order(0..600);
}

#[test]
fn the_lanes_of_an_instance_share_their_listings() {
    let store = Store::s3();
    put_numbered(&store, 0..40);
    let proxy = Proxy::start(&store, |_| Fault::None);
    let pipeline = store.pipeline(&format!("lanes = 8\nscan_interval = '1s'\n{}", proxy.setting()));
    let daemon = pipeline.start();
    assert!(!daemon.log().contains("standing by"), "alone, it is ready only with its lanes");
    pipeline.await_records(400);
    let before = proxy.count(Request::is_listing);
    let began = Instant::now();
    eventually("more listings", || proxy.count(Request::is_listing) >= before + 4);
    assert!(began.elapsed() > Duration::from_secs(2));
}

#[test]
fn a_finished_object_can_be_rewound_and_one_that_is_deleted_goes_quietly() {
    let store = Store::s3();
    put_numbered(&store, 0..8);
    let pipeline = store.pipeline("lanes = 3");
    let daemon = pipeline.start();
    let await_finished = |count| {
        eventually("the count of files", || {
            daemon.metrics().find("files", &[("state", "finished")]) == Some(count)
        });
    };
    await_finished(8.0);
    pipeline.await_state("in/3.csv", "finished");
    pipeline.tailsift(&["files", "rewind", &store.address("in/3.csv")]).success();
    store.delete("in/4.csv");
    assert_same(&sorted(ids(&pipeline.await_records(90))), sorted((0..80).chain(30..40).collect()));
    await_finished(7.0);
    assert_eq!(daemon.metrics().find("lost_bytes_total", &[]), Some(0.0));
}

/// Release 0.1.0 joins the group as this consumer does. Whoever joins first divides the lanes.
#[test]
fn lanes_are_shared_with_a_member_that_uses_librdkafka() {
    for is_first in [true, false] {
        let store = Store::s3();
        let pipeline = store.pipeline("lanes = 4");
        pipeline.run_once();
        let topic = pipeline.progress_topic();
        let mut daemon = (!is_first).then(|| pipeline.start());
        let mut config = pipeline.kafka.client_config();
        config.set("group.id", format!("tailsift/{topic}/{}", Pipeline::NAME));
        config.set("partition.assignment.strategy", "cooperative-sticky");
        config.set("heartbeat.interval.ms", "500").set("enable.auto.commit", "false");
        let member: BaseConsumer = config.create().unwrap();
        member.subscribe(&[&topic]).unwrap();
        let await_share = |count| {
            eventually("the consumer's share", || {
                member.poll(Duration::from_millis(100));
                member.assignment().unwrap().count() == count
            });
        };
        if is_first {
            await_share(4);
        }
        let daemon = daemon.get_or_insert_with(|| pipeline.spawn());
        await_share(2);
        eventually("the daemon's share", || {
            member.poll(Duration::from_millis(100));
            daemon.lanes_owned() == 2
        });
        daemon.terminate();
        await_share(4);
    }
}
