//! A folder of files, and the binary run in it.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const DEAD_LETTERS: &str = ".dead-letters";

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Only from `preview`.
    pub dead_letters: Vec<Value>,
}

/// Previews one file. Each of `settings` is a `--set`.
pub fn preview(name: &str, content: impl AsRef<[u8]>, settings: &[&str]) -> Run {
    Folder::new().with(name, content).preview(&[name], settings)
}

pub fn preview_csv(content: impl AsRef<[u8]>, settings: &[&str]) -> Run {
    preview("a.csv", content, settings)
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn with_link(self, name: &str, target: &str) -> Self {
        std::os::unix::fs::symlink(target, self.0.path().join(name)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tailsift"));
        command.args(arguments).current_dir(&self.0).env_clear().stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// All that a command shows on a terminal, which util-linux's `script` provides.
    pub fn on_terminal(&self, arguments: &str) -> String {
        let mut script = Command::new("script");
        script.args(["--quiet", "--command", &format!("\"$TAILSIFT\" {arguments}"), "/dev/null"]);
        script
            .env("TAILSIFT", env!("CARGO_BIN_EXE_tailsift"))
            .env("NO_COLOR", "1")
            .env("SHELL", "/bin/sh");
        Run::of(script.current_dir(&self.0)).stdout.replace("\r\n", "\n")
    }

    pub fn preview(&self, arguments: &[&str], settings: &[&str]) -> Run {
        let mut command = self.command(&["preview", "--dead-letters", DEAD_LETTERS]);
        command.args(arguments).args(settings.iter().flat_map(|setting| ["--set", setting]));
        let run = Run::of(&mut command);
        let written = fs::read_to_string(self.0.path().join(DEAD_LETTERS)).unwrap_or_default();
        let dead_letters = written.lines().map(|line| serde_json::from_str(line).unwrap());
        Run { dead_letters: dead_letters.collect(), ..run }
    }

    /// The counts of `validate --json`.
    pub fn validate(&self, name: &str, settings: &[&str]) -> Value {
        let mut command = self.command(&["validate", "--json", name]);
        Run::of(command.args(settings.iter().flat_map(|setting| ["--set", setting]))).json()
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
            dead_letters: Vec::new(),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// The records are compared as text, so that order and digits count.
    #[track_caller]
    pub fn publishes(&self, records: &[&str]) -> &Self {
        assert_eq!(
            self.stdout.lines().collect::<Vec<_>>(),
            records,
            "{}{:#?}",
            self.stderr,
            self.dead_letters
        );
        self
    }

    /// The line and the kind of each dead letter.
    #[track_caller]
    pub fn refuses(&self, expected: &[(u64, &str)]) -> &Self {
        let found = self
            .dead_letters
            .iter()
            .map(|letter| (letter["line"].as_u64().unwrap(), letter["kind"].as_str().unwrap()));
        assert_eq!(found.collect::<Vec<_>>(), expected, "{}{:#?}", self.stderr, self.dead_letters);
        self.exits(0)
    }

    /// These records, and no dead letter.
    #[track_caller]
    pub fn gives(&self, records: &[&str]) -> &Self {
        self.publishes(records).refuses(&[])
    }

    /// The first dead letter's message holds `text`.
    #[track_caller]
    pub fn explains(&self, text: &str) -> &Self {
        let message = self.dead_letters[0]["message"].as_str().unwrap();
        assert!(message.contains(text), "{message}");
        self
    }

    #[track_caller]
    pub fn logs(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "{text:?} is not in {}", self.stderr);
        self
    }

    /// A file failed, with one dead letter whose message holds `text`.
    #[track_caller]
    pub fn fails(&self, text: &str) -> &Self {
        self.exits(1).logs(text);
        assert_eq!(self.dead_letters.len(), 1, "{:#?}", self.dead_letters);
        assert_eq!(self.dead_letters[0]["kind"], "unreadable_file");
        self.explains(text)
    }
}
