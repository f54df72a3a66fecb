//! JSON, fixed-width and plain lines, encodings, and files that cannot be read.

use crate::support::{Folder, preview, preview_csv};

const TWO: &[&str] = &[r#"{"a":1}"#, r#"{"a":2}"#];

#[test]
fn a_file_with_another_extension_is_json_lines_or_lines_by_its_start() {
    preview("a.log", "{\"a\":1}\n{\"a\":2}\n", &[]).gives(TWO);
    preview("a.log", "{x} 1,2\n007\n", &[]).gives(&[r#"{"line":"{x} 1,2"}"#, r#"{"line":"007"}"#]);
}

#[test]
fn json_lines_are_checked_and_forwarded_byte_for_byte() {
    let record = r#"{ "z": 1.10000000000000000000001e2,  "a": "\u00e9" }"#;
    preview("a.ndjson", format!("{record}\r\n{{\"a\":\n[1]\n{{}} x\n"), &[])
        .publishes(&[record])
        .refuses(&[(2, "invalid_json"), (3, "not_an_object"), (4, "invalid_json")]);
}

#[test]
fn json_is_an_array_or_objects_in_a_row_and_comes_out_on_one_line() {
    for content in [
        r#"[{"a":1},{"a":2}]"#,
        "[\n  {\n    \"a\": 1\n  },\n  {\n    \"a\": 2\n  }\n]\n",
        r#"{"a":1}{"a":2}"#,
        "{\r\n\"a\": 1}\r\n{\"a\":2}",
    ] {
        preview("a.json", content, &[]).gives(TWO);
    }
    preview("a.json", r#"[{"a":1},7,{"a":},{"a":2}]"#, &[])
        .publishes(TWO)
        .refuses(&[(1, "not_an_object"), (1, "invalid_json")]);
    preview("a.json", r#"[{"a":1},{"a":2},"#, &[])
        .publishes(TWO)
        .fails("ends before its JSON does");
}

#[test]
fn a_pointer_picks_a_nested_array() {
    let items = &["format.records=/data/items"];
    preview(
        "a.json",
        r#"{"items":[{"a":0}],"data":{"n":"items","items":[{"a":1},{"a":2}],"z":[{}]}}"#,
        items,
    )
    .gives(TWO);
    preview("a.json", r#"{"data":{"rows":[{"a":1}]}}"#, items).fails("format.records");
}

#[test]
fn a_stray_bracket_in_a_nested_array_hides_no_record() {
    let items = &["format.records=/items"];
    preview("a.json", r#"{"items":[{"a":1}},{"a":2}]}"#, items)
        .publishes(TWO)
        .refuses(&[(1, "invalid_json")]);
    preview("a.json", r#"{"items":[{"a":1}],{"a":2}]}"#, items)
        .publishes(TWO)
        .refuses(&[(1, "invalid_json")]);
    preview("a.json", r#"{"items":[{"a":1},{"a":2}],"next":{"a":3}}"#, items).gives(TWO);
}

#[test]
fn declared_columns_apply_to_json_and_inference_is_optional() {
    let content = "{\"n\":\"5\",\"x\":[1, 2],\"e\":\"\"}\n";
    preview("a.jsonl", content, &["columns=[{name='e'},{name='n',type='integer'}]"])
        .gives(&[r#"{"e":"","n":5,"x":[1, 2]}"#]);
    preview("a.jsonl", content, &["infer=true"]).gives(&[r#"{"n":5,"x":[1, 2],"e":""}"#]);
}

#[test]
fn fixed_width_counts_characters_or_bytes_or_whole_records() {
    let columns = "columns=[{name='who',start=1,width=5},{name='sum',type='decimal',start=6,width=6,implied_scale=2}]";
    let records = &[r#"{"who":"Zoë","sum":12.50}"#, r#"{"who":"Al","sum":null}"#];
    preview("a.dat", "Zoë  001250\n Al\n", &[columns]).gives(records);
    preview("a.dat", "Zoë 001250\n Al\n", &[columns, "format.width_unit=bytes"]).gives(records);
    preview("a.dat", "Zoë 001250Al         cut", &[columns, "format.record_bytes=11"])
        .publishes(records)
        .refuses(&[(1, "field_count")]);
}

#[test]
fn a_ctrl_z_is_data_inside_a_record_of_fixed_size() {
    let settings = ["columns=[{name='a',width=2}]", "format.record_bytes=2"];
    preview("a.dat", "x\x1a", &settings).gives(&[r#"{"a":"x\u001a"}"#]);
    preview("a.dat", "xy\x1a", &settings).gives(&[r#"{"a":"xy"}"#]);
}

#[test]
fn a_pattern_makes_columns_and_continuation_lines_are_joined() {
    let pattern = r"format.pattern=(?s)^(?<code>\d+) (?<text>.*)";
    let content = "200 fine\n500 broke\n  at main\n";
    preview("a.log", content, &[pattern])
        .publishes(&[r#"{"code":200,"text":"fine"}"#, r#"{"code":500,"text":"broke"}"#])
        .refuses(&[(3, "no_match")]);
    preview("a.log", content, &[pattern, r"format.record_start=^\d"])
        .gives(&[r#"{"code":200,"text":"fine"}"#, r#"{"code":500,"text":"broke\n  at main"}"#]);
}

#[test]
fn a_byte_order_mark_or_the_setting_names_the_encoding() {
    let (text, record) = ("\u{feff}Größe;b\r\n€;1\r\n", &[r#"{"Größe":"€","b":1}"#]);
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    preview_csv(utf16(u16::to_le_bytes), &[]).gives(record);
    preview_csv(utf16(u16::to_be_bytes), &[]).gives(record);
    preview_csv(&utf16(u16::to_le_bytes)[2..], &["format.encoding=utf-16le"]).gives(record);
    preview_csv(&utf16(u16::to_le_bytes)[2..], &[]).fails("format.encoding");
    preview_csv(b"Gr\xf6\xdfe;b\n\x80;1\n", &["format.encoding=latin1"]).gives(record);
    preview_csv(text, &["format.encoding=latin1"]).gives(record);
}

#[test]
fn half_a_japanese_character_is_not_a_backslash() {
    preview("a.json", b"[{\"a\":\"\x95\\\"},{\"a\":2}]", &["format.encoding=shift_jis"])
        .gives(&[r#"{"a":"表"}"#, TWO[1]]);
}

#[test]
fn bytes_that_do_not_decode_cost_their_record_and_are_never_replaced() {
    let run = preview_csv(b"a\n1\n\xe9\n2\n", &[]);
    run.publishes(TWO).refuses(&[(3, "invalid_encoding")]).explains("format.encoding");
    assert_eq!(run.dead_letters[0]["record_base64"], "6Q==");
    preview_csv(b"\xff\xfea\0\n\0\x00\xd8\n\0", &[])
        .publishes(&[])
        .refuses(&[(2, "invalid_encoding")]);
    preview_csv(b"\xe9\n1\n", &[]).fails("format.encoding");
}

#[test]
fn a_file_that_is_not_text_fails_and_the_others_go_on() {
    let noise: Vec<u8> = (0..=255).cycle().take(2000).collect();
    for (content, reason) in [(&b"PK\x03\x04rest"[..], "zip archive"), (&noise, "binary")] {
        let folder = Folder::new().with("a.csv", content).with("b.csv", "a\n1\n2\n");
        folder.preview(&["a.csv", "b.csv"], &[]).publishes(TWO).fails(reason);
    }
}

#[test]
fn a_file_without_records_is_not_a_fault() {
    for (name, content) in
        [("a.csv", ""), ("a.csv", "a,b"), ("a.csv", "a,b\n"), ("a.json", "[]"), ("a.log", "\n")]
    {
        preview(name, content, &[]).gives(&[]);
    }
}

#[test]
fn a_span_never_marks_other_text_than_the_bad_field() {
    let content = "[{\"id\": 1, \"qty\": \"x\"}, {\n \"id\": 2,\n \"qty\": \"x\"\n}]";
    let run = preview("a.json", content, &["columns=[{name='qty',type='integer'}]"]);
    assert_eq!(run.dead_letters[0]["span"], serde_json::json!({ "start": 17, "end": 20 }));
    assert!(run.dead_letters[1]["span"].is_null());
}
