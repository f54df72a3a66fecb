//! Avro and Connect's JSON as `preview` shows them, and `schema` without Kafka.

use serde_json::{Value, json};

use crate::support::{Folder, preview, preview_csv};

const AVRO: &str = "output.type=avro";
const CONNECT: &str = "output.type=connect_json";

#[test]
fn avro_is_shown_as_a_consumer_would_read_it() {
    let columns = r#"columns=[
        {name="order id", type="integer", required=true}, {name="rate", type="number"},
        {name="sum", type="decimal", precision=6, scale=2}, {name="paid", type="boolean"},
        {name="day", type="date"}, {name="clock", type="time"},
        {name="at", type="timestamp", precision=6}]"#;
    let rows = "order id,rate,sum,paid,day,clock,at,note\n\
                -7,2.5,-0.5,no,0001-01-01,8:05,2026-03-01T01:00:00.000001+02:00,é\n\
                8,,,,,,,\n";
    preview_csv(rows, &[AVRO, columns, "output.fields.row=line"]).gives(&[
        r#"{"order_id":-7,"rate":2.5,"sum":-0.50,"paid":false,"day":"0001-01-01","clock":"08:05:00","at":"2026-02-28T23:00:00.000001Z","_extra":{"note":"é"},"row":2}"#,
        r#"{"order_id":8,"rate":null,"sum":null,"paid":null,"day":null,"clock":null,"at":null,"_extra":{"note":null},"row":3}"#,
    ]);
}

#[test]
fn json_input_keeps_its_strings_and_its_structure() {
    let record = r#"{"any":"a\u00e9\"","tree":"x","more":{"k":[1]},"word":"w","none":null}"#;
    let columns = r#"columns=[{name="any"}, {name="tree", type="json"}]"#;
    preview("a.jsonl", format!("{record}\n{{}}\n"), &[AVRO, columns]).gives(&[
        r#"{"any":"aé\"","tree":"\"x\"","_extra":{"more":"{\"k\":[1]}","word":"w","none":null}}"#,
        r#"{"any":null,"tree":null,"_extra":{}}"#,
    ]);
}

#[test]
fn a_value_that_would_change_is_one_fault_with_its_remedy() {
    for (kind, value, remedy) in [
        ("integer", "9223372036854775808", "a decimal"),
        ("number", "0.12345678901234567890", "a decimal or a string"),
        ("time", "08:00:00.0000001", "a string"),
        ("timestamp", "2026-03-01 08:00", "time_zone"),
    ] {
        let columns = format!(r#"columns=[{{name="v", type="{kind}", required=true}}]"#);
        for output in [AVRO, CONNECT] {
            let run = preview_csv(format!("v\n{value}\n"), &[output, &columns]);
            run.publishes(&[]).refuses(&[(2, "type_mismatch")]).explains(remedy);
            assert_eq!(run.dead_letters[0]["faults"], Value::Null);
        }
    }
}

#[test]
fn avro_counts_milliseconds_unless_a_column_has_a_precision_of_6() {
    for (settings, value, unit) in [
        ("type='time'", "08:00:00.000001", "time"),
        ("type='timestamp'", "2026-03-01T08:00:00.000001Z", "timestamp"),
        ("type='timestamp',time_zone='none'", "2026-03-01T08:00:00.000001", "local-timestamp"),
    ] {
        let coarse = format!("columns=[{{name='v',{settings}}}]");
        let fine = format!("columns=[{{name='v',precision=6,{settings}}}]");
        let rows = format!("v\n{value}\n{}\n", value.replace("000001", "001000"));
        let record = |value: &str| format!(r#"{{"v":"{value}","_extra":{{}}}}"#);
        let rounded = record(&value.replace("000001", "001"));
        let run = preview_csv(&rows, &[AVRO, &coarse]);
        run.publishes(&[&rounded]).refuses(&[(2, "type_mismatch")]).explains("precision = 6");
        preview_csv(&rows, &[AVRO, &fine]).gives(&[&record(value), &rounded]);
        for (columns, suffix) in [(coarse, "millis"), (fine, "micros")] {
            let run =
                Folder::new().run(&["schema", "--as", "avro", "--set", AVRO, "--set", &columns]);
            assert_eq!(
                run.json()["fields"][0]["type"][1]["logicalType"],
                format!("{unit}-{suffix}")
            );
        }
    }
    preview_csv("v\n", &["columns=[{name='v',type='time',precision=9}]"]).exits(2).logs("or 6");
}

#[test]
fn raw_records_cannot_have_columns_dropped() {
    let settings = ["output.type=raw", "columns=[{name='a'}]", "extra_columns=drop"];
    preview_csv("a,secret\n1,2\n", &settings).publishes(&[]).exits(2).logs("extra_columns");
}

#[test]
fn a_required_column_is_nullable_where_a_policy_lets_null_through() {
    let settings =
        [AVRO, "extra_columns=drop", r#"columns=[{name="v", type="integer", required=true}]"#];
    let with = |policy| preview_csv("v,w\n,1\n", &[&settings[..], &[policy]].concat());
    with("on_violation=dead_letter").publishes(&[]).refuses(&[(2, "rule_violation")]);
    with("on_violation=warn").gives(&[r#"{"v":null}"#]);
    with("on_error=permissive").gives(&[r#"{"v":null,"_rescued":{"v":""}}"#]);
}

#[test]
fn a_timestamp_has_the_zone_that_the_settings_state() {
    let columns = r#"columns=[{name="a", type="timestamp", time_zone="UTC"},
        {name="b", type="timestamp", time_zone="none"}, {name="c", type="timestamp", format="%d.%m.%Y %R"}]"#;
    let rows = "a,b,c\n2026-03-01 08:00,2026-03-01 08:00,01.03.2026 08:00\n";
    for output in [AVRO, "output.type=json"] {
        preview_csv(rows, &[output, columns, "extra_columns=drop"]).gives(&[
            r#"{"a":"2026-03-01T08:00:00Z","b":"2026-03-01T08:00:00","c":"2026-03-01T08:00:00"}"#,
        ]);
    }
}

#[test]
fn the_columns_that_infer_writes_suit_timestamps_with_and_without_a_zone() {
    let folder =
        Folder::new().with("a.csv", "a,b\n2026-03-01 08:00,2026-03-01 08:00:00.000001 +01:00\n");
    let report = folder.run(&["infer", "--json", "a.csv"]).json();
    let columns = report["configuration"].as_str().unwrap().replacen(" = ", "=", 1);
    folder
        .preview(&["a.csv"], &[AVRO, &columns])
        .gives(&[r#"{"a":"2026-03-01T08:00:00","b":"2026-03-01T07:00:00.000001Z","_extra":{}}"#]);
}

#[test]
fn settings_that_make_no_schema_or_would_show_a_password_are_refused() {
    let column = r#"columns=[{name="a"}]"#;
    let check = |settings: &[&str]| {
        let mut arguments = vec!["check", "--offline", ".", "--brokers", "b:1", "--topic", "t"];
        arguments.extend([AVRO].iter().chain(settings).flat_map(|setting| ["--set", setting]));
        Folder::new().run(&arguments)
    };
    check(&[]).exits(2).logs("needs declared columns");
    check(&[r#"columns=[{name="a", type="decimal"}]"#]).exits(2).logs("needs a precision");
    check(&[r#"columns=[{name="_extra"}]"#]).exits(2).logs("reserved");
    check(&[column]).exits(2).logs("output.schema_registry.url");
    let run = check(&[column, "output.schema_registry.url=https://me:hunter2@registry"]);
    assert!(!run.exits(2).logs("not in the URL").stderr.contains("hunter2"));
}

#[test]
fn schema_lists_and_exports_columns_without_a_broker() {
    let schema = |option: &[&str]| {
        let columns = r#"columns=[{name="a b", type="date", required=true}]"#;
        let settings =
            ["--topic", "my.orders", "--set", columns, "--set", "path_pattern=(?<shop>.)"];
        Folder::new().run(&[&["schema"], option, &settings].concat())
    };
    schema(&["--json"]).publishes(&[
        r#"{"name":"a b","type":"date","required":true,"origin":"declared"}"#,
        r#"{"name":"shop","type":"string","required":false,"origin":"path"}"#,
    ]);
    let fields = json!([
        {"name": "a_b", "type": {"type": "int", "logicalType": "date"}, "doc": "a b"},
        {"name": "shop", "type": ["null", "string"], "default": null},
    ]);
    assert_eq!(
        schema(&["--as", "avro"]).json(),
        json!({"type": "record", "name": "MyOrders", "namespace": "tailsift", "fields": fields})
    );
    schema(&["--as", "bigquery"]).publishes(&[
        "CREATE TABLE `my_orders` (",
        "  `a_b` DATE NOT NULL,",
        "  `shop` STRING",
        ");",
    ]);
}
