//! Archives that `zip`, `tar` and Python wrote, whole and damaged.

use std::fs::File;
use std::io::Write;

use serde_json::Value;

use crate::support::{Pipeline, Scratch, assert_same, csv, eventually, ids, jsonl};

#[track_caller]
fn preview_ids(scratch: &Scratch, name: &str, settings: &str) -> Vec<u64> {
    ids(&scratch.preview(name, settings).success().json_lines())
}

#[test]
fn members_of_any_format_and_depth_are_read_in_order() {
    let scratch = Scratch::empty();
    let long_name = format!("in/{}/größe.jsonl", "folder".repeat(30));
    scratch.write("in/a.csv", csv(0..3)).write(&long_name, jsonl(3..6)).write("z.csv", csv(6..9));
    scratch
        .write("in/.hidden.csv", csv(90..91))
        .write("__MACOSX/in/a.csv", "\0")
        .write("in/empty.csv", "")
        .write("in/README.txt", "Notes\n");
    scratch.shell(
        "ln -s a.csv in/link.csv; gzip z.csv; zip -q z.zip z.csv.gz
         list() { find __MACOSX in z.zip | LC_ALL=C sort; }
         list | zip -qy@ plain.zip; list | zip -qy0@ stored.zip; list | zip -qy -fz -@ large.zip
         list | zip -qy -Z bzip2 -@ bzip2.zip; list | grep -v link | zip -q - -@ | cat > streamed.zip
         list | tar --no-recursion -cf gnu.tar -T -; list | tar --no-recursion --format=pax -czf pax.tgz -T -
         bzip2 -k gnu.tar; xz -k gnu.tar; zstd -q gnu.tar; lz4 -q gnu.tar gnu.tar.lz4; cp plain.zip unnamed
         pzstd -q gnu.tar -o framed.tar.zst; tar --format=v7 -cf v7.tar in/a.csv --transform 's|.*/||' in/*/*.jsonl z.zip",
    );
    for name in [
        "plain.zip",
        "stored.zip",
        "large.zip",
        "bzip2.zip",
        "streamed.zip",
        "unnamed",
        "framed.tar.zst",
        "v7.tar",
        "gnu.tar",
        "pax.tgz",
        "gnu.tar.bz2",
        "gnu.tar.xz",
        "gnu.tar.zst",
        "gnu.tar.lz4",
    ] {
        println!("{name}");
        assert_same(&preview_ids(&scratch, name, ""), 0..9);
        assert_same(&preview_ids(&scratch, name, "format.members = '{*.jsonl,z.csv}'"), 3..9);
    }
}

#[test]
fn a_bad_archive_fails_with_its_reason_and_publishes_nothing_in_bounded_memory() {
    let scratch = Scratch::empty();
    scratch.write("a.csv", csv(0..2_000)).write("sub/b.csv", csv(0..1)).shell(
        r#"zip -q a.zip a.csv; zip -q0 stored.zip a.csv; tar cf a.tar a.csv; mkdir bad
        head -c 3000 a.zip > bad/cut.zip; head -c 3000 a.tar > bad/cut.tar
        for packer in gzip bzip2 xz lz4; do $packer -c < a.tar | head -c -6 > bad/cut.tar.$packer; done
        sed 's/1999,row/1998,row/' stored.zip > bad/altered.zip
        zip -q -P secret bad/password.zip a.csv
        (cd sub; zip -q ../bad/outside.zip ../a.csv; tar cPf ../bad/outside.tar ../a.csv)
        head -c 300M /dev/zero | zip -q1 bad/bomb.zip -
        truncate -s 300M zeros; tar c zeros | zstd -q > bad/bomb.tar.zst
        cp a.zip deep.zip; for _ in 1 2 3 4; do zip -q outer.zip deep.zip; mv outer.zip deep.zip; done
        mv deep.zip bad; cat a.zip a.zip > bad/joined.zip
        cp a.csv .a.csv; tar czf bad/hidden.tgz .a.csv; cat a.tar a.tar > joined.tar
        python -W ignore -c '
import zipfile
with zipfile.ZipFile("bad/twice.zip", "w") as archive:
    archive.writestr("a.csv", "id\n1\n")
    archive.writestr("a.csv", "id\n2\n")
with zipfile.ZipFile("bad/many.zip", "w") as archive:
    for number in range(100_001):
        archive.writestr(f"{number}.csv", "")'"#,
    );
    let reasons = [
        ("cut.zip", "damaged or cut short"),
        ("cut.tar", "ends too early"),
        ("cut.tar.gzip", "gzip"),
        ("cut.tar.bzip2", "bzip2"),
        ("cut.tar.xz", "xz"),
        ("cut.tar.lz4", "lz4"),
        ("altered.zip", "member a.csv: it is damaged: its checksum is wrong"),
        ("password.zip", "has a password"),
        ("outside.zip", "leads out of the archive"),
        ("outside.tar", "leads out of the archive"),
        ("bomb.zip", "format.max_expansion"),
        ("bomb.tar.zst", "format.max_expansion"),
        ("deep.zip", "more than 4 deep"),
        ("joined.zip", "other data before"),
        ("hidden.tgz", "hidden or temporary"),
        ("twice.zip", "the same name"),
        ("many.zip", "100,000 members"),
    ];
    scratch.shell("tar rf a.tar a.csv; zip -q0 -s 64k split.zip a.tar a.csv");
    assert!(scratch.preview("a.tar", "").stderr.contains("the same name"));
    assert!(scratch.preview("split.z01", "").stderr.contains("split zip"));
    assert!(scratch.preview("joined.tar", "").stderr.contains("data after its end"));
    let pipeline = Pipeline::with("after = 'delete'");
    let daemon = pipeline.start();
    reasons.iter().for_each(|(name, _)| pipeline.write(name, scratch.read(&format!("bad/{name}"))));
    pipeline.write("good.zip", scratch.read("a.zip"));
    for (name, reason) in reasons {
        let error = pipeline.await_state(name, "failed")["error"].to_string();
        assert!(error.contains(reason), "{name}: {error}");
        assert!(pipeline.path(name).exists());
    }
    pipeline.expect_ids(0..2_000);
    assert!(daemon.peak_memory_mib() < 250, "grew to {} MiB", daemon.peak_memory_mib());
}

#[test]
fn reading_goes_on_past_a_bad_member_once_it_is_left_out() {
    let scratch = Scratch::empty();
    scratch.write("eu/a.csv", csv(0..5) + "one,too,many\n").write("us/c.csv", csv(5..10));
    scratch.write("b.pdf", b"%PDF-1.7\n\0\x01\x02\0").shell("zip -q a.zip eu/a.csv b.pdf us/c.csv");
    let pipeline =
        Pipeline::with("after = 'delete'\noutput.fields = { file = 'path', line = 'line' }");
    pipeline.write("a.zip", scratch.read("a.zip"));
    let mut daemon = pipeline.start();
    let error = pipeline.await_state("a.zip", "failed")["error"].to_string();
    assert!(error.contains("b.pdf") && error.contains("format.members"), "{error}");
    pipeline.expect_ids(0..5);

    pipeline.set("format.members = '*.csv'");
    daemon.reload();
    pipeline.expect_ids(0..10);
    eventually("the archive to be deleted", || pipeline.has_removed_all());
    let member = |name: &str| Value::from(pipeline.path(name).to_str());
    let (last, letter) = (&pipeline.records()[9], &pipeline.dead_letters()[0]);
    assert_eq!([&last["file"], &last["line"]], [&member("a.zip/us/c.csv"), &6.into()]);
    assert_eq!([&letter["path"], &letter["line"]], [&member("a.zip/eu/a.csv"), &7.into()]);
}

#[test]
fn an_archive_is_not_read_while_it_is_uploaded_and_not_again_when_it_is_touched() {
    let scratch = Scratch::empty();
    scratch
        .write("a.csv", csv(0..1_000))
        .write("b.csv", csv(1_000..2_000))
        .shell("tar cf a.tar a.csv b.csv");
    let (pipeline, content) = (Pipeline::with(""), scratch.read("a.tar"));
    let mut daemon = pipeline.start();
    let mut upload = File::create(pipeline.path("a.tar")).unwrap();
    let (first, rest) = content.split_at(content.len() * 3 / 4);
    upload.write_all(first).unwrap();
    pipeline.write("other.csv", csv(2_000..2_001));
    pipeline.await_state("other.csv", "finished");
    pipeline.expect_ids(2_000..2_001);
    upload.write_all(rest).unwrap();
    drop(upload);
    pipeline.await_state("a.tar", "finished");
    daemon.terminate();

    pipeline.write("a.tar", &content);
    pipeline.run_once();
    pipeline.expect_ids_in_any_order(0..2_001);
    assert_same(&pipeline.dead_letters(), []);
}

#[test]
fn a_member_that_failed_half_way_can_be_left_out_and_the_archive_is_still_known() {
    let scratch = Scratch::empty();
    scratch
        .write("a.csv", csv(0..5))
        .write("b.json", "[{\"id\":5},{\"id\":6},")
        .write("c.csv", csv(7..10));
    scratch.shell("zip -q a.zip a.csv b.json c.csv");
    let pipeline = Pipeline::with("");
    pipeline.write("a.zip", scratch.read("a.zip"));
    pipeline.tailsift(&["run", "--once"]);
    pipeline.expect_ids(0..7);
    for members in ["*.csv", "c.csv"] {
        pipeline.set(&format!("format.members = '{members}'"));
        pipeline.run_once();
        pipeline.write("a.zip", scratch.read("a.zip"));
        pipeline.run_once();
        pipeline.expect_ids(0..10);
        pipeline.tailsift(&["audit"]).success();
    }
    scratch.write("c.csv", csv(10..13)).shell("zip -q a.zip c.csv");
    pipeline.write("a.zip", scratch.read("a.zip"));
    pipeline.run_once();
    pipeline.expect_ids(0..13);
}

#[test]
fn a_slow_upload_of_the_same_archive_sends_nothing_again() {
    let scratch = Scratch::empty();
    scratch.write("a.csv", csv(0..5_000)).shell("zip -q a.zip a.csv");
    let (pipeline, content) = (Pipeline::with(""), scratch.read("a.zip"));
    pipeline.write("a.zip", &content);
    let mut daemon = pipeline.start();
    pipeline.await_state("a.zip", "finished");
    let mut upload = File::create(pipeline.path("a.zip")).unwrap();
    for (id, half) in (5_000..).zip(content.chunks(content.len().div_ceil(2))) {
        upload.write_all(half).unwrap();
        pipeline.write(&format!("{id}.csv"), csv(id..id + 1));
        pipeline.await_state(&format!("{id}.csv"), "finished");
    }
    drop(upload);
    daemon.terminate();
    pipeline.run_once();
    pipeline.expect_ids(0..5_002);
}

#[test]
fn each_member_needs_its_own_trailer() {
    let scratch = Scratch::empty();
    scratch
        .write("a.csv", csv(0..3) + "END,3\n")
        .write("b.csv", csv(3..5) + "END,2\n")
        .write("cut.csv", csv(0..0));
    scratch.shell("zip -q whole.zip a.csv b.csv; zip -q cut.zip a.csv cut.csv");
    let trailer = r"format.trailer = '^END,(?<count>\d+)'";
    assert_same(&preview_ids(&scratch, "whole.zip", trailer), 0..5);
    assert!(scratch.preview("cut.zip", trailer).stderr.contains("without a trailer"));
}
