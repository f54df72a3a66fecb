//! Real files with random damage give records, dead letters or a failed file: never a panic, a
//! hang or much memory. `TAILSIFT_FUZZ_SECONDS` makes each test go on for that long.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::support::{Process, Scratch, binary, eventually, python, repository, run, seeded_rng};

/// One process reads this many files, since its start takes longer than a small file.
const FILES_PER_RUN: usize = 150;
const MAX_MEMORY_MIB: u64 = 1024;

/// Bytes that mean something to one of the parsers.
const TOKENS: &[&[u8]] = &[
    b"\"",
    b",",
    b";",
    b"\n",
    b"\r",
    b"\\",
    b"\\u",
    b"{",
    b"[",
    b"<",
    b"</",
    b"<![CDATA[",
    b"&#",
    b"-",
    b".",
    b"e999",
    b"4294967295",
    b"99999999999999999999",
    "é".as_bytes(),
    "🦀".as_bytes(),
    b"\xef\xbb\xbf",
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\x0f",
    b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.u8(1..4) {
        // Headers and footers say how the rest is read.
        let near = rng.usize(..=bytes.len().min(1 << rng.clone().u8(4..13)));
        let at = [near, bytes.len() - near, rng.usize(..=bytes.len())][rng.usize(..3)];
        let written = match rng.u8(..6) {
            0 => vec![rng.u8(..)],
            1 => Vec::from_iter(bytes.get(at).map(|byte| byte ^ (1 << rng.u8(..8)))),
            2 => Vec::from_iter(bytes.get(at).map(|byte| byte.wrapping_add(rng.u8(1..5)))),
            3 => {
                let from = &bytes[rng.usize(..=bytes.len())..];
                from[..from.len().min(rng.usize(..40))].to_vec()
            }
            _ => TOKENS[rng.usize(..TOKENS.len())].to_vec(),
        };
        // Most changes keep the length, so that a binary file's offsets stay right.
        let replaced = match rng.u8(..20) {
            0 => bytes.len(),
            1..6 => rng.usize(..8),
            _ => written.len(),
        };
        bytes.splice(at..bytes.len().min(at + replaced), written);
    }
}

/// Damages one member and packs it again, since its checksum would keep it from the parser.
fn damage_member(zip: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut archive = ZipArchive::new(Cursor::new(zip)).unwrap();
    let mut members = Vec::from_iter((0..archive.len()).map(|index| {
        let (mut member, mut content) = (archive.by_index(index).unwrap(), Vec::new());
        member.read_to_end(&mut content).unwrap();
        (member.name().unwrap().into_owned(), content)
    }));
    let has_cells =
        |name: &str| ["sheets/", "content", "shared"].iter().any(|it| name.contains(it));
    let weights = members.iter().map(|(name, _)| if has_cells(name) { 10 } else { 1 });
    let lots = weights.enumerate().flat_map(|(index, weight)| vec![index; weight]);
    let chosen = rng.choice(Vec::from_iter(lots)).unwrap();
    damage(&mut members[chosen].1, rng);
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        writer.start_file(name, stored).unwrap();
        writer.write_all(&content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A file, and the settings that read it.
struct Sample {
    name: String,
    content: Vec<u8>,
    settings: Vec<String>,
}

impl Sample {
    fn new(name: &str, content: impl Into<Vec<u8>>, settings: &[&str]) -> Self {
        let settings = settings.iter().map(ToString::to_string).collect();
        Self { name: name.into(), content: content.into(), settings }
    }

    /// The files of a folder that have one of these extensions.
    fn all_in(folder: &Path, extensions: &[&str]) -> Vec<Self> {
        let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
        let samples = files.map(Result::unwrap).filter_map(|file| {
            let name = file.file_name().to_str()?;
            let is_wanted = extensions.contains(&name.rsplit_once('.')?.1);
            is_wanted.then(|| Self::new(name, fs::read(file.path()).unwrap(), &[]))
        });
        samples.collect()
    }

    fn written_by(script: &str, sets: &[&str], extensions: &[&str]) -> Vec<Self> {
        let folder = TempDir::new().unwrap();
        for set in sets {
            run(python(script).arg(set).arg(folder.path())).success();
        }
        Self::all_in(folder.path(), extensions)
    }

    fn damaged(&self, rng: &mut Rng) -> Vec<u8> {
        if self.content.starts_with(b"PK") && rng.u8(..4) > 0 {
            return damage_member(&self.content, rng);
        }
        let mut content = self.content.clone();
        damage(&mut content, rng);
        content
    }

    /// Leaves the files behind if it fails.
    fn preview_damaged(&self, count: usize, rng: &mut Rng) {
        let folder = TempDir::new().unwrap().keep();
        for number in 0..count {
            fs::write(folder.join(format!("{number}-{}", self.name)), self.damaged(rng)).unwrap();
        }
        let mut command = Command::new(binary());
        command.arg("preview").arg(&folder).args(["--dead-letters", "/dev/null"]);
        command.args(self.settings.iter().flat_map(|setting| ["--set", setting]));
        let mut process = Process::spawn(&mut command);
        eventually("the end of the preview", || {
            let memory = process.peak_memory_mib_if_running();
            assert!(memory <= Some(MAX_MEMORY_MIB), "it takes {memory:?} MiB");
            !process.is_running()
        });
        let finished = process.wait();
        assert!(matches!(finished.code, Some(0 | 1)), "the exit status is {:?}", finished.code);
        assert_eq!(finished.stderr.lines().find(|line| line.contains("panicked")), None);
        assert!(
            finished
                .stdout
                .lines()
                .all(|line| { serde_json::from_str::<&serde_json::value::RawValue>(line).is_ok() })
        );
        fs::remove_dir_all(folder).unwrap();
    }
}

fn survive_damage(samples: &[Sample]) {
    assert!(!samples.is_empty());
    let (mut rng, start) = (seeded_rng(), Instant::now());
    let seconds = std::env::var("TAILSIFT_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let mut files = 0;
    for sample in samples {
        sample.preview_damaged(FILES_PER_RUN.div_ceil(samples.len()), &mut rng);
        files += FILES_PER_RUN.div_ceil(samples.len());
    }
    while start.elapsed() < Duration::from_secs(seconds) {
        rng.choice(samples).unwrap().preview_damaged(FILES_PER_RUN, &mut rng);
        files += FILES_PER_RUN;
    }
    println!("{files} files were read");
}

#[test]
fn tables() {
    let mut samples = Sample::all_in(&repository("tests/cli/exports"), &["csv", "tsv", "txt"]);
    let fixed = "columns=[{name='a',type='decimal',scale=2,implied_scale=2,start=1,width=5},\
        {name='b',type='date',format='%Y%m%d',start=6,width=8},{name='c',start=14,width=5}]";
    let rows = "0012520270131größe\n-004020261201x\n";
    samples.push(Sample::new("a.dat", rows, &["format.type=fixed", fixed]));
    let times = "at,day,time\n2027-01-31T06:12:10.5+01:00,31.01.2027,06:12:10\n".repeat(3);
    samples.push(Sample::new("times.csv", times, &[]));
    survive_damage(&samples);
}

#[test]
fn json_and_logs() {
    let object = r#"{"id":1,"a":{"b":[1.5e3,"x\"\u00e9]}",null]},"at":"2027-01-31T06:12:10Z"}"#;
    let cri = "2027-01-31T06:12:10.1Z stdout P {\"a\":\n2027-01-31T06:12:10.2Z stderr F é\n\
        2027-01-31T06:12:10.3Z stdout F 1}\n";
    let docker = r#"{"log":"a \u00e9\n","stream":"stdout","time":"2027-01-31T06:12:10.1Z"}"#;
    let access = r#"10.0.0.1 - al [31/Jan/2027:06:12:10 +0100] "GET /\x22 HTTP/1.1" 200 5 "-" "b""#;
    let syslog = "<34>1 2027-01-31T06:12:10Z host app 7 ID [a@1 b=\"c\\]\"] text\n\
        <13>Jan 31 06:12:10 host app[7]: text";
    let lines = |line: &str| format!("{line}\n").repeat(3);
    let nested = format!("{{\"data\": {{\"rows\": [\n{object},\n{object}]}}, \"n\": 2}}");
    survive_damage(&[
        Sample::new("a.jsonl", lines(object), &["infer=true"]),
        Sample::new("a.json", format!("[{object},\n {object}]"), &[]),
        Sample::new("nested.json", nested, &["format.records='/data/rows'"]),
        Sample::new("cri.log", lines(cri.trim_end()), &["format.container=cri"]),
        Sample::new("docker.log", lines(docker), &["format.container=auto"]),
        Sample::new("access.log", lines(access), &["format.preset=combined"]),
        Sample::new("sys.log", lines(syslog), &["format.preset=syslog"]),
        Sample::new("fmt.log", lines(r#"a=1 b="x \"y\"\n" c d=é"#), &["format.preset=logfmt"]),
        Sample::new("iis.log", lines("#Fields: date cs-uri\n2027-01-31 /a"), &[]),
        Sample::new("trace.log", lines("1 a\n\tb\n\tc"), &["format.record_start='^1'"]),
    ]);
}

#[test]
fn xml() {
    let row =
        r#"<n:row id="1"><a>x &amp; &#233;</a><a><![CDATA[<]]></a><b c='2'/><!-- d --></n:row>"#;
    let text = format!("<?xml version=\"1.0\"?>\n<r xmlns:n=\"n\"><h>1</h>{row}\n{row}</r>");
    let utf_16 =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    survive_damage(&[Sample::new("a.xml", text, &[]), Sample::new("wide.xml", utf_16, &[])]);
}

#[test]
fn avro() {
    survive_damage(&Sample::written_by("write_avro_and_xml.py", &["types"], &["avro"]));
}

#[cfg(feature = "parquet")]
#[test]
fn parquet() {
    survive_damage(&Sample::written_by("write_parquet.py", &["types", "small"], &["parquet"]));
}

#[cfg(feature = "excel")]
#[test]
fn workbooks() {
    let extensions = ["xlsx", "xls", "xlsb", "ods"];
    survive_damage(&Sample::written_by("write_workbooks.py", &["table"], &extensions));
}

#[test]
fn archives() {
    let scratch = Scratch::empty();
    scratch.write("a.csv", "id,name\n1,a\n2,b\n").write("b.jsonl", "{\"id\":3}\n").shell(
        "zip -q a.zip a.csv b.jsonl; zip -q -fz b.zip a.zip; tar cf a.tar a.csv b.zip
         gzip -k a.csv; bzip2 -k a.csv; xz -k a.csv; lz4 -q a.csv a.csv.lz4
         gpg --s2k-mode 1 --symmetric a.zip; gpg --s2k-mode 1 --armor --symmetric a.csv",
    );
    let extensions = ["zip", "tar", "gz", "bz2", "xz", "lz4", "gpg", "asc"];
    let mut samples = Sample::all_in(&scratch.path(""), &extensions);
    for sample in &mut samples {
        sample.settings.push(format!("decrypt.passphrase='{}'", Scratch::PASSPHRASE));
    }
    survive_damage(&samples);
}
