//! What is wrong: it comes first, with its reason, and goes when it has ended.

use std::fs;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::{Browser, IMAGE, INTEGER_IDS, bad_rows};
use crate::support::{Pipeline, Process, csv, eventually, free_address};

#[test]
fn of_twelve_pipelines_those_with_a_problem_come_first_and_a_link_lands() {
    let pipeline = Pipeline::with("");
    for number in 1..=11 {
        pipeline.add_neighbour(&format!("p{number:02}"));
    }
    // No listing is due during the test, so only looking for the folder can clear its error.
    pipeline.set_global("[pipelines.p09]\nscan_interval = '10m'");
    pipeline.set_global(&format!("[pipelines.p10]\nsettle = '0s'\n[pipelines.p11]\n{INTEGER_IDS}"));
    let path = |name| pipeline.directory().join(name);
    fs::remove_dir(path("p09")).unwrap();
    fs::write(path("p10/image.csv"), IMAGE).unwrap();
    fs::write(path("p11/a.csv"), csv(0..40) + &bad_rows(500)).unwrap();
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));

    browser.await_element(".problem", &["source error", "p09", "cannot list"]);
    browser.await_element(".problem", &["failed", "p10", "image.csv: "]);
    browser.await_element(".problem", &["p11", "500 open: type_mismatch in \"id\""]);
    assert_eq!(browser.texts(".problem a"), ["p09", "p10", "p11"]);
    assert!(browser.is_in_view(".problem:last-child"));
    assert_eq!(
        browser.each(".entry", "it.dataset.state").as_array().unwrap()[..4],
        ["source error", "failed", "dead letters", "running"]
    );
    assert_eq!(browser.evaluate("document.title"), "p09: source error (+2) · tailsift");
    browser.emulate(360, "dark");
    assert!(!browser.scrolls_sideways());

    browser.go_to("about:blank");
    browser.go_to(&daemon.url("/#pipeline-p09"));
    eventually("the link to land", || browser.is_in_view("#pipeline-p09"));
    browser.await_element("#pipeline-p09", &["cannot list"]);
    fs::create_dir(path("p09")).unwrap();
    eventually("the error to go", || !browser.text().contains("cannot list"));
}

#[test]
fn a_pipeline_far_down_a_long_page_is_drawn_in_full_once_it_is_in_view() {
    let pipeline = Pipeline::with("");
    for number in 1..=22 {
        pipeline.add_neighbour(&format!("p{number:02}"));
    }
    fs::write(pipeline.directory().join("p22/last.csv"), csv(0..7)).unwrap();
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/#pipeline-p22"));
    browser.await_element("#pipeline-p22 .file", &["last.csv", "7 published"]);
    assert!(browser.is_in_view("#pipeline-p22"));
}

#[test]
fn a_missed_deadline_is_named_until_its_file_comes() {
    let pipeline = Pipeline::with(r"path_pattern = '/(?<partner>p\d)/'");
    let by = TimeZone::UTC.to_datetime(Timestamp::now() + 8.seconds()).strftime("%T").to_string();
    pipeline.set(&format!("expect = {{ by = '{by}', each.partner = ['p1', 'p2'] }}"));
    pipeline.write("p1/a.csv", csv(0..10));
    let daemon = pipeline.start();
    let browser = Browser::open(&daemon.url("/"));
    browser.await_element(".problem", &["missing", "no file from \"p2\" for the deadline"]);
    browser.await_element(".deadline:first-child", &["missing", "p2", "was due", "none has"]);
    browser.await_element(".deadline", &["met", "p1", "last arrived", "next due"]);

    pipeline.write("p2/a.csv", csv(10..20));
    browser.await_element(".deadline", &["met", "p2"]);
    assert!(!browser.is_in_view("#attention"));
}

#[test]
fn an_outage_is_in_view_and_no_rate_spans_a_restart() {
    let pipeline = Pipeline::with(INTEGER_IDS);
    let address = free_address();
    pipeline.set_global(&format!("http.listen = '{address}'"));
    pipeline.write("a.csv", csv(0..10) + &bad_rows(50));
    let mut daemon = Process::spawn(&mut pipeline.command(&["run"]));
    daemon.await_log("finished ");
    let browser = Browser::open(&format!("http://{address}/"));
    browser.await_element(".sample", &["ten"]);
    browser.evaluate("scrollTo(0, document.body.scrollHeight)");
    assert!(browser.evaluate("scrollY").as_f64().unwrap() > 100.0);

    daemon.terminate();
    browser.await_element("#offline", &["does not answer", "The figures are from", "s ago"]);
    assert!(browser.is_in_view("#offline"));
    assert_eq!(browser.texts(".pipeline > header .badge"), ["unknown"]);
    assert!(!browser.text().contains("just now"));

    // The new daemon's other counts pass the old ones before the page sees them.
    let rates = "document.querySelector('.chart').innerText";
    browser.evaluate(&format!("(window.rates = [], setInterval(() => rates.push({rates}), 50))"));
    pipeline.write("b.csv", csv(10..5_000));
    let _daemon = Process::spawn(&mut pipeline.command(&["run"]));
    browser.await_element(".figures", &["4,990"]);
    browser.await_element(".plot.dead", &["0/s"]);
    assert_eq!(browser.evaluate("rates.filter(text => /-\\d/.test(text)).length"), 0);
    assert!(!browser.is_in_view("#offline"));
}
