//! One suite for every kind of source: first the `Source` trait, then the daemon on top of it.

use std::io::ErrorKind;

use tailsift::source::{
    Admission, Entry, ErrorCause, ListingExtent, Marker, Original, Source, SourceSettings, open,
};

use crate::support::{Store, assert_same, csv, eventually, gzip, ids, jsonl, seeded_rng, sorted};

macro_rules! suite {
    ($($store:ident),+: $tests:tt) => { $(suite!(@on $store $tests);)+ };
    (@on $store:ident [$($test:ident),+ $(,)?]) => {
        mod $store {
            $(#[test] fn $test() { crate::sources::$test(&crate::support::Store::$store()); })+
        }
    };
}

mod reading {
    suite!(directory, s3, azure, google, sftp: [
        lists_what_the_address_selects,
        names_may_hold_any_printable_character,
        lists_more_than_a_page,
        a_marker_admits_its_file,
        an_older_marker_does_not_vouch_for_its_file,
        a_version_changes_with_the_content,
        reads_any_range,
        publishes_every_format_once,
        commands_take_an_address,
    ]);
}

mod changing {
    suite!(directory, s3, azure, sftp: [
        follows_late_and_rewritten_files,
        deletes_what_is_marked_and_committed,
        a_checksum_file_can_be_the_marker,
        moves_without_overwriting,
        moves_to_another_place,
        restores_a_file_of_any_size_without_overwriting,
        can_start_at_the_end,
        rewind_tells_a_source_from_a_second_file,
    ]);
}

mod objects {
    suite!(s3, azure, google: [an_overwritten_object_is_not_read, recent_listings_go_on_after_the_greatest_key]);
}

pub fn entries(source: &dyn Source, extent: ListingExtent) -> Vec<Entry> {
    let mut entries = Vec::new();
    let errors = source.list(extent, &mut |entry| {
        entries.push(entry);
        true
    });
    assert!(errors.is_empty(), "{errors:?}");
    entries.sort_by_key(|entry| entry.path.clone());
    entries
}

fn keys(store: &Store, entries: &[Entry], admission: Admission) -> Vec<String> {
    let admitted = entries.iter().filter(|entry| entry.admission == admission);
    admitted.map(|entry| entry.path.strip_prefix(&store.address("")).unwrap().into()).collect()
}

pub fn wanted(store: &Store, location: &SourceSettings) -> Vec<String> {
    keys(store, &entries(&*open(location).unwrap(), ListingExtent::Everything), Admission::Wanted)
}

pub fn content(source: &dyn Source, entry: &Entry) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; entry.meta.size as usize + 1];
    let count = source.open(entry)?.fill_at(&mut bytes, 0)?;
    bytes.truncate(count);
    Ok(bytes)
}

fn lists_what_the_address_selects(store: &Store) {
    store.put("in/empty/", "");
    for key in
        ["in/a.csv", "in/b.txt", "in/sub/c.csv", "in/d.tmp", "in/_temporary/e.csv", "in-2/f.csv"]
    {
        store.put(key, "text");
    }
    let all = ["in/a.csv", "in/b.txt", "in/sub/c.csv"];
    for (address, expected) in [
        ("in", &all[..]),
        ("in/", &all),
        ("in/*.csv", &["in/a.csv"]),
        ("in/**/*.csv", &["in/a.csv", "in/sub/c.csv"]),
        ("in*/?.csv", &["in-2/f.csv", "in/a.csv"]),
        ("in/b.txt", &["in/b.txt"]),
        ("in/d.tmp", &["in/d.tmp"]),
        ("", &["in-2/f.csv", "in/a.csv", "in/b.txt", "in/sub/c.csv"]),
    ] {
        assert_eq!(wanted(store, &store.location(address)), expected, "{address}");
    }
    let mut location = store.location("in");
    location.exclude = vec!["sub".into(), "*.txt".into()];
    assert_eq!(wanted(store, &location), ["in/a.csv"]);
}

fn names_may_hold_any_printable_character(store: &Store) {
    let names = [
        "a b",
        "a+b",
        "100%",
        "a%20b",
        "[1]{2}(3)",
        "größe 日本",
        "a#b?c",
        "a&b=<c>'\"",
        " edges ",
        "d=1/e",
    ];
    let names = sorted(names.map(|name| format!("in/{name}")).into());
    names.iter().for_each(|name| store.put(name, name.as_str()));
    let source = open(&store.location("in")).unwrap();
    let entries = entries(&*source, ListingExtent::Everything);
    assert_eq!(keys(store, &entries, Admission::Wanted), names);
    for (entry, name) in entries.iter().zip(names) {
        assert_eq!(content(&*source, entry).unwrap(), name.as_bytes());
    }
}

fn lists_more_than_a_page(store: &Store) {
    let key = |number| format!("in/{number:04}");
    store.put_many(1010, |number| (key(number), "text".into()));
    assert_same(&wanted(store, &store.location("in")), (0..1010).map(key));
}

fn a_marker_admits_its_file(store: &Store) {
    for key in
        ["in/a.csv", "in/a.csv.done", "in/b.csv", "in/x/A.csv", "in/x/c.csv", "in/x/_SUCCESS"]
    {
        store.put(key, "");
    }
    for (marker, marked) in
        [("{name}.done", &["in/a.csv"][..]), ("_SUCCESS", &["in/x/A.csv", "in/x/c.csv"])]
    {
        let mut location = store.location("in/**/*.csv");
        location.marker = Some(Marker(marker.into()));
        let source = open(&location).unwrap();
        let entries = entries(&*source, ListingExtent::Everything);
        assert_eq!(keys(store, &entries, Admission::Marked), marked);
        assert_eq!(keys(store, &entries, Admission::Unmarked).len(), 4 - marked.len());
        for entry in entries {
            assert_eq!(source.stat(&entry.path).unwrap().unwrap().admission, entry.admission);
        }
    }
}

fn an_older_marker_does_not_vouch_for_its_file(store: &Store) {
    store.put("in/a.csv", "text");
    store.put("in/a.ok", "");
    store.put("in/b.ok", "");
    store.await_next_second();
    // One of these is listed before its marker, and one after it.
    store.put("in/b.csv", "text");
    store.put("in/b.txt", "text");
    let mut location = store.location("in");
    location.marker = Some(Marker("{stem}.ok".into()));
    let source = open(&location).unwrap();
    let entries = entries(&*source, ListingExtent::Everything);
    assert_eq!(keys(store, &entries, Admission::Marked), ["in/a.csv"]);
    assert_eq!(keys(store, &entries, Admission::Wanted), ["in/b.csv", "in/b.txt"]);
    for entry in entries {
        assert_eq!(source.stat(&entry.path).unwrap().unwrap().admission, entry.admission);
    }
}

fn a_version_changes_with_the_content(store: &Store) {
    store.put("in/a", "one");
    let source = open(&store.location("in")).unwrap();
    let version = || source.stat(&store.address("in/a")).unwrap().map(|entry| entry.meta.version);
    let listed = entries(&*source, ListingExtent::Everything)[0].meta;
    assert_eq!((listed.size, Some(listed.version)), (3, version()));
    eventually("another version", || {
        store.put("in/a", "two");
        version().unwrap() != listed.version
    });
    store.delete("in/a");
    assert_eq!(version(), None);
}

fn reads_any_range(store: &Store) {
    let mut rng = seeded_rng();
    let mut bytes = vec![0; 13 << 20];
    rng.fill(&mut bytes);
    store.put("in/large", bytes.clone());
    store.put("in/nothing", "");
    let source = open(&store.location("in")).unwrap();
    let entries = entries(&*source, ListingExtent::Everything);
    assert!(content(&*source, &entries[0]).unwrap() == bytes);
    assert_eq!(content(&*source, &entries[1]).unwrap(), b"");
    let file = source.open(&entries[0]).unwrap();
    for _ in 0..10 {
        let (offset, mut buffer) = (rng.usize(..=bytes.len()), vec![0; rng.usize(..5 << 20)]);
        let count = file.fill_at(&mut buffer, offset as u64).unwrap();
        assert!(
            buffer[..count] == bytes[offset..bytes.len().min(offset + buffer.len())],
            "at {offset}"
        );
    }
}

fn an_overwritten_object_is_not_read(store: &Store) {
    store.put("in/empty", "");
    store.put("in/full", "one");
    let source = open(&store.location("in")).unwrap();
    for entry in entries(&*source, ListingExtent::Everything) {
        store.put(entry.path.strip_prefix(&store.address("")).unwrap(), "two");
        assert_eq!(ErrorCause::of(&content(&*source, &entry).unwrap_err()), ErrorCause::Gone);
    }
}

fn recent_listings_go_on_after_the_greatest_key(store: &Store) {
    store.put("in/b", "text");
    store.put("in/z.tmp", "text");
    let source = open(&store.location("in")).unwrap();
    let list = |extent| keys(store, &entries(&*source, extent), Admission::Wanted);
    assert_eq!(list(ListingExtent::Everything), ["in/b"]);
    store.put("in/a", "text");
    store.put("in/c", "text");
    assert_eq!(list(ListingExtent::Recent), ["in/c"]);
    assert_eq!(list(ListingExtent::Recent), [""; 0]);
    assert_eq!(list(ListingExtent::Everything), ["in/a", "in/b", "in/c"]);
}

fn publishes_every_format_once(store: &Store) {
    store.put("in/a.csv", csv(0..10));
    store.put("in/b.jsonl", jsonl(10..20).trim_end());
    store.put("in/c.json", format!("[{}]", jsonl(20..30).trim_end().replace('\n', ",")));
    store.put("in/d.csv.gz", gzip(csv(30..40)));
    store.put("in/e.jsonl.zst", zstd::encode_all(jsonl(40..50).as_bytes(), 1).unwrap());
    store.put_encoded("in/f.csv", gzip(csv(50..60)), "gzip");
    store.put("in/g.csv", "");
    let pipeline = store.pipeline("");
    assert_eq!(pipeline.run_once()["files"], 7);
    assert_eq!(pipeline.run_once()["read"], 0);
    pipeline.expect_ids_in_any_order(0..60);
    pipeline.tailsift(&["audit"]).success();
    store.put("in/a.csv", csv(60..70));
    pipeline.tailsift(&["audit"]).exited_with(3);
}

fn commands_take_an_address(store: &Store) {
    store.put("in/a.csv", csv(0..10));
    store.put("in/b.csv.gz", gzip(csv(10..20)));
    store.put("bad.csv", csv(0..10) + "1,2,3\n");
    let pipeline = store.pipeline("");
    let on = |command, key| pipeline.tailsift(&[command, &store.address(key)]);
    assert_same(&ids(&on("preview", "in/a.csv").success().json_lines()), 0..10);
    assert_same(&ids(&on("preview", "in/*").success().json_lines()), 0..20);
    assert!(on("infer", "in/b.csv.gz").success().stdout.contains("integer"));
    on("validate", "in").success();
    assert!(on("validate", "bad.csv").exited_with(3).stdout.contains("field_count"));
    assert!(on("preview", "absent.csv").exited_with(1).stderr.contains("absent.csv"));
}

fn follows_late_and_rewritten_files(store: &Store) {
    store.put("in/m.csv", csv(0..10));
    let pipeline = store.pipeline("");
    let _daemon = pipeline.start();
    pipeline.expect_ids_in_any_order(0..10);
    store.put("in/a.csv", csv(10..20));
    pipeline.expect_ids_in_any_order(0..20);
    store.put("in/a.csv", csv(10..30));
    pipeline.expect_ids_in_any_order(0..30);
    store.put("in/a.csv", csv(30..50));
    pipeline.expect_ids_in_any_order(0..50);
    store.put("in/m.csv", csv(0..10));
    store.put("in/z.csv", csv(50..60));
    pipeline.await_state("z.csv", "finished");
    pipeline.expect_ids_in_any_order(0..60);
}

fn deletes_what_is_marked_and_committed(store: &Store) {
    store.put("in/a.csv", csv(0..10));
    store.put("in/a.csv.done", "");
    store.put("in/b.csv", csv(10..20));
    let pipeline = store.pipeline("after = 'delete'\ndone_marker = '{name}.done'");
    let daemon = pipeline.start();
    eventually("a.csv to go", || !store.has("in/a.csv") && !store.has("in/a.csv.done"));
    pipeline.expect_ids(0..10);
    store.put("in/b.csv.done", "");
    eventually("b.csv to go", || !store.has("in/b.csv") && pipeline.has_removed_all());
    store.put("in/a.csv", csv(0..10));
    store.put("in/a.csv.done", "");
    pipeline.expect_ids_in_any_order((0..20).chain(0..10));
    assert_eq!(daemon.metrics().find("lost_bytes_total", &[]), Some(0.0));
}

fn a_checksum_file_can_be_the_marker(store: &Store) {
    store.put("in/a.csv", csv(0..10));
    store.put("in/a.csv.md5", "d41d8cd9  a.csv\n");
    store.put("in/b.csv", csv(10..20));
    let pipeline = store.pipeline("after = 'delete'\ndone_marker = '{name}.md5'");
    let _daemon = pipeline.start();
    eventually("a.csv to go", || !store.has("in/a.csv") && !store.has("in/a.csv.md5"));
    pipeline.expect_ids(0..10);
    store.put("in/b.csv.md5", "d41d8cd9  b.csv\n");
    pipeline.expect_ids_in_any_order(0..20);
}

fn moves_without_overwriting(store: &Store) {
    store.put("in/sub/a +%.csv", csv(0..10));
    store.put("in/b.csv", csv(10..20));
    store.put("in/done/b.csv", "earlier");
    let pipeline =
        store.pipeline(&format!("after = 'move'\nmove_to = '{}'", store.address("in/done")));
    pipeline.run_once();
    assert_eq!(pipeline.run_once()["read"], 0);
    pipeline.expect_ids_in_any_order(0..20);
    let left = wanted(store, &store.location("in"));
    let contents =
        Vec::from_iter(left.iter().map(|key| String::from_utf8(store.get(key).unwrap()).unwrap()));
    assert_eq!(contents, ["earlier".into(), csv(10..20), csv(0..10)]);
    assert!(left[1].starts_with("in/done/b_") && left[2] == "in/done/sub/a +%.csv", "{left:?}");
}

fn moves_to_another_place(store: &Store) {
    let (archive, large) = (store.sibling(), format!("{}\n", "text ".repeat(2000)).repeat(1000));
    store.put("in/large.log", large.clone());
    store.put("in/small.log", "text\n");
    let pipeline = store.pipeline(&format!("after = 'move'\nmove_to = '{}'", archive.address("")));
    assert_eq!(pipeline.run_once()["published"], 1001);
    assert!(archive.get("large.log") == Some(large.into()) && archive.has("small.log"));
    assert_eq!(wanted(store, &store.location("in")), [""; 0]);
}

fn restores_a_file_of_any_size_without_overwriting(store: &Store) {
    store.put("in/taken", "newer");
    let [source, archive] = ["in/", "done/"].map(|key| open(&store.location(key)).unwrap());
    for size in [0, 100, 9 << 20] {
        let (name, content) = (format!("eu/{size}"), vec![b'x'; size]);
        store.put(&format!("done/{name}"), content.clone());
        let entry = archive.stat(&store.address(&format!("done/{name}"))).unwrap().unwrap();
        let restore = |name: &str| {
            let original = Original { source: &*archive, entry: &entry };
            let path = store.address(&format!("in/{name}"));
            source.restore(&path, Default::default(), Some(original))
        };
        assert_eq!(restore("taken").unwrap_err().kind(), ErrorKind::AlreadyExists);
        restore(&name).unwrap();
        assert!(store.get(&format!("in/{name}")) == Some(content), "{size}");
    }
    assert_eq!(store.get("in/taken").unwrap(), b"newer");
}

fn can_start_at_the_end(store: &Store) {
    store.put("in/old.csv", csv(0..10));
    let pipeline = store.pipeline("start = 'end'");
    assert_eq!(pipeline.run_once()["read"], 0);
    store.put("in/new.csv", csv(10..20));
    pipeline.run_once();
    pipeline.expect_ids(10..20);
}

fn rewind_tells_a_source_from_a_second_file(store: &Store) {
    store.put("in/a.csv", csv(0..10));
    store.put("in/b.csv", csv(10..20));
    let pipeline = store.pipeline("");
    pipeline.run_once();
    let rewind = |first: &str| {
        pipeline.tailsift(&["files", "rewind", &store.address(first), &store.address("in/b.csv")])
    };
    rewind("in/a.csv").success();
    assert_eq!(pipeline.run_once()["read"], 20);

    for source in ["in", "in/", "in/*.csv", "in/b.csv"] {
        rewind(source).success();
        assert_eq!(pipeline.run_once()["read"], 10, "{source}");
    }
}
