//! Input past a limit gets a dead letter or a failed file that names the limit.

use std::io::Write;

use crate::support::{preview, preview_csv};

const OVER_A_FRAME: usize = 17 << 20;

#[test]
fn a_record_too_large_to_keep_is_one_truncated_dead_letter() {
    let long = "x".repeat(OVER_A_FRAME);
    for (name, content) in [
        ("a.csv", format!("a\n1\n{long}\n2\n")),
        ("a.json", format!("[\n{{\"a\":1}},\n{{\"a\":\"{}\"}},\n{{\"a\":2}}]", &long[8..])),
    ] {
        let run = preview(name, content, &[]);
        run.publishes(&[r#"{"a":1}"#, r#"{"a":2}"#])
            .refuses(&[(3, "too_large")])
            .explains("16 MiB");
        assert_eq!(run.dead_letters[0]["length"], OVER_A_FRAME);
        assert_eq!(run.dead_letters[0]["truncated"], true);
    }
}

#[test]
fn a_record_too_large_to_keep_does_not_fail_the_file_by_coming_first() {
    preview_csv(format!("a,b\n{}\n1,x\n", "x".repeat(OVER_A_FRAME)), &[])
        .publishes(&[r#"{"a":1,"b":"x"}"#])
        .refuses(&[(2, "too_large")]);
}

#[test]
fn a_quote_that_stays_open_for_a_whole_frame_is_stray() {
    let row = format!("x,{}\n", "y".repeat(1022));
    let run = preview_csv(
        format!("a,b\n{row}x,\"open\n{}x,closed\"\n", row.repeat(OVER_A_FRAME / row.len())),
        &[],
    );
    assert_eq!(
        run.refuses(&[(3, "bad_quoting")]).stdout.lines().count(),
        OVER_A_FRAME / row.len() + 2
    );
}

#[test]
fn ten_thousand_columns_are_the_most() {
    let file =
        |columns: usize| format!("{}a\n{}1\n", "a,".repeat(columns - 1), "1,".repeat(columns - 1));
    assert_eq!(preview_csv(file(10_000), &[]).refuses(&[]).json()["a_10000"], 1);
    preview_csv(file(10_001), &[]).fails("10000 columns");
}

#[test]
fn json_nests_128_deep_at_most() {
    let record = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    for name in ["a.jsonl", "a.json"] {
        preview(name, format!("{}\n{}\n", record(129), record(128)), &[])
            .publishes(&[&record(128)])
            .refuses(&[(1, "invalid_json")])
            .explains("128 deep");
    }
}

#[test]
fn a_zstd_window_over_128_mib_fails_the_file() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(28).unwrap();
    encoder.write_all(b"a\n1\n").unwrap();
    preview_csv(encoder.finish().unwrap(), &[]).fails("128 MiB");
}

#[test]
fn keys_beyond_twenty_thousand_get_no_type_and_keep_their_values() {
    let keys = (0..20_001).map(|number| format!("k{number}"));
    let content: String = keys.map(|key| format!("{{\"{key}\":\"1\"}}\n")).collect();
    let run = preview("a.jsonl", content, &["infer=true"]);
    let records: Vec<_> = run.refuses(&[]).logs("20000 columns").stdout.lines().collect();
    assert_eq!(records.len(), 20_001);
    assert_eq!(records[19_999..20_001], [r#"{"k19999":1}"#, r#"{"k20000":"1"}"#]);
}

#[test]
fn an_exponent_does_not_make_thousands_of_digits() {
    preview_csv("a\n1e3\n1e9999\n", &["columns=[{name='a',type='integer'}]"])
        .publishes(&[r#"{"a":1000}"#])
        .refuses(&[(3, "type_mismatch")]);
}
