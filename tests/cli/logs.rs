//! Container logs and `format.preset`.

use crate::support::preview;

const AUTO: &str = "format.container=auto";
const RAW: &str = "output.type=raw";

/// Each of `entries` lacks only its time.
fn cri(entries: &[&str]) -> String {
    entries.iter().map(|entry| format!("2027-01-01T00:00:00Z {entry}\n")).collect()
}

fn on_stdout(fields: &str) -> String {
    format!(r#"{{"time":"2027-01-01T00:00:00Z","stream":"stdout",{fields}}}"#)
}

#[test]
fn a_container_may_print_both_json_and_plain_lines() {
    let log = cri(&[
        r#"stdout F {"time":5,"stream":"a","n":1.50}"#,
        "stdout F {not json",
        "stdout F ",
        "stdout F 12\r",
        "stdout P cut",
    ]);
    preview("0.log", &log, &[AUTO]).gives(&[
        &on_stdout(r#""time_2":5,"stream_2":"a","n":1.50"#),
        &on_stdout(r#""line":"{not json""#),
        &on_stdout(r#""line":"12""#),
        &on_stdout(r#""line":"cut","partial":true"#),
    ]);
    preview("0.log", &log, &[AUTO, "format.type=jsonl", RAW])
        .publishes(&[r#"{"time":5,"stream":"a","n":1.50}"#])
        .refuses(&[(2, "invalid_json"), (4, "not_an_object"), (5, "invalid_json")]);
}

#[test]
fn the_format_applies_to_the_programs_own_line() {
    let log = cri(&["stdout P a=", "stdout F 1"]);
    preview("0.log", &log, &[AUTO, "format.preset=logfmt"]).gives(&[&on_stdout(r#""a":1"#)]);
    preview("0.log", &log, &[AUTO, r"format.pattern=^a=(?<n>\d)$"])
        .gives(&[&on_stdout(r#""n":1"#)]);
    let log = cri(&["stdout F failed", "stderr F other", "stdout F  at a", r#"stdout F {"n":1}"#]);
    preview("0.log", log, &[AUTO, "format.record_start=^[fo]", RAW]).gives(&[
        "failed",
        " at a",
        "other",
        r#"{"n":1}"#,
    ]);
}

#[test]
fn dockers_parts_are_joined_before_they_are_decoded() {
    let entry = |text: &[u8]| {
        let rest = br#"","stream":"stdout","attrs":{"tag":"a"},"time":"2027-01-01T00:00:00Z"}"#;
        [br#"{"log":""#, text, rest, b"\n"].concat()
    };
    let log = [entry(b"caf\xc3"), entry(b"\xa9 C:\\\\n"), entry(br"\u003c\r\n")].concat();
    preview("a-json.log", log, &[AUTO])
        .gives(&[&on_stdout(r#""line":"café C:\\n<","attrs":{"tag":"a"}"#)]);
}

#[test]
fn a_dead_letter_holds_only_the_entries_of_its_record() {
    let log = cri(&["stdout P a", "stderr F {}", "stdout F b"]) + "stray\n";
    let run = preview("0.log", log, &[AUTO, "format.type=jsonl", RAW]);
    run.publishes(&["{}"]).refuses(&[(1, "invalid_json"), (4, "no_match")]);
    assert_eq!(run.dead_letters[0]["record"], cri(&["stdout P a", "stdout F b"]).trim_end());
    assert_eq!(run.dead_letters[1]["record"], "stray");
}

#[test]
fn under_auto_another_file_is_read_as_it_is() {
    preview("a.csv", "a,b\n1,2\n", &[AUTO]).gives(&[r#"{"a":1,"b":2}"#]);
    preview("a.log", "{\"log\":\"a\"}\n", &[AUTO]).gives(&[r#"{"log":"a"}"#]);
    preview("a.log", "text\n", &["format.container=cri"]).refuses(&[(1, "no_match")]);
}

#[test]
fn a_damaged_object_does_not_show_a_protected_value() {
    let log = cri(&[r#"stdout F {"card":"4111"}"#, r#"stdout F {"card":"4111","#]);
    let columns = "columns=[{name='card',protect='drop'}]";
    let run =
        preview("0.log", log, &[AUTO, columns, "protect_key=a key that is long enough for a test"]);
    run.refuses(&[(2, "invalid_json")]);
    assert!(run.stdout.contains("stdout") && !run.stdout.contains("4111"), "{}", run.stdout);
}

#[test]
fn access_logs_may_be_common_combined_or_longer() {
    let log = r#"::1 - a [b] [04/Jan/2027:08:00:00 -0130] "GET /a\"b HTTP/1.0" 304 -
::1 - "" [04/Dec/2027:08:00:00 +0000] "-" 009 0 "-" "a \"b\" \\" "10.0.0.1, 10.0.0.2"
::1 - - [04/Jan/2027:08:00:00 +0000] "GET / HTTP/1.1" ok 0
"#;
    preview("a.log", log, &["format.preset=combined"])
        .publishes(&[
            r#"{"remote_addr":"::1","ident":null,"remote_user":"a [b]","time":"2027-01-04T08:00:00-01:30","request":"GET /a\"b HTTP/1.0","method":"GET","path":"/a\"b","protocol":"HTTP/1.0","status":304,"bytes":null,"referer":null,"user_agent":null,"extra":null}"#,
            r#"{"remote_addr":"::1","ident":null,"remote_user":null,"time":"2027-12-04T08:00:00+00:00","request":null,"method":null,"path":null,"protocol":null,"status":9,"bytes":0,"referer":null,"user_agent":"a \"b\" \\","extra":"10.0.0.1, 10.0.0.2"}"#,
        ])
        .refuses(&[(3, "no_match")])
        .explains("a status");
    let columns =
        "columns=[{name='status',type='string'},{name='day',from='time',type='timestamp'}]";
    let run = preview("a.log", log, &["format.preset=combined", columns, "extra_columns=drop"]);
    assert!(run.stdout.starts_with(r#"{"status":"304","day":"2027-01-04T"#), "{}", run.stdout);
}

#[test]
fn a_syslog_time_gets_no_year_or_zone_that_it_lacks() {
    let log = "Jan  4 08:00:00 web last message repeated\n<191>1 - - - - - -\n<192>1 - - - - - -\n";
    preview("a.log", log, &["format.preset=syslog"])
        .publishes(&[
            r#"{"facility":null,"severity":null,"time":null,"local_time":"Jan  4 08:00:00","hostname":"web","appname":null,"procid":null,"msgid":null,"structured_data":null,"message":"last message repeated"}"#,
            r#"{"facility":"local7","severity":"debug","time":null,"local_time":null,"hostname":null,"appname":null,"procid":null,"msgid":null,"structured_data":null,"message":null}"#,
        ])
        .refuses(&[(3, "no_match")]);
}

#[test]
fn rsyslogs_files_have_a_whole_time() {
    let log = "2027-01-04T08:00:00.123456+01:00 web cron[7]: done\n";
    preview("a.log", log, &["format.preset=syslog"]).gives(&[
        r#"{"facility":null,"severity":null,"time":"2027-01-04T08:00:00.123456+01:00","local_time":null,"hostname":"web","appname":"cron","procid":"7","msgid":null,"structured_data":null,"message":"done"}"#,
    ]);
}

#[test]
fn each_line_of_logfmt_has_its_own_keys() {
    let log = "a=1 a=\"2\" ok b= c=\"\" d=007 e=x=y\nz=-0.50\njust words\na=\"open\n";
    preview("a.log", log, &["format.preset=logfmt"])
        .publishes(&[
            r#"{"a":1,"a_2":"2","ok":true,"b":null,"c":"","d":"007","e":"x=y"}"#,
            r#"{"z":-0.50}"#,
        ])
        .refuses(&[(3, "no_match"), (4, "no_match")]);
}
