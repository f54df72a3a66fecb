//! What only buckets do, mostly behind a proxy that counts bytes and injects faults.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Once};

use jiff::Timestamp;
use tailsift::source::{Entry, ErrorCause, ListingExtent, Source, Writers, open};

use crate::sources::{content, entries, wanted};
use crate::support::{
    Fault, Proxy, Request, Store, TIMEOUT, assert_same, csv, csv_rows, eventually, gzip, ids,
    seeded_rng, sorted, unique_name,
};

const MIB: u64 = 1 << 20;

/// CSV with a kilobyte a record that hardly compresses. Both ends of a record name its version.
fn wide(version: char, ids: Range<u64>) -> String {
    let mut rng = fastrand::Rng::with_seed(ids.start);
    let row = |id| {
        let filling = String::from_iter((0..1000).map(|_| rng.alphanumeric()));
        format!("{version},{id},\"{filling}\n{version}\"\n")
    };
    format!("version,id,text\n{}", String::from_iter(ids.map(row)))
}

fn error(status: u16, code: &str) -> Fault {
    Fault::Answer(status, format!("<Error><Code>{code}</Code></Error>"))
}

#[track_caller]
fn assert_fetched_once(proxy: &Proxy, size: usize) {
    let fetched = proxy.downloaded() as usize;
    assert!((size..size + size / 100).contains(&fetched), "fetched {fetched} bytes of {size}");
}

#[test]
fn each_byte_is_fetched_once() {
    let store = Store::s3();
    let members =
        (40..50).flat_map(|part| gzip(wide('a', part * 1000..(part + 1) * 1000))).collect();
    let objects = [
        wide('a', 0..12_000).into(),
        gzip(wide('a', 12_000..40_000)),
        members,
        gzip(wide('a', 50_000..50_010)),
    ];
    for (number, content) in objects.iter().enumerate() {
        store.put(&format!("in/{number}.csv"), content.clone());
    }
    for settings in ["", "accept.max_bad = 0"] {
        let proxy = Proxy::start(&store, |_| Fault::None);
        let pipeline = store.pipeline(&proxy.setting());
        pipeline.set(settings);
        pipeline.run_once();
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..50_010);
        let size: usize = objects.iter().map(Vec::len).sum();
        assert_eq!(proxy.downloaded(), size as u64, "{settings}");
    }
}

#[test]
fn small_objects_take_one_request_each_and_many_at_a_time() {
    const TOGETHER: usize = 16;
    let store = Store::s3();
    store.put_many(100, |id| (format!("in/{id}.csv"), csv(id * 5..id * 5 + 5)));
    let arrived = AtomicUsize::new(0);
    let proxy = Proxy::start(&store, move |request| {
        if request.is_download() {
            arrived.fetch_add(1, SeqCst);
            eventually("downloads at the same time", || arrived.load(SeqCst) >= TOGETHER);
        }
        Fault::None
    });
    let pipeline = store.pipeline(&proxy.setting());
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..500);
    assert_eq!(proxy.count(|request| !request.is_listing()), 100);
}

#[test]
fn records_of_fixed_length_span_ranges() {
    let store = Store::s3();
    store.put("in/a.dat", String::from_iter((0..9000).map(|id| format!("{id:<993}{id:>6}"))));
    let pipeline = store.pipeline(
        "format = { type = 'fixed', record_bytes = 999 }
         columns = [
           { name = 'id', type = 'integer', start = 1, width = 6 },
           { name = 'again', type = 'integer', start = 994, width = 6 },
         ]",
    );
    pipeline.run_once();
    pipeline.expect_ids(0..9000);
    assert!(pipeline.records().iter().all(|record| record["id"] == record["again"]));
}

#[test]
fn errors_stalls_and_cut_bodies_lose_and_repeat_nothing() {
    let store = Store::s3();
    store.put("in/large.csv", wide('a', 0..15_000));
    store.put("in/large.csv.gz", gzip(wide('a', 15_000..25_000)));
    store.put_many(100, |id| (format!("in/{id}.csv"), wide('a', 25_000 + id..25_001 + id)));
    let rng = Mutex::new(seeded_rng());
    let proxy = Proxy::start(&store, move |_| {
        let mut rng = rng.lock().unwrap();
        match rng.u8(..10) {
            0 => error(500, "InternalError"),
            1 => error(503, "SlowDown"),
            2 | 3 => Fault::Cut(rng.f64()),
            4 => Fault::Stall(rng.f64()),
            _ => Fault::None,
        }
    });
    let pipeline = store.pipeline(&format!("{}\nstore.read_timeout = '1s'", proxy.setting()));
    let mut daemon = pipeline.start();
    daemon.await_metric("files_finished_total", &[], 102.0);
    daemon.terminate();
    pipeline.expect_ids_in_any_order(0..25_100);
    assert!(proxy.count(Request::is_download) > 130 && pipeline.dead_letters().is_empty());
}

#[test]
fn a_cut_body_goes_on_from_its_last_byte() {
    let (store, content) = (Store::s3(), wide('a', 0..10_000));
    store.put("in/a.csv", content.clone());
    let downloads = AtomicUsize::new(0);
    let proxy = Proxy::start(&store, move |request| {
        match request.is_download() && downloads.fetch_add(1, SeqCst) < 4 {
            true => Fault::Cut(0.5),
            false => Fault::None,
        }
    });
    let pipeline = store.pipeline(&proxy.setting());
    pipeline.run_once();
    pipeline.expect_ids(0..10_000);
    assert_fetched_once(&proxy, content.len());
}

#[test]
fn an_outage_is_counted_and_a_restart_resumes_inside_an_object() {
    let (store, content) = (Store::s3(), wide('a', 0..24_000));
    store.put("in/a.csv", content.clone());
    let failing = Proxy::start(&store, |request| {
        if request.offset() >= 16 * MIB { error(503, "SlowDown") } else { Fault::None }
    });
    let pipeline = store.pipeline(&format!(
        "{}\ninfer = false\ncolumns = [{{ name = 'id', type = 'integer' }}]",
        failing.setting()
    ));
    let mut daemon = pipeline.start();
    daemon.await_metric("source_errors_total", &[], 1.0);
    pipeline.await_records(10_000);
    daemon.kill();

    let proxy = Proxy::start(&store, |_| Fault::None);
    pipeline.set(&proxy.setting());
    let rest = pipeline.run_once()["bytes"].as_u64().unwrap();
    pipeline.expect_ids(0..24_000);
    assert!(rest < 14 * MIB && proxy.downloaded() < rest + content.len() as u64 / 100);
}

#[test]
fn an_object_overwritten_in_mid_read_never_mixes_versions() {
    for store in [Store::s3(), Store::azure(), Store::google()].map(Arc::new) {
        store.put("in/a.csv", wide('a', 100_000..112_000));
        let (writer, is_due, once) = (store.clone(), Arc::new(AtomicBool::new(false)), Once::new());
        let is_released = is_due.clone();
        let proxy = Proxy::start(&store, move |request| {
            if request.offset() >= 8 * MIB {
                eventually("the first records", || is_released.load(SeqCst));
                once.call_once(|| writer.put("in/a.csv", wide('b', 200_000..212_000)));
            }
            Fault::None
        });
        let pipeline = store.pipeline(&format!(
            "{}\ninfer = false\ncolumns = [{{ name = 'id', type = 'integer' }}]",
            proxy.setting()
        ));
        let daemon = pipeline.start();
        pipeline.await_records(1);
        is_due.store(true, SeqCst);
        daemon.await_metric("files_finished_total", &[], 1.0);

        eventually("the last record", || ids(&pipeline.records()).contains(&211_999));
        let records = pipeline.records();
        let of_first = records.len() as u64 - 12_000;
        assert!((1..12_000).contains(&of_first) && pipeline.dead_letters().is_empty());
        assert_same(&ids(&records), (100_000..100_000 + of_first).chain(200_000..212_000));
        for record in records {
            assert!(
                record["text"].as_str().unwrap().ends_with(record["version"].as_str().unwrap())
            );
        }
    }
}

#[test]
fn an_object_overwritten_just_before_its_deletion_is_read() {
    for store in [Store::s3(), Store::azure()].map(Arc::new) {
        store.put("in/a.csv", csv(0..10));
        let (writer, once) = (store.clone(), Once::new());
        let proxy = Proxy::start(&store, move |request| {
            if request.0.starts_with("DELETE ") {
                once.call_once(|| writer.put("in/a.csv", csv(10..20)));
            }
            Fault::None
        });
        let pipeline = store.pipeline(&format!("{}\nafter = 'delete'", proxy.setting()));
        let _daemon = pipeline.start();
        pipeline.expect_ids_in_any_order(0..20);
        eventually("the object to go", || !store.has("in/a.csv"));
    }
}

#[test]
fn a_key_that_cannot_be_fetched_fails_alone() {
    let store = Store::azure();
    store.put("in/a//b.csv", csv(90..100));
    store.put("in/c.csv", csv(0..10));
    let pipeline = store.pipeline("");
    let summary = pipeline.tailsift(&["run", "--once", "--json"]).exited_with(1).json();
    assert_eq!(summary["failed_files"], 1);
    assert_same(&sorted(ids(&pipeline.records())), 0..10);
    let letters = pipeline.dead_letters();
    assert_eq!((letters.len(), &letters[0]["path"]), (1, &store.address("in/a//b.csv").into()));
    assert_eq!(letters[0]["kind"], "unreadable_file");
}

#[test]
fn between_slow_listings_only_later_keys_are_listed() {
    let store = Store::s3();
    store.put("in/a.csv", csv(0..10));
    let is_full =
        |request: &Request| request.is_listing() && !request.0.contains("start-after=in%2F");
    let proxy = Proxy::start(&store, move |request| {
        if is_full(request) {
            // The next one is due after nine times as long, which no wait here lasts.
            std::thread::sleep(TIMEOUT / 8);
        }
        Fault::None
    });
    let pipeline = store.pipeline(&proxy.setting());
    let _daemon = pipeline.start();
    pipeline.expect_ids(0..10);
    store.put("in/b.csv", csv(10..20));
    pipeline.expect_ids_in_any_order(0..20);
    assert_eq!(proxy.count(is_full), 1);
}

/// The entries of the folder `in`, after checking that a look at each one agrees with the listing.
fn list(store: &Store) -> (Arc<dyn Source>, Vec<Entry>) {
    let source = open(&store.location("in/")).unwrap();
    let entries = entries(&*source, ListingExtent::Everything);
    for entry in &entries {
        let found = source.stat(&entry.path).unwrap().unwrap();
        assert_eq!(found.capabilities, entry.capabilities, "{}", entry.path);
    }
    (source, entries)
}

#[test]
fn append_blobs_and_empty_blobs_may_still_be_written() {
    let store = Store::azure();
    store.put_append_blob("in/appended", "text");
    store.put("in/empty", "");
    store.put("in/whole", "text");
    let (source, entries) = list(&store);
    let describe =
        |entry: &Entry| (entry.capabilities.appears_whole, source.open(entry).unwrap().writers());
    assert_eq!(
        Vec::from_iter(entries.iter().map(describe)),
        [(false, Writers::Unknown), (false, Writers::Unknown), (true, Writers::None)]
    );

    let empty = source.open(&entries[1]).unwrap();
    assert_eq!(empty.meta().unwrap().version, entries[1].meta.version);
    store.put("in/empty", "uploaded");
    assert_eq!(ErrorCause::of(&empty.meta().unwrap_err()), ErrorCause::Gone);
}

#[test]
fn the_time_of_a_multipart_upload_is_not_exact() {
    let store = Store::s3();
    store.put("in/empty", "");
    store.put_multipart("in/parts", "text");
    let describe =
        |entry: &Entry| (entry.capabilities.appears_whole, entry.capabilities.has_exact_time);
    assert_eq!(Vec::from_iter(list(&store).1.iter().map(describe)), [(true, true), (true, false)]);
}

#[test]
fn an_append_blob_can_be_read_while_it_grows_but_not_once_it_is_replaced() {
    let (store, text) = (Store::azure(), wide('a', 0..9000));
    store.put_append_blob("in/a", "");
    store.await_next_second();
    store.append("in/a", &text);
    let (source, entries) = list(&store);
    store.append("in/a", "more");
    assert!(content(&*source, &entries[0]).unwrap() == text.as_bytes());

    let blob = source.open(&entries[0]).unwrap();
    assert_eq!(blob.meta().unwrap().size, text.len() as u64 + 4);
    let mut end = [0; 4];
    blob.fill_at(&mut end, text.len() as u64).unwrap();
    assert_eq!(&end, b"more");

    store.put_append_blob("in/a", wide('b', 0..9001));
    assert_eq!(ErrorCause::of(&content(&*source, &entries[0]).unwrap_err()), ErrorCause::Gone);
    assert_eq!(ErrorCause::of(&blob.meta().unwrap_err()), ErrorCause::Gone);
}

#[test]
fn a_replaced_append_blob_is_known_by_its_head_if_its_creation_time_does_not_tell() {
    let store = Store::azure();
    store.put_append_blob("in/a", wide('a', 0..100));
    let (source, mut entries) = list(&store);
    // Any creation time now seems to be before the listing.
    entries[0].meta.modified = Timestamp::MAX;
    let blob = source.open(&entries[0]).unwrap();
    blob.read_at(&mut [0], 0).unwrap();
    store.put_append_blob("in/a", wide('b', 0..101));
    assert_eq!(ErrorCause::of(&blob.read_at(&mut [0], 90_000).unwrap_err()), ErrorCause::Gone);
}

#[test]
fn a_shared_marker_goes_with_the_last_of_its_objects() {
    for store in [Store::s3(), Store::azure()] {
        store.put("in/a.csv", csv(0..10));
        store.put("in/a.csv.other", "it has another stem");
        store.put("in/a.tmp", "it is not in the source");
        store.put("in/a.gz", &gzip(csv(10..20))[..20]);
        store.put("in/a.ok", "");
        let pipeline =
            store.pipeline("format.type = 'csv'\nafter = 'delete'\ndone_marker = '{stem}.ok'");
        pipeline.tailsift(&["run", "--once"]).exited_with(1);
        assert!(!store.has("in/a.csv") && store.has("in/a.ok"));

        store.put("in/a.gz", gzip(csv(10..20)));
        pipeline.run_once();
        pipeline.expect_ids_in_any_order(0..20);
        assert!(!store.has("in/a.gz") && !store.has("in/a.ok"));
    }
}

#[test]
fn lanes_that_remove_objects_at_once_leave_no_shared_marker() {
    const STEMS: u64 = 8;
    let (store, archive) = (Store::s3(), Store::s3());
    for stem in 0..STEMS {
        store.put(&format!("in/{stem}.csv"), csv(2 * stem..2 * stem + 1));
        store.put(&format!("in/{stem}.gz"), gzip(csv(2 * stem + 1..2 * stem + 2)));
        store.put(&format!("in/{stem}.ok"), "");
    }
    // No object is deleted until the other of its pair is about to be.
    let deletions = Mutex::new(Vec::new());
    let proxy = Proxy::start(&store, move |request| {
        if let Some(rest) = request.0.strip_prefix("DELETE ") {
            let stem = rest.split_once('.').unwrap().0.to_owned();
            deletions.lock().unwrap().push(stem.clone());
            let count = || deletions.lock().unwrap().iter().filter(|other| **other == stem).count();
            eventually("the other deletion", || count() >= 2);
        }
        Fault::None
    });
    let pipeline = store.pipeline(&format!(
        "{}\nformat.type = 'csv'\nlanes = 4\ndone_marker = '{{stem}}.ok'\nafter = 'move'\nmove_to = '{}'",
        proxy.setting(),
        archive.address("")
    ));
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..2 * STEMS);
    assert_eq!(wanted(&store, &store.location("in/")), [""; 0]);
    assert_eq!(wanted(&archive, &archive.location("")).len() as u64, 3 * STEMS);
}

#[test]
fn a_deletion_says_that_the_requester_pays() {
    let store = Store::s3();
    store.put("in/a.csv", csv(0..10));
    let proxy = Proxy::start(&store, |request| match request.header("x-amz-request-payer") {
        Some("requester") => Fault::None,
        _ => error(403, "AccessDenied"),
    });
    let settings = format!("{}\nstore.request_payer = 'true'\nafter = 'delete'", proxy.setting());
    store.pipeline(&settings).run_once();
    assert!(!store.has("in/a.csv"));
}

#[test]
fn check_and_a_move_name_the_missing_right_to_list_move_to() {
    let store = Store::s3();
    store.put("in/a.csv", csv(0..10));
    // Without that right, S3 answers so for a key that does not exist.
    let proxy = Proxy::start(&store, |request| {
        let is_denied = request.0.starts_with("HEAD ") && request.0.contains("/done/");
        if is_denied { Fault::Answer(403, String::new()) } else { Fault::None }
    });
    let pipeline =
        store.pipeline(&format!("after = 'move'\nmove_to = '{}'", store.address("done")));
    pipeline.tailsift(&["check"]).success();

    pipeline.set(&proxy.setting());
    assert!(pipeline.tailsift(&["check"]).exited_with(1).stdout.contains("s3:ListBucket"));
    assert!(pipeline.tailsift(&["run", "--once"]).exited_with(1).stderr.contains("s3:ListBucket"));
    assert!(store.has("in/a.csv"));
}

#[test]
fn a_repeated_move_leaves_one_copy() {
    let (store, archive) = (Store::azure(), Store::azure());
    store.put("in/a.csv", csv(10..20));
    store.put("in/b.csv", csv(20..30));
    archive.put("b.csv", csv(30..40));
    let proxy = Proxy::start(&store, |request| {
        if request.0.starts_with("DELETE ") { error(403, "AccessDenied") } else { Fault::None }
    });
    let pipeline = store.pipeline(&format!(
        "{}\nafter = 'move'\nmove_to = '{}'",
        proxy.setting(),
        archive.address("")
    ));
    pipeline.tailsift(&["run", "--once"]).exited_with(1);
    pipeline.set(&format!("store.endpoint = '{}'", store.endpoint));
    pipeline.run_once();

    pipeline.expect_ids_in_any_order(10..30);
    assert!(!store.has("in/a.csv") && !store.has("in/b.csv"));
    let copies = wanted(&archive, &archive.location(""));
    let text = |key: &String| String::from_utf8(archive.get(key).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(copies.iter().map(text)), [csv(10..20), csv(30..40), csv(20..30)]);
}

#[test]
fn a_directory_bucket_is_listed_by_whole_folders() {
    let store = Store::s3_named(format!("{}--use1-az4--x-s3", unique_name("test")));
    store.put("in/day-1.csv", "text");
    store.put("in/other.csv", "text");
    let proxy = Proxy::start(&store, |request| {
        let prefix = request.0.split(['?', '&', ' ']).find(|part| part.starts_with("prefix="));
        let is_refused = request.0.contains("start-after=")
            || prefix.is_some_and(|prefix| !prefix.ends_with("%2F"));
        if is_refused { error(400, "InvalidRequest") } else { Fault::None }
    });
    let mut location = store.location("in/day-*.csv");
    location.store.insert("endpoint".into(), proxy.endpoint.clone());
    let source = open(&location).unwrap();
    assert_eq!(entries(&*source, ListingExtent::Everything).len(), 1);
    store.put("in/day-2.csv", "text");
    assert_eq!(entries(&*source, ListingExtent::Recent), []);
    assert_eq!(entries(&*source, ListingExtent::Everything).len(), 2);
}

#[test]
fn a_line_of_an_append_blob_is_sent_only_when_it_is_whole() {
    let store = Store::azure();
    store.put_append_blob("in/a.csv", "id,amount\n0,5\n1,7\n2,12");
    let pipeline = store.pipeline("settle = '1h'");
    let _daemon = pipeline.start();
    pipeline.await_records(2);
    store.append("in/a.csv", "345\n");
    eventually("the rest", || pipeline.files()[0]["size"] == 26);
    pipeline.expect_ids(0..3);
    assert_eq!(pipeline.records()[2]["amount"], 12345);
    assert!(pipeline.dead_letters().is_empty());
}

#[test]
fn an_append_blob_is_deleted_only_after_it_has_settled() {
    let store = Store::azure();
    store.put_append_blob("in/a.csv", csv(0..10));
    let pipeline = store.pipeline("after = 'delete'\nsettle = '5s'");
    let _daemon = pipeline.start();
    // An append fails if the blob is gone. Together they take longer than `settle`.
    for id in 10..17 {
        store.append("in/a.csv", csv_rows(id..id + 1));
        store.await_next_second();
    }
    store.append("in/a.csv", "17,no line end");
    eventually("the blob to go", || !store.has("in/a.csv"));
    pipeline.expect_ids(0..18);
    assert!(pipeline.dead_letters().is_empty());
}

#[test]
fn an_append_blob_that_grows_just_before_its_deletion_repeats_nothing() {
    let store = Arc::new(Store::azure());
    store.put_append_blob("in/a.csv", csv(0..10));
    let (writer, once) = (store.clone(), Once::new());
    let proxy = Proxy::start(&store, move |request| {
        if request.0.starts_with("DELETE ") {
            once.call_once(|| writer.append("in/a.csv", csv_rows(10..20)));
        }
        Fault::None
    });
    let pipeline = store.pipeline(&format!("{}\nafter = 'delete'", proxy.setting()));
    let _daemon = pipeline.start();
    eventually("the blob to go", || !store.has("in/a.csv"));
    pipeline.expect_ids(0..20);
}

#[test]
fn the_empty_blob_that_an_upload_begins_as_is_not_deleted() {
    let store = Store::azure();
    store.put("in/a.csv", "");
    store.put("in/b.csv", csv(0..10));
    let pipeline = store.pipeline("after = 'delete'\nsettle = '1h'");
    pipeline.run_once();
    assert!(store.has("in/a.csv") && !store.has("in/b.csv"));

    store.put("in/a.csv", csv(10..20));
    pipeline.run_once();
    pipeline.expect_ids(0..20);
    assert!(!store.has("in/a.csv"));
}
