//! What holds for any input, wherever it is cut and wherever reading restarts.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{
    CompareDepth, Comparison, ConversionSettings, ErrorPolicy, ReadError, ReadRequest, Reader,
    ReaderContext, Snapshot, ThreadPool, compare,
};
use crate::format::{
    Container, ContainerSetting, Dialect, Format, Framer, Input, Layout, LineCounter, Preset,
    Shape, Table,
};
use crate::output::OutputType;
use crate::record::{Cursor, FaultKind, Origin};
use crate::schema::Column;

/// One file's reading, which goes on only from what would have been stored.
struct Reading {
    reader_context: ReaderContext,
    request: ReadRequest,
    outcome: Outcome,
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    published: Vec<Vec<u8>>,
    /// The offset, the line and the kind of each.
    dead_letters: Vec<(u64, u64, FaultKind)>,
    dropped: u64,
    failure: Option<String>,
}

pub(super) fn snapshot(file: &[u8], name: &str) -> Snapshot {
    Snapshot::new(Arc::new(Vec::from(file)), file.len() as u64, &name.into(), &Arc::default())
}

impl Reading {
    fn new(name: &str, conversion: &ConversionSettings, layout: Option<&Layout>) -> Self {
        let (conversion, pool) =
            (Arc::new(conversion.clone()), Arc::new(ThreadPool::new("test", 2)));
        let request = ReadRequest::whole(Origin { path: name.into(), ..Origin::default() });
        Self {
            reader_context: ReaderContext::new(conversion, Arc::default(), Arc::default(), pool),
            request: ReadRequest { layout: layout.cloned().map(Arc::new), ..request },
            outcome: Outcome::default(),
        }
    }

    /// Takes one batch and forgets all that was read ahead, as a crash would.
    fn step(&mut self, file: &[u8], size: usize, input: Input) -> Result<bool, ReadError> {
        let snapshot = snapshot(&file[..size], &self.request.origin.path);
        let mut reader = Reader::open(
            &self.reader_context,
            &snapshot,
            ReadRequest { input, ..self.request.clone() },
        )?;
        let Some(batch) = reader.next_batch()? else { return Ok(false) };
        if reader.bookmark() == self.request.bookmark {
            // A halt at the first record comes after an empty batch.
            return reader.next_batch().map(|_| false);
        }
        let (before, after) = (self.request.bookmark, reader.bookmark());
        assert_eq!(before.fingerprint.length + batch.input_bytes, after.fingerprint.length);
        assert_eq!(before.counts.read() + batch.counts.read(), after.counts.read());
        self.request.bookmark = stored(&after);
        self.request.layout = stored(&reader.layout().cloned());
        let values = batch.messages.iter().map(|message| batch.slice(message.value).to_vec());
        self.outcome.published.extend(values);
        for letter in &batch.dead_letters {
            serde_json::from_slice::<Value>(batch.slice(letter.message.value)).unwrap();
            let location = letter.message.location;
            self.outcome.dead_letters.push((location.offset, location.line, letter.fault.kind));
        }
        self.outcome.dropped += batch.counts.dropped;
        Ok(true)
    }

    /// Takes `file` for a later version of the one that was read.
    fn resume(&mut self, file: &[u8], depth: CompareDepth) {
        let read = self.request.bookmark;
        let comparison = compare(&snapshot(file, ""), &read, depth).unwrap();
        let Comparison::Continues(resumed) = comparison else { panic!("{comparison:?}") };
        assert_eq!(resumed.counts.read(), read.counts.read());
        self.request.bookmark = resumed;
    }

    /// Reads `file` as it grows to each of `cuts`, and then to its end.
    fn run(mut self, file: &[u8], cuts: &[usize]) -> Outcome {
        let stages = cuts.iter().map(|&cut| (cut, Input::Growing));
        let result = stages.chain([(file.len(), Input::Sealed)]).try_for_each(|(size, input)| {
            while self.step(file, size, input)? {}
            Ok::<_, ReadError>(())
        });
        assert_eq!(self.request.bookmark.counts.read(), self.outcome.read());
        Outcome { failure: result.err().map(|error| error.to_string()), ..self.outcome }
    }
}

impl Outcome {
    fn read(&self) -> u64 {
        (self.published.len() + self.dead_letters.len()) as u64 + self.dropped
    }

    fn records(&self) -> Vec<Value> {
        assert_eq!((&self.dead_letters[..], &self.failure), (&[][..], &None));
        self.published.iter().map(|value| serde_json::from_slice(value).unwrap()).collect()
    }
}

fn stored<T: serde::Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn every_cut(file: &[u8]) -> Vec<usize> {
    (0..=file.len()).collect()
}

fn some_cuts(file: &[u8], cuts: &[Index]) -> Vec<usize> {
    let mut cuts: Vec<usize> = cuts.iter().map(|cut| cut.index(file.len() + 1)).collect();
    cuts.sort_unstable();
    cuts
}

fn encoded(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == encoding_rs::UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        encoding.encode(text).0.into_owned()
    }
}

fn untyped(format: Format) -> ConversionSettings {
    let mut conversion = ConversionSettings { format, ..ConversionSettings::default() };
    conversion.schema.infer = Some(false);
    conversion
}

fn layout(shape: Shape) -> Layout {
    Layout::new(UTF_8, shape)
}

/// A recipe and a layout for each way of framing.
fn framings() -> Vec<(ConversionSettings, Layout)> {
    let csv = |delimiter: &str, escape, padded| {
        let dialect = Dialect { delimiter: delimiter.into(), quote: Some('"'), escape, padded };
        Shape::Csv(Table {
            dialect,
            header: Some(format!("a{delimiter}b")),
            width: 2,
            ragged: false,
            has_directives: false,
            first_column: 0,
        })
    };
    let plain = Format::default;
    let formats = [
        (csv(",", None, false), plain()),
        (csv(",", Some('\\'), true), Format { comment: Some("##".into()), ..plain() }),
        (csv(",:", None, false), plain()),
        (csv(" ", None, true), plain()),
        (Shape::Jsonl, plain()),
        (Shape::Json, plain()),
        (Shape::Json, Format { records: vec!["a".into()], ..plain() }),
        (Shape::Fixed, plain()),
        (Shape::Fixed, Format { record_bytes: Some(5), ..plain() }),
        (Shape::Lines, Format { pattern: "^(?<a>[a1]+)(?<b>,)?".parse().ok(), ..plain() }),
        (Shape::Lines, Format { record_start: "^a".parse().ok(), ..plain() }),
    ];
    let framing = |(shape, format): (Shape, Format)| {
        let mut conversion = untyped(format);
        if shape == Shape::Fixed {
            let column =
                |(name, extent)| Column { extent: Some(extent), ..Column::named(name, None) };
            conversion.schema.columns = [("a", 0..2), ("b", 2..5)].map(column).map(Arc::new).into();
        }
        (conversion, layout(shape))
    };
    let mut framings = Vec::from(formats.map(framing));
    let mut dump = framings[0].clone();
    if let Shape::Csv(Table { dialect, .. }) = &mut dump.1.shape {
        (dialect.quote, dialect.escape) = (None, Some('\\'));
    }
    framings.push(dump);
    let with_lf =
        |(conversion, layout)| (conversion, Layout { ends_lines_with_lf: true, ..layout });
    framings.iter().cloned().chain(framings.iter().cloned().map(with_lf)).collect()
}

/// Bytes that are dense in all that means something to a framer.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    const TOKENS: &str = "\"|\"|\"\"|,|,|:|;|\n|\n|\r|\r\n|\\| |\t|{|}|[|]|\"a\":|{\"a\":1}|{\"a\":[|a|1|1.5|#|\0|\x1a|é|\u{feff}|2026-01-02|a,b\n|a long run of text that reaches into the next vector";
    let tokens: Vec<&[u8]> = TOKENS.split('|').map(str::as_bytes).collect();
    let token = prop_oneof![30 => select(tokens).prop_map(Vec::from), 1 => vec(any::<u8>(), 1)];
    vec(token, 0..60).prop_map(|tokens| tokens.concat())
}

/// A program's record: its stream, and the parts of each of its lines.
type Printed = (bool, Vec<Vec<Vec<u8>>>);

/// The log in which a runtime has interleaved the streams by `turns`.
fn container_log(records: &[Printed], turns: &[bool], is_docker: bool) -> Vec<u8> {
    let mut streams = [VecDeque::new(), VecDeque::new()];
    for (is_stderr, lines) in records {
        let stream = if *is_stderr { "stderr" } else { "stdout" };
        for (index, part) in lines.iter().flat_map(|parts| parts.iter().rev().enumerate().rev()) {
            let (time, is_last) = ("2027-01-01T00:00:00Z", index == 0);
            let (before, after) = if is_docker {
                let end = if is_last { r"\n" } else { "" };
                (r#"{"log":""#.into(), format!(r#"{end}","stream":"{stream}","time":"{time}"}}"#))
            } else {
                (format!("{time} {stream} {} ", if is_last { 'F' } else { 'P' }), String::new())
            };
            let entry = [before.as_bytes(), part, after.as_bytes(), b"\n"].concat();
            streams[usize::from(*is_stderr)].push_back(entry);
        }
    }
    let turns = turns.iter().filter_map(|&turn| streams[usize::from(turn)].pop_front());
    let first: Vec<_> = turns.collect();
    first.into_iter().chain(streams.into_iter().flatten()).flatten().collect()
}

/// Lines that begin with `start`, cut into parts anywhere, even inside a character.
fn line_in_parts(start: &'static str) -> impl Strategy<Value = Vec<Vec<u8>>> {
    ("[a-cé表]{1,4}", 1..8_usize).prop_map(move |(text, size)| {
        [start, &text].concat().as_bytes().chunks(size).map(Vec::from).collect()
    })
}

fn printed() -> impl Strategy<Value = Printed> {
    (any::<bool>(), line_in_parts("go "), vec(line_in_parts("g "), 0..3))
        .prop_map(|(is_stderr, first, rest)| (is_stderr, [vec![first], rest].concat()))
}

/// Entries of both streams, with stray bytes among them.
fn container_noise() -> impl Strategy<Value = Vec<u8>> {
    let entry = "2027-01-01T00:00:00Z std(out|err) [PF] (a|b|\\{\"a\":1\\}|)\n";
    let token = prop_oneof![6 => entry, 1 => "[a\n\r\0]"];
    vec(token, 0..16).prop_map(|tokens| tokens.concat().into_bytes())
}

fn object() -> impl Strategy<Value = Value> {
    let text = || "[a,:{}\\[\\]\"\\\\\n 表ソ本]{0,6}";
    let members = move |value| vec((text(), value), 0..4).prop_map(Value::from_iter);
    let leaf =
        prop_oneof![text().prop_map(Value::from), any::<Option<i64>>().prop_map(Value::from)];
    let value = leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), members(inner)]
    });
    members(value.boxed())
}

fn encodings() -> impl Strategy<Value = &'static Encoding> {
    use encoding_rs::{GBK, ISO_2022_JP, SHIFT_JIS, UTF_16LE};
    select(vec![UTF_8, UTF_8, UTF_16LE, SHIFT_JIS, GBK, ISO_2022_JP])
}

/// Some are enough for a file that is compared only at its ends.
fn record_counts() -> impl Strategy<Value = usize> {
    prop_oneof![9 => 0..3_usize, 1 => 1500..1600_usize]
}

fn compressed(bytes: &[u8], is_gzip: bool) -> Vec<u8> {
    if is_gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::encode_all(bytes, 1).unwrap()
    }
}

/// A file of so many records, with an ending that its writer writes again each time.
#[derive(Debug, Clone, Copy)]
struct Export {
    name: &'static str,
    head: &'static str,
    /// `N` stands for the record's number here, and for the count of records in `ending`.
    record: &'static str,
    separator: &'static str,
    ending: &'static str,
}

impl Export {
    const ALL: [Self; 8] = [
        Self::new("a.json", "{\"a\":[", "{\"n\":N}", ",", "]}"),
        Self::new("a.json", "{\n \"a\": [\n", "  {\n \"n\": N}", ",\n", "\n ],\n \"b\": [N]\n}\n"),
        Self::new("a.csv", "n,s\n", "N,x\n", "", "end,N\n"),
        Self::new("a.csv", "n,s\r\n", "N,\"x\r\ny\"\r\n", "", "\r\n,\r\nend,N"),
        Self::new("a.csv", "n,s\n", "N,x\n", "", "# N rows\n"),
        Self::new("a.csv", "n,s\n", "N,x\n", "", "\x1a"),
        Self::new("a.csv", "n,s\n", "N,x\n", "end,1\nn,s\n", "end,1\n"),
        Self::new("a.jsonl", "", "{\"n\":N}\n", "", "end,N\n"),
    ];

    const fn new(
        name: &'static str,
        head: &'static str,
        record: &'static str,
        separator: &'static str,
        ending: &'static str,
    ) -> Self {
        Self { name, head, record, separator, ending }
    }

    fn of(self, count: usize) -> String {
        let numbered = |text: &str, number: usize| text.replace('N', &number.to_string());
        let records: Vec<_> = (0..count).map(|number| numbered(self.record, number)).collect();
        [self.head, &records.join(self.separator), &numbered(self.ending, count)].concat()
    }

    fn reading(self, encoding: &'static Encoding) -> Reading {
        let format = Format {
            encoding: Some(encoding),
            header: Some(true),
            comment: Some("#".into()),
            trailer: r"^end,(?<count>\d+)".parse().ok().filter(|_| self.ending.contains("end")),
            records: vec!["a".into()],
            ..Format::default()
        };
        Reading::new(self.name, &untyped(format), None)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn vector_and_scalar_framers_agree(bytes in noise()) {
        for (ConversionSettings { format, .. }, layout) in framings() {
            for input in [Input::Growing, Input::Stalled, Input::Sealed] {
                let frame = |mut framer: Framer| framer.frame(&bytes, &Cursor::default(), input, usize::MAX);
                let framer = || layout.framer(&format, &Default::default());
                prop_assert_eq!(frame(framer()), frame(framer().scalar()));
            }
        }
    }

    #[test]
    fn lines_are_counted_alike_in_any_steps(bytes in noise(), cuts in vec(any::<Index>(), 0..4)) {
        let mut counter = LineCounter::new(0, false);
        some_cuts(&bytes, &cuts).into_iter().chain([bytes.len()]).for_each(|cut| counter.advance(&bytes, cut));
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        prop_assert_eq!(counter.lines, text.matches(['\r', '\n']).count() as u64);
    }

    #[test]
    fn cuts_and_restarts_change_nothing(bytes in noise(), cuts in vec(any::<Index>(), 1..8)) {
        for (conversion, layout) in framings() {
            let read = |cuts: &[usize]| Reading::new("file", &conversion, Some(&layout)).run(&bytes, cuts);
            prop_assert_eq!(read(&some_cuts(&bytes, &cuts)), read(&[]), "{:?}", layout);
        }
    }

    #[test]
    fn a_container_log_gives_what_each_stream_printed(
        records in vec(printed(), 0..5),
        turns in vec(any::<bool>(), 0..40),
        is_docker: bool,
        joins_lines: bool,
        cuts in vec(any::<Index>(), 0..12),
    ) {
        let file = container_log(&records, &turns, is_docker);
        let record_start = "^go".parse().ok().filter(|_| joins_lines);
        let container = Some(ContainerSetting::Auto);
        let conversion = untyped(Format { container, record_start, ..Format::default() });
        let found = Reading::new("0.log", &conversion, None).run(&file, &some_cuts(&file, &cuts)).records();
        for (is_stderr, stream) in [(false, "stdout"), (true, "stderr")] {
            let expected = records.iter().filter(|record| record.0 == is_stderr).flat_map(|(_, lines)| {
                let lines = Vec::from_iter(lines.iter().map(|parts| String::from_utf8(parts.concat()).unwrap()));
                if joins_lines { vec![lines.join("\n")] } else { lines }
            });
            let found = found.iter().filter(|record| record["stream"] == stream);
            prop_assert_eq!(Vec::from_iter(found.map(|record| record["line"].as_str().unwrap())), Vec::from_iter(expected));
        }
    }

    #[test]
    fn cuts_and_restarts_change_nothing_in_a_container_log(
        bytes in container_noise(),
        cuts in vec(any::<Index>(), 1..8),
        joins_lines: bool,
        on_error in select(&[ErrorPolicy::DeadLetter, ErrorPolicy::Fail][..]),
    ) {
        let record_start = "^a".parse().ok().filter(|_| joins_lines);
        let pattern = "^(?<a>[^b]+)".parse().ok();
        let format = Format { record_start, pattern, detects_json: true, ..Format::default() };
        let conversion = ConversionSettings { on_error, ..untyped(format) };
        let layout = Layout { container: Some(Container::Cri), ..layout(Shape::Lines) };
        let reading = || Reading::new("0.log", &conversion, Some(&layout));
        let mut rewound = reading();
        for size in some_cuts(&bytes, &cuts) {
            while rewound.step(&bytes, size, Input::Growing).unwrap_or(false) {}
            let read = rewound.request.bookmark;
            rewound.request.bookmark = read.without_ending().unwrap_or(read);
        }
        let at_once = reading().run(&bytes, &[]);
        prop_assert_eq!(&reading().run(&bytes, &some_cuts(&bytes, &cuts)), &at_once);
        prop_assert_eq!(rewound.run(&bytes, &[]), at_once);
    }

    #[test]
    fn a_preset_gives_json_or_a_dead_letter_for_a_damaged_line(
        (preset, line) in select(vec![
            (Preset::Combined, r#"::1 - u [04/Jan/2027:08:00:00 +0000] "GET /\x22 HTTP/1.1" 200 5 "-" "a" "b""#),
            (Preset::Syslog, r#"<13>1 2027-01-01T00:00:00Z h a 1 m [a b="\]"][c] text"#),
            (Preset::Syslog, "<13>Jan  4 08:00:00 h a[1]: text"),
            (Preset::Logfmt, r#"a=1 "b c"="\u00e9\x41" d e=-0.5"#),
        ]),
        place: Index,
        length in 0..30_usize,
        insert in "[é0 \"\\\\=\\[\\]-]{0,3}",
    ) {
        let start = place.index(line.len());
        let line = [&line[..start], &insert, &line[line.len().min(start + length % 4 * length)..], "."].concat();
        let conversion = untyped(Format { preset: Some(preset), ..Format::default() });
        let outcome = Reading::new("a.log", &conversion, Some(&layout(Shape::Lines))).run(line.as_bytes(), &[]);
        prop_assert_eq!(outcome.read(), 1);
        prop_assert!(outcome.published.iter().all(|value| serde_json::from_slice::<Value>(value).is_ok()));
    }

    #[test]
    fn every_policy_accounts_for_the_same_records_and_publishes_only_json(
        bytes in noise(),
        name in select(&["a.csv", "a.tsv", "a.jsonl", "a.json", "a.log"][..]),
        infer: Option<bool>,
    ) {
        let read = |on_error| {
            let mut conversion = ConversionSettings { on_error, on_violation: on_error, ..ConversionSettings::default() };
            conversion.schema.infer = infer;
            Reading::new(name, &conversion, None).run(&bytes, &[])
        };
        let [kept, dropped, rescued, halted] =
            [ErrorPolicy::DeadLetter, ErrorPolicy::Drop, ErrorPolicy::Permissive, ErrorPolicy::Fail].map(read);
        prop_assert_eq!(&dropped.published, &kept.published);
        prop_assert_eq!(dropped.dropped, kept.dead_letters.len() as u64);
        prop_assert_eq!(rescued.read(), kept.read());
        prop_assert!(kept.published.starts_with(&halted.published));
        prop_assert!(halted.failure.is_some() || kept.dead_letters.is_empty());
        for value in kept.published.iter().chain(&rescued.published) {
            let text = str::from_utf8(value).unwrap();
            prop_assert!(serde_json::from_str::<IgnoredAny>(text).is_ok() && !text.contains('\n'));
        }
    }

    #[test]
    fn no_line_of_text_goes_missing(bytes in noise(), on_error in select(&[ErrorPolicy::DeadLetter, ErrorPolicy::Drop][..])) {
        let lines = bytes.split(|byte| b"\r\n".contains(byte));
        let is_text = |line: &&[u8]| {
            line.iter().skip_while(|&&byte| byte == 0).any(|byte| !b" \t\x1a".contains(byte))
        };
        let mut conversion = ConversionSettings { on_error, ..ConversionSettings::default() };
        conversion.output.kind = OutputType::Raw;
        let outcome = Reading::new("file", &conversion, Some(&layout(Shape::Lines))).run(&bytes, &[]);
        prop_assert_eq!(outcome.read(), lines.filter(is_text).count() as u64);
    }

    #[test]
    fn well_formed_csv_reads_as_the_csv_crate_reads_it(
        rows in vec(vec("[a1,;|\t\"\r\n 表ソポ本]{0,5}", 2), 1..5),
        delimiter in select(&b",;\t|"[..]),
        terminator in select(&[csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')][..]),
        quote_style in select(&[csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][..]),
        encoding in encodings(),
    ) {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(terminator)
            .quote_style(quote_style)
            .from_writer(Vec::new());
        writer.write_record(["id", "left", "right"]).unwrap();
        rows.iter().for_each(|row| writer.write_record(["x", &row[0], &row[1]]).unwrap());
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(text.as_bytes());
        let expected: Vec<Value> = reader
            .deserialize::<(String, Option<String>, Option<String>)>()
            .map(|row| row.map(|(id, left, right)| json!({ "id": id, "left": left, "right": right })).unwrap())
            .collect();

        let conversion = untyped(Format { encoding: Some(encoding), ..Format::default() });
        let file = encoded(&text, encoding);
        for cuts in [Vec::new(), every_cut(&file)] {
            prop_assert_eq!(&Reading::new("a.csv", &conversion, None).run(&file, &cuts).records(), &expected);
        }
    }

    #[test]
    fn json_gives_its_objects_however_they_are_laid_out(
        objects in vec(object(), 0..4),
        encoding in encodings(),
        cuts in vec(any::<Index>(), 0..8),
    ) {
        let nested = json!({ "x": { "a": [{}] }, "y": "a", "a": objects, "z": [1] });
        for (name, text, records) in [
            ("a.jsonl", objects.iter().map(|object| format!("{object}\r\n")).collect(), None),
            ("a.json", objects.iter().map(|object| format!("{object:#}")).collect(), None),
            ("a.json", json!(objects).to_string(), None),
            ("a.json", format!("{nested:#}"), Some("a".to_owned())),
        ] {
            let records = Vec::from_iter(records);
            let conversion = untyped(Format { encoding: Some(encoding), records, ..Format::default() });
            let file = encoded(&text, encoding);
            let outcome = Reading::new(name, &conversion, None).run(&file, &some_cuts(&file, &cuts));
            prop_assert_eq!(&outcome.records(), &objects, "{}", text);
        }
    }

    #[test]
    fn an_ending_that_is_written_again_repeats_no_record(
        export in select(&Export::ALL[..]),
        // How many records each version adds, and how much of it is read before the next comes.
        versions in vec((record_counts(), any::<Option<Index>>()), 1..5),
        encoding in encodings(),
        is_gzip: Option<bool>,
        depth in select(&[CompareDepth::Windows, CompareDepth::Full][..]),
    ) {
        let version = |count| {
            let file = encoded(&export.of(count), encoding);
            is_gzip.map_or(file.clone(), |is_gzip| compressed(&file, is_gzip))
        };
        let mut reading = export.reading(encoding);
        let mut count = 1;
        while reading.step(&version(1), version(1).len(), Input::Sealed).unwrap() {}
        for (added, cut) in versions {
            count += added;
            let file = version(count);
            reading.resume(&file, if added > 0 { depth } else { CompareDepth::Full });
            let known = reading.request.bookmark.fingerprint.length as usize;
            let (size, input) = match cut.filter(|_| is_gzip.is_none()) {
                Some(cut) => (known.max(cut.index(file.len())), Input::Growing),
                None => (file.len(), Input::Sealed),
            };
            while reading.step(&file, size, input).unwrap() {}
        }
        let file = version(count);
        reading.resume(&file, CompareDepth::Full);
        while reading.step(&file, file.len(), Input::Sealed).unwrap() {}
        let whole = super::cover(&snapshot(&file, "")).unwrap();
        prop_assert_eq!(reading.request.bookmark.fingerprint, whole.fingerprint);
        prop_assert_eq!(reading.outcome, export.reading(encoding).run(&file, &[]));
    }

    #[test]
    fn reading_again_from_the_last_record_finds_no_other(
        bytes in noise(),
        cuts in vec(any::<Index>(), 0..4),
    ) {
        for (conversion, layout) in framings() {
            let mut reading = Reading::new("file", &conversion, Some(&layout));
            for size in some_cuts(&bytes, &cuts) {
                while reading.step(&bytes, size, Input::Growing).unwrap() {}
                let read = reading.request.bookmark;
                reading.request.bookmark = read.without_ending().unwrap_or(read);
                reading.resume(&bytes, CompareDepth::Full);
            }
            let at_once = Reading::new("file", &conversion, Some(&layout)).run(&bytes, &[]);
            prop_assert_eq!(reading.run(&bytes, &[]), at_once, "{:?}", layout);
        }
    }

    #[test]
    fn members_of_an_archive_read_as_their_content(
        bytes in noise(),
        is_gzip: bool,
        seam: Index,
        cuts in vec(any::<Index>(), 1..5),
        framing in select(framings()),
    ) {
        let (first, second) = bytes.split_at(seam.index(bytes.len() + 1));
        let archive = [compressed(first, is_gzip), compressed(second, is_gzip)].concat();
        let reading = || Reading::new("file", &framing.0, Some(&framing.1));
        prop_assert_eq!(reading().run(&archive, &some_cuts(&archive, &cuts)), reading().run(&bytes, &[]));
    }
}

#[test]
fn a_file_of_many_blocks_resumes_after_each() {
    let rows = 40_000;
    let file: String =
        (0..rows).map(|row| format!("{row},\"two\r\nlines\"\r\n\"stray\r\n")).collect();
    let file = format!("id,text\r\n{file}").replace("\"stray\r\n1", "1").into_bytes();
    let conversion = ConversionSettings {
        format: Format { header: Some(true), ..Format::default() },
        ..ConversionSettings::default()
    };
    let outcome = Reading::new("a.csv", &conversion, None).run(&file, &[file.len() / 3]);
    let expected =
        (0..rows).map(|row| format!(r#"{{"id":{row},"text":"two\r\nlines"}}"#).into_bytes());
    assert!(outcome.published.into_iter().eq(expected));
    let strays = memchr::memmem::find_iter(&file, "\"stray").map(|offset| offset as u64);
    assert!(outcome.dead_letters.iter().map(|(offset, ..)| *offset).eq(strays));
}

#[test]
fn a_partial_line_is_given_up_only_if_it_holds_up_the_other_stream() {
    let format = Format { container: Some(ContainerSetting::Cri), ..Format::default() };
    let mut conversion = untyped(format);
    conversion.output.kind = OutputType::Raw;
    let (partial, other) =
        ("2027-01-01T00:00:00Z stderr P a\n", "2027-01-01T00:00:00Z stdout F b\n");
    for (others, input, published) in [
        (0, Input::Stalled, 0),
        (1, Input::Growing, 0),
        (1, Input::Stalled, 2),
        (40_000, Input::Growing, 40_001),
    ] {
        let file = [partial, &other.repeat(others)].concat();
        let mut reading = Reading::new("0.log", &conversion, None);
        while reading.step(file.as_bytes(), file.len(), input).unwrap() {}
        assert_eq!(reading.outcome.published.len(), published, "{others} {input:?}");
    }

    let rest = "2027-01-01T00:00:00Z stderr F c\n";
    let file = [partial, other, rest].concat();
    let mut reading = Reading::new("0.log", &conversion, None);
    while reading.step(file.as_bytes(), file.len() - rest.len(), Input::Sealed).unwrap() {}
    let outcome = reading.run(file.as_bytes(), &[]);
    assert_eq!(outcome.published, [b"a", b"b"]);
    assert_eq!(outcome.dead_letters, [(0, 1, FaultKind::SplitRecord)]);
}

#[test]
fn only_a_change_after_the_last_record_continues_a_file() {
    let export = Export::ALL[2];
    let file = export.of(2).into_bytes();
    let mut reading = export.reading(UTF_8);
    while reading.step(&file, file.len(), Input::Sealed).unwrap() {}
    let read = reading.request.bookmark;
    let compare_with =
        |text: &str| compare(&snapshot(text.as_bytes(), ""), &read, CompareDepth::Full).unwrap();
    assert!(compare_with("n,s\n0,x\n1,x\nend,2\n").is_unchanged(&read));
    for text in ["n,s\n0,x\n1,x\n", "n,s\n0,x\n1,x\nen", "n,s\n0,x\n1,x\n2,xyz\n"] {
        assert!(
            compare_with(text).continues() && !compare_with(text).is_unchanged(&read),
            "{text}"
        );
    }
    assert_eq!(compare_with("n,s\n0,x\n1,x"), Comparison::Shorter);
    assert_eq!(compare_with("n,s\n0,x\n1,y\nend,2\n"), Comparison::Differs);
}

#[test]
fn a_lone_row_that_passed_for_a_header_is_read_once_it_proves_to_be_data() {
    let file = Vec::from("B1,x\nB2,x\n");
    let mut reading = Reading::new("a.csv", &ConversionSettings::default(), None);
    while reading.step(&file, "B1,x".len(), Input::Sealed).unwrap() {}
    assert_eq!(reading.outcome.read(), 0);
    assert_eq!(reading.run(&file, &[]).records().len(), 2);
}
