//! A protected value is nowhere but in its file, and in what `dlq list` shows to the key's holder.

use std::fmt::Write;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::Value;

use crate::support::{Daemon, Pipeline, eventually, gzip, http, seeded_rng};

const MARKER: &str = "QZMARKERQZ";
const KEY: &str = "an-unguessable-key-for-this-test";
const COLUMNS: &str = "columns = [
    { name = 'id', type = 'integer' },
    { name = 'email', from = 'mail', protect = 'hash', max_length = 30 },
    { name = 'card', protect = 'last4', pattern = '[A-Z0-9]+' },
    { name = 'ssn', type = 'integer', protect = 'drop' },
    { name = 'both', value = '{email}/{card}', protect = 'hash', max_length = 50 },
]";
const FILES: usize = 60;

/// The fields `id`, `email`, `card`, `ssn` and `qty`. Only the three in the middle have the marker.
fn fields(rng: &mut Rng) -> Vec<String> {
    let mut pick = |choices: &[&str]| rng.choice(choices).unwrap().replace('#', MARKER);
    vec![
        pick(&["1", "2", "3", "4", "x"]),
        pick(&["#@example.com", "#", "#-#-#-#@example.com", ""]),
        pick(&["#1234", "#1234", "#-1234"]),
        pick(&["123", "123", "", "#"]),
        pick(&["5", "6", "7", "8", "9", "many"]),
    ]
}

/// With `shifts`, some rows have the marker in a column that it does not fit.
fn csv_file(rng: &mut Rng, shifts: bool) -> Vec<u8> {
    let headers = [
        "id,email,card,ssn,qty\n",
        "id,email,card,ssn,qty\n",
        "ID,Mail,Card,SSN,qty\n",
        "Export\n\nid,email,card,ssn,qty\n",
        "id,address,card,ssn,qty\n",
        "id,email,card\n",
        "id,email,card,ssn,\"qty\n",
        &format!("1,{MARKER},{MARKER},ssn,5\n"),
        "",
        "",
    ];
    let mut text = rng.choice(headers).unwrap().to_owned();
    for _ in 0..rng.usize(1..30) {
        let mut fields = fields(rng);
        match rng.u8(..16) {
            0 => fields.truncate(rng.usize(2..5)),
            1 => fields.insert(1, MARKER.into()),
            2 => fields[1].insert(0, '"'),
            3 => fields[2] = format!("\"{MARKER}\"x"),
            4 => fields[1].push('\u{1}'),
            5 if shifts => fields[0] = MARKER.into(),
            _ => {}
        }
        writeln!(text, "{}", fields.join(",")).unwrap();
    }
    text.bytes().map(|byte| if byte == 1 { 0xff } else { byte }).collect()
}

fn json_file(rng: &mut Rng) -> Vec<u8> {
    let names =
        ["id", rng.choice(["email", "email", "MAIL", "address"]).unwrap(), "card", "ssn", "qty"];
    let mut text = String::new();
    for _ in 0..rng.usize(1..30) {
        let members =
            names.iter().zip(fields(rng)).map(|(name, value)| format!("\"{name}\":\"{value}\""));
        let members = Vec::from_iter(members).join(",");
        let record = match rng.u8(..12) {
            0 => format!("{{{members}"),
            1 => format!("[\"{MARKER}\"]"),
            2 => format!("\"{MARKER}\""),
            3 => format!("{{{members},\"ssn\":\"{MARKER}\"}}"),
            4 => format!("{{\"ssn\":{{\"old\":\"{MARKER}\"}}}}"),
            5 => format!("{{\"card\":{MARKER}}}"),
            _ => format!("{{{members}}}"),
        };
        writeln!(text, "{record}").unwrap();
    }
    text.into()
}

#[track_caller]
fn assert_clean(place: &str, bytes: impl AsRef<[u8]>) {
    let text = String::from_utf8_lossy(bytes.as_ref());
    // Base64 spells a text in three ways, depending on where it starts.
    let encoded = (0..3).map(|shift| BASE64_STANDARD.encode(&MARKER[shift..shift + 6]));
    for secret in encoded.chain([MARKER, &MARKER.to_lowercase(), KEY].map(String::from)) {
        let line = text.lines().find(|line| line.contains(&secret));
        assert_eq!(line, None, "{place} has {secret}");
    }
}

fn assert_nowhere_under(settings: &str) {
    let (pipeline, mut rng) =
        (Pipeline::with(&format!("protect_key = '{KEY}'\n{COLUMNS}")), seeded_rng());
    let topic = |suffix| format!("{}{suffix}", pipeline.topic);
    pipeline.set(&format!(
        "rejected_to = 'rejected'\nevents_topic = '{}'\n{settings}",
        topic(".events")
    ));
    // Under `permissive`, the user has asked for what does not fit an unprotected column.
    let shifts = !settings.contains("permissive");
    for number in 0..FILES {
        let (name, content) = if number % 3 == 0 {
            ("jsonl", json_file(&mut rng))
        } else {
            ("csv", csv_file(&mut rng, shifts))
        };
        match rng.u8(..8) {
            0 => pipeline.write(&format!("{number}.{name}.gz"), gzip(content)),
            _ => pipeline.write(&format!("{number}.{name}"), content),
        }
    }
    let report = pipeline.directory().join("report.html");
    for command in [
        &["preview", "--metadata"][..],
        &["preview", "--dead-letters", "/dev/stdout"],
        &["validate", "--json", "--report", report.to_str().unwrap()],
        &["check"],
    ] {
        let run = pipeline.tailsift(&[command, &["--log-level", "debug"]].concat());
        assert_clean(command[0], run.stdout + &run.stderr);
    }
    assert_clean("the report", fs::read(report).unwrap());

    let mut daemon = Daemon::spawn(&mut pipeline.command(&["run", "--log-level", "debug"]));
    daemon.await_ready();
    eventually("all files to end", || {
        let has_ended = |file: &&Value| file["state"] == "finished" || file["gone"] == true;
        pipeline.files().iter().filter(has_ended).count() == FILES
    });
    daemon.await_metric("dead_letters_open", &[], 20.0);
    for path in ["/metrics", "/status.json", "/files.json?pipeline=main"] {
        assert_clean(
            path,
            http()
                .get(daemon.url(path))
                .send()
                .unwrap()
                .error_for_status()
                .unwrap()
                .text()
                .unwrap(),
        );
    }
    daemon.terminate();
    assert_clean("the log", daemon.log());
    for command in
        [&["dlq", "replay"][..], &["dlq", "stats"], &["files", "list"], &["schema"], &["audit"]]
    {
        let run = pipeline.tailsift(command).success();
        assert_clean(command[0], run.stdout + &run.stderr);
    }

    for topic in ["", ".dlq", ".progress", ".events", ".history"].map(topic) {
        let messages = pipeline.kafka.read(&topic);
        assert!(!messages.is_empty(), "{topic} is empty");
        for message in messages {
            let headers = format!("{:?}", message.headers).into_bytes();
            assert_clean(
                &topic,
                [message.key.unwrap_or_default(), message.value, headers].concat(),
            );
        }
    }
    let rejected = fs::read_dir(pipeline.directory().join("rejected"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let reports =
        Vec::from_iter(rejected.filter(|path| path.to_str().unwrap().ends_with(".faults.json")));
    assert!(!reports.is_empty());
    reports.iter().for_each(|path| assert_clean("a .faults.json", fs::read(path).unwrap()));
    assert!(pipeline.tailsift(&["dlq", "list", "--json"]).success().stdout.contains(MARKER));
}

#[test]
fn the_marker_is_nowhere_with_a_key_and_headers() {
    assert_nowhere_under(
        "key = ['email', 'card']\noutput.headers = { who = 'email', card = 'card' }",
    );
}

#[test]
fn the_marker_is_nowhere_under_permissive() {
    assert_nowhere_under("on_error = 'permissive'\ncolumn_names = 'snake_case'\ninfer = true");
}

#[test]
fn the_marker_is_nowhere_with_a_schema_warnings_and_rejections() {
    assert_nowhere_under(
        "output.type = 'connect_json'\non_error = 'permissive'\non_violation = 'warn'\naccept.max_bad = '80%'",
    );
}

#[test]
fn a_sealed_letter_is_listed_corrected_and_replayed_only_with_its_key() {
    let columns = |kind| {
        format!(
            "columns = [{{ name = 'card', protect = 'last4' }}, {{ name = 'n', type = '{kind}' }}]"
        )
    };
    let pipeline = Pipeline::with(&format!("protect_key = 'first'\n{}", columns("integer")));
    pipeline.write("a.csv", b"card,n\n41110001,one\n41110002,2,\xff\n");
    pipeline.run_once();
    for letter in pipeline.dead_letters() {
        assert!(letter["record_sealed"].is_string() && letter["record"].is_null(), "{letter}");
    }

    pipeline.set(&format!("protect_key = 'second'\n{}", columns("string")));
    for command in ["list", "replay"] {
        let error = pipeline.tailsift(&["dlq", command]).exited_with(1).stderr;
        assert!(error.contains("was not sealed with this pipeline's protect_key"), "{error}");
    }
    assert_eq!(pipeline.tailsift(&["dlq", "stats", "--json"]).success().json()["total"], 2);

    pipeline.set("previous_protect_keys = ['first']");
    assert!(pipeline.tailsift(&["dlq", "list"]).success().stdout.contains("41110001,one"));
    assert_eq!(pipeline.tailsift(&["dlq", "replay", "--json"]).success().json()["replayed"], 1);
    let mut letter = pipeline.tailsift(&["dlq", "list", "--json"]).success().json();
    assert_eq!(letter["record_base64"], BASE64_STANDARD.encode(b"41110002,2,\xff"));
    letter["record"] = "41110002,two".into();
    let corrected = pipeline.directory().join("corrected.jsonl");
    fs::write(&corrected, letter.to_string()).unwrap();
    pipeline.tailsift(&["dlq", "replay", "--from", corrected.to_str().unwrap()]).success();
    let records = Vec::from_iter(pipeline.records().iter().map(Value::to_string));
    assert_eq!(records, [r#"{"card":"0001","n":"one"}"#, r#"{"card":"0002","n":"two"}"#]);
}

#[test]
fn a_sealed_letter_is_not_replayed_in_the_clear_or_under_another_hash() {
    let columns =
        "columns = [{ name = 'email', protect = 'hash' }, { name = 'n', type = 'integer' }]";
    let pipeline = Pipeline::with(&format!(
        "protect_key = 'first'\nkey = 'email'\ntombstone_when.op = 'D'\n{columns}"
    ));
    pipeline.write("a.csv", "email,op,n\nal@example.com,U,x\nal@example.com,D,\n");
    pipeline.run_once();
    let replay = pipeline.tailsift(&["dlq", "replay", "--set", "columns=[{name='n'}]"]);
    assert!(replay.exited_with(1).stderr.contains("these settings protect no column"));

    pipeline.set(&columns.replace("integer", "string"));
    pipeline.set("protect_key = 'second'\nprevious_protect_keys = ['first']");
    let report = pipeline.tailsift(&["dlq", "replay", "--json"]).success().json();
    assert_eq!([&report["replayed"], &report["superseded"]], [0, 1]);
    let report = pipeline.tailsift(&["check"]).success().stdout;
    for warning in ["fewer than 16 bytes", "under an earlier hash"] {
        assert!(report.contains(warning), "{report}");
    }
}

#[test]
fn json_that_begins_without_a_valid_record_is_still_searched_for_its_protected_keys() {
    let pipeline = Pipeline::with(&format!(
        "protect_key = '{KEY}'\nsettle = '1h'\nformat.type = 'jsonl'\n\
         columns = [{{ name = 'email', protect = 'hash' }}]"
    ));
    pipeline.write("a.jsonl", "{\"id\":\n");
    let _daemon = pipeline.start();
    pipeline.await_dead_letters(1);
    pipeline.append("a.jsonl", format!("{{\"mail\":\"{MARKER}\"}}\n"));
    pipeline.await_state("a.jsonl", "failed");
    assert_eq!(pipeline.records().len(), 0);
}
