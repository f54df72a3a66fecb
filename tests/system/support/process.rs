//! Child processes that end with their test, and show their log when it fails.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{eventually, eventually_some};

const LOG_LINES_SHOWN: usize = 40;

pub struct Process {
    child: Child,
    command: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a process left behind. `code` is `None` if a signal ended it.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Process::spawn(command).wait()
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        match command.spawn() {
            Ok(child) => Self { child, command: format!("{command:?}"), stdout, stderr },
            Err(error) => panic!("cannot start {command:?}: {error}"),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most resident memory it has had so far.
    pub fn peak_memory_mib(&self) -> u64 {
        self.peak_memory_mib_if_running().unwrap()
    }

    pub fn peak_memory_mib_if_running(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024)
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        text_of(&self.stderr)
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        let what = format!("the end of {}", self.command);
        let status = eventually_some(&what, || self.child.try_wait().unwrap());
        Finished { code: status.code(), stdout: text_of(&self.stdout), stderr: self.log() }
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// SIGTERM, which must lead to exit status 0.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.stop().success();
    }

    /// SIGTERM, whatever comes of it.
    #[track_caller]
    pub fn stop(&mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// SIGSTOP.
    #[track_caller]
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT.
    #[track_caller]
    pub fn wake(&mut self) {
        self.signal(Signal::CONT);
    }

    /// SIGHUP.
    #[track_caller]
    pub fn reload(&mut self) {
        self.signal(Signal::HUP);
    }

    #[track_caller]
    fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} ended by itself", self.command);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Errors only mean that it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            println!("--- {}\n{}", self.command, tail.join("\n"));
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn exited_with(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "exit status\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exited_with(0)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse(&self.stdout)
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(parse).collect()
    }
}

#[track_caller]
pub(super) fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("not JSON ({error}): {text}"))
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
