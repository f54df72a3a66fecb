//! Files that GnuPG has encrypted.

use crate::support::{Pipeline, Scratch, assert_same, csv, ids};

/// More than is kept in memory between the two passes.
const LARGE: u64 = 400_000;

fn with_keys() -> Scratch {
    let scratch = Scratch::empty();
    scratch
        .write("a.csv", csv(0..100))
        .add_key("curve", "future-default")
        .add_key("rsa", "default");
    scratch
}

#[test]
fn every_usual_way_to_encrypt_gives_the_records() {
    let scratch = with_keys();
    let both = format!(
        "decrypt = {{ key_file = ['curve.key', 'rsa.key'], passphrase = '{}' }}",
        Scratch::PASSPHRASE
    );
    for options in [
        "-r curve",
        "-r rsa",
        "-r rsa -r curve --armor",
        "-r curve --sign",
        "-r rsa --sign --armor --textmode",
        "--hidden-recipient curve",
        "-r curve --compress-algo none --cipher-algo aes128",
        "-r curve --compress-algo bzip2",
    ] {
        scratch.shell(&format!("gpg {options} --output a.csv.pgp --encrypt a.csv"));
        assert_same(&ids(&scratch.preview("a.csv.pgp", &both).success().json_lines()), 0..100);
    }
    scratch.shell(
        r"gpg --output curve.key --export-secret-subkeys curve; gpg --output rsa.key --export-secret-subkeys rsa
          gpg -r rsa --armor --encrypt a.csv; sed -i -e '1s/^/\xef\xbb\xbf\r\n/' -e 's/$/\r/' a.csv.asc
          gpg --symmetric a.csv",
    );
    let passphrase = format!("decrypt.passphrase = '{}'", Scratch::PASSPHRASE);
    for (name, settings) in [("a.csv.pgp", &both), ("a.csv.asc", &both), ("a.csv.gpg", &passphrase)]
    {
        assert_same(&ids(&scratch.preview(name, settings).success().json_lines()), 0..100);
    }
}

#[test]
fn a_file_that_cannot_be_trusted_or_opened_publishes_nothing() {
    let scratch = with_keys();
    scratch.write("large.csv", csv(0..LARGE)).shell(
        "gpg -r curve -z 0 --encrypt large.csv
         gpg -r curve --output packed.gpg --encrypt large.csv; gpg -r rsa --output other.gpg --encrypt a.csv
         gpg -r curve --armor --encrypt a.csv; cat a.csv.asc a.csv.asc > two.asc
         gpg -r curve --output one.gpg --encrypt a.csv; cat one.gpg one.gpg > two.gpg
         gpg --output symmetric.gpg --symmetric a.csv
         gpg -r curve --rfc2440 --cipher-algo cast5 --output unprotected.gpg --encrypt a.csv",
    );
    for name in ["large.csv.gpg", "packed.gpg"] {
        let mut content = scratch.read(name);
        scratch.write(&format!("cut-{name}"), &content[..content.len() - 22]);
        *content.last_mut().unwrap() ^= 1;
        scratch.write(&format!("altered-{name}"), content);
    }
    let key = scratch.decrypt("curve");
    for (name, settings, reason) in [
        ("cut-large.csv.gpg", &*key, "cut, damaged or altered"),
        ("cut-packed.gpg", &key, "cut, damaged or altered"),
        ("altered-large.csv.gpg", &key, "cut, damaged or altered"),
        ("altered-packed.gpg", &key, "cut, damaged or altered"),
        ("two.asc", &key, "several OpenPGP messages"),
        ("two.gpg", &key, "cut, damaged or altered"),
        ("unprotected.gpg", &key, "without an integrity check"),
        ("other.gpg", &key, "decrypt.key_file has only"),
        ("other.gpg", "", "set decrypt.key_file"),
        ("symmetric.gpg", &key, "set decrypt.passphrase"),
        ("symmetric.gpg", "decrypt.passphrase = 'wrong'", "does not open it"),
    ] {
        let preview = scratch.preview(name, settings);
        assert!(
            preview.stdout.is_empty() && preview.stderr.contains(reason),
            "{name}: {}",
            preview.stderr
        );
    }
}

#[test]
fn a_key_that_cannot_be_used_is_an_error_of_the_configuration() {
    let scratch = with_keys();
    scratch.add_key("signer", "ed25519").shell("gpg --armor --output public.key --export curve");
    for (settings, reason) in [
        ("decrypt.key_file = 'curve.key'", "needs decrypt.passphrase"),
        ("decrypt = { key_file = 'curve.key', passphrase = 'hunter2' }", "does not unlock"),
        ("decrypt.key_file = 'public.key'", "no secret key"),
        ("decrypt.key_file = 'signer.key'", "only signs"),
        ("decrypt.key_file = 'missing.key'", "cannot read"),
        ("decrypt.key_file = '${file:curve.key}'", "the name of a file"),
        ("decrypt = {}", "needs key_file or passphrase"),
    ] {
        let error = scratch.preview("a.csv", settings).exited_with(2).stderr;
        assert!(error.contains(reason), "{error}");
        assert!(!error.contains("hunter2") && !error.contains("BEGIN PGP"), "{error}");
    }
}

#[test]
fn a_failed_file_is_read_once_its_key_has_been_added() {
    let scratch = with_keys();
    scratch.shell("gpg -r rsa --encrypt a.csv");
    let pipeline = Pipeline::with(&scratch.decrypt("curve"));
    pipeline.write("a.csv.gpg", scratch.read("a.csv.gpg"));
    let mut daemon = pipeline.start();
    pipeline.await_state("a.csv.gpg", "failed");
    scratch.shell("gpg --armor --output curve.key --export-secret-keys");
    daemon.reload();
    pipeline.expect_ids(0..100);
    assert!(!daemon.log().contains(Scratch::PASSPHRASE));
}

#[test]
fn the_name_before_the_suffix_of_an_encrypted_file_counts() {
    let scratch = Scratch::empty();
    scratch.write("a.csv", "1,Al\n").write("b.csv", "2,Bo\n").add_key("curve", "future-default");
    scratch.shell(
        "zip -q b.zip b.csv; gpg -r curve --multifile --encrypt a.csv b.zip; tar cf all.tar *.gpg",
    );
    let settings = format!("format.members = '*.csv'\n{}", scratch.decrypt("curve"));
    let records = scratch.preview("all.tar", &settings).success().json_lines();
    assert_eq!(Vec::from_iter(records.iter().map(|record| &record["column_2"])), ["Al", "Bo"]);
}
