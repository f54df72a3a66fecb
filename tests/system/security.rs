//! TLS, SASL and ACLs, on a broker that demands them.

use std::process::Command;

use crate::support::{
    Broker, Finished, Pipeline, Process, csv, eventually, free_ports, python, repository, run,
    variable,
};

const SASL_PORT: u16 = 2;
const CERTIFICATE_PORT: u16 = 3;
const WRONG_PASSWORD: &str = "not-the-test-secret";

/// A pipeline that uses all its topics, which exist. It signs in with SCRAM.
fn secured_pipeline(broker: &Broker) -> Pipeline {
    let pipeline = Pipeline::on(broker.kafka(), "");
    let topic = &pipeline.topic;
    for name in [topic.clone(), pipeline.dead_letter_topic(), format!("{topic}.events")] {
        pipeline.kafka.create_topic(&name, 1, &[]);
    }
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[("cleanup.policy", "compact")]);
    pipeline.set(&format!("events_topic = '{topic}.events'"));
    connect(&pipeline, broker, "127.0.0.1", SASL_PORT, "");
    pipeline
}

/// `properties` replace those of SCRAM.
fn connect(pipeline: &Pipeline, broker: &Broker, host: &str, port: u16, properties: &str) {
    pipeline.edit_config(|config| drop(config.remove("kafka")));
    pipeline.set_global(&format!(
        "kafka.brokers = '{host}:{}'
         [kafka.properties]
         'broker.address.family' = 'v4'
         'security.protocol' = 'SASL_SSL'
         'ssl.ca.location' = '{}/ca.pem'
         'sasl.mechanism' = 'SCRAM-SHA-512'
         'sasl.username' = '${{TAILSIFT_TEST_KAFKA_USER}}'
         'sasl.password' = '${{TAILSIFT_TEST_KAFKA_PASSWORD}}'",
        broker.port() + port,
        broker.directory().display(),
    ));
    pipeline.set_global(&format!("[kafka.properties]\n{properties}"));
}

/// The table in docs/security.md.
fn least_rights(pipeline: &Pipeline) -> Vec<(&'static str, &'static str, String)> {
    let (topic, progress) = (&pipeline.topic, pipeline.progress_topic());
    let group = format!("tailsift/{progress}/{}", Pipeline::NAME);
    let topics =
        [topic.clone(), pipeline.dead_letter_topic(), format!("{topic}.events"), progress.clone()];
    let on_topic =
        |name: String| [("Write", "topic", name.clone()), ("DescribeConfigs", "topic", name)];
    let others = [
        ("Read", "topic", progress),
        ("Write", "transactional id", format!("{group}/*")),
        ("Read", "group", group),
    ];
    topics.into_iter().flat_map(on_topic).chain(others).collect()
}

fn grant<'a>(broker: &Broker, rights: impl IntoIterator<Item = &'a (&'a str, &'a str, String)>) {
    let mut command = python("set_rights.py");
    command.args([broker.kafka().address, variable("TAILSIFT_TEST_KAFKA_USER")]);
    for (operation, resource, name) in rights {
        let operation = operation.replace("DescribeConfigs", "Describe_Configs");
        command.arg(format!("{operation}:{}:{name}", resource.replace(' ', "_")));
    }
    run(&mut command).success();
}

/// Runs with all logs on, and checks that they hold no secret.
#[track_caller]
fn tailsift(pipeline: &Pipeline, arguments: &[&str]) -> Finished {
    let finished = pipeline.tailsift(&[arguments, &["--log-level", "debug"]].concat());
    assert_no_secret(&finished.stdout);
    assert_no_secret(&finished.stderr);
    finished
}

#[track_caller]
fn assert_no_secret(output: &str) {
    for secret in [&variable("TAILSIFT_TEST_KAFKA_PASSWORD"), WRONG_PASSWORD] {
        assert!(!output.contains(secret), "a secret shows in {output}");
    }
}

#[test]
fn the_least_rights_are_enough_and_each_is_named_when_it_is_missing() {
    let broker = Broker::secured();
    let pipeline = secured_pipeline(&broker);
    let rights = least_rights(&pipeline);
    pipeline.write("a.csv", csv(0..10) + "too,many,fields\n");

    for missing @ (operation, resource, name) in &rights {
        grant(&broker, rights.iter().filter(|right| *right != missing));
        pipeline.set(&format!("shared = {}", *resource == "group"));
        // A topic that cannot be seen at all is said to lack "Describe (which Write includes)".
        let place = format!(" on {resource} {}", name.trim_end_matches('*'));
        let names_it = |output: &str| {
            output.lines().any(|line| {
                line.contains("missing ACL") && line.contains(operation) && line.contains(&place)
            })
        };
        let report = tailsift(&pipeline, &["check"]).exited_with(1).stdout;
        assert!(names_it(&report) && report.contains("1 problem "), "{missing:?}: {report}");
        let daemon = pipeline.spawn();
        eventually(&format!("the daemon to name {missing:?}"), || names_it(&daemon.log()));
        assert_no_secret(&(daemon.log() + &daemon.metrics().text));
    }

    grant(&broker, &rights);
    tailsift(&pipeline, &["check"]).success();
    let mut daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    assert_eq!(pipeline.await_dead_letters(1).len(), 1);
    pipeline.kafka.await_json(&format!("{}.events", pipeline.topic), 1);
    daemon.terminate();
    let file = pipeline.path("a.csv");
    let rewind = ["files", "rewind", file.to_str().unwrap()];
    for command in [&["files", "list"][..], &["audit"], &["schema"], &rewind] {
        tailsift(&pipeline, command).success();
    }

    pipeline.set(&format!("dead_letter_topic = '{}.new'", pipeline.topic));
    let new = ("Write", "topic", format!("{}.new", pipeline.topic));
    grant(&broker, rights.iter().chain([&new]));
    assert_refused(&pipeline, &format!("missing ACL: Create on topic {}", new.2));
}

/// Both `check` and the daemon must say it.
#[track_caller]
fn assert_refused(pipeline: &Pipeline, words: &str) {
    let daemon = pipeline.spawn();
    let report = tailsift(pipeline, &["check"]).exited_with(1).stdout;
    assert!(report.contains(words), "expected {words:?} in {report}");
    daemon.await_log(words);
    assert_no_secret(&daemon.log());
}

#[test]
fn each_way_to_sign_in_works_and_says_what_is_wrong_when_it_does_not() {
    let broker = Broker::secured();
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));

    let (user, token_port) = (variable("TAILSIFT_TEST_KAFKA_USER"), free_ports(1).to_string());
    let secret = variable("TAILSIFT_TEST_KAFKA_PASSWORD");
    let token_server =
        Process::spawn(python("token_server.py").args([&token_port, &user, &secret]));
    token_server.await_log("listening");
    let oidc = |secret: &str| {
        format!(
            "'sasl.mechanism' = 'OAUTHBEARER'
             'sasl.oauthbearer.method' = 'oidc'
             'sasl.oauthbearer.token.endpoint.url' = 'http://127.0.0.1:{token_port}/token'
             'sasl.oauthbearer.client.id' = '{user}'
             'sasl.oauthbearer.client.secret' = '{secret}'"
        )
    };
    let certificate = |folder: &std::path::Path| {
        format!(
            "'security.protocol' = 'SSL'
             'ssl.certificate.location' = '{0}/client.pem'
             'ssl.key.location' = '{0}/client.key'",
            folder.display()
        )
    };
    let ways: [(u16, &str); 5] = [
        (SASL_PORT, ""),
        (SASL_PORT, "'sasl.mechanism' = 'SCRAM-SHA-256'"),
        (SASL_PORT, "'sasl.mechanism' = 'PLAIN'"),
        (SASL_PORT, &oidc(&secret)),
        (CERTIFICATE_PORT, &certificate(broker.directory())),
    ];
    for (id, (port, properties)) in (0..).zip(ways) {
        connect(&pipeline, &broker, "127.0.0.1", port, properties);
        pipeline.write(&format!("{id}.csv"), csv(id..id + 1));
        tailsift(&pipeline, &["run", "--once"]).success();
        pipeline.expect_ids(0..=id);
    }

    // Certificates from an authority that the broker does not know.
    let mut strangers = Command::new(repository("tests/servers/certificates"));
    run(strangers.arg(&user).current_dir(pipeline.directory())).success();
    let wrong_password = format!("'sasl.password' = '{WRONG_PASSWORD}'");
    let wrong_plain = format!("'sasl.mechanism' = 'PLAIN'\n{wrong_password}");
    let mistakes: [(u16, &str, &str); 9] = [
        (SASL_PORT, &wrong_password, "rejected sasl.username or sasl.password"),
        (SASL_PORT, &wrong_plain, "rejected sasl.username or sasl.password"),
        (SASL_PORT, &oidc(WRONG_PASSWORD), ".client.secret"),
        (SASL_PORT, "'ssl.ca.location' = 'ca.pem'", "signed by a CA in ssl.ca.location"),
        (SASL_PORT, "'security.protocol' = 'PLAINTEXT'", "security.protocol is what this port"),
        (SASL_PORT, "'security.protocol' = 'SSL'", "security.protocol is what this port"),
        // The broker hangs up, which librdkafka may or may not call a failed handshake.
        (0, "", "security.protocol"),
        (CERTIFICATE_PORT, "'security.protocol' = 'SSL'", "requires a client certificate"),
        (CERTIFICATE_PORT, &certificate(pipeline.directory()), "requires a client certificate"),
    ];
    for (port, properties, words) in mistakes {
        connect(&pipeline, &broker, "127.0.0.1", port, properties);
        assert_refused(&pipeline, words);
    }
    // The certificate is for 127.0.0.1 alone.
    connect(&pipeline, &broker, "localhost", SASL_PORT, "");
    assert_refused(&pipeline, "certificate is for another host");
}

#[test]
fn preview_goes_on_without_the_right_or_the_password_to_read_stored_types() {
    let broker = Broker::secured();
    let pipeline = secured_pipeline(&broker);
    pipeline.write("a.csv", csv(0..10));
    let warns_of = |cause: &str| {
        let run = pipeline.tailsift(&["preview"]).success();
        assert_eq!(run.json_lines().len(), 10);
        assert!(run.stderr.lines().count() == 1 && run.stderr.contains(cause), "{}", run.stderr);
        assert_no_secret(&run.stderr);
    };
    warns_of("missing ACL");
    let password = format!("'sasl.password' = '{WRONG_PASSWORD}'");
    connect(&pipeline, &broker, "127.0.0.1", SASL_PORT, &password);
    warns_of("password");
}
