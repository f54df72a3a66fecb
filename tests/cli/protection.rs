//! Protected columns, in the commands that need no server.

use crate::support::{Folder, Run, preview, preview_csv};

const KEY: &str = "protect_key=sesame";
const EMAIL: &str = "columns=[{name='email',protect='hash'}]";
/// That of `printf al@example.com | openssl dgst -sha256 -hmac sesame`.
const HASH: &str = "26ac6f8d3cb79e955e38eb6d1bd8ab5bff037128eb846259bf982b3debf0fdc4";

#[track_caller]
fn assert_hidden(run: &Run, text: &str) {
    assert!(!format!("{run:?}").contains(text), "{run:?}");
}

#[test]
fn a_value_has_one_hash_in_every_format_and_place() {
    let settings = [KEY, EMAIL, "key=email", "output.headers={who='email'}", "topic=t"];
    let message = format!(
        r#"{{"topic":"t","key":"{HASH}","timestamp":null,"headers":{{"who":"{HASH}"}},"value":{{"email":"{HASH}","n":1}}}}"#
    );
    for (name, content) in [
        ("a.csv", "email,n\nal@example.com,1\n"),
        ("a.csv", "n;EMAIL;email \n1;bo@example.com;\"al@example.com\"\n"),
        ("a.jsonl", r#"{"n":1,"Email":"al\u0040example.com","Email":"bo@example.com"}"#),
    ] {
        Folder::new()
            .with(name, content)
            .preview(&[name, "--metadata"], &settings)
            .gives(&[&message]);
    }
}

#[test]
fn tests_and_rules_see_the_value_itself() {
    let columns =
        "columns=[{name='card',pattern='[0-9]+',protect='last4'},{name='ssn',protect='drop'}]";
    let records = "card,ssn\n41111234,1\n,2\n40000000,3\n4111x234,4\n";
    let run = preview_csv(records, &[KEY, columns, "skip_when={ssn=3}"]);
    run.publishes(&[r#"{"card":"1234"}"#, r#"{"card":null}"#]).refuses(&[(5, "rule_violation")]);
    assert_hidden(run.explains("card: expected a match of [0-9]+, found [hidden]"), "4111x");
}

#[test]
fn a_file_fails_unless_it_is_sure_where_the_protected_column_is() {
    for (name, content, reason) in [
        ("a.csv", "id,mail\n1,al@example.com\n", "this protected column is missing"),
        ("a.csv", "1,al@example.com\n2,bo@example.com\n", "the file has no header"),
        (
            "a.csv",
            "al@example.com,email,1\nbo@example.com,phone,2\n",
            "the first row may be a record",
        ),
        ("a.csv", "email,\"note\nal@example.com,x\"\nbo@example.com,y\n", "check its quotes"),
        ("a.log", "from al@example.com\n", "this protected column is missing"),
        ("a.jsonl", "{\"user\":{\"email\":\"al@example.com\"}}\n", "none of the first records"),
    ] {
        let run = preview(name, content, &[KEY, EMAIL]);
        assert_hidden(run.fails(reason).publishes(&[]), "@example");
    }
    let by_position = preview_csv("al@example.com,1\n", &[KEY, EMAIL, "format.header=false"]);
    by_position.gives(&[&format!(r#"{{"email":"{HASH}","column_2":1}}"#)]);
    preview("a.jsonl", "{\"n\":1}\n{\"email\":\"al@example.com\"}\n", &[KEY, EMAIL])
        .gives(&[r#"{"email":null,"n":1}"#, &format!(r#"{{"email":"{HASH}"}}"#)]);
}

#[test]
fn a_setting_that_would_show_a_protected_value_is_refused() {
    for (column, setting, reason) in [
        ("{name='copy',from='E-Mail'}", KEY, "reads the field of a protected column"),
        ("{name='ref',value='x{email}'}", KEY, "this column needs protect too"),
        ("{name='day',type='date',protect='hash'}", "timestamp=day", "this column is protected"),
        ("{name='ssn',protect='drop'}", "key=SSN", "cannot be the key"),
        ("{name='ssn',protect='drop'}", "output.headers={a='ssn'}", "no header may show it"),
        ("{name='who',protect='hash'}", "path_pattern='(?<who>.*)'", "comes from the path"),
    ] {
        let columns = format!("columns=[{{name='email',from='e-mail',protect='hash'}},{column}]");
        assert_hidden(
            preview_csv("email\nx\n", &[KEY, &columns, setting]).exits(2).logs(reason),
            "sesame",
        );
    }
    preview_csv("email\nx\n", &[EMAIL]).exits(2).logs("this needs protect_key");
}

#[test]
fn infer_shows_no_protected_value_and_keeps_the_protection() {
    let folder = Folder::new().with("a.csv", "email,n\nal@example.com,1\n");
    let run = folder.run(&["infer", "a.csv", "--set", KEY, "--set", EMAIL]);
    assert!(
        run.stdout.contains(r#"{ name = "email", type = "string", protect = "hash" }"#),
        "{run:?}"
    );
    assert_hidden(&run, "@example");
}
