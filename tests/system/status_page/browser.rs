//! Headless Chromium, and the questions that the tests ask of it.

use std::process::Command;
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Finished, Process, eventually, eventually_some, free_ports, http, run};

/// A WebDriver session.
pub struct Browser {
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let port = free_ports(1);
        let driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")));
        let base = format!("http://127.0.0.1:{port}");
        eventually("chromedriver", || http().get(format!("{base}/status")).send().is_ok());

        let profile = TempDir::new().unwrap();
        let profile_flag = format!("--user-data-dir={}", profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &profile_flag,
        ];
        // Chromium's sandbox refuses to start as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wishes = json!({ "alwaysMatch": { "goog:chromeOptions": { "args": flags } } });
        let created = post(&format!("{base}/session"), json!({ "capabilities": wishes }));
        let session = format!("{base}/session/{}", created["sessionId"].as_str().unwrap());

        let browser = Self { session, _driver: driver, _profile: profile };
        browser.emulate(1100, "light");
        browser.go_to(url);
        browser
    }

    pub fn go_to(&self, url: &str) {
        post(&format!("{}/url", self.session), json!({ "url": url }));
    }

    /// Sets the window's width, and the colour scheme that the user prefers.
    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (name, settings) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)]
        {
            let command = json!({ "cmd": format!("Emulation.{name}"), "params": settings });
            post(&format!("{}/goog/cdp/execute", self.session), command);
        }
    }

    /// Replaces the text in an input, key by key.
    pub fn type_into(&self, selector: &str, text: &str) {
        let query = json!({ "using": "css selector", "value": selector });
        let found = post(&format!("{}/element", self.session), query);
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        post(&format!("{}/element/{id}/clear", self.session), json!({}));
        post(&format!("{}/element/{id}/value", self.session), json!({ "text": text }));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        post(&format!("{}/execute/sync", self.session), script)
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        eventually(&format!("{text:?} on the page"), || self.text().contains(text));
    }

    /// The value of a JavaScript expression in `it`, for each element that matches.
    pub fn each(&self, selector: &str, expression: &str) -> Value {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&format!("{all}.map(it => {expression})"))
    }

    fn first(&self, selector: &str, expression: &str) -> Value {
        self.evaluate(&format!("(it => {expression})(document.querySelector({}))", json!(selector)))
    }

    pub fn texts(&self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.each(selector, "it.innerText")).unwrap()
    }

    /// Waits for a matching element that holds all the `parts`.
    #[track_caller]
    pub fn await_element(&self, selector: &str, parts: &[&str]) {
        eventually(&format!("{selector} with {parts:?}"), || {
            self.texts(selector).iter().any(|text| parts.iter().all(|part| text.contains(part)))
        });
    }

    /// Whether the first match begins inside the window.
    pub fn is_in_view(&self, selector: &str) -> bool {
        let top = "it.getBoundingClientRect().top";
        self.each(selector, &format!("it.checkVisibility() && {top} >= 0 && {top} < innerHeight"))
            [0]
            == true
    }

    /// Whether the page, or a part of it, is wider than its room.
    pub fn scrolls_sideways(&self) -> bool {
        let overflows = self.each("html, section, .scroll", "it.scrollWidth > it.clientWidth");
        overflows.as_array().unwrap().contains(&true.into())
    }

    /// Whether these characters are drawn from left to right in the first match.
    pub fn draws_in_order(&self, selector: &str, characters: &str) -> bool {
        let lefts = format!(
            "[...{}].map(character => {{
                const texts = document.createTreeWalker(it, NodeFilter.SHOW_TEXT);
                while (texts.nextNode() && !texts.currentNode.data.includes(character));
                const [range, at] = [new Range(), texts.currentNode.data.indexOf(character)];
                range.setStart(texts.currentNode, at);
                range.setEnd(texts.currentNode, at + 1);
                return range.getBoundingClientRect().left;
            }})",
            json!(characters)
        );
        let lefts: Vec<f64> = serde_json::from_value(self.first(selector, &lefts)).unwrap();
        lefts.is_sorted_by(|left, right| left < right)
    }

    /// The lower contrast ratio of the first mark in the two colour schemes, as WCAG defines it.
    pub fn mark_contrast(&self) -> f64 {
        let luminance = |property: &str| {
            let colour = self.first("mark", &format!("getComputedStyle(it).{property}"));
            let channels = colour.as_str().unwrap().strip_prefix("rgb(").expect("an opaque colour");
            let channels = channels.trim_end_matches(')').split(", ");
            let linear = channels.map(|channel| match channel.parse::<f64>().unwrap() / 255.0 {
                value if value <= 0.04045 => value / 12.92,
                value => ((value + 0.055) / 1.055).powf(2.4),
            });
            linear.zip([0.2126, 0.7152, 0.0722]).map(|(value, weight)| value * weight).sum::<f64>()
        };
        let ratio = |scheme| {
            self.emulate(1100, scheme);
            let [text, back] = ["color", "backgroundColor"].map(|name| luminance(name) + 0.05);
            text.max(back) / text.min(back)
        };
        ratio("dark").min(ratio("light"))
    }

    /// Runs the first command that holds `words` as a user would: in a shell, in another directory.
    #[track_caller]
    pub fn paste(&self, selector: &str, words: &str) -> Finished {
        let command = eventually_some(&format!("a command with {words:?}"), || {
            let shown = self.texts(&format!("{selector} .step code"));
            shown.into_iter().find(|command| command.contains(words))
        });
        let script = format!("tailsift() {{ \"$BINARY\" \"$@\"; }}\n{command}");
        let elsewhere = TempDir::new().unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-c", &script]).env("BINARY", env!("CARGO_BIN_EXE_tailsift"));
        let finished = run(shell.current_dir(&elsewhere));
        assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0, "{command} made a file");
        finished
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if thread::panicking() {
            // A second panic on this thread would end every test.
            let text = thread::scope(|threads| threads.spawn(|| self.text()).join());
            println!("--- the page\n{}", text.unwrap_or_default());
        }
        // Killing the driver alone would leave the browser running.
        let _ = http().delete(&self.session).send();
    }
}

fn post(url: &str, body: Value) -> Value {
    let mut answer: Value = http().post(url).json(&body).send().unwrap().json().unwrap();
    assert!(answer["value"]["error"].is_null(), "{answer}");
    answer["value"].take()
}
