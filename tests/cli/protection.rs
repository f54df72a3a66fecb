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

#[test]
fn a_header_without_its_line_end_fails_the_file_and_a_short_row_does_not() {
    let columns =
        "columns=[{name='id'},{name='email',protect='hash'},{name='iban',protect='drop'}]";
    for header in ["format.header=true", KEY] {
        for content in [
            "id,email,iban,tax,gross13,SECRET@x,DE02,SECRETt,5\n14,a@x,DE03,t,6\n",
            "id,email,iban,gross13,SECRET,SECRET,x\n14,a,b,c\n",
            "id,email,iban,noteAl,SECRET,SECRET,x\nBo,a,b,c\nCy,a,b,c\n",
            "id,email,iban,gross13,SECRET@x.com,DE02,5\n",
        ] {
            let run = preview_csv(content, &[KEY, columns, header]);
            assert_hidden(run.fails("check that it has a line end").publishes(&[]), "SECRET");
        }
        preview_csv("id,email,iban,tax,gross\n1,a@x.com,DE02\n", &[KEY, columns, header])
            .refuses(&[(2, "field_count")]);
    }
}

#[test]
fn one_known_name_makes_a_header_only_with_other_evidence() {
    let settings = [KEY, "columns=[{name='ssn',from='email',protect='drop'}]"];
    for content in [
        "bob,email,SECRETHANDLE\ncy,phone,SECRETTWO\n",
        "bob,email,SECRET_HANDLE\ncy,phone,5551234\n",
        "bob,email,SECRETHANDLE\n",
    ] {
        assert_hidden(preview_csv(content, &settings).fails("may be a record"), "SECRET");
    }
    for (content, record) in [
        ("name,email\nAl,al@example.com\n", r#"{"name":"Al"}"#),
        ("id,ssn,note\n1,2,3\n", r#"{"id":1,"note":3}"#),
        ("name,ssn\nAl,unknown\n", r#"{"name":"Al"}"#),
        ("foo,ssn\n1,x\n", r#"{"foo":1}"#),
        ("ssn\nx\n", "{}"),
    ] {
        preview_csv(content, &settings).gives(&[record]);
    }
}

#[test]
fn header_false_waives_only_the_header() {
    let columns = "columns=[{name='id'},{name='email',protect='hash'}]";
    for (name, content, setting, reason) in [
        ("a.log", "1 SECRET\n", "format.type=lines", "protected column is missing"),
        ("a.csv", "1 SECRET\n2 SECRET\n", "format.delimiter=';'", "too few fields"),
        ("a.csv", "email,id\nSECRET,1\n", KEY, "in another column's place"),
    ] {
        let run = preview(name, content, &[KEY, columns, "format.header=false", setting]);
        assert_hidden(run.fails(reason), "SECRET");
    }
}

#[test]
fn no_second_column_reads_protected_text() {
    let restyled = "columns=[{name='a',from='E Mail',protect='hash'},{name='e_mail'}]";
    let settings = [KEY, restyled, "column_names=snake_case"];
    let reason = "reads the field of the protected column a";
    assert_hidden(preview_csv("id,E Mail\n1,SECRET\n", &settings).fails(reason), "SECRET");
    assert_hidden(
        preview("a.jsonl", "{\"E Mail\":\"SECRET\"}\n", &settings).explains(reason),
        "SECRET",
    );

    let fixed = "columns=[{name='all',width=4},{name='pin',start=4,width=2,protect='drop'}]";
    preview_csv("x\n", &[KEY, fixed]).exits(2).logs("overlaps the protected column pin");
    let outer = r"format.pattern='(?<msg>user=(?<email>\S+) .*)'";
    for pattern in [outer, r"format.pattern='(?<email>(?<user>\w+)@.*)'"] {
        preview_csv("x\n", &[KEY, EMAIL, pattern]).exits(2).logs("the protected group email");
    }
    preview("a.log", "user=al@example.com left\n", &[KEY, EMAIL, outer, "extra_columns=drop"])
        .gives(&[&format!(r#"{{"email":"{HASH}"}}"#)]);
}

#[test]
fn a_later_header_with_other_names_is_a_header_or_fails_the_file() {
    let settings =
        [KEY, "columns=[{name='id',type='integer'},{name='email',from='mail',protect='drop'}]"];
    let run = |later: &str| preview_csv(format!("id,email,n\n1,a@x.com,a\n{later}\n"), &settings);
    let first = r#"{"id":1,"n":"a"}"#;
    run("id,n,mail\n2,b,SECRET").gives(&[first, r#"{"id":2,"n":"b"}"#]);
    run("\"Mail\",id,n\nSECRET,2,b").gives(&[first, r#"{"id":2,"n":"b"}"#]);
    for later in [
        "id,n,address\n2,b,SECRET",
        "x,id,email\nb,2,SECRET",
        "id,email,n,SECRET@x.com",
        "Al,SECRET,id,email,n",
    ] {
        assert_hidden(run(later).fails("a row in mid-file").publishes(&[first]), "SECRET");
    }
}

#[test]
fn two_stray_quotes_carry_no_protected_value_into_another_field() {
    let records = "id,size,email\n1,\"5 inch,SECRET@x.com\n2,7 inch\",b@x.com\n3,\"a,\nb\",\n";
    let run = preview_csv(records, &[KEY, EMAIL]);
    run.publishes(&[r#"{"email":null,"id":3,"size":"a,\nb"}"#]).refuses(&[(2, "bad_quoting")]);
    assert_hidden(&run, "SECRET");
}

#[test]
fn a_pipelines_own_columns_do_not_end_a_default_protection_unnoticed() {
    let run = |own: &str| {
        let config = format!("[defaults]\nprotect_key='k'\n{EMAIL}\n[pipelines.p]\n{own}\n");
        let folder = Folder::new().with("c.toml", config).with("a.csv", "email,n\na@x.com,1\n");
        folder.preview(&["a.csv", "-c", "c.toml"], &[])
    };
    run("columns=[{name='n'}]").exits(2).logs("which protect email");
    for own in ["", "columns=[{name='Email'}]", "columns=[]\nignore_defaults=['columns']"] {
        run(own).exits(0);
    }
}

#[test]
fn an_empty_json_string_gets_no_hash() {
    preview("a.jsonl", "{\"email\":\"\"}\n", &[KEY, EMAIL]).gives(&[r#"{"email":""}"#]);
}
