//! TLS, SASL and ACLs, on a broker that demands them.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::{
    Broker, Daemon, Finished, Pipeline, Process, csv, csv_rows, eventually, free_ports, http,
    python, repository, run, variable,
};

const LOOPBACK: &str = "127.0.0.1";
const SASL_PORT: u16 = 2;
const CERTIFICATE_PORT: u16 = 3;
/// Longer than two sessions or tokens of the tests that let those expire.
const TAILING: Duration = Duration::from_secs(15);
const WRONG_PASSWORD: &str = "not-the-test-secret";
const AWS_SECRET: &str = "made/up+secret";
const AWS_SESSION: &str = "made/up+session==";
/// The region and keys that `TokenValidator.java` accepts.
const AWS: [(&str, &str); 4] = [
    ("AWS_REGION", "eu-west-1"),
    ("AWS_ACCESS_KEY_ID", "MADEUP"),
    ("AWS_SECRET_ACCESS_KEY", AWS_SECRET),
    ("AWS_SESSION_TOKEN", AWS_SESSION),
];

/// A pipeline that uses all its topics, which exist. It signs in with SCRAM.
pub fn secured_pipeline(broker: &Broker) -> Pipeline {
    let pipeline = Pipeline::on(broker.kafka(), "");
    let topic = &pipeline.topic;
    for name in [topic.clone(), pipeline.dead_letter_topic(), format!("{topic}.events")] {
        pipeline.kafka.create_topic(&name, 1, &[]);
    }
    pipeline.kafka.create_topic(&pipeline.progress_topic(), 1, &[("cleanup.policy", "compact")]);
    pipeline.set(&format!("events_topic = '{topic}.events'"));
    connect(&pipeline, broker, LOOPBACK, SASL_PORT, "");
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

/// A secured broker that checks tokens with `TokenValidator.java`.
fn validating_broker(settings: &str) -> Broker {
    Broker::secured_after(|broker| {
        let (directory, peers) = (broker.directory(), repository("tests/system/peers"));
        let jars = variable("TAILSIFT_TEST_KAFKA_LIBS") + "/*";
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp", &jars, "-d", "classes"]).current_dir(directory);
        run(javac.arg(peers.join("TokenValidator.java"))).success();
        let keys = AWS.map(|(name, value)| format!("{name}={value}")).join("\n");
        let command = format!(
            "env\n-i\nAWS_EC2_METADATA_DISABLED=true\nHOME={}\n{keys}\n{}\n{}",
            directory.display(),
            variable("TAILSIFT_TEST_PYTHON"),
            peers.join("check_msk_token.py").display(),
        );
        fs::write(directory.join("msk-command"), command).unwrap();
        fs::write(directory.join("msk-user"), variable("TAILSIFT_TEST_KAFKA_USER")).unwrap();
        broker.configure(&format!(
            "listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class=TokenValidator
             {settings}\n"
        ));
    })
}

/// A running `token_server.py`.
struct TokenServer {
    process: Process,
    url: String,
}

impl TokenServer {
    /// With a broker, it serves HTTPS with that broker's certificate.
    fn start(port: u16, lifetime_seconds: u32, certified_as: Option<&Broker>) -> Self {
        let mut command = python("token_server.py");
        command.arg(port.to_string());
        command.args(["TAILSIFT_TEST_KAFKA_USER", "TAILSIFT_TEST_KAFKA_PASSWORD"].map(variable));
        command.arg(lifetime_seconds.to_string());
        command.args(certified_as.map(|broker| broker.directory().join("broker.pem")));
        let process = Process::spawn(&mut command);
        process.await_log("listening");
        let scheme = if certified_as.is_some() { "https" } else { "http" };
        Self { process, url: format!("{scheme}://127.0.0.1:{port}") }
    }

    /// Properties that get a token here, changed by `changes`. Each key is a property's name
    /// without `sasl.oauthbearer.`.
    fn properties(&self, changes: &[(&str, &str)]) -> String {
        let url = format!("{}/token", self.url);
        let usual = [
            ("method", "oidc"),
            ("token.endpoint.url", &url),
            ("client.id", "${TAILSIFT_TEST_KAFKA_USER}"),
            ("client.secret", "${TAILSIFT_TEST_KAFKA_PASSWORD}"),
            ("scope", "kafka write"),
            ("extensions", "pool=a,cluster=one"),
        ];
        let all: BTreeMap<_, _> = usual.iter().chain(changes).copied().collect();
        let lines =
            all.iter().map(|(key, value)| format!("'sasl.oauthbearer.{key}' = '{value}'\n"));
        lines.collect::<String>() + "'sasl.mechanism' = 'OAUTHBEARER'\n"
    }

    fn issued(&self) -> usize {
        self.process.log().matches("issued").count()
    }
}

/// Each way, which is a host, a port and properties, publishes one more record.
#[track_caller]
fn assert_each_works(pipeline: &Pipeline, broker: &Broker, ways: &[(&str, u16, &str)]) {
    for (id, (host, port, properties)) in (0..).zip(ways) {
        connect(pipeline, broker, host, *port, properties);
        pipeline.write(&format!("{id}.csv"), csv(id..id + 1));
        tailsift(pipeline, &["run", "--once"]).success();
        pipeline.expect_ids(0..=id);
    }
}

/// The table in docs/security.md.
pub fn least_rights(pipeline: &Pipeline) -> Vec<(&'static str, &'static str, String)> {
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

pub fn grant<'a>(
    broker: &Broker,
    rights: impl IntoIterator<Item = &'a (&'a str, &'a str, String)>,
) {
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
    let password = variable("TAILSIFT_TEST_KAFKA_PASSWORD");
    // How the tokens of the token server and those for MSK start.
    let tokens = ["eyJhbGciOi", "aHR0cHM6Ly9rYWZrYS"];
    for secret in [&password, WRONG_PASSWORD, AWS_SECRET, AWS_SESSION].iter().chain(&tokens) {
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

#[test]
fn without_the_right_to_read_dead_letters_the_daemon_says_so_once_and_has_no_gauge() {
    const NOTICE: &str = "open dead letters are not counted: missing ACL: Read on topic";
    let broker = Broker::secured();
    let pipeline = secured_pipeline(&broker);
    let rights = least_rights(&pipeline);
    grant(&broker, &rights);
    let daemon = pipeline.start();
    daemon.await_log(NOTICE);
    pipeline.write("a.csv", csv(0..10) + "too,many,fields\n");
    daemon.await_metric("dead_letters_total", &[], 1.0);
    assert_eq!(daemon.metrics().find("dead_letters_open", &[]), None);
    let status = http().get(daemon.url("/status.json")).send().unwrap().text().unwrap();
    assert!(status.contains("too,many,fields"), "{status}");

    grant(&broker, rights.iter().chain([&("Read", "topic", pipeline.dead_letter_topic())]));
    daemon.await_metric("dead_letters_open", &[], 1.0);
    assert_eq!(daemon.log().matches(NOTICE).count(), 1);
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

    let user = variable("TAILSIFT_TEST_KAFKA_USER");
    let tokens = TokenServer::start(free_ports(1), 3600, None);
    let certificate = |folder: &std::path::Path| {
        format!(
            "'security.protocol' = 'SSL'
             'ssl.certificate.location' = '{0}/client.pem'
             'ssl.key.location' = '{0}/client.key'",
            folder.display()
        )
    };
    let ways = [
        (LOOPBACK, SASL_PORT, ""),
        (LOOPBACK, SASL_PORT, "'sasl.mechanism' = 'SCRAM-SHA-256'"),
        (LOOPBACK, SASL_PORT, "'sasl.mechanism' = 'PLAIN'"),
        (LOOPBACK, SASL_PORT, &tokens.properties(&[])),
        (LOOPBACK, CERTIFICATE_PORT, &certificate(broker.directory())),
    ];
    assert_each_works(&pipeline, &broker, &ways);
    assert_eq!(tokens.issued(), 1, "all the clients of a process share one token");

    // Certificates from an authority that the broker does not know.
    let mut strangers = Command::new(repository("tests/servers/certificates"));
    run(strangers.arg(&user).current_dir(pipeline.directory())).success();
    let wrong_password = format!("'sasl.password' = '{WRONG_PASSWORD}'");
    let wrong_plain = format!("'sasl.mechanism' = 'PLAIN'\n{wrong_password}");
    let mistakes: [(u16, &str, &str); 9] = [
        (SASL_PORT, &wrong_password, "rejected sasl.username or sasl.password"),
        (SASL_PORT, &wrong_plain, "rejected sasl.username or sasl.password"),
        (SASL_PORT, &tokens.properties(&[("client.secret", WRONG_PASSWORD)]), ".client.secret"),
        (SASL_PORT, "'ssl.ca.location' = 'ca.pem'", "signed by a CA in ssl.ca.location"),
        (SASL_PORT, "'security.protocol' = 'PLAINTEXT'", "security.protocol is what this port"),
        (SASL_PORT, "'security.protocol' = 'SSL'", "security.protocol is what this port"),
        // The broker hangs up, which librdkafka may or may not call a failed handshake.
        (0, "", "security.protocol"),
        (CERTIFICATE_PORT, "'security.protocol' = 'SSL'", "requires a client certificate"),
        (CERTIFICATE_PORT, &certificate(pipeline.directory()), "requires a client certificate"),
    ];
    for (port, properties, words) in mistakes {
        connect(&pipeline, &broker, LOOPBACK, port, properties);
        assert_refused(&pipeline, words);
    }
    // The certificate is for 127.0.0.1 alone.
    connect(&pipeline, &broker, "localhost", SASL_PORT, "");
    assert_refused(&pipeline, "certificate is for another host");
}

#[test]
fn certificates_and_keys_are_taken_in_every_form() {
    let broker = Broker::secured();
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));
    let mut forms = Command::new(repository("tests/servers/certificate-forms"));
    run(forms.arg("key-password").current_dir(broker.directory())).success();
    let at = broker.directory().display();

    let encrypted = format!(
        "'security.protocol' = 'SSL'
         'ssl.ca.location' = '{at}/authorities'
         'ssl.certificate.location' = '{at}/client.pem'
         'ssl.key.location' = '{at}/encrypted.key'
         'ssl.key.password' = 'key-password'"
    );
    let inline = format!(
        "'security.protocol' = 'SSL'
         'ssl.ca.location' = 'probe'
         'ssl.ca.pem' = '${{file:{at}/ca.pem}}'
         'ssl.certificate.pem' = '${{file:{at}/client.pem}}'
         'ssl.key.pem' = '${{file:{at}/client.key}}'"
    );
    let keystore = format!(
        "'security.protocol' = 'SSL'
         'ssl.keystore.location' = '{at}/client.p12'
         'ssl.keystore.password' = 'key-password'"
    );
    let restricted = format!(
        "'ssl.crl.location' = '{at}/empty.crl'
         'ssl.cipher.suites' = 'ECDHE-ECDSA-AES256-GCM-SHA384'
         'ssl.curves.list' = 'P-256'
         'ssl.sigalgs.list' = 'ECDSA+SHA256'"
    );
    let unverified = "'ssl.ca.location' = 'probe'\n'enable.ssl.certificate.verification' = false";
    let ways = [
        (LOOPBACK, CERTIFICATE_PORT, &*encrypted),
        (LOOPBACK, CERTIFICATE_PORT, &inline),
        (LOOPBACK, CERTIFICATE_PORT, &keystore),
        (LOOPBACK, SASL_PORT, &restricted),
        (LOOPBACK, SASL_PORT, unverified),
        ("localhost", SASL_PORT, "'ssl.endpoint.identification.algorithm' = 'none'"),
    ];
    assert_each_works(&pipeline, &broker, &ways);

    // OpenSSL takes the system's CA certificates from this variable.
    connect(&pipeline, &broker, LOOPBACK, SASL_PORT, "");
    pipeline.edit_config(|config| {
        config["kafka"]["properties"].as_table_mut().unwrap().remove("ssl.ca.location");
    });
    pipeline.write("6.csv", csv(6..7));
    let mut once = pipeline.command(&["run", "--once"]);
    run(once.env("SSL_CERT_FILE", broker.directory().join("ca.pem"))).success();
    pipeline.expect_ids(0..7);

    let revoked = format!("'ssl.crl.location' = '{at}/broker.crl'");
    connect(&pipeline, &broker, LOOPBACK, SASL_PORT, &revoked);
    assert_refused(&pipeline, "certificate cannot be verified");
}

#[test]
fn a_password_is_not_normalised() {
    // SASLprep would make IX of the numeral, drop the soft hyphen, and change the no-break space.
    let password = "Ⅸ\u{ad}\u{a0}pä,ß=🔑 ";
    let user = variable("TAILSIFT_TEST_KAFKA_USER");
    let broker = Broker::secured_after(|broker| {
        let escaped: String =
            password.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        broker.configure(&format!(
            "listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.\
             PlainLoginModule required user_{user}=\"{escaped}\";\n"
        ));
    });
    run(python("set_password.py").args([&broker.kafka().address, &user, password])).success();
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));
    let properties = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
        .map(|name| format!("'sasl.mechanism' = '{name}'\n'sasl.password' = '{password}'"));
    let ways = properties.each_ref().map(|properties| (LOOPBACK, SASL_PORT, &**properties));
    assert_each_works(&pipeline, &broker, &ways);
}

#[test]
fn tokens_are_fetched_over_https_and_presented_with_their_extensions() {
    let broker = validating_broker("");
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));
    let tokens = TokenServer::start(free_ports(1), 3600, Some(&broker));
    let at = broker.directory().display();
    let trusting = |changes: &[(&str, &str)]| {
        tokens.properties(changes) + &format!("'https.ca.location' = '{at}/ca.pem'")
    };

    let file = pipeline.directory().join("assertion");
    fs::write(&file, variable("TAILSIFT_TEST_KAFKA_PASSWORD") + "\n").unwrap();
    let assertion = trusting(&[
        ("grant.type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
        ("assertion.file", file.to_str().unwrap()),
        ("client.secret", WRONG_PASSWORD),
    ]);
    let properties = [
        trusting(&[]),
        tokens.properties(&[]) + &format!("'https.ca.location' = '{at}'"),
        tokens.properties(&[]) + &format!("'https.ca.pem' = '${{file:{at}/ca.pem}}'"),
        assertion,
    ];
    let ways = properties.each_ref().map(|properties| (LOOPBACK, SASL_PORT, &**properties));
    assert_each_works(&pipeline, &broker, &ways);

    let moved = format!("{}/moved", tokens.url);
    for (properties, words) in [
        (tokens.properties(&[]), "check https.ca.location"),
        (trusting(&[("token.endpoint.url", &moved)]), "redirects are not followed"),
        (trusting(&[("scope", "other")]), "invalid_scope"),
        (trusting(&[("extensions", "cluster=two")]), "the broker rejected the token"),
    ] {
        connect(&pipeline, &broker, LOOPBACK, SASL_PORT, &properties);
        assert_refused(&pipeline, words);
    }
}

/// Appends records for `TAILING`, with one pause that outlasts a session. No pipeline may restart.
#[track_caller]
fn assert_tails_undisturbed(pipeline: &Pipeline) {
    pipeline.write("a.csv", csv(0..1));
    let mut daemon = pipeline.start();
    let (started, mut count) = (Instant::now(), 1);
    while started.elapsed() < TAILING {
        sleep(Duration::from_millis(if count == 20 { 7000 } else { 100 }));
        pipeline.append("a.csv", csv_rows(count..count + 1));
        count += 1;
    }
    pipeline.expect_ids(0..count);
    let log = daemon.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
    daemon.terminate();
}

#[test]
fn a_daemon_goes_on_when_the_broker_ends_each_session_after_seconds() {
    let broker =
        Broker::secured_after(|broker| broker.configure("connections.max.reauth.ms=3000\n"));
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));
    assert_tails_undisturbed(&pipeline);
}

#[test]
fn a_daemon_goes_on_while_its_tokens_expire_shared_or_not() {
    // With any limit, the broker also ends a session when its token expires.
    let broker = validating_broker("connections.max.reauth.ms=3600000");
    for is_shared in [false, true] {
        let pipeline = secured_pipeline(&broker);
        grant(&broker, &least_rights(&pipeline));
        let tokens = TokenServer::start(free_ports(1), 6, None);
        connect(&pipeline, &broker, LOOPBACK, SASL_PORT, &tokens.properties(&[]));
        pipeline.set(&format!("shared = {is_shared}"));
        let started = Instant::now();
        assert_tails_undisturbed(&pipeline);
        let most = started.elapsed().as_secs() as usize / 4 + 2;
        assert!((3..=most).contains(&tokens.issued()), "{} tokens", tokens.issued());
    }
}

#[test]
fn a_daemon_outlasts_an_outage_of_the_token_server() {
    let broker = validating_broker("connections.max.reauth.ms=3600000");
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));
    let port = free_ports(1);
    let mut tokens = TokenServer::start(port, 6, None);
    connect(&pipeline, &broker, LOOPBACK, SASL_PORT, &tokens.properties(&[]));
    pipeline.write("a.csv", csv(0..5));
    let daemon = pipeline.start();
    pipeline.expect_ids(0..5);

    tokens.process.kill();
    daemon.await_log("the current token is used until it expires");
    sleep(Duration::from_secs(4));
    pipeline.append("a.csv", csv_rows(5..10));
    daemon.await_unready();
    let _tokens = TokenServer::start(port, 3600, None);
    pipeline.expect_ids(0..10);
    assert_no_secret(&daemon.log());
}

#[test]
fn msk_tokens_are_those_of_amazons_signer_and_sign_in() {
    let broker = validating_broker("");
    let pipeline = secured_pipeline(&broker);
    grant(&broker, &least_rights(&pipeline));
    connect(&pipeline, &broker, LOOPBACK, SASL_PORT, "'sasl.mechanism' = 'AWS_MSK_IAM'");
    let command = |arguments: &[&str], variables: &[(&str, &str)]| {
        let mut command = pipeline.command(&[arguments, &["--log-level", "debug"]].concat());
        command.env_clear().env("HOME", pipeline.directory());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        for name in ["TAILSIFT_TEST_KAFKA_USER", "TAILSIFT_TEST_KAFKA_PASSWORD"] {
            command.env(name, variable(name));
        }
        command.envs(variables.iter().copied());
        command
    };

    pipeline.write("a.csv", csv(0..5));
    pipeline.set("shared = true");
    let mut daemon = Daemon::spawn(&mut command(&["run"], &AWS));
    pipeline.expect_ids(0..5);
    daemon.terminate();
    assert_no_secret(&daemon.log());

    let changed = |name, value| [&AWS[..], &[(name, value)]].concat();
    for (variables, words) in [
        (changed("AWS_SECRET_ACCESS_KEY", WRONG_PASSWORD), "rejected the AWS credentials"),
        (changed("AWS_REGION", "us-east-2"), "rejected the AWS credentials"),
        (vec![AWS[0]], "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY\n"),
    ] {
        let report = run(&mut command(&["check"], &variables)).exited_with(1);
        assert!(report.stdout.contains(words), "expected {words:?} in {}", report.stdout);
        assert_no_secret(&(report.stdout + &report.stderr));
    }
    let no_region = run(&mut command(&["check", "--offline"], &[])).exited_with(2);
    assert!(no_region.stderr.contains("set the variable AWS_REGION"), "{}", no_region.stderr);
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
    connect(&pipeline, &broker, LOOPBACK, SASL_PORT, &password);
    warns_of("password");
}
