//! Avro, Connect's JSON and table definitions, read by the programs that they are meant for.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Pipeline, Process, csv, free_ports, http, java, python, repository, run, variable,
};

const EVERY_TYPE: &str = r#"
on_error = "permissive"
output.fields = { "source line" = "line" }
columns = [
  { name = "text", type = "string" },
  { name = "count", type = "integer" },
  { name = "ratio", type = "number" },
  { name = "price", type = "decimal", precision = 8, scale = 2 },
  { name = "vast", type = "decimal", precision = 45, scale = 5 },
  { name = "flag", type = "boolean" },
  { name = "day", type = "date" },
  { name = "clock", type = "time" },
  { name = "instant", type = "timestamp" },
  { name = "wall", type = "timestamp", time_zone = "none" },
  { name = "tree", type = "json" },
]"#;

const ROWS: &str = r#"text,count,ratio,price,vast,flag,day,clock,instant,wall,tree,other note
"größe ""1""",-9223372036854775808,0.1,-1.28,-1234567890123456789012345678901234567890.5,yes,1969-12-31,23:59:59.999,2026-03-01T05:30:00.25+05:30,2026-03-01 08:00,"{""a"":[1]}",hi
,9223372036854775808,,,,,,,,,,
"#;

fn avro(settings: &str) -> Pipeline {
    let pipeline = Pipeline::with(settings);
    let registry = variable("TAILSIFT_TEST_REGISTRY");
    pipeline.set(&format!("output.type = 'avro'\noutput.schema_registry.url = '{registry}'"));
    pipeline
}

/// What `reader` makes of the pipeline's messages.
fn read_with(reader: &mut Command, pipeline: &Pipeline) -> Vec<Value> {
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let messages = pipeline.kafka.read(&pipeline.topic);
    run(reader.args(messages.into_iter().map(|message| hex(message.value)))).success().json_lines()
}

fn read_avro(pipeline: &Pipeline) -> Vec<Value> {
    let mut reader = python("read_avro.py");
    read_with(reader.arg(variable("TAILSIFT_TEST_REGISTRY")).arg(&pipeline.topic), pipeline)
}

#[track_caller]
fn assert_all_null_but(record: &Value, null: &str, others: usize) {
    let fields = record.as_object().unwrap().values();
    let set = fields.filter(|field| !field.as_str().unwrap().ends_with(null));
    assert_eq!(set.count(), others, "{record}");
}

#[test]
fn confluents_deserializer_reads_every_type_of_avro() {
    let pipeline = avro(EVERY_TYPE);
    pipeline.write("a.csv", ROWS);
    pipeline.run_once();
    let [full, empty] = &read_avro(&pipeline)[..] else { panic!("expected two records") };
    let expected = json!({
        "text": "str größe \"1\"",
        "count": "int -9223372036854775808",
        "ratio": "float 0.1",
        "price": "Decimal -1.28",
        "vast": "Decimal -1234567890123456789012345678901234567890.50000",
        "flag": "bool True",
        "day": "date 1969-12-31",
        "clock": "time 23:59:59.999000",
        "instant": "datetime 2026-03-01 00:00:00.250000+00:00",
        "wall": "datetime 2026-03-01 08:00:00",
        "tree": "str {\"a\":[1]}",
        "_extra": "dict {'other note': 'hi'}",
        "source_line": "int 2",
        "_rescued": "dict {}",
    });
    assert_eq!(*full, expected);
    assert_eq!(empty["_extra"], "dict {'other note': None}");
    assert_eq!(empty["_rescued"], "dict {'count': '9223372036854775808'}");
    assert_all_null_but(empty, " None", 3);
}

#[test]
fn connects_converter_reads_every_type_of_its_json() {
    let pipeline = Pipeline::with(&format!("output.type = 'connect_json'{EVERY_TYPE}"));
    pipeline.write("a.csv", ROWS);
    pipeline.run_once();
    let records = read_with(&mut java("ReadConnect.java"), &pipeline);
    let [full, empty] = &records[..] else { panic!("expected two records") };
    let expected = json!({
        "text": "string größe \"1\"",
        "count": "int64 -9223372036854775808",
        "ratio": "float64 0.1",
        "price": "Decimal -1.28",
        "vast": "Decimal -1234567890123456789012345678901234567890.50000",
        "flag": "boolean true",
        "day": "Date 1969-12-31T00:00:00Z",
        "clock": "Time 1970-01-01T23:59:59.999Z",
        "instant": "Timestamp 2026-03-01T00:00:00.250Z",
        "wall": "string 2026-03-01T08:00:00",
        "tree": "string {\"a\":[1]}",
        "_extra": "map {other note=hi}",
        "source line": "int64 2",
        "_rescued": "map {}",
    });
    assert_eq!(*full, expected);
    assert_eq!(empty["_extra"], "map {other note=null}");
    assert_eq!(empty["_rescued"], "map {count=9223372036854775808}");
    assert_all_null_but(empty, " null", 3);
}

#[test]
fn an_incompatible_schema_stops_the_pipeline_and_a_compatible_one_goes_on() {
    let pipeline = avro("columns = [{ name = 'id', type = 'integer', required = true }]");
    let (registry, subject) =
        (variable("TAILSIFT_TEST_REGISTRY"), format!("{}-value", pipeline.topic));
    pipeline.tailsift(&["check"]).success();
    let versions = http().get(format!("{registry}/subjects/{subject}/versions")).send().unwrap();
    assert_eq!(versions.status(), 404, "check registered the schema");
    pipeline.write("a.csv", csv(0..1));
    pipeline.run_once();
    let rule = http().put(format!("{registry}/config/{subject}"));
    rule.json(&json!({"compatibility": "BACKWARD"})).send().unwrap().error_for_status().unwrap();

    pipeline.set("columns = [{ name = 'id', type = 'boolean', required = true }]");
    pipeline.write("b.csv", csv(1..2));
    let refusal = pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr;
    assert!(refusal.contains(&subject) && refusal.contains("Incompatible"), "{refusal}");
    let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
    assert!(report.contains("incompatible"), "{report}");

    pipeline.set("columns = [{ name = 'id', type = 'integer' }, { name = 'name' }]");
    pipeline.tailsift(&["check"]).success();
    pipeline.run_once();
    let expected = [
        json!({"id": "int 0", "_extra": "dict {'name': 'row 0'}"}),
        json!({"id": "int 1", "name": "str row 1", "_extra": "dict {}"}),
    ];
    assert_eq!(read_avro(&pipeline), expected);
    assert!(pipeline.dead_letters().is_empty());
}

/// The logical type of each field that has one, in the subject's latest schema.
fn registered_units(pipeline: &Pipeline) -> Vec<Value> {
    let registry = variable("TAILSIFT_TEST_REGISTRY");
    let url = format!("{registry}/subjects/{}-value/versions/latest", pipeline.topic);
    let answer: Value = http().get(url).send().unwrap().json().unwrap();
    units_in(&serde_json::from_str(answer["schema"].as_str().unwrap()).unwrap())
}

fn units_in(schema: &Value) -> Vec<Value> {
    let fields = schema["fields"].as_array().unwrap().iter();
    fields.filter_map(|field| field["type"][1].get("logicalType").cloned()).collect()
}

#[test]
fn a_new_subject_counts_milliseconds_and_a_finer_value_needs_a_precision() {
    let pipeline =
        avro("columns = [{ name = 'clock', type = 'time' }, { name = 'at', type = 'timestamp' }]");
    pipeline.write("a.csv", "clock,at\n09:30:00,2026-03-01T09:30:00.001Z\n09:30:00.000001,\n");
    pipeline.run_once();
    assert_eq!(registered_units(&pipeline), ["time-millis", "timestamp-millis"]);
    let letter = &pipeline.dead_letters()[0];
    assert!(letter["message"].to_string().contains("precision = 6"), "{letter}");

    pipeline.set(
        "columns = [{ name = 'clock', type = 'time', precision = 6 },
                    { name = 'at', type = 'timestamp' }]",
    );
    pipeline.tailsift(&["dlq", "replay"]).success();
    let records = read_avro(&pipeline);
    assert_eq!(records[0]["at"], "datetime 2026-03-01 09:30:00.001000+00:00");
    assert_eq!(
        [&records[0]["clock"], &records[1]["clock"]],
        ["time 09:30:00", "time 09:30:00.000001"]
    );
}

#[test]
fn a_field_that_is_registered_keeps_its_unit() {
    let pipeline = avro("output.fields = { seen = 'ingested_at' }");
    let subject =
        format!("{}/subjects/{}-value", variable("TAILSIFT_TEST_REGISTRY"), pipeline.topic);
    // The latest version has lost a field that the first one had.
    for names in [&["paid_at", "seen"][..], &["seen"]] {
        let kind = json!(["null", { "type": "long", "logicalType": "timestamp-micros" }]);
        let fields =
            names.iter().map(|name| json!({ "name": name, "type": kind, "default": null }));
        let schema = json!({ "type": "record", "name": "Old", "fields": Vec::from_iter(fields) });
        let request = http().post(format!("{subject}/versions"));
        request
            .json(&json!({ "schema": schema.to_string() }))
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    pipeline.set(
        "columns = [{ name = 'paid at', type = 'timestamp' }, { name = 'new', type = 'time' }]",
    );
    let units = ["timestamp-micros", "time-millis", "timestamp-micros"];
    assert_eq!(units_in(&pipeline.tailsift(&["schema", "--as", "avro"]).success().json()), units);

    pipeline.write("a.csv", "paid at,new\n2026-03-01T09:30:00.000001Z,09:30:00\n");
    pipeline.run_once();
    assert_eq!(registered_units(&pipeline), units);
    let record = &read_avro(&pipeline)[0];
    assert_eq!(record["paid_at"], "datetime 2026-03-01 09:30:00.000001+00:00");
    assert_eq!(record["new"], "time 09:30:00");
    let report = pipeline.tailsift(&["check"]).success().stdout;
    assert!(report.contains("the schema is registered"), "{report}");
}

#[test]
fn a_pipeline_waits_for_a_registry_that_is_down_and_reaches_it_over_tls() {
    let (pipeline, port) = (avro("columns = [{ name = 'id', type = 'integer' }]"), free_ports(1));
    let mut certificates = Command::new(repository("tests/servers/certificates"));
    run(certificates.arg("tailsift").current_dir(pipeline.directory())).success();
    pipeline.set(&format!(
        "output.schema_registry = {{ url = 'https://127.0.0.1:{port}', ca_file = 'ca.pem', \
         certificate_file = 'client.pem', key_file = 'client.key', \
         username = 'me', password = 'right-secret' }}"
    ));
    pipeline.write("a.csv", csv(0..3));
    let daemon = pipeline.spawn();
    daemon.await_log(&format!("schema registry at https://127.0.0.1:{port} is not available"));
    assert!(!daemon.answers("/readyz"));

    let mut guard = python("guarded_registry.py");
    guard.arg(port.to_string()).arg(pipeline.directory()).arg(variable("TAILSIFT_TEST_REGISTRY"));
    let _guard = Process::spawn(guard.args(["Basic bWU6cmlnaHQtc2VjcmV0", "Bearer pass"]));
    daemon.await_metric("records_published_total", &[], 3.0);
    assert_eq!(read_avro(&pipeline).len(), 3);
    assert!(pipeline.dead_letters().is_empty());

    pipeline.set("output.schema_registry.password = 'wrong-secret'");
    let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
    assert!(report.contains("check the credentials in output.schema_registry"), "{report}");
    assert!(!(report + &daemon.log()).contains("-secret"));

    pipeline.edit_config(|config| {
        let registry = &mut config["pipelines"][Pipeline::NAME]["output"]["schema_registry"];
        registry.as_table_mut().unwrap().retain(|key, _| !["username", "password"].contains(&key));
    });
    pipeline.set("output.schema_registry.token = 'pass'");
    pipeline.tailsift(&["check"]).success();
}

fn columns_in(warehouse: &str, pipeline: &Pipeline) -> Value {
    let statement = pipeline.tailsift(&["schema", "--as", warehouse]).success().stdout;
    run(python("parse_sql.py").args([warehouse, &statement])).success().json()
}

#[test]
fn tables_have_a_column_for_every_type() {
    let pipeline = avro(EVERY_TYPE);
    let (snowflake, bigquery) =
        (columns_in("snowflake", &pipeline), columns_in("bigquery", &pipeline));
    // sqlglot prints some types under another of their names.
    for (name, in_snowflake, in_bigquery) in [
        ("text", "VARCHAR", "STRING"),
        ("count", "DECIMAL(38, 0)", "INT64"),
        ("ratio", "DOUBLE", "FLOAT64"),
        ("price", "DECIMAL(8, 2)", "NUMERIC(8, 2)"),
        ("vast", "VARCHAR", "STRING"),
        ("flag", "BOOLEAN", "BOOL"),
        ("day", "DATE", "DATE"),
        ("clock", "TIME", "TIME"),
        ("instant", "TIMESTAMPTZ", "TIMESTAMP"),
        ("wall", "TIMESTAMPNTZ", "DATETIME"),
        ("tree", "VARCHAR", "STRING"),
        ("source_line", "DECIMAL(38, 0)", "INT64"),
        ("_extra", "VARIANT", "ARRAY<STRUCT<`key` STRING, `value` STRING>>"),
    ] {
        assert_eq!(snowflake[name.to_uppercase()], in_snowflake, "{name}");
        assert_eq!(bigquery[name], in_bigquery, "{name}");
    }
}

#[test]
fn awkward_names_stay_names_and_stored_columns_are_included() {
    let pipeline = Pipeline::with(
        r#"columns = [
          { name = "select", type = "boolean" },
          { name = "unit price", type = "date" },
          { name = 'a" TEXT); --', type = "time" },
          { name = 'b` \', type = "date" },
        ]"#,
    );
    pipeline.write("a.csv", "select,from\ntrue,2026-01-05\n");
    pipeline.run_once();
    let snowflake = json!({
        "SELECT": "BOOLEAN", "UNIT PRICE": "DATE", "A\" TEXT); --": "TIME", "B` \\": "DATE",
        "FROM": "DATE", "RECORD_METADATA": "VARIANT",
    });
    assert_eq!(columns_in("snowflake", &pipeline), snowflake);
    let bigquery = json!({
        "select": "BOOL", "unit_price": "DATE", "a__TEXT_____": "TIME", "b___": "DATE",
        "from": "DATE",
    });
    assert_eq!(columns_in("bigquery", &pipeline), bigquery);
}

#[test]
fn each_routed_topic_has_its_own_subject() {
    let mut pipeline =
        avro("columns = [{ name = 'id', type = 'integer' }, { name = 'name', drop = true }]");
    let routed = format!("{}-late", pipeline.topic);
    pipeline.set(&format!("routes = [{{ when.id.min = 1, topic = '{routed}' }}]"));
    pipeline.write("a.csv", csv(0..2));
    pipeline.run_once();
    for (id, topic) in [pipeline.topic.clone(), routed].into_iter().enumerate() {
        pipeline.topic = topic;
        assert_eq!(read_avro(&pipeline), [json!({"id": format!("int {id}"), "_extra": "dict {}"})]);
        let registry = variable("TAILSIFT_TEST_REGISTRY");
        let url = format!("{registry}/subjects/{}-value/versions/latest", pipeline.topic);
        let subject: Value = http().get(url).send().unwrap().json().unwrap();
        let message = pipeline.kafka.read(&pipeline.topic).remove(0);
        assert_eq!(subject["id"], u32::from_be_bytes(message.value[1..5].try_into().unwrap()));
    }
}
