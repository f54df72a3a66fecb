//! Reading the configuration, and refusing a wrong one.

use crate::support::{Folder, Run};

/// `lines` start at line 4 of the file.
fn folder(lines: &str) -> Folder {
    let configuration =
        format!("[pipelines.orders]\nsource = \"in\"\ntopic = \"orders\"\n{lines}\n");
    Folder::new().with("etc/t.toml", configuration).with("etc/in/a.csv", "a\n1\n")
}

const PREVIEW: &[&str] = &["preview", "-c", "etc/t.toml"];

#[test]
fn relative_paths_start_at_the_file_and_set_overrides_it() {
    let folder = folder("infer = false");
    folder.run(PREVIEW).gives(&[r#"{"a":"1"}"#]);
    folder.preview(&PREVIEW[1..], &["infer=true"]).gives(&[r#"{"a":1}"#]);
}

#[test]
fn a_wrong_setting_is_refused_with_its_place_and_a_remedy() {
    for (line, message) in [
        ("on_eror = 'drop'", "did you mean \"on_error\"?"),
        ("filter = 'a'", "unknown key; expected one of source, "),
        ("on_error = 'dorp'", "did you mean \"drop\"?"),
        ("format.delimeter = ';'", "did you mean \"delimiter\"?"),
        ("format.encoding = 'ebcdic'", "WHATWG"),
        ("format.pattern = '(a'", "not a regular expression"),
        ("format = { type = 'lines', records = '/a' }", "only for format.type = \"json\""),
        ("columns = [{ name = 'a', type = 'integr' }]", "did you mean \"integer\"?"),
        ("columns = [{ name = 'a', type = 'integer', min = 'x' }]", "columns[0].min"),
        ("columns = [{ name = 'a' }, { name = 'a' }]", "already a column"),
        ("columns = [{ name = 'a', start = 1 }]", "needs a width"),
        ("notifications = 'arn:aws:sqs:eu-west-1:12:a'", "a queue's URL"),
        ("store.key_file = '~/key'", "write ${HOME}"),
        ("notifications_topic = 'a'", "this needs notifications"),
        ("settle = 10", "its unit"),
        ("after = 'move'", "move_to"),
        ("expect = [{ by = '25:00' }]", "expect[0].by: expected a time of day"),
        ("expect = { by = '07:00+01' }", "without a time zone"),
        ("expect = { by = '07:00', time_zone = 'Berlin' }", "unknown time zone \"Berlin\""),
        ("expect = { by = '07:00', days = 'weekdays' }", "mon-fri"),
        ("expect = { by = '07:00', every = '1h' }", "either by or every"),
        ("expect = { every = '1h', days = 'mon' }", "this goes with by"),
        ("expect = { days = 'mon' }", "set by"),
        ("expect = { every = '1h', each.partner = 'a' }", "path_pattern has no such group"),
        ("expect = { by = '07:00', days = 'mon-fri' }\nhistory = '5d'", "history = \"144h\""),
        ("ignore_defaults = 'accept'", "[defaults] does not set this key"),
        ("trim = '${TAILSIFT_UNSET}'", "TAILSIFT_UNSET is not set"),
        ("trim = ", ""),
    ] {
        folder(line).run(PREVIEW).exits(2).publishes(&[]).logs("etc/t.toml:4: ").logs(message);
    }
    folder("").preview(&PREVIEW[1..], &["trimm=true"]).exits(2).logs("did you mean \"trim\"?");
    Folder::new().run(PREVIEW).exits(2).logs("cannot read etc/t.toml");
}

#[test]
fn pipelines_cannot_take_each_others_events() {
    let queue = "notifications = 'http://127.0.0.1:1/12/a'";
    let other = format!("[pipelines.b]\nsource = 'in'\ntopic = 'b'\n{queue}");
    let folder = folder(&format!("{queue}\nnotifications_topic = 'own'\n{other}"));
    folder.run(PREVIEW).exits(2).logs("one notifications_topic");
}

#[test]
fn only_a_source_in_s3_can_have_notifications() {
    let folder = folder("notifications = 'http://127.0.0.1:1/12/a'");
    let check = ["check", "--offline", "-c", "etc/t.toml", "--brokers", "127.0.0.1:1"];
    folder.run(&check).exits(2).logs("only a source in S3");
}

#[test]
fn set_wins_over_a_pipeline_which_wins_over_the_defaults() {
    let defaults = "[defaults]\ninfer = false\noutput.fields = { file = 'file_name' }";
    let with = |own| folder(&format!("{own}\n{defaults}"));
    with("").run(PREVIEW).gives(&[r#"{"a":"1","file":"a.csv"}"#]);
    with("infer = true").run(PREVIEW).gives(&[r#"{"a":1,"file":"a.csv"}"#]);
    with("output.fields.at = 'line'").run(PREVIEW).gives(&[r#"{"a":"1","at":2,"file":"a.csv"}"#]);
    with("ignore_defaults = ['infer', 'output.fields']").run(PREVIEW).gives(&[r#"{"a":1}"#]);
    for (own, set) in [("", "defaults.infer=true"), ("infer = false", "infer=true")] {
        with(own).preview(&PREVIEW[1..], &[set]).gives(&[r#"{"a":1,"file":"a.csv"}"#]);
    }
}

#[test]
fn a_default_move_to_does_not_make_a_pipeline_move() {
    for lines in ["[defaults]", "after = 'keep'\n[defaults]\nafter = 'move'"] {
        folder(&format!("{lines}\nmove_to = 'done'")).run(PREVIEW).gives(&[r#"{"a":1}"#]);
    }
}

#[test]
fn a_wrong_default_is_refused_with_its_own_line() {
    for line in ["setle = '1s'", "settle = 10", "format.pattern = '(a'", "after = 'move'"] {
        folder(&format!("[defaults]\n{line}")).run(PREVIEW).exits(2).logs("etc/t.toml:5: ");
    }
}

#[test]
fn variables_and_files_expand_inside_strings() {
    let folder = folder("columns = [{ name = '${NAME}-${file:suffix}', from = 'a' }]")
        .with("etc/suffix", "two\n");
    Run::of(folder.command(PREVIEW).env("NAME", "one")).gives(&[r#"{"one-two":"1"}"#]);
}

#[test]
fn an_error_shows_no_secret() {
    for line in ["on_error = '${SECRET}'", "store.secret_access_key = \"hunter2"] {
        let run = Run::of(folder(line).command(PREVIEW).env("SECRET", "hunter2"));
        assert!(!run.exits(2).stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn a_key_in_place_of_the_name_of_its_file_is_not_shown() {
    let registry =
        "columns = { name = 'a' }\noutput.type = 'avro'\n[pipelines.orders.output.schema_registry]
        url = 'https://127.0.0.1:1'\ncertificate_file = 'a.pem'\nkey_file = '${KEY}'";
    let kafka = "[kafka]\nproperties.ssl.key.location = '${KEY}'";
    for lines in [registry, kafka, "decrypt.key_file = '${KEY}'"] {
        let check = ["check", "--offline", "-c", "etc/t.toml", "--brokers", "127.0.0.1:1"];
        let run = Run::of(folder(lines).command(&check).env("KEY", "-----BEGIN\nhunter2"));
        assert!(!run.exits(2).logs("the name of a file").stderr.contains("hunter2"));
    }
}

#[test]
fn a_short_variable_leaves_the_rest_of_its_error_alone() {
    let folder = folder("lanes = '${LANES}'");
    Run::of(folder.command(PREVIEW).env("LANES", "o")).exits(2).logs("whole number from 1 to");
}

#[test]
fn a_marker_that_every_file_would_be_is_refused() {
    for name in ["{name}", "{stem}"] {
        folder(&format!("done_marker = '{name}'")).run(PREVIEW).exits(2).logs("done_marker");
    }
}

#[test]
fn one_of_several_pipelines_must_be_chosen() {
    let folder = folder("[pipelines.texts]\nsource = 'in'\ntopic = 'texts'\ninfer = false");
    folder.run(PREVIEW).exits(2).logs("--pipeline");
    folder.run(&[PREVIEW, &["--pipeline", "texts"]].concat()).gives(&[r#"{"a":"1"}"#]);
    folder.run(&[PREVIEW, &["--pipeline", "text"]].concat()).exits(2).logs("orders, texts");
}

#[test]
fn variables_can_hold_numbers_and_booleans_and_numbers_keep_their_digits() {
    let column = "{ name = 'a', type = 'decimal', default = 0.10000000000000000001 }";
    let lines = format!("format.skip_rows = '${{ROWS}}'\ninfer = '${{INFER}}'\ncolumns = {column}");
    let folder = folder(&lines).with("etc/in/a.csv", "title\na,b\n,1\n");
    Run::of(folder.command(PREVIEW).envs([("ROWS", "1"), ("INFER", "false")]))
        .gives(&[r#"{"a":0.10000000000000000001,"b":"1"}"#]);
}

#[test]
fn a_table_that_a_command_does_not_use_needs_no_secret_but_its_keys_are_checked() {
    let unused = "output.schema_registry.password = '${UNSET}'\n\
                  [kafka]\nproperties.sasl.password = '${UNSET}'";
    folder(unused).run(PREVIEW).gives(&[r#"{"a":1}"#]);
    folder(unused).run(&["check", "--offline", "-c", "etc/t.toml"]).exits(2).logs(
        "etc/t.toml:6: kafka.properties.sasl.password: the environment variable UNSET is not set",
    );
    folder("[kafka]\nbroker = 'a'").run(PREVIEW).exits(2).logs("t.toml:5: kafka.broker: unknown");
}

#[test]
fn added_fields_keep_the_order_in_which_they_are_written() {
    let folder = folder("output.fields = { z = 'line', y = 'line' }");
    folder
        .preview(&PREVIEW[1..], &["output.fields.x=line", "output.fields.z=file_name"])
        .gives(&[r#"{"a":1,"z":"a.csv","y":2,"x":2}"#]);
}

fn check_properties(properties: &str) -> Run {
    let kafka = format!("[kafka]\nbrokers = '127.0.0.1:1'\n[kafka.properties]\n{properties}");
    folder(&kafka).run(&["check", "--offline", "-c", "etc/t.toml"])
}

#[test]
fn properties_with_which_no_client_would_start_are_refused_offline() {
    let sasl = |rest| format!("security.protocol = 'SASL_SSL'\n{rest}");
    for (properties, words) in [
        ("reconnect.backoff.ms = 5000", "reconnect.backoff.max.ms"),
        ("fetch.max.bytes = 1000", "fetch.max.bytes"),
        ("sasl.mechanism = 'SCRAM-SHA-1'", "SCRAM-SHA-512"),
        (&sasl(""), "set sasl.mechanism"),
        (&sasl("sasl.mechanism = 'PLAIN'\nsasl.username = 'u'"), "needs sasl.password"),
        (&sasl("sasl.mechanism = 'OAUTHBEARER'"), "sasl.oauthbearer.method"),
        (&sasl("sasl.mechanism = 'OAUTHBEARER'\nsasl.oauthbearer.method = 'oidc'"), "endpoint.url"),
    ] {
        check_properties(properties).exits(2).logs("kafka.properties: ").logs(words);
    }
}

#[test]
fn a_wrong_value_for_the_producer_gets_the_choices() {
    check_properties("compression.type = 'brotli'").exits(2).logs("one of none, gzip, snappy");
    check_properties("partitioner = 'crc'").exits(2).logs("murmur2_random");
    check_properties("batch.size = '1 MiB'").exits(2).logs("without a unit");
}

#[test]
fn a_property_that_the_producer_ignores_is_named() {
    for name in ["delivery.timeout.ms", "max.in.flight", "retries", "linger.ms"] {
        check_properties(&format!("{name} = 10")).exits(0).logs(&format!("{name} has no effect"));
    }
}

#[test]
fn ways_to_sign_in_that_tailsift_lacks_are_refused_offline() {
    for property in [
        "ssl.engine.location = '/engine.so'",
        "ssl.providers = 'legacy'",
        "enable.sasl.oauthbearer.unsecure.jwt = true",
        "sasl.oauthbearer.metadata.authentication.type = 'azure_imds'",
        "sasl.oauthbearer.assertion.private.key.file = '/key.pem'",
    ] {
        check_properties(property).exits(2).logs("tailsift does not support");
    }
    let unencrypted = "security.protocol = 'SASL_PLAINTEXT'\nsasl.mechanism = 'AWS_MSK_IAM'";
    check_properties(unencrypted).exits(2).logs("SASL_SSL");
}
