//! What holds for every kind of file: the same records, each once.

use std::thread;

use fastrand::Rng;
use jiff::civil::date;
use jiff::{SignedDuration, ToSpan};
use serde_json::{Value, json};

use crate::support::{Pipeline, Scratch, Store, assert_same, csv, ids, seeded_rng, sorted};

/// Makes `KINDS` of `table.jsonl`.
const CONVERT: &str = "
    convert table.jsonl table.{csv,parquet,avro,xlsx,xml} duckdb.parquet
    soffice -env:UserInstallation=file://$PWD/office --headless --convert-to xls table.xlsx
    soffice -env:UserInstallation=file://$PWD/office --headless --convert-to ods table.xlsx
    bzip2 -k table.csv; xz -k -1 table.csv; lz4 -q table.csv table.csv.lz4
    zip -q table.zip table.csv; zip -q workbooks.zip table.xlsx
    tar czf table.tar.gz table.csv; tar cf parquet.tar table.parquet
    gpg -r partner --encrypt table.csv; gpg -r partner --armor --encrypt workbooks.zip";
const KINDS: [&str; 16] = [
    "table.parquet",
    "duckdb.parquet",
    "table.avro",
    "table.xml",
    "table.xlsx",
    "table.xls",
    "table.ods",
    "table.csv.bz2",
    "table.csv.xz",
    "table.csv.lz4",
    "table.zip",
    "workbooks.zip",
    "table.tar.gz",
    "parquet.tar",
    "table.csv.gpg",
    "workbooks.zip.asc",
];
const COLUMNS: &str = "columns = [
    { name = 'id', type = 'integer' }, { name = 'count', type = 'integer' },
    { name = 'ratio', type = 'number' }, { name = 'amount', type = 'decimal', scale = 2 },
    { name = 'name', type = 'string' }, { name = 'paid', type = 'boolean' },
    { name = 'day', type = 'date' }, { name = 'at', type = 'timestamp' },
]";

fn in_every_kind(rows: impl Iterator<Item = Value>) -> Scratch {
    let scratch = Scratch::empty();
    let lines = String::from_iter(rows.map(|row| format!("{row}\n")));
    scratch.write("table.jsonl", lines).add_key("partner", "future-default").shell(CONVERT);
    scratch
}

/// A workbook holds 15 digits of a number, and no date before 1900.
fn random_row(id: u64, rng: &mut Rng) -> Value {
    const PIECES: [&str; 14] = [
        "007",
        "1.50",
        "true",
        ",",
        ";",
        "\"",
        "\\",
        "<b>&",
        "x\ny",
        "x y",
        "größe",
        "表",
        "🦀",
        "2027-01-31",
    ];
    let day = date(1900, 3, 1) + rng.i32(0..70_000).days();
    let at = day.at(0, 0, 0, 0) + SignedDuration::from_secs(rng.i64(0..86_400));
    let digits = rng.u32(1..=14);
    let number = rng.i64(-(10_i64.pow(digits)) + 1..10_i64.pow(digits));
    let sign = if number < 0 { "-" } else { "" };
    let mut row = json!({
        "id": id,
        "count": number,
        "ratio": format!("{number}e{}", rng.i32(-20..5)).parse::<f64>().unwrap(),
        "amount": format!("{sign}{}.{:02}", number.abs() / 100, number.abs() % 100),
        "name": String::from_iter((0..rng.u8(1..4)).map(|_| PIECES[rng.usize(..PIECES.len())])),
        "paid": rng.bool(),
        "day": day.to_string(),
        "at": at.to_string(),
    });
    let values = row.as_object_mut().unwrap().iter_mut();
    values
        .filter(|(name, _)| *name != "id" && rng.u8(..10) == 0)
        .for_each(|(_, value)| *value = Value::Null);
    row
}

/// A record's text, with the one number apart whose spelling is the file's own, as in `5.0` or `5`.
fn compared(record: &str) -> (&str, Option<f64>, &str) {
    let (before, rest) = record.split_once("\"ratio\":").unwrap();
    let (ratio, after) = rest.split_once(',').unwrap();
    (before, (ratio != "null").then(|| ratio.parse().unwrap()), after)
}

#[test]
fn one_table_gives_the_same_records_in_every_kind_of_file() {
    const ROWS: u64 = 2_000;
    let mut rng = seeded_rng();
    let rows = Vec::from_iter((0..ROWS).map(|id| random_row(id, &mut rng)));
    let scratch = in_every_kind(rows.iter().cloned());
    let settings = format!("{COLUMNS}\n{}", scratch.decrypt("partner"));
    let expected = scratch.preview("table.csv", &settings).success();
    for name in ["id", "count", "name", "paid", "day"] {
        let column = |rows: &[Value]| Vec::from_iter(rows.iter().map(|row| row[name].clone()));
        assert_same(&column(&expected.json_lines()), column(&rows));
    }
    for kind in KINDS {
        println!("{kind}");
        let found = scratch.preview(kind, &settings).success().stdout;
        assert_same(
            &Vec::from_iter(found.lines().map(compared)),
            expected.stdout.lines().map(compared),
        );
    }
}

/// Every hundredth row breaks a rule.
pub fn survive_kills(pipeline: &Pipeline, rows: u64) {
    pipeline
        .set("columns = [{ name = 'count', type = 'integer', min = 1 }]\nrate_limit = '300 KiB'");
    let mut committed = 0;
    for _ in 0..2 {
        let mut daemon = pipeline.start();
        pipeline.await_records(committed + 1);
        daemon.kill();
        committed = pipeline.records().len();
    }
    assert!(committed < (rows - rows / 100) as usize, "it was not killed in the middle");
    pipeline.set("rate_limit = '1 GiB'");
    pipeline.run_once();
    pipeline.expect_ids((0..rows).filter(|id| id % 100 != 0));
    assert_eq!(pipeline.dead_letters().len() as u64, rows / 100);
    assert_eq!(pipeline.tailsift(&["audit", "--json"]).success().json()["sound"], 1);

    pipeline.set("columns = [{ name = 'count', type = 'integer' }]");
    pipeline.tailsift(&["dlq", "replay"]).success();
    let records = pipeline.records();
    assert_same(&sorted(ids(&records)), 0..rows);
    assert!(records.iter().all(|record| record["name"] == format!("row {}", record["id"])));
}

#[test]
fn kills_in_the_middle_of_any_kind_of_file_lose_and_repeat_nothing() {
    const ROWS: u64 = 50_000;
    let row = |id| json!({ "id": id, "count": id % 100, "name": format!("row {id}") });
    let scratch = in_every_kind((0..ROWS).map(row));
    scratch.shell(
        "tail -n +2 table.csv | split -l 1500 --additional-suffix .csv - part
         sed -i '1i id,count,name' part*.csv; zip -q parts.zip part*.csv; tar cJf parts.tar.xz part*.csv",
    );
    let local = KINDS.into_iter().chain(["parts.zip"]).map(|kind| (kind, false));
    let remote =
        ["table.parquet", "parts.zip", "parts.tar.xz", "table.csv.gpg"].map(|kind| (kind, true));
    for cases in Vec::from_iter(local.chain(remote)).chunks(4) {
        thread::scope(|threads| {
            for &(kind, is_in_bucket) in cases {
                let (content, decrypt) = (scratch.read(kind), scratch.decrypt("partner"));
                let run = move || match is_in_bucket.then(Store::s3) {
                    Some(store) => {
                        store.put(&format!("in/{kind}"), content);
                        survive_kills(&store.pipeline(&decrypt), ROWS);
                    }
                    None => {
                        let pipeline = Pipeline::with(&decrypt);
                        pipeline.write(kind, content);
                        survive_kills(&pipeline, ROWS);
                    }
                };
                thread::Builder::new().name(kind.into()).spawn_scoped(threads, run).unwrap();
            }
        });
    }
}

#[test]
fn one_partners_settings_leave_the_other_partners_files_alone() {
    let scratch = Scratch::empty();
    scratch.write("a.csv", "id;weight\n1;1,234\n");
    scratch.write("a.xml", "<a><b><row><id>1</id><weight>1.234</weight></row></b></a>");
    for more in ["", "format.delimiter = ';'"] {
        let settings = format!("format.decimal = ','\nformat.records = '/a/b/row'\n{more}");
        for name in ["a.csv", "a.xml"] {
            let records = scratch.preview(name, &settings).success().json_lines();
            assert_eq!(records, [json!({ "id": 1, "weight": 1.234 })], "{name}");
        }
    }
}

#[test]
fn a_begun_workbook_does_not_go_on_in_another_sheet() {
    let scratch = Scratch::empty();
    scratch.shell(
        "python -c '
import openpyxl
workbook = openpyxl.Workbook()
for sheet, ids in [(workbook.active, range(3)), (workbook.create_sheet(), range(100, 110))]:
    for value in [\"id\", *ids]:
        sheet.append([value])
workbook.save(\"a.xlsx\")'",
    );
    let pipeline = Pipeline::with("");
    for sheet in [1, 2] {
        pipeline.set(&format!("format.sheet = {sheet}"));
        pipeline.write("a.xlsx", scratch.read("a.xlsx"));
        pipeline.tailsift(&["run", "--once"]);
    }
    pipeline.expect_ids(0..3);
    assert!(pipeline.files()[0]["error"].to_string().contains("another sheet"));
}

#[test]
fn a_moved_archive_is_rewound_after_a_change_of_its_settings() {
    let scratch = Scratch::empty();
    scratch.write("a.csv", csv(0..3)).write("b.csv", csv(3..6)).shell("zip -q a.zip a.csv b.csv");
    let pipeline = Pipeline::with("after = 'move'\nmove_to = 'done'\nformat.members = 'a.csv'");
    pipeline.write("a.zip", scratch.read("a.zip"));
    pipeline.run_once();
    pipeline.set("format.members = 'b.csv'");
    pipeline.tailsift(&["files", "rewind", "a.zip"]).success();
    pipeline.run_once();
    pipeline.expect_ids(0..6);
}
