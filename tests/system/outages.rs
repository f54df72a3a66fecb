//! A broker that is absent, dies or hangs.

use std::time::{Duration, Instant};

use crate::support::{Broker, Daemon, Feed, Pipeline, Process, csv, eventually};

#[test]
fn once_gives_up_on_an_absent_broker_and_a_daemon_waits_for_it() {
    let mut broker = Broker::stopped();
    let pipeline = Pipeline::on(broker.kafka(), "");
    pipeline.write("a.csv", csv(0..100));
    let mut daemon = pipeline.spawn();

    let started = Instant::now();
    let once = pipeline.tailsift(&["run", "--once"]).exited_with(1);
    assert!((25..40).contains(&started.elapsed().as_secs()), "took {:?}", started.elapsed());
    assert!(once.stderr.lines().last().unwrap().contains(&pipeline.kafka.address), "{once:?}");
    daemon.await_unready();
    assert_eq!(daemon.metrics().sum("pipeline_up", &[]), 0.0);

    broker.start();
    daemon.await_ready();
    pipeline.expect_ids(0..100);
}

#[test]
fn a_broker_that_dies_in_mid_transaction_costs_nothing() {
    let mut broker = Broker::started();
    let pipeline = Pipeline::on(broker.kafka(), "");
    let feed = Feed::start(pipeline.path("app.jsonl"));
    let mut daemon = pipeline.start();
    daemon.await_metric("records_published_total", &[], 1.0);

    daemon.freeze_in_transaction(&pipeline);
    broker.process().kill();
    daemon.wake();
    daemon.await_unready();
    broker.start();
    daemon.await_ready();

    let written = feed.stop();
    pipeline.expect_ids(0..written);
    let counted = daemon.await_metric("records_published_total", &[], 1.0);
    assert!(counted <= written as f64, "aborted records were counted");
}

#[test]
fn once_outlasts_a_hangup() {
    let mut broker = Broker::started();
    let pipeline = Pipeline::on(broker.kafka(), "");
    pipeline.write("a.csv", csv(0..100));
    broker.process().freeze();
    let mut once = Process::spawn(&mut pipeline.command(&["run", "--once"]));
    once.await_log("trying again");
    once.reload();
    broker.process().wake();
    once.wait().success();
    pipeline.expect_ids(0..100);
}

#[test]
fn a_broker_frozen_past_the_transaction_timeout_costs_nothing() {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let mut broker = Broker::started();
    let pipeline = Pipeline::on(broker.kafka(), "");
    let milliseconds = TIMEOUT.as_millis();
    pipeline.set_global(&format!("kafka.properties.'transaction.timeout.ms' = '{milliseconds}'"));
    let feed = Feed::start(pipeline.path("app.jsonl"));
    let mut daemon = pipeline.start();
    daemon.await_metric("records_published_total", &[], 1.0);

    daemon.freeze_in_transaction(&pipeline);
    broker.process().freeze();
    let frozen = Instant::now();
    daemon.wake();
    daemon.await_unready();
    eventually("the transaction to time out", || frozen.elapsed() > 2 * TIMEOUT);
    broker.process().wake();
    daemon.await_ready();

    pipeline.expect_ids(0..feed.stop());
}

#[test]
fn a_hung_broker_neither_grows_memory_nor_delays_sigterm() {
    const LINES: usize = 4_000;
    let mut broker = Broker::started();
    let pipeline = Pipeline::on(broker.kafka(), "output.type = 'raw'");
    let mut daemon = pipeline.start();

    broker.process().freeze();
    pipeline.write("large.log", ("x".repeat(100_000) + "\n").repeat(LINES));
    daemon.await_unready();
    assert!(daemon.peak_memory_mib() < 250, "grew to {} MiB", daemon.peak_memory_mib());

    let asked = Instant::now();
    daemon.stop();
    assert!(asked.elapsed() < Duration::from_secs(5), "took {:?}", asked.elapsed());
    broker.process().wake();
    assert_eq!(pipeline.run_once()["published"], LINES);
}

#[test]
fn readiness_fails_within_seconds_of_the_last_broker_in_every_state() {
    let mut broker = Broker::safe_to_kill();
    let [busy, idle, at_least_once, shared] =
        ["", "", "", "shared = true"].map(|settings| Pipeline::on(broker.kafka(), settings));
    at_least_once.set_global("kafka.delivery = 'at_least_once'");
    let feed = Feed::start(busy.path("app.jsonl"));
    let mut daemons = Vec::from([&busy, &idle, &at_least_once].map(Pipeline::start));
    daemons.extend(Daemon::owner_and_standby(&shared));

    broker.process().kill();
    let killed = Instant::now();
    daemons.iter().for_each(Daemon::await_unready);
    println!("/readyz failed after {:.1?}", killed.elapsed());
    assert!(killed.elapsed() < Duration::from_secs(8), "took {:?}", killed.elapsed());

    broker.start();
    daemons.iter_mut().for_each(Daemon::await_ready);
    shared.write("a.csv", csv(0..10));
    shared.expect_ids(0..10);
    drop(feed);
}

#[test]
fn a_standby_is_not_ready_while_no_broker_answers() {
    let mut broker = Broker::started();
    let pipeline = Pipeline::on(broker.kafka(), "shared = true");
    let [_owner, mut standby] = Daemon::owner_and_standby(&pipeline);

    broker.process().freeze();
    let frozen = Instant::now();
    standby.await_unready();
    println!("/readyz failed after {:.1?}", frozen.elapsed());
    assert!(frozen.elapsed() < Duration::from_secs(20), "took {:?}", frozen.elapsed());
    broker.process().wake();
    standby.await_ready();
}
