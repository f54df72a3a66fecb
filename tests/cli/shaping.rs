//! Conditions, templates, tombstones, routes, times and headers, as `preview` shows them.

use serde_json::{Value, json};

use crate::support::{Folder, Run, preview, preview_csv};

/// The same records in each format. `id` counts from 1.
const CSV: &str = "id,country,balance,test,day\n\
                   1,DE,9.5,no,2026-01-31\n2,FR,10000.00,yes,2026-02-01\n3,,,,\n4,US,12e3,no,2025-12-31\n";
const JSON: &str = r#"{"id":1,"country":"D\u0045","balance":9.5,"test":false,"day":"2026-01-31"}
{"id":2,"country":"FR","balance":"10000.00","test":true,"day":"2026-02-01"}
{"id":3,"country":null}
{"id":4,"country":"US","balance":12e3,"test":false,"day":"2025-12-31"}
"#;
const DECLARED: &str = "columns=[{name='id',type='integer'},{name='country',type='string'},\
    {name='balance',type='number'},{name='test',type='boolean'},{name='day',type='date'}]";

fn messages(name: &str, content: &str, settings: &[&str]) -> (Vec<Value>, Run) {
    let run = Folder::new().with(name, content).preview(&[name, "--metadata"], settings);
    (run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), run)
}

fn parts(messages: &[Value], names: &[&str]) -> Value {
    json!(Vec::from_iter(
        messages.iter().map(|message| Vec::from_iter(names.iter().map(|name| &message[name])))
    ))
}

#[test]
fn a_condition_means_the_same_for_declared_inferred_and_untyped_columns() {
    for (condition, skipped) in [
        ("{country='DE'}", &[1][..]),
        ("{country=['DE','FR']}", &[1, 2]),
        ("{COUNTRY={not='DE'}}", &[2, 3, 4]),
        ("{country=['','US']}", &[3, 4]),
        ("{country={not={required=true}}}", &[3]),
        ("{country={pattern='.[ES]',not=['US']}}", &[1]),
        ("{test=true}", &[2]),
        ("{test=false,balance={min=10}}", &[4]),
        ("{balance=10000}", &[2]),
        ("{balance={min='9.6',max=1e4}}", &[2]),
        ("{day={min=2026-01-01,max='2026-01-31'}}", &[1]),
        ("[{id=[1.0,3]},{balance={min=12000}}]", &[1, 3, 4]),
    ] {
        let condition = format!("skip_when={condition}");
        let expected =
            Vec::from_iter((1..=4).filter(|id| !skipped.contains(id)).map(|id| id.to_string()));
        for (name, content) in [("a.csv", CSV), ("a.jsonl", JSON)] {
            for typing in
                [DECLARED, "infer=true", "infer=false", "extra_columns=drop", "output.type=raw"]
            {
                let (kept, run) = messages(name, content, &[&condition, typing, "key=id"]);
                let keys =
                    Vec::from_iter(kept.iter().map(|message| message["key"].as_str().unwrap()));
                assert_eq!(keys, expected, "{condition} on {name} with {typing}: {run:?}");
                run.refuses(&[]);
            }
        }
    }
}

#[test]
fn json_that_is_only_filtered_stays_as_it_was_written() {
    let records = "{ \"a\": 1.0, \"level\": \"info\" }\n{\"level\":\"debug\"}\n";
    preview("a.jsonl", records, &["skip_when={level='debug'}"])
        .gives(&[r#"{ "a": 1.0, "level": "info" }"#]);
}

#[test]
fn a_filtered_record_is_counted_whatever_faults_its_other_columns_have() {
    let folder = Folder::new().with("a.csv", "n,test\n1,no\nx,yes\nx,no\n2,maybe\n3,yes,more\n");
    let columns = "columns=[{name='n',type='integer'},{name='test',type='boolean'}]";
    let settings = [columns, "skip_when={test={not=false}}"];
    let run = folder.preview(&["a.csv"], &settings);
    run.publishes(&[r#"{"n":1,"test":false}"#]);
    run.refuses(&[(4, "type_mismatch"), (5, "type_mismatch"), (6, "field_count")]);
    let report = folder.validate("a.csv", &settings);
    assert_eq!(
        ["read", "published", "dead_lettered", "filtered"].map(|key| &report[key]),
        [5, 1, 3, 1]
    );
}

#[test]
fn a_value_that_cannot_be_compared_is_a_dead_letter_unless_other_tests_decide() {
    let records = "kind,amount\na,plenty\nb,plenty\nc,plenty\na,N/A\n";
    preview_csv(
        records,
        &["skip_when=[{kind='a',amount={min=5}},{kind='b'}]", "format.header=true"],
    )
    .publishes(&[r#"{"kind":"c","amount":"plenty"}"#, r#"{"kind":"a","amount":"N/A"}"#])
    .refuses(&[(2, "type_mismatch")])
    .explains("amount: expected a number, since a condition compares it");
}

#[test]
fn a_tombstone_needs_only_its_key_and_takes_its_route() {
    let records = "op,id,area,n\nU,1,eu,5\nD,2,eu,bad\nD,,us,1\nD,x,us,1\nU,3,us,bad\nD,4,,\n";
    for policy in ["on_error=dead_letter", "output.type=connect_json"] {
        let (messages, run) = messages(
            "a.csv",
            records,
            &[
                "columns=[{name='id',type='integer'},{name='n',type='integer',required=true},{name='op',drop=true}]",
                "topic=all",
                "key=id",
                "tombstone_when={op='D'}",
                "routes=[{when={area='eu'},topic='eu'},{when={id=1},topic='never'}]",
                policy,
            ],
        );
        assert_eq!(
            parts(&messages, &["topic", "key"]),
            json!([["eu", "1"], ["eu", "2"], ["all", "4"]])
        );
        assert_eq!(
            Vec::from_iter(messages.iter().map(|message| message["value"].is_null())),
            [false, true, true]
        );
        run.refuses(&[(4, "rule_violation"), (5, "type_mismatch"), (6, "type_mismatch")])
            .explains("key of a tombstone");
    }
}

#[test]
fn no_tombstone_has_a_key_with_a_part_that_was_lost() {
    let settings = [
        "columns=[{name='a',type='integer'},{name='b',type='integer'}]",
        "key=['a','b']",
        "tombstone_when={op='D'}",
        "on_error=permissive",
    ];
    let (messages, run) = messages("a.csv", "op,a,b\nD,1,2\nD,1,\nD,1,x\nD,,\n", &settings);
    assert_eq!(parts(&messages, &["key"]), json!([["[1,2]"], ["[1,null]"]]));
    run.refuses(&[(4, "rule_violation"), (5, "rule_violation")]);
}

#[test]
fn the_time_of_a_message_needs_a_zone_and_must_suit_the_broker() {
    let times = "2026-03-01T05:30:00.2509+05:30\n2026-03-01\n\n2026-03-01T05:30:00\n\
                 2999-01-01T00:00:00Z\n1969-12-31T00:00:00Z\nsoon";
    let records: String =
        times.split('\n').map(|time| format!("{}\n", json!({ "at": time }))).collect();
    for policy in ["on_error=dead_letter", "on_violation=warn"] {
        let (messages, run) = messages("a.jsonl", &records, &["timestamp=at", policy]);
        assert_eq!(
            parts(&messages, &["timestamp"]),
            json!([["2026-03-01T00:00:00.250Z"], ["2026-03-01T00:00:00.000Z"], [null]])
        );
        let reasons =
            ["has no time zone", "too far in the future", "before 1970", "expected a date"];
        assert_eq!(run.dead_letters.len(), reasons.len());
        for (letter, reason) in run.dead_letters.iter().zip(reasons) {
            assert!(letter["message"].as_str().unwrap().contains(reason), "{letter}");
        }
    }
}

#[test]
fn headers_come_from_columns_and_from_metadata() {
    let headers =
        "output.headers={'x-shop'='shop',file='file_name',at='line',number='id',record='@id'}";
    let (messages, _) = messages(
        "a.csv",
        "id,shop\n7,\"B, C\"\n8,\n",
        &[headers, "columns=[{name='id',drop=true}]"],
    );
    let mut headers = Vec::from_iter(messages.iter().map(|message| message["headers"].clone()));
    for headers in &mut headers {
        assert!(
            headers.as_object_mut().unwrap().remove("record").unwrap().to_string().contains(':')
        );
    }
    assert_eq!(
        headers,
        [
            json!({"at": "2", "file": "a.csv", "number": "7", "x-shop": "B, C"}),
            json!({"at": "3", "file": "a.csv", "number": "8"}),
        ]
    );
}

#[test]
fn a_template_is_filled_with_published_values_and_then_typed_and_checked() {
    let columns = "columns=[{name='system',value='{{crm}}'},{name='day',type='date',format='%d.%m.%Y',drop=true},\
        {name='clock',drop=true},{name='at',type='timestamp',time_zone='UTC',value='{day}T{clock}'},\
        {name='ref',value='{system}/{price}',max_length=10},{name='version',type='integer',value=2}]";
    let records =
        "day;clock;price\n31.01.2026;08:00:00;1,50\n31.01.2026;noon;2,50\n;08:00:00;\n;;123,50\n";
    preview_csv(records, &[columns])
        .publishes(&[
            r#"{"system":"{crm}","at":"2026-01-31T08:00:00Z","ref":"{crm}/1.50","version":2,"price":1.50}"#,
            r#"{"system":"{crm}","at":null,"ref":null,"version":2,"price":null}"#,
        ])
        .refuses(&[(3, "type_mismatch"), (5, "rule_violation")])
        .explains("at: expected a timestamp, found \"2026-01-31Tnoon\"");
}

#[test]
fn a_computed_column_takes_no_place_in_a_file() {
    let record = r#"{"ref":"x-1","a":"x","b":"1"}"#;
    let headerless =
        ["columns=[{name='ref',value='{a}-{b}'},{name='a'},{name='b'}]", "format.header=false"];
    preview_csv("x,1\n", &headerless).gives(&[record]);
    preview(
        "a.dat",
        "x1\n",
        &["columns=[{name='ref',value='{a}-{b}'},{name='a',width=1},{name='b',width=1}]"],
    )
    .gives(&[record]);
    preview_csv("ref,n\nown,1\n", &["columns=[{name='ref',value='ours'}]"])
        .gives(&[r#"{"ref":"ours","ref_2":"own","n":1}"#]);
}

#[test]
fn the_first_of_several_names_is_taken_and_then_the_columns_own() {
    let columns = "columns=[{name='qty',from=['quantity','Menge'],type='integer'}]";
    for name in ["quantity", "MENGE", "qty"] {
        preview_csv(format!("{name},s\n1,a\n"), &[columns]).gives(&[r#"{"qty":1,"s":"a"}"#]);
    }
    preview_csv("Menge,quantity\n1,2\n", &[columns]).gives(&[r#"{"qty":2,"Menge":1}"#]);
    preview_csv("id,s\n1,a\n", &["columns=[{name='id',from='order'},{name='old',from='id'}]"])
        .gives(&[r#"{"id":null,"old":"1","s":"a"}"#]);
}

#[test]
fn a_value_that_two_formats_read_differently_is_a_dead_letter() {
    let columns = "columns=[{name='day',type='date',format=['%d/%m/%Y','%m/%d/%Y','%Y-%m-%d']}]";
    preview_csv(
        "day\n01/02/2026\n31/01/2026\n01/31/2026\n2026-01-31\n02/02/2026\nsoon\n",
        &[columns],
    )
    .publishes(&[
        r#"{"day":"2026-01-31"}"#,
        r#"{"day":"2026-01-31"}"#,
        r#"{"day":"2026-01-31"}"#,
        r#"{"day":"2026-02-02"}"#,
    ])
    .refuses(&[(2, "type_mismatch"), (7, "type_mismatch")])
    .explains("is one date as %d/%m/%Y, and another as %m/%d/%Y");
}

#[test]
fn a_dropped_column_is_checked_and_stays_in_dead_letters_but_in_no_message() {
    let columns = "columns=[{name='note',type='integer',drop=true},{name='n',type='integer'}]";
    let records = "note,n,NOTE\n1,99999999999999999999,2\nsecret,1,2\n";
    let run = preview_csv(records, &[columns]);
    run.publishes(&[r#"{"n":99999999999999999999}"#]).refuses(&[(3, "type_mismatch")]);
    assert_eq!(run.dead_letters[0]["record"], "secret,1,2");
    preview_csv(
        records,
        &[columns, "on_error=permissive", "output.type=avro", "output.fields={at='line'}"],
    )
    .gives(&[
        r#"{"n":null,"_extra":{},"at":2,"_rescued":{"n":"99999999999999999999"}}"#,
        r#"{"n":1,"_extra":{},"at":3,"_rescued":{}}"#,
    ]);
}

#[test]
fn a_file_that_lacks_a_named_column_fails_unless_the_column_is_declared() {
    for setting in [
        "skip_when={is_tset=true}",
        "timestamp=is_tset",
        "output.headers={a='is_tset'}",
        "columns=[{name='a',value='{is_tset}'}]",
    ] {
        preview_csv("id,is_test\n1,true\n", &[setting])
            .fails("the file lacks it; did you mean \"is_test\"?");
    }
    preview_csv(
        "id,n\n1,2\n",
        &["skip_when={is_test=true}", "columns=[{name='is_test',drop=true}]"],
    )
    .gives(&[r#"{"id":1,"n":2}"#]);
}

#[test]
fn a_test_that_can_never_hold_or_always_holds_is_refused() {
    let columns = "columns=[{name='n',type='integer',min=1},{name='op',one_of=['I','D'],required=true},{name='b',type='boolean'}]";
    for (setting, reason) in [
        ("skip_when={n='ten'}", "expected a value of the type integer"),
        ("skip_when={x={min=5,max=4}}", "can never hold: 5 is not at most 4"),
        ("skip_when={x={min_length=5,max_length=4}}", "can never hold"),
        ("skip_when={x={one_of=['ab'],pattern='a'}}", "can never hold"),
        ("skip_when={x=[]}", "the list is empty"),
        ("skip_when={n={max=0}}", "0 is not at least 1 by the column's own rules"),
        ("skip_when={op='X'}", "X is not one of D, I"),
        ("skip_when={op={not={required=true}}}", "can never hold"),
        ("skip_when={b={min=true}}", "no order"),
        ("skip_when={x={mni=1}}", "did you mean \"min\"?"),
        ("skip_when={}", "expected a table from columns to tests"),
        ("skip_when=[]", "expected a table from columns to tests"),
        ("skip_when='op = D'", "expected a table from columns to tests"),
        ("skip_when={x={}}", "expected a value"),
        ("skip_when={x={required=false}}", "holds for every record"),
        ("tombstone_when={op='D'}", "needs key"),
        ("routes=[{topic='t'}]", "routes[0].when: "),
        ("routes=[{when={n=1},topic='default.dlq'}]", "cannot be both"),
        ("timestamp=n", "must be a date or a timestamp"),
    ] {
        preview_csv("n\n1\n", &[columns, "topic=default", setting]).exits(2).logs(reason);
    }
    for (columns, reason) in [
        ("{name='a',value='{b'}", "write {{ and }}"),
        ("{name='a',value='x-{a}'}", "must be declared above"),
        ("{name='a',value='x',type='integer'}", "expected a value of the type integer"),
        ("{name='a',value='x',from='b'}", "is not read from the file"),
    ] {
        preview_csv("n\n1\n", &[&format!("columns=[{columns}]")]).exits(2).logs(reason);
    }
}

#[test]
fn raw_is_refused_beside_a_setting_that_changes_the_record() {
    for column in ["drop=true", "value='x'", "protect='hash'"] {
        preview_csv(
            "a\n1\n",
            &[&format!("columns=[{{name='a',{column}}}]"), "output.type=raw", "protect_key=k"],
        )
        .exits(2)
        .logs("publishes each record as the file has it");
    }
}

#[test]
fn a_pipelines_own_condition_replaces_the_default() {
    let config = "[defaults]\nskip_when = { a = 1 }\n[pipelines.p]\nskip_when = { b = 1 }\n";
    let folder = Folder::new().with("c.toml", config).with("a.csv", "a,b\n1,0\n0,1\n");
    folder.preview(&["a.csv", "-c", "c.toml"], &[]).gives(&[r#"{"a":1,"b":0}"#]);
}

#[test]
fn the_schema_follows_dropped_added_and_protected_columns() {
    let columns = "columns=[{name='op',drop=true},{name='card',type='integer',protect='last4'},\
                   {name='ssn',protect='drop'},{name='n',type='integer',value=1}]";
    let schema = |option| {
        Folder::new().run(&["schema", option, "--set", columns, "--set", "protect_key=k"]).stdout
    };
    let listed =
        Vec::from_iter(schema("--json").lines().map(|line| serde_json::from_str(line).unwrap()));
    assert_eq!(
        parts(&listed, &["name", "type", "origin"]),
        json!([["card", "string", "protected"], ["n", "integer", "computed"]])
    );
    let table = schema("--as=bigquery");
    assert!(table.contains("`card` STRING") && table.contains("`n` INT64"), "{table}");
    assert!(!table.contains("`op`") && !table.contains("ssn"), "{table}");
}

#[test]
fn a_computed_column_has_the_faults_of_its_inputs() {
    let columns = "columns=[{name='n',type='integer',max=9},{name='part',value='{n}'},\
                   {name='ref',value='x-{part}'}]";
    for settings in [
        ["key=id", "tombstone_when={ref={not='x-5'}}"],
        ["key=id", "skip_when={ref=['','x-10']}"],
        ["key=['id','ref']", "tombstone_when={op='D'}"],
    ] {
        preview_csv("id,n,op\n1,oops,D\n2,10,D\n", &[columns, settings[0], settings[1]])
            .publishes(&[])
            .refuses(&[(2, "type_mismatch"), (3, "rule_violation")]);
    }
}

#[test]
fn a_file_fails_without_the_column_that_tells_its_deletions() {
    let run = |columns, condition| preview_csv("id,n\n1,2\n", &[columns, condition, "key=id"]);
    let reason = "op: tombstone_when needs this column";
    run("columns=[{name='op'}]", "tombstone_when={op='D'}").fails(reason);
    run("columns=[{name='op'},{name='a',value='{op}'}]", "tombstone_when={a='D'}").fails(reason);
    run("columns=[{name='op',default='U'}]", "tombstone_when={op='D'}")
        .gives(&[r#"{"op":"U","id":1,"n":2}"#]);
}

#[test]
fn a_word_that_is_no_boolean_does_not_pass_for_false() {
    preview_csv("id,is_test\n1,WAHR\n2,no\n3,\n4,yes\n", &["skip_when={is_test=true}"])
        .publishes(&[r#"{"id":2,"is_test":"no"}"#, r#"{"id":3,"is_test":null}"#])
        .refuses(&[(2, "type_mismatch")]);
}

#[test]
fn a_name_that_may_not_mean_what_was_meant_is_reported() {
    let (csv, missing) = ("id,n\n1,2\n", "column \"op\" is null");
    preview_csv(csv, &["columns=[{name='op',drop=true}]"]).logs(missing);
    preview_csv(csv, &["columns=[{name='op'}]", "skip_when={op='T'}"]).logs(missing);
    for (name, content) in [("a.csv", csv), ("a.jsonl", "{\"ID\":1}\n")] {
        preview(name, content, &["output.headers={a='id'}"]).logs("sends tailsift's own id");
        assert!(!preview(name, content, &["output.headers={a='@id'}"]).stderr.contains("own id"));
    }
    preview_csv(csv, &["key=id", "tombstone_when={meta.op='D'}"])
        .exits(2)
        .logs("only top-level keys");
}
