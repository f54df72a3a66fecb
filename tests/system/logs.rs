//! Container logs, and the presets on what the real programs write.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{
    Pipeline, Process, assert_same, eventually, eventually_some, gzip, open_to_append, pause,
    repository, run, seeded_rng, sorted,
};

const TIME: &str = "2027-01-01T00:00:00.000000001Z";

fn entry(is_docker: bool, stream: &str, part: &str, is_last: bool) -> String {
    if is_docker {
        let log = format!("{part}{}", if is_last { "\n" } else { "" });
        format!("{}\n", json!({ "log": log, "stream": stream, "time": TIME }))
    } else {
        format!("{TIME} {stream} {} {part}\n", if is_last { "F" } else { "P" })
    }
}

fn stream_of(id: u64) -> &'static str {
    if id.is_multiple_of(2) { "stdout" } else { "stderr" }
}

/// A log in which the parts of each two records interleave.
fn container_log(is_docker: bool, ids: std::ops::Range<u64>, rng: &mut fastrand::Rng) -> String {
    let mut log = String::new();
    for first in ids.step_by(2) {
        let mut rests = [first, first + 1]
            .map(|id| (id, json!({ "id": id, "size": id % 100, "text": "größer" }).to_string()));
        while rests.iter().any(|(_, rest)| !rest.is_empty()) {
            let (id, rest) = &mut rests[rng.usize(..2)];
            let part: String = rest.drain(..rest.ceil_char_boundary(rng.usize(1..50))).collect();
            if !part.is_empty() {
                log += &entry(is_docker, stream_of(*id), &part, rest.is_empty());
            }
        }
    }
    log
}

#[test]
fn kills_lose_and_repeat_nothing_of_container_logs() {
    const RECORDS: u64 = 4000;
    const ROUNDS: usize = 40;
    let pipeline = Pipeline::with(
        "format.container = 'auto'\ncolumns = [{ name = 'size', type = 'integer', max = 98 }]",
    );
    let mut rng = seeded_rng();
    let logs = [("0.log", false, 0..RECORDS / 2), ("a-json.log", true, RECORDS / 2..RECORDS)].map(
        |(name, is_docker, ids)| {
            (open_to_append(&pipeline.path(name)), container_log(is_docker, ids, &mut rng))
        },
    );
    let mut daemon = pipeline.start();
    for round in 0..ROUNDS {
        for (file, log) in &logs {
            let piece = log.len() * round / ROUNDS..log.len() * (round + 1) / ROUNDS;
            { file }.write_all(&log.as_bytes()[piece]).unwrap();
        }
        pause(&mut rng, 20..150);
        if round % 10 == 5 {
            daemon.kill();
            daemon = pipeline.start();
        }
    }
    pipeline.expect_ids_in_any_order((0..RECORDS).filter(|id| id % 100 != 99));
    pipeline.await_dead_letters(RECORDS as usize / 100);
    daemon.terminate();
    let audit = pipeline.tailsift(&["audit", "--json"]).success().json();
    assert_eq!(audit["records"], RECORDS);

    pipeline.set("columns = [{ name = 'size', type = 'integer' }]");
    let replay = pipeline.tailsift(&["dlq", "replay", "--json"]).success().json();
    assert_eq!(replay["replayed"], RECORDS / 100);
    let mut records = pipeline.records();
    records.sort_by_key(|record| record["id"].as_u64());
    let expected = |id| json!({ "size": id % 100, "time": TIME, "stream": stream_of(id), "id": id, "text": "größer" });
    assert_same(&records, (0..RECORDS).map(expected));
}

#[test]
fn kubelets_rotation_loses_and_repeats_nothing() {
    for source in ["inbox/*.log", "inbox"] {
        let pipeline = Pipeline::with(&format!("source = '{source}'\nformat.container = 'cri'"));
        let line = |text, is_last| entry(false, "stdout", text, is_last);
        pipeline.write("0.log", line("a", true));
        pipeline.run_once();
        pipeline.append("0.log", line("b", true) + &line("c", false));
        let rotated = pipeline.path("0.log.20270101-120000");
        fs::rename(pipeline.path("0.log"), &rotated).unwrap();
        pipeline.write("0.log", line("d", true));
        pipeline.run_once();
        pipeline.write("0.log.20270101-120000.gz", gzip(fs::read(&rotated).unwrap()));
        fs::remove_file(rotated).unwrap();
        pipeline.run_once();
        let shown = |record: &Value| format!("{}{}", record["line"], record["partial"]);
        let found = sorted(pipeline.records().iter().map(shown).collect());
        assert_eq!(found, [r#""a"null"#, r#""b"null"#, r#""c"true"#, r#""d"null"#], "{source}");
    }
}

#[test]
fn a_log_is_followed_through_its_link_when_it_is_rotated() {
    let pipeline = Pipeline::with("format.container = 'cri'\nfollow_links = true");
    let line = |id: u64| entry(false, "stdout", &json!({ "id": id }).to_string(), true);
    let log = pipeline.directory().join("0.log");
    fs::write(&log, line(0)).unwrap();
    std::os::unix::fs::symlink(&log, pipeline.path("web_shop_app-5f.log")).unwrap();
    let mut file = open_to_append(&log);
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..1);
    fs::rename(&log, pipeline.directory().join("0.log.20270101-120000")).unwrap();
    file.write_all(line(1).as_bytes()).unwrap();
    fs::write(&log, line(2)).unwrap();
    pipeline.expect_ids_in_any_order(0..3);
}

#[test]
fn record_timeout_releases_the_last_record_of_a_quiet_log() {
    let wrapped = entry(false, "stderr", "failed", true) + &entry(false, "stderr", " at a", true);
    for (setting, least, log) in
        [("", 2, "failed\n at a\n"), ("format.record_timeout = '3s'", 3, &wrapped)]
    {
        let pipeline = Pipeline::with(&format!(
            "settle = '1h'\nformat.container = 'auto'\nformat.record_start = '^f'\n{setting}"
        ));
        let _daemon = pipeline.start();
        let written = Instant::now();
        pipeline.write("a.log", log);
        assert_eq!(pipeline.await_records(1)[0]["line"], "failed\n at a");
        assert!(written.elapsed() >= Duration::from_secs(least));
    }
}

/// The records of the file `a.log`, once it has `count` lines.
fn preview(pipeline: &Pipeline, count: usize) -> Vec<Value> {
    let path = pipeline.path("a.log");
    let has_lines = |text: String| text.matches('\n').count() >= count;
    eventually("the lines", || fs::read_to_string(&path).is_ok_and(has_lines));
    let run = pipeline.tailsift(&["preview", "--offline", path.to_str().unwrap()]).success();
    let records = run.json_lines();
    assert_eq!(records.len(), count, "{}", fs::read_to_string(&path).unwrap());
    records
}

#[track_caller]
fn assert_has(record: &Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&record[name], value, "{name} in {record}");
    }
}

#[track_caller]
fn assert_is_recent(time: &Value) {
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(time).as_secs().abs() < 600, "{time}");
}

#[test]
fn combined_reads_what_nginx_writes() {
    let pipeline = Pipeline::with("format.preset = 'combined'");
    let folder = pipeline.directory();
    let at = folder.display();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {at}/{kind};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid {at}/pid; events {{}}
         http {{ {temporary} access_log {at}/inbox/a.log;
                 server {{ listen unix:{at}/socket; return 200 hello; }} }}"
    );
    fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    let _nginx = Process::spawn(
        nginx.env("TZ", "EST5").args(["-e", "stderr", "-c"]).arg(folder.join("nginx.conf")),
    );
    for request in ["GET /a?b=\"é\" HTTP/1.0\r\nUser-Agent: say \"hi\" \\\r\n\r\n", "\x16\x03\r\n"]
    {
        let mut socket =
            eventually_some("nginx", || UnixStream::connect(folder.join("socket")).ok());
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
    let records = preview(&pipeline, 2);
    assert_has(&records[0], json!({ "method": "GET", "path": "/a?b=\"é\"", "status": 200 }));
    assert_has(&records[0], json!({ "bytes": 5, "referer": null, "user_agent": "say \"hi\" \\" }));
    assert_has(&records[1], json!({ "request": r"\x16\x03", "method": null, "status": 400 }));
    assert_is_recent(&records[0]["time"]);
}

#[test]
fn syslog_reads_what_logger_writes() {
    let pipeline = Pipeline::with("format.preset = 'syslog'");
    let path = pipeline.directory().join("socket");
    let socket = UnixDatagram::bind(&path).unwrap();
    let data = ["--sd-id=a@1", r#"--sd-param=b="\"\]""#, r#"--sd-param=b="2""#];
    for options in
        [&[][..], &["--rfc3164"], &[&["--rfc5424=notq", "--msgid=M"][..], &data].concat()]
    {
        let mut logger = Command::new("logger");
        logger.arg("--socket").arg(&path).args(["-t", "shop", "-i", "-p", "local3.err"]);
        run(logger.args(options).arg("paid: 5 €")).success();
        let mut message = [0; 1024];
        let length = socket.recv(&mut message).unwrap();
        pipeline.append("a.log", [&message[..length], b"\n"].concat());
    }
    let records = preview(&pipeline, 3);
    for record in &records {
        assert_has(record, json!({ "facility": "local3", "severity": "err", "appname": "shop" }));
        assert_eq!(record["message"], "paid: 5 €");
        assert!(record["procid"].as_str().unwrap().parse::<u32>().is_ok());
    }
    assert!(records[0]["hostname"].is_null() && records[1]["hostname"].is_string());
    assert!(records[1]["time"].is_null() && records[1]["local_time"].is_string());
    assert_is_recent(&records[2]["time"]);
    let data = json!({ "a@1": { "b": ["\"]", "2"] } });
    assert_has(&records[2], json!({ "msgid": "M", "structured_data": data }));
}

#[test]
fn logfmt_reads_what_go_writes() {
    let pipeline = Pipeline::with("format.preset = 'logfmt'");
    let mut go = Command::new("go");
    go.arg("run").arg(repository("tests/system/peers/write_logfmt.go"));
    pipeline.write("a.log", run(&mut go).success().stdout);
    let record = &preview(&pipeline, 1)[0];
    assert_is_recent(&record["time"]);
    assert_has(record, json!({ "level": "WARN", "msg": "said \"no\"\n\tC:\\dir é\x01\u{2028}" }));
    assert_has(record, json!({ "count": 3, "ratio": 0.5, "ok": true, "empty": "" }));
    assert_has(record, json!({ "two words": "a=b", "bytes": r"\xff", "request.id": "007" }));
}
