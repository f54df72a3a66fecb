//! Host keys, keys and passwords.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::Duration;

use tailsift::source::{SourceSettings, open};

use super::add_twin;
use crate::support::{Pipeline, Process, Scratch, Store, csv, free_ports, python, run};

const PASSWORD: &str = "open sesame";

/// What a listing fails with, if `store` has just these options.
fn error_with(store: &Store, options: &[(&str, &str)]) -> Option<String> {
    let options = options.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let source = open(&SourceSettings { store: options, ..store.location("in/") }).unwrap();
    source.wanted_files(1).err().map(|error| error.to_string())
}

#[test]
fn only_the_expected_host_key_is_accepted() {
    let (store, stranger) = (Store::sftp(), Store::sftp());
    let server = store.sshd();
    let path = |name| server.path(name).display().to_string();
    let error =
        |name, value: &str| error_with(&store, &[("key_file", &path("key")), (name, value)]);
    let public_key =
        |store: &Store| fs::read_to_string(store.sshd().path("host_ecdsa.pub")).unwrap();

    let refused = |name, value: &str, key_type, reason: &str| {
        let error = error(name, value).unwrap();
        assert!(error.contains(&format!("{} {reason}", server.fingerprint(key_type))), "{error}");
    };
    refused("host_key", &stranger.sshd().fingerprint("ed25519"), "ed25519", "differs");
    refused("host_key", &public_key(&stranger), "ecdsa", "differs");
    // A line without a port is about port 22.
    fs::write(path("other_port"), format!("127.0.0.1 {}", public_key(&store))).unwrap();
    refused("known_hosts", &path("other_port"), "ed25519", "is not in");
    let changed = format!("[127.0.0.1]:{} {}", server.port, public_key(&stranger));
    fs::write(path("changed"), changed).unwrap();
    refused("known_hosts", &path("changed"), "ecdsa", "differs");
    assert!(!server.process.log().contains("Accepted"));

    assert_eq!(error("host_key", &server.fingerprint("ecdsa")), None);
    assert_eq!(error("host_key", &public_key(&store)), None);
    assert_eq!(error("known_hosts", &path("known_hosts")), None);
    run(Command::new("ssh-keygen").arg("-Hf").arg(path("known_hosts"))).success();
    assert!(fs::read_to_string(path("known_hosts")).unwrap().starts_with("|1|"));
    assert_eq!(error("known_hosts", &path("known_hosts")), None);
}

#[test]
fn keys_of_each_kind_sign_in_and_a_wrong_one_is_explained() {
    let (store, keys) = (Store::sftp(), Scratch::empty());
    keys.shell(&format!(
        "ssh-keygen -qt ed25519 -N '' -f stranger; ssh-keygen -qt ed25519 -a 1 -N '{PASSWORD}' -f ed25519
         ssh-keygen -qt rsa -b 2048 -m PEM -N '' -f rsa; ssh-keygen -qt ecdsa -m PKCS8 -N '' -f ecdsa
         cat ed25519.pub rsa.pub ecdsa.pub > {}",
        store.sshd().path("key.pub").display()
    ));
    let host_key = store.sshd().fingerprint("ed25519");
    let error = |name, more: &[(&str, &str)]| {
        let file = keys.path(name).display().to_string();
        error_with(&store, &[&[("key_file", &*file), ("host_key", &*host_key)], more].concat())
    };
    assert_eq!(error("rsa", &[]), None);
    assert_eq!(error("ecdsa", &[]), None);
    assert_eq!(error("ed25519", &[("passphrase", PASSWORD)]), None);
    for (error, expected) in [
        (error("ed25519", &[]), "store.passphrase"),
        (error("ed25519", &[("passphrase", "hidden")]), "store.passphrase"),
        (error("absent", &[]), "cannot read store.key_file"),
        (error("stranger", &[]), "refused the user, or store.key_file"),
        (
            error_with(&store, &[("password", "hidden"), ("host_key", &host_key)]),
            "asks for publickey",
        ),
    ] {
        let error = error.unwrap();
        assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
    }
}

/// A pipeline that reads its own inbox through asyncssh, and the server's URL.
fn with_asyncssh(method: &str, password: &str) -> (Process, Pipeline, String) {
    let (pipeline, port) = (Pipeline::with(""), free_ports(1).to_string());
    let mut command = python("sftp_server.py");
    let server = Process::spawn(command.arg(pipeline.directory()).args([&port, method, PASSWORD]));
    server.await_log("is listening");
    let log = server.log();
    let host_key = log.split(' ').find(|word| word.starts_with("SHA256:")).unwrap();
    let url = format!("sftp://partner@example.com@127.0.0.1:{port}");
    pipeline.set(&format!(
        "source = '{url}/inbox/'\nafter = 'move'\nmove_to = '{url}/done'\nscan_interval = '100ms'
         store = {{ password = '{password}', host_key = '{host_key}' }}"
    ));
    (server, pipeline, url)
}

#[test]
fn a_password_signs_in_by_either_method() {
    for method in ["password", "keyboard-interactive"] {
        let (_server, pipeline, _) = with_asyncssh(method, PASSWORD);
        pipeline.write("eu/a.csv", csv(0..20_000));
        pipeline.run_once();
        pipeline.expect_ids(0..20_000);
        assert!(pipeline.directory().join("done/eu/a.csv").exists());
    }
}

#[test]
fn a_refused_password_is_not_tried_again_until_it_changes() {
    for method in ["password", "keyboard-interactive"] {
        let (server, pipeline, _) = with_asyncssh(method, "hidden");
        let tries = || server.log().matches("a password was tried").count();
        pipeline.write("a.csv", csv(0..10));
        let mut daemon = pipeline.spawn();
        daemon.await_log("refused the user, or store.password");
        // By then, the pause after a mere error would be over.
        thread::sleep(Duration::from_secs(3));
        assert_eq!(tries(), 1);
        assert!(!daemon.log().contains("hidden"));

        pipeline.set(&format!("store.password = '{PASSWORD}'"));
        daemon.reload();
        pipeline.expect_ids(0..10);
        assert_eq!(tries(), 2);
    }
}

#[test]
fn a_command_tries_a_wrong_password_once_for_all_pipelines() {
    let (server, pipeline, url) = with_asyncssh("password", "wrong");
    add_twin(&pipeline, &format!("{url}/other/"));
    for (command, tries) in [(&["check"][..], 1), (&["run", "--once"], 2)] {
        assert_ne!(pipeline.tailsift(command).code, Some(0));
        assert_eq!(server.log().matches("a password was tried").count(), tries, "{command:?}");
    }
}

#[test]
fn a_secret_in_the_wrong_place_is_refused_and_not_repeated() {
    let good = "source = 'sftp://u@127.0.0.1:1/in/'\nstore.password = 'x'";
    for (settings, expected) in [
        ("source = 'sftp://u:hidden@127.0.0.1:1/in/'", "belongs in store.password"),
        ("rejected_to = 'sftp://u:hidden@127.0.0.1:1/bad/'", "belongs in store.password"),
        ("rejected_to = 'sftp://u@127.0.0.1:2/bad/'", "on the same server"),
        ("store.key_file = \"-----BEGIN\\nhidden\"", "name of a file"),
    ] {
        let pipeline = Pipeline::with(good);
        pipeline.set(settings);
        let error = pipeline.tailsift(&["check", "--offline"]).exited_with(2).stderr;
        assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
    }
    let arguments = ["preview", "sftp://u:hidden@127.0.0.1:1/a.csv"];
    let error = Pipeline::with("").tailsift(&arguments).exited_with(2).stderr;
    assert!(error.contains("belongs in store.password") && !error.contains("hidden"), "{error}");
}
