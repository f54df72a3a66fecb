//! Records and files that cannot be published, under a running daemon.

use crate::support::{Pipeline, assert_same, csv, csv_rows, eventually, jsonl};

#[test]
fn on_error_fail_commits_what_came_before_and_stops_there() {
    let pipeline = Pipeline::with("on_error = 'fail'");
    pipeline.write("a.csv", csv(0..10) + "a,bad,row\n" + &csv_rows(10..20));
    for _ in 0..2 {
        let failure = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
        assert!(failure.contains("a.csv") && failure.contains("12"), "{failure}");
        pipeline.expect_ids(0..10);
    }
    let mut daemon = pipeline.spawn();
    daemon.await_log("a.csv");
    eventually("the pipeline to stop", || daemon.metrics().sum("pipeline_up", &[]) == 0.0);
    daemon.terminate();
    assert_same(&pipeline.dead_letters(), []);

    pipeline.set("on_error = 'drop'");
    assert_eq!(pipeline.run_once()["dropped"], 1);
    pipeline.expect_ids(0..20);
    assert_same(&pipeline.dead_letters(), []);
}

#[test]
fn a_failed_file_is_reported_once_and_retried_when_it_or_the_configuration_changes() {
    let pipeline =
        Pipeline::with("columns = [{ name = 'name', type = 'string', required = true }]");
    pipeline.write("mended.csv", "id,title\n10,x\n");
    pipeline.write("excused.csv", "id,title\n11,x\n");
    pipeline.write("good.csv", csv(0..10));
    let mut daemon = pipeline.start();
    for name in ["mended.csv", "excused.csv"] {
        let error = pipeline.await_state(name, "failed")["error"].to_string();
        assert!(error.contains("name"), "{error}");
    }
    pipeline.expect_ids(0..10);
    daemon.kill();

    let mut daemon = pipeline.start();
    pipeline.write("mended.csv", csv(10..11));
    pipeline.expect_ids(0..11);
    daemon.terminate();

    pipeline.set("columns = []");
    pipeline.run_once();
    pipeline.expect_ids(0..12);
    let letters = pipeline.dead_letters();
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| &letter["kind"])),
        ["unreadable_file"; 2]
    );
}

#[test]
fn input_past_a_limit_is_refused_by_name_in_bounded_memory() {
    let pipeline = Pipeline::with("");
    let daemon = pipeline.start();
    let names: Vec<_> = (0..10_001).map(|number| format!("c{number}")).collect();
    pipeline.write("wide.csv", format!("{}\n{}\n", names.join(","), ["1"; 10_001].join(",")));
    let nested = format!("{{\"a\":{}{}}}\n", "[".repeat(200), "]".repeat(200));
    pipeline.write("deep.jsonl", jsonl(0..5) + &nested + &jsonl(5..10));
    pipeline.write("long.csv", csv(10..15) + &"x".repeat(300 << 20) + "\n" + &csv_rows(15..20));
    // A frame that asks for a window of 1 GiB, and holds one raw block.
    pipeline.write("greedy.csv.zst", b"\x28\xb5\x2f\xfd\x00\xa0\x19\x00\x00id\n");

    pipeline.expect_ids_in_any_order(0..20);
    let letters = pipeline.await_dead_letters(4);
    assert_eq!(letters.len(), 4);
    let limits =
        [("wide.csv", "10000"), ("deep.jsonl", "128"), ("long.csv", "16 MiB"), (".zst", "128 MiB")];
    for (name, limit) in limits {
        let letter = letters.iter().find(|letter| letter["path"].to_string().contains(name));
        let message = letter.unwrap()["message"].as_str().unwrap();
        assert!(message.replace(',', "").contains(limit), "{name}: {message}");
    }
    assert!(daemon.peak_memory_mib() < 250, "grew to {} MiB", daemon.peak_memory_mib());
}

#[test]
fn a_file_without_its_trailer_fails_and_is_kept_until_the_rest_comes() {
    let pipeline = Pipeline::with("after = 'delete'\nformat.trailer = '^END,(?<count>\\d+)'");
    pipeline.write("a.csv", csv(0..3));
    let _daemon = pipeline.start();
    let letters = pipeline.await_dead_letters(1);
    assert!(letters[0]["message"].to_string().contains("without a trailer"), "{letters:?}");
    pipeline.await_state("a.csv", "failed");
    assert!(pipeline.path("a.csv").exists());

    pipeline.append("a.csv", csv_rows(3..5) + "END,5\n");
    pipeline.expect_ids(0..5);
    eventually("the file to be deleted", || !pipeline.path("a.csv").exists());
}

#[test]
fn rows_below_many_empty_ones_are_sent() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", ",,,\n".repeat(200) + &csv(0..3));
    assert_eq!(pipeline.run_once()["published"], 3);
    pipeline.expect_ids(0..3);
}

#[test]
fn json_with_more_keys_than_can_be_inferred_is_published() {
    let pipeline = Pipeline::with("infer = true");
    let record = |id| format!("{{\"id\":{id},\"a key that only one record has {id}\":1}}\n");
    let longest = format!("{{\"id\":0,\"{}\":1}}\n", "\\u0001".repeat(100_000));
    pipeline.write("a.jsonl", longest + &(1..30_000).map(record).collect::<String>());
    assert_eq!(pipeline.run_once()["published"], 30_000);
    pipeline.expect_ids(0..30_000);
}

#[test]
fn the_daemon_logs_no_value_of_a_record() {
    let pipeline = Pipeline::with("");
    pipeline.write("a.csv", csv(0..10) + "secret,x\n");
    let daemon = pipeline.start();
    daemon.await_log("1 type_mismatch");
    assert!(!daemon.log().contains("secret"), "{}", daemon.log());
    assert!(pipeline.await_dead_letters(1)[0]["message"].to_string().contains("secret"));
}
