//! Files that real programs pack, encrypt or convert.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Finished, repository, run, variable};

/// A folder in which shell commands make files. GnuPG keeps its keys there.
pub struct Scratch(TempDir);

impl Scratch {
    pub const PASSPHRASE: &str = "a long secret";

    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The script may call `gpg` without being asked anything, `python`, and `convert FROM TO`.
    #[track_caller]
    pub fn shell(&self, script: &str) -> &Self {
        let functions = r#"
            gpg() {
                command gpg --homedir . --batch --quiet --yes --trust-model always --s2k-count 65536 \
                    --pinentry-mode loopback --passphrase "$PASSPHRASE" "$@"
            }
            python() { "$TAILSIFT_TEST_PYTHON" "$@"; }
            convert() { python "$CONVERT" "$@"; }
        "#;
        let mut shell = Command::new("bash");
        shell.current_dir(self.0.path()).args(["-ec", &format!("{functions}{script}")]);
        shell.env("TAILSIFT_TEST_PYTHON", variable("TAILSIFT_TEST_PYTHON"));
        shell.env("CONVERT", repository("tests/system/peers/convert_table.py"));
        run(shell.env("PASSPHRASE", Self::PASSPHRASE)).success();
        self
    }

    /// Makes a key for the recipient `name`, and exports it to `NAME.key`.
    pub fn add_key(&self, name: &str, algorithm: &str) -> &Self {
        self.write("gpg-agent.conf", "s2k-count 65536\n").shell(&format!(
            "gpg --quick-generate-key {name} {algorithm}
             gpg --armor --output {name}.key --export-secret-keys {name}"
        ))
    }

    /// The setting that opens what was encrypted for `name`.
    pub fn decrypt(&self, name: &str) -> String {
        let key = self.path(&format!("{name}.key"));
        format!(
            "decrypt = {{ key_file = '{}', passphrase = '{}' }}",
            key.display(),
            Self::PASSPHRASE
        )
    }

    /// `tailsift preview` of one file, under lines of a pipeline's table.
    pub fn preview(&self, name: &str, settings: &str) -> Finished {
        let config = tempfile::NamedTempFile::new_in(self.0.path()).unwrap();
        fs::write(&config, format!("[pipelines.main]\n{settings}")).unwrap();
        let mut preview = Command::new(env!("CARGO_BIN_EXE_tailsift"));
        run(preview.current_dir(self.0.path()).args(["preview", name, "-c"]).arg(config.path()))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.path("pubring.kbx").exists() {
            run(Command::new("gpgconf")
                .arg("--homedir")
                .arg(self.0.path())
                .args(["--kill", "all"]));
        }
    }
}
