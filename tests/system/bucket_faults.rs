//! Buckets behind a proxy that counts bytes and injects faults.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Once};

use crate::support::{
    Fault, PATIENCE, Proxy, Request, Store, assert_same, csv, eventually, gzip, ids, seeded_rng,
    sorted,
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
    let proxy = Proxy::start(&store, |_| Fault::None);
    let pipeline = store.pipeline(&proxy.setting());
    pipeline.run_once();
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..50_010);
    assert_eq!(proxy.downloaded(), objects.iter().map(|content| content.len() as u64).sum::<u64>());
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
            std::thread::sleep(PATIENCE / 8);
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
