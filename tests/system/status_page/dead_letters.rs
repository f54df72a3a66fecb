//! The open dead letters, as `dlq stats` counts them, and what to do about them.

use std::fs;
use std::process::Command;

use super::{Browser, IMAGE, INTEGER_IDS, RULES, THREE_FAULTS, bad_rows};
use crate::support::{Daemon, Pipeline, csv, eventually, http};

/// Waits until both the gauge and `dlq stats` give this count.
#[track_caller]
fn await_open(pipeline: &Pipeline, daemon: &Daemon, count: u32) {
    eventually(&format!("the gauge to be {count}"), || {
        daemon.metrics().find("dead_letters_open", &[("pipeline", Pipeline::NAME)])
            == Some(count.into())
    });
    let stats = pipeline.tailsift(&["dlq", "stats", "--json", "--pipeline", Pipeline::NAME]);
    assert_eq!(stats.success().json()["total"], count);
}

#[test]
fn letters_of_an_earlier_run_are_open_until_they_are_replayed_dismissed_or_rewound() {
    let pipeline = Pipeline::with("columns = [{ name = 'id', type = 'integer', min = 3 }]");
    pipeline.write("a.csv", csv(0..10));
    pipeline.run_once();
    let mut daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    await_open(&pipeline, &daemon, 3);
    browser.await_element(".figures", &["Open dead letters\n3"]);
    browser.await_element(".file", &["a.csv", "3 open dead letters"]);
    browser.await_element(".sample", &["a.csv:2", "0,row 0"]);

    pipeline.set(INTEGER_IDS);
    assert_eq!(browser.paste(".group", "dlq replay").success().stdout, "replayed 3 dead letters\n");
    await_open(&pipeline, &daemon, 0);
    browser.await_element(".file", &["a.csv", "3 dead letters closed"]);
    browser.await_text("None is open");
    assert!(!browser.text().contains("3 open"));

    pipeline.write("b.csv", csv(10..11) + &bad_rows(4));
    pipeline.write("c.csv", csv(11..12) + &bad_rows(5));
    await_open(&pipeline, &daemon, 9);
    pipeline.tailsift(&["dlq", "dismiss", "--path", "b.csv"]).success();
    await_open(&pipeline, &daemon, 5);

    pipeline.set("on_error = 'drop'");
    daemon.reload();
    daemon.await_log("reloaded");
    pipeline.tailsift(&["files", "rewind", pipeline.path("c.csv").to_str().unwrap()]).success();
    await_open(&pipeline, &daemon, 0);
    browser.await_element(".file", &["c.csv", "5 dropped"]);
}

#[test]
fn a_sample_shows_every_fault_in_order_and_its_group_keeps_the_focus() {
    let pipeline = Pipeline::with(RULES);
    pipeline.write("a.csv", THREE_FAULTS);
    pipeline.run_once();
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".sample", &["id: ", "name: ", "n: "]);
    assert_eq!(browser.texts("mark"), ["ten", "", "0"]);
    assert_eq!(browser.each("mark", "it.offsetWidth > 5").to_string(), "[true,true,true]");
    assert!(browser.draws_in_order(".sample pre", "tאג0"));
    assert!(browser.mark_contrast() >= 4.5);

    pipeline.append("a.csv", "too,few\n");
    browser.await_element(".group:last-child", &["field_count"]);
    browser.each(".group:last-child", "(it.open = true, it.firstElementChild.focus())");
    pipeline.append("a.csv", "too,few\n".repeat(9));
    browser.await_element(".group:first-child", &["field_count", "7 more are not shown"]);
    assert_eq!(browser.each(".group summary", "it === document.activeElement")[0], true);
    let listed = browser.paste(".group", "dlq list --kind field_count").success().stdout;
    assert_eq!(listed.matches("too,few").count(), 10);
}

#[test]
fn commands_repeat_the_daemons_options_and_no_secret() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..1) + &bad_rows(1));
    let mut command = Command::new(env!("CARGO_BIN_EXE_tailsift"));
    command.args([
        "run",
        "inbox",
        "--brokers",
        &pipeline.kafka.address,
        "--topic",
        &pipeline.topic,
    ]);
    command.args(["--set", "columns=[{name='id',type='integer'}]"]);
    command.args(["--set", r#"kafka.properties."sasl.password"=made-up-secret"#]);
    let mut daemon = Daemon::spawn(command.current_dir(pipeline.directory()));
    daemon.await_ready();
    let browser = Browser::open(&daemon.url("/"));
    let replayed = browser.paste(".group", "dlq replay").success().stdout;
    assert!(replayed.starts_with("replayed 0 dead letters; 1 still open"), "{replayed}");
    browser.await_element("#withheld", &["sasl.password"]);
    let status = http().get(daemon.url("/status.json")).send().unwrap().text().unwrap();
    assert!(!status.contains("made-up-secret"));
}

#[test]
fn under_dev_letters_are_counted_and_the_commands_reach_the_embedded_broker() {
    let daemon = Daemon::spawn(Command::new(env!("CARGO_BIN_EXE_tailsift")).arg("dev"));
    daemon.await_metric("dead_letters_open", &[], 1.0);
    let browser = Browser::open(&daemon.url("/"));
    assert!(browser.paste(".group", "dlq list").success().stdout.contains("MESSAGE"));
}

#[test]
fn a_letter_about_a_file_closes_for_good_once_its_path_is_loaded() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..1));
    pipeline.run_once();
    // A load before the letter does not close it, nor does one of another path.
    fs::remove_file(pipeline.path("a.csv")).unwrap();
    pipeline.write("a.csv", IMAGE);
    pipeline.write("b.csv", IMAGE);
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    let open = || pipeline.tailsift(&["dlq", "list", "--json"]).success().json_lines();
    assert_eq!(open().len(), 2);
    pipeline.write("b.csv", csv(1..2));
    pipeline.run_once();
    assert_eq!(open().len(), 1);

    let daemon = pipeline.start();
    await_open(&pipeline, &daemon, 1);
    pipeline.write("a.csv", csv(2..3));
    await_open(&pipeline, &daemon, 0);
    let progress = pipeline.kafka.read(&pipeline.progress_topic());
    let is_resolution = |key: &[u8]| key.starts_with(b"settled/");
    assert_eq!(progress.iter().filter(|it| is_resolution(it.key.as_deref().unwrap())).count(), 2);
}

#[test]
fn the_count_is_of_one_pipeline_on_all_partitions_and_ends_with_its_topic() {
    let pipeline = Pipeline::with(INTEGER_IDS);
    let topic = pipeline.dead_letter_topic();
    pipeline.kafka.create_topic(&topic, 3, &[]);
    pipeline.kafka.produce(&topic, b"foreign", b"not a letter");
    pipeline.add_neighbour("other");
    pipeline
        .set_global(&format!("[pipelines.other]\n{INTEGER_IDS}\ndead_letter_topic = '{topic}'"));
    fs::write(pipeline.directory().join("other/a.csv"), csv(0..1) + &bad_rows(7)).unwrap();
    // More than is read in one turn.
    pipeline.write("a.csv", csv(0..1) + &bad_rows(110_000));
    let daemon = pipeline.start();
    await_open(&pipeline, &daemon, 110_000);
    daemon.await_metric("dead_letters_open", &[("pipeline", "other")], 7.0);

    pipeline.kafka.delete_topic(&topic);
    eventually("the count to end", || daemon.metrics().sum("dead_letters_open", &[]) == 0.0);
}
