//! OpenSSH's server on loopback, with keys of its own, and OpenSSH's client for uploads.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Process, free_ports, repository, run, unique_name};

pub struct Sshd {
    pub process: Process,
    pub port: u16,
    directory: TempDir,
}

impl Sshd {
    pub fn start() -> Self {
        let (directory, port) = (TempDir::new().unwrap(), free_ports(1));
        let mut command = Command::new(repository("tests/servers/sftp"));
        let process = Process::spawn(command.arg(directory.path()).arg(port.to_string()));
        process.await_log("Server listening");
        Self { process, port, directory }
    }

    /// One of the files that `tests/servers/sftp` lists.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Without a path. `port` is the server's own, or that of a relay.
    pub fn url(port: u16) -> String {
        format!("sftp://partner@127.0.0.1:{port}")
    }

    /// `store`. It names the host key, so no file of the user is read.
    pub fn options(&self) -> BTreeMap<String, String> {
        let key_file = self.path("key").display().to_string();
        [("key_file".into(), key_file), ("host_key".into(), self.fingerprint("ed25519"))].into()
    }

    /// Of the host key of this type, as OpenSSH shows it.
    pub fn fingerprint(&self, key_type: &str) -> String {
        let key = self.path(&format!("host_{key_type}.pub"));
        let shown = run(Command::new("ssh-keygen").arg("-lf").arg(key)).success().stdout;
        shown.split(' ').nth(1).unwrap().into()
    }

    /// Makes the server's user the owner of a path in its home folder, and of the folders above it.
    pub fn give_to_user(&self, path: &Path) {
        let home = self.path("home");
        let user = home.metadata().unwrap().uid();
        for path in path.ancestors().take_while(|path| path.starts_with(&home)) {
            // A daemon may have taken the file already.
            let _ = lchown(path, Some(user), None);
        }
    }

    /// Runs `commands` in OpenSSH's `sftp`, which sends small pieces at this rate.
    pub fn upload(&self, kilobytes_per_second: u32, commands: &str) -> Process {
        let batch = self.path(&unique_name("batch"));
        fs::write(&batch, commands).unwrap();
        let known_hosts = format!("UserKnownHostsFile={}", self.path("known_hosts").display());
        let mut sftp = Command::new("sftp");
        sftp.args(["-F", "none", "-o", &known_hosts, "-o", "IdentityAgent=none", "-B", "1000"]);
        sftp.arg("-l").arg((kilobytes_per_second * 8).to_string());
        Process::spawn(
            sftp.arg("-i").arg(self.path("key")).arg("-b").arg(batch).arg(Self::url(self.port)),
        )
    }
}
