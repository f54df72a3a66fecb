//! S3's events, through moto's S3, SQS, SNS and EventBridge.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use serde_json::{Value, json};

use crate::security::{grant, least_rights, secured_pipeline};
use crate::support::{
    Broker, Daemon, Fault, Pipeline, Process, Proxy, Request, Store, csv, eventually, free_address,
    free_ports, http, python, sorted, unique_name,
};

/// After the first listing, only an event can lead to an object.
const NO_LISTING: &str = "scan_interval = '1h'";

struct Aws {
    server: Process,
    endpoint: String,
    queue_name: String,
}

impl Aws {
    fn start() -> Self {
        let (port, queue_name) = (free_ports(1).to_string(), unique_name("queue"));
        let server = Process::spawn(python("aws_server.py").args([&port, &queue_name]));
        server.await_log("ready ");
        Self { server, endpoint: format!("http://127.0.0.1:{port}"), queue_name }
    }

    fn queue_url(&self) -> String {
        format!("{}/123456789012/{}", self.endpoint, self.queue_name)
    }

    fn bucket(&self, name: &str) -> Store {
        Store::s3_at(&self.endpoint, name)
    }

    fn pipeline(&self, store: &Store, settings: &str) -> Pipeline {
        store.pipeline(&format!("notifications = '{}'\n{settings}", self.queue_url()))
    }

    fn sqs(&self, action: &str, mut request: Value) -> Value {
        request["QueueUrl"] = self.queue_url().into();
        // moto finds the service in this header, and checks no signature unless it is told to.
        let scope = "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/sqs/aws4_request";
        let post = http().post(&self.endpoint).header("authorization", scope);
        let post = post.header("x-amz-target", format!("AmazonSQS.{action}"));
        let post = post.header("content-type", "application/x-amz-json-1.0");
        let answer = post.body(request.to_string()).send().unwrap().error_for_status().unwrap();
        answer.json().unwrap_or_default()
    }

    fn send(&self, body: &str) {
        self.sqs("SendMessage", json!({ "MessageBody": body }));
    }

    /// One message for all the keys, as if from the bucket `silent`.
    fn announce(&self, keys: impl IntoIterator<Item = String>) {
        let record = |key| {
            let place = json!({ "bucket": { "name": "silent" }, "object": { "key": key } });
            json!({ "eventName": "ObjectCreated:Put", "s3": place })
        };
        self.send(&json!({ "Records": Vec::from_iter(keys.into_iter().map(record)) }).to_string());
    }

    /// Those that are waiting, and those that were received and not deleted.
    fn messages(&self) -> u64 {
        let names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"];
        let answer = self.sqs("GetQueueAttributes", json!({ "AttributeNames": names }));
        let count = |name: &&str| answer["Attributes"][name].as_str().unwrap().parse::<u64>();
        names.iter().map(|name| count(name).unwrap()).sum()
    }

    #[track_caller]
    fn await_empty_queue(&self) {
        eventually("the queue to be empty", || self.messages() == 0);
    }
}

fn key(number: u64) -> String {
    format!("in/{number}.csv")
}

fn rows(number: u64) -> String {
    csv(number * 10..number * 10 + 10)
}

/// Starts a daemon, and waits until its first listing has found the object with the number 0.
fn start_and_list(store: &Store, pipeline: &Pipeline) -> Daemon {
    store.put(&key(0), rows(0));
    let daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    daemon.await_log("receiving notifications");
    daemon
}

/// Lets time pass in which an idle lane is known to be running.
fn await_heartbeats(daemon: &Daemon, count: f64) {
    let commits = daemon.metrics().sum("commits_total", &[]);
    daemon.await_metric("commits_total", &[], commits + count);
}

#[test]
fn the_documented_acls_are_enough() {
    let (aws, broker) = (Aws::start(), Broker::secured());
    let (store, pipeline) = (aws.bucket("plain"), secured_pipeline(&broker));
    let (source, options) = (store.address("in/"), toml::Value::from(store.options()));
    pipeline.set(&format!("source = '{source}'\nstore = {options}\n{NO_LISTING}"));
    pipeline.set(&format!("notifications = '{}'", aws.queue_url()));
    let relay = format!("tailsift.sqs.123456789012.{}", aws.queue_name);
    pipeline.kafka.create_topic(&relay, 1, &[]);
    let own = ["Write", "Read", "DescribeConfigs"].map(|right| (right, "topic", relay.clone()));
    grant(&broker, least_rights(&pipeline).iter().chain(&own));

    let daemon = start_and_list(&store, &pipeline);
    store.put(&key(1), rows(1));
    pipeline.expect_ids(0..20);
    assert_eq!(daemon.log().matches("receiving notifications").count(), 1);
    assert!(!daemon.log().contains("tailsift/reader"), "{}", daemon.log());
}

#[test]
fn three_processes_on_one_queue_each_get_their_events_in_their_form() {
    let aws = Aws::start();
    let setups = ["plain", "sns", "bridge"].map(|name| {
        let store = aws.bucket(name);
        let pipeline = aws.pipeline(&store, NO_LISTING);
        (start_and_list(&store, &pipeline), store, pipeline)
    });
    for (_, store, _) in &setups {
        store.put("elsewhere/9.csv", rows(9));
        store.put("in/9.csv.tmp", rows(9));
        store.put("in/a b+c%20é=&.csv", rows(1));
        (2..6).for_each(|number| store.put(&key(number), rows(number)));
    }
    for (_, store, pipeline) in &setups {
        pipeline.expect_ids_in_any_order(0..60);
        store.put(&key(5), csv(50..70));
        pipeline.expect_ids_in_any_order(0..70);
    }
    aws.await_empty_queue();
}

#[test]
fn three_instances_send_each_record_once_with_events_late_repeated_and_lost() {
    let aws = Aws::start();
    let store = aws.bucket("silent");
    let pipeline = aws.pipeline(&store, &format!("lanes = 6\n{NO_LISTING}"));
    let mut daemons = vec![pipeline.spawn(), pipeline.spawn(), pipeline.spawn()];
    eventually("equal shares", || daemons.iter().all(|daemon| daemon.lanes_owned() == 2));
    daemons.iter().for_each(|daemon| daemon.await_log("receiving notifications"));
    let put = |numbers: std::ops::Range<u64>| {
        numbers.for_each(|number| store.put(&key(number), rows(number)))
    };

    // One message has the objects of all lanes.
    put(0..30);
    aws.announce((0..30).map(key));
    pipeline.expect_ids_in_any_order(0..300);
    assert!(daemons.iter().all(|daemon| daemon.metrics().sum("records_read_total", &[]) > 0.0));

    // Events come twice, after the object was read, after it was deleted, and not at all.
    store.delete(&key(0));
    put(30..60);
    (0..50).chain(30..50).rev().for_each(|number| aws.announce([key(number)]));
    pipeline.expect_ids_in_any_order(0..500);
    aws.await_empty_queue();

    daemons.pop().unwrap().terminate();
    pipeline.set("scan_interval = '1s'");
    daemons.iter_mut().for_each(|daemon| daemon.reload());
    aws.announce((0..50).map(key));
    pipeline.expect_ids_in_any_order(0..600);
    aws.await_empty_queue();
    eventually("the lanes to settle", || {
        sorted(daemons.iter().map(Daemon::lanes_owned).collect()) == [3, 3]
    });

    // No lane starts now, so only a regular listing can find this one.
    put(60..61);
    pipeline.expect_ids_in_any_order(0..610);
}

#[test]
fn messages_that_nobody_wants_are_counted_and_deleted() {
    let aws = Aws::start();
    let store = aws.bucket("plain");
    let pipeline = aws.pipeline(&store, NO_LISTING);
    let daemon = start_and_list(&store, &pipeline);
    for garbage in ["not JSON", "[]", r#"{"Records":[{"s3":7}]}"#] {
        aws.send(garbage);
    }
    aws.announce(["../x".into(), key(1)]);
    store.delete(&key(0));
    store.put(&key(1), rows(1));
    pipeline.expect_ids(0..20);
    aws.await_empty_queue();

    let metrics = daemon.metrics();
    assert_eq!(metrics.sum("notifications_total", &[("kind", "unknown")]), 3.0);
    assert!(metrics.sum("notifications_total", &[("kind", "other")]) >= 2.0);
    assert_eq!(metrics.sum("notifications_failing", &[]), 0.0);
    assert_eq!(metrics.sum("source_errors_total", &[]), 0.0);
    assert_eq!(daemon.log().matches("not an event of S3").count(), 1);
}

#[test]
fn a_markers_event_releases_its_files() {
    let aws = Aws::start();
    let store = aws.bucket("plain");
    let markers = [("{name}.done", "a.csv.done"), ("{stem}.ok", "a.ok"), ("_SUCCESS", "_SUCCESS")];
    for (index, (pattern, marker)) in markers.into_iter().enumerate() {
        let proxy = Proxy::start(&store, |_| Fault::None);
        let put = |key: &str, content: String| store.put(&format!("{index}/{key}"), content);
        let pipeline = aws.pipeline(&store, &format!("{NO_LISTING}\n{}", proxy.setting()));
        let source = store.address(&format!("{index}/"));
        pipeline.set(&format!("source = '{source}'\ndone_marker = '{pattern}'"));
        let daemon = pipeline.start();
        daemon.await_log("receiving notifications");
        eventually("the first listing", || proxy.count(Request::is_listing) > 0);

        put("day/a.csv", rows(0));
        daemon.await_metric("files", &[("state", "waiting")], 1.0);
        assert!(pipeline.records().is_empty());
        put(&format!("day/{marker}"), String::new());
        pipeline.expect_ids(0..10);
    }
}

#[test]
fn an_event_does_not_wait_for_a_listing_and_is_not_undone_by_an_older_one() {
    const OLDER_LISTING: &str = "<ListBucketResult><Contents><Key>in/0.csv</Key><Size>0</Size>\
        <ETag>older</ETag><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>\
        </ListBucketResult>";
    let aws = Aws::start();
    let store = aws.bucket("plain");
    let is_held = Arc::new(AtomicBool::new(true));
    let holds = is_held.clone();
    let proxy = Proxy::start(&store, move |request| {
        if !request.is_listing() || !holds.load(SeqCst) {
            return Fault::None;
        }
        eventually("the listing's turn", || !holds.load(SeqCst));
        Fault::Answer(200, OLDER_LISTING.into())
    });
    let pipeline = aws.pipeline(&store, &format!("{NO_LISTING}\n{}", proxy.setting()));
    pipeline.set("store.read_timeout = '2m'");
    let daemon = pipeline.start();
    daemon.await_log("receiving notifications");
    store.put(&key(0), rows(0));
    pipeline.expect_ids(0..10);

    is_held.store(false, SeqCst);
    await_heartbeats(&daemon, 2.0);
    store.put(&key(0), csv(0..20));
    pipeline.expect_ids(0..20);
}

#[test]
fn events_go_on_after_their_topic_is_deleted() {
    let aws = Aws::start();
    let store = aws.bucket("silent");
    let topic = unique_name("hints");
    let pipeline = aws.pipeline(&store, &format!("{NO_LISTING}\nnotifications_topic = '{topic}'"));
    let _daemon = start_and_list(&store, &pipeline);
    for number in 1..4 {
        if number == 2 {
            pipeline.kafka.delete_topic(&topic);
        }
        store.put(&key(number), rows(number));
        aws.announce([key(number)]);
        pipeline.expect_ids(0..number * 10 + 10);
    }
    assert_eq!(pipeline.kafka.topic_setting(&topic, "retention.ms"), "3600000");
}

#[test]
fn without_a_scan_interval_listings_are_rare_until_the_queue_fails() {
    let aws = Aws::start();
    let store = aws.bucket("silent");
    let pipeline = aws.pipeline(&store, "");
    pipeline.edit_config(|config| {
        config["pipelines"][Pipeline::NAME].as_table_mut().unwrap().remove("scan_interval");
    });
    let daemon = start_and_list(&store, &pipeline);
    store.put(&key(1), rows(1));
    // Five heartbeats take longer than the usual time between two listings.
    await_heartbeats(&daemon, 5.0);
    assert_eq!(pipeline.records().len(), 10);

    aws.sqs("DeleteQueue", json!({}));
    daemon.await_metric("notifications_failing", &[], 1.0);
    pipeline.expect_ids(0..20);
}

#[test]
fn files_keep_their_order_when_an_event_is_lost() {
    let aws = Aws::start();
    let store = aws.bucket("silent");
    let pipeline = aws.pipeline(&store, &format!("file_order = 'name'\n{NO_LISTING}"));
    let _daemon = start_and_list(&store, &pipeline);
    (1..4).for_each(|number| store.put(&key(number), rows(number)));
    aws.announce([key(3)]);
    pipeline.expect_ids(0..40);
}

/// The line of `tailsift check` about the queue.
#[track_caller]
fn check(pipeline: &Pipeline) -> (bool, String) {
    let report = pipeline.tailsift(&["check", "--json"]).json();
    let mut lines = report["checks"].as_array().unwrap().iter();
    let line = lines.find(|line| line["check"].as_str().unwrap().starts_with("queue ")).unwrap();
    (line["ok"] == true, line["message"].to_string())
}

#[test]
fn a_missing_queue_is_named_while_listing_goes_on_and_is_used_once_it_exists() {
    let aws = Aws::start();
    let store = aws.bucket("silent");
    let pipeline = aws.pipeline(&store, "");
    aws.sqs("DeleteQueue", json!({}));
    assert!(matches!(check(&pipeline), (false, text) if text.contains("queue does not exist")));

    let daemon = pipeline.start();
    daemon.await_metric("notifications_failing", &[], 1.0);
    for number in 0..2 {
        store.put(&key(number), rows(number));
        pipeline.expect_ids(0..number * 10 + 10);
    }
    aws.sqs("CreateQueue", json!({ "QueueName": aws.queue_name }));
    daemon.await_log("receiving notifications");
    assert_eq!(daemon.metrics().sum("notifications_failing", &[]), 0.0);
    assert_eq!(daemon.log().matches("queue does not exist").count(), 1);
}

#[test]
fn check_takes_no_message_and_names_a_wrong_key_or_a_missing_permission() {
    let aws = Aws::start();
    let store = aws.bucket("silent");
    let pipeline = aws.pipeline(&store, "");
    let before = aws.messages();
    assert!(before > 0 && check(&pipeline).0);
    assert_eq!(aws.messages(), before);

    // From here on, moto verifies signatures and policies.
    http().post(format!("{}/moto-api/reset-auth", aws.endpoint)).body("0").send().unwrap();
    let log = aws.server.log();
    let keys = Vec::from_iter(log.split_once("ready ").unwrap().1.split_whitespace());
    let check_as = |id: &str, secret: &str| {
        pipeline
            .set(&format!("store = {{ access_key_id = '{id}', secret_access_key = '{secret}' }}"));
        check(&pipeline)
    };
    let (is_ok, text) = check_as(keys[2], keys[3]);
    assert!(is_ok, "{text}");
    let (is_ok, text) = check_as(keys[0], keys[1]);
    assert!(!is_ok && text.contains("sqs:DeleteMessage"), "{text}");
    let (is_ok, text) = check_as(keys[2], "wrong");
    assert!(!is_ok && text.contains("secret access key is wrong"), "{text}");

    let nowhere = free_address();
    pipeline.set(&format!("notifications = 'http://{nowhere}/1/a'"));
    assert!(check(&pipeline).1.contains(&format!("cannot reach {nowhere}")));
}

#[test]
fn a_redirect_is_not_followed_and_the_servers_text_is_not_shown() {
    let store = Store::s3();
    let elsewhere = Proxy::start(&store, |_| Fault::None);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let queue = format!("notifications = 'http://{}/1/a'", listener.local_addr().unwrap());
    let head = format!("HTTP/1.1 307 Moved\r\nlocation: {}/\r\n", elsewhere.endpoint);
    let server = thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        write!(client, "{head}content-length: 25\r\n\r\n{{\"__type\":\"hidden token\"}}").unwrap();
        client
    });
    let (is_ok, text) = check(&store.pipeline(&queue));
    assert!(!is_ok && text.contains("answered 307") && !text.contains("hidden"), "{text}");
    assert_eq!(elsewhere.count(|_| true), 0);
    server.join().unwrap();
}
