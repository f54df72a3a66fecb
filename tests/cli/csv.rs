//! Dialects, rows that are not records, quotes and headers.

use crate::support::{Folder, preview, preview_csv};

const TWO: &[&str] = &[r#"{"id":1,"name":"Ann"}"#, r#"{"id":2,"name":"Bob"}"#];

#[test]
fn the_usual_dialects_need_no_settings() {
    for content in [
        "id,name\n1,Ann\n2,Bob\n",
        "id;name\r\n1;Ann\r\n2;Bob",
        "id\tname\r1\tAnn\r2\tBob\r",
        "id|name\n1|Ann\n2|Bob\n",
        "\u{feff}\"id\",\"name\"\n\"1\",\"Ann\"\n\"2\",\"Bob\"\n",
        "'id','name'\n1,'Ann'\n2,'Bob'\n",
        "id, name\n1, \"Ann\"\n2, Bob\n",
        "sep=:\r\nid:name\r\n1:Ann\r\n2:Bob\r\n",
        "id,name,\n1,Ann,\n2,Bob,\n",
        "id,name\n1,Ann,\n2,Bob\n",
    ] {
        preview_csv(content, &[]).gives(TWO);
    }
}

#[test]
fn commas_in_text_and_numbers_do_not_outvote_the_delimiter() {
    preview_csv("who;sum\nLee, A, Jr;1,5\nKim, B, Sr;1.200,25\n", &[])
        .gives(&[r#"{"who":"Lee, A, Jr","sum":1.5}"#, r#"{"who":"Kim, B, Sr","sum":1200.25}"#]);
    preview_csv("1,5;2,5\n3,5;4,5\n", &[])
        .gives(&[r#"{"column_1":1.5,"column_2":2.5}"#, r#"{"column_1":3.5,"column_2":4.5}"#]);
    preview_csv("tags\na;b\nc;d\n", &[]).gives(&[r#"{"tags":"a;b"}"#, r#"{"tags":"c;d"}"#]);
}

#[test]
fn spaces_are_a_delimiter_only_between_amounts() {
    preview_csv("  1.5   2 \n 30.5  40 \n", &[])
        .gives(&[r#"{"column_1":1.5,"column_2":2}"#, r#"{"column_1":30.5,"column_2":40}"#]);
    preview_csv("\"the town\" \"x\" \"y\"\n\"Bad Ems\" 1 2\n", &[])
        .gives(&[r#"{"the town":"Bad Ems","x":1,"y":2}"#]);
    for (name, value) in [
        ("full name", "Ann Lee"),
        ("phone number", "555 1234"),
        ("street and number", "12 High Street"),
    ] {
        preview_csv(format!("{name}\n{value}\n"), &[])
            .gives(&[&format!(r#"{{"{name}":"{value}"}}"#)]);
    }
    preview_csv("a b c\n1  3\n", &["format.delimiter=' '"]).gives(&[r#"{"a":1,"b":null,"c":3}"#]);
}

#[test]
fn settings_replace_what_would_be_found() {
    preview_csv("id~|name\n1~|Ann\n2~|\"Bob\"\n", &["format.delimiter=~|"]).gives(TWO);
    preview_csv("id§name\n1§Ann\n2§*Bob*\n", &["format.delimiter=§", "format.quote=*"]).gives(TWO);
    preview_csv("a,b\n\"x,y\"\n", &["format.quote=''"]).gives(&[r#"{"a":"\"x","b":"y\""}"#]);
    preview_csv("a\n\"x^\"y^^\"\n", &["format.escape=^"]).gives(&[r#"{"a":"x\"y^"}"#]);
    preview_csv("a;b\n1,234;1 000\n", &["format.decimal=,", "format.thousands=' '"])
        .gives(&[r#"{"a":1.234,"b":1000}"#]);
    preview_csv("a;b\n1,234;x\n", &["format.thousands=,"]).gives(&[r#"{"a":1234,"b":"x"}"#]);
}

#[test]
fn quotes_are_doubled_or_backslashed_and_are_data_inside_a_field() {
    for (field, text) in [
        (r#""say ""hi"", then go""#, r#"say \"hi\", then go"#),
        (r#""say \"hi\", then go""#, r#"say \"hi\", then go"#),
        (r#""C:\temp\""#, r"C:\\temp\\"),
        (r#"5" nail"#, r#"5\" nail"#),
        ("\"two\r\n\r\nlines\"", r"two\r\n\r\nlines"),
    ] {
        preview_csv(format!("a,b\n{field},1\n"), &[])
            .gives(&[&format!(r#"{{"a":"{text}","b":1}}"#)]);
    }
}

#[test]
fn rows_that_are_not_records_are_counted_as_skipped() {
    for (content, settings, skipped) in [
        ("Staff list\n\nid,name\n1,Ann\n2,Bob\n", &[][..], 2),
        ("Staff list,\nAs of:,today\nid,name\n1,Ann\n2,Bob\n", &[], 2),
        ("id,name\n\n1,Ann\n,\n \n2,Bob\n\x1a", &[], 3),
        ("id,name\n1,Ann\n\u{feff}id,name\n2,Bob\n", &[], 1),
        ("id,name\n1,Ann\n\0\0\0\x002,Bob\n", &[], 1),
        ("a,b\nc,d\nid,name\n1,Ann\n2,Bob\n", &["format.skip_rows=2"], 2),
        ("#a,b\nid,name\n1,Ann\n#\"3,Cy\n2,Bob\n", &["format.comment=#"], 2),
        ("id,name\n1,Ann\n2,Bob\nEND,2\n", &[r"format.trailer=^END,(?<count>\d+)"], 1),
    ] {
        let folder = Folder::new().with("a.csv", content);
        folder.preview(&["a.csv"], settings).gives(TWO);
        assert_eq!(folder.validate("a.csv", settings)["skipped"], skipped, "{content:?}");
    }
}

#[test]
fn a_row_that_names_groups_of_columns_is_a_title() {
    preview_csv("Who,,Size,\nid,name,x,y\n1,Ann,2,3\n", &[])
        .gives(&[r#"{"id":1,"name":"Ann","x":2,"y":3}"#]);
}

#[test]
fn a_title_is_logged_and_can_be_overruled() {
    let content = "id,,\na,b,c\nd,e,f\n";
    preview_csv(content, &[]).gives(&[r#"{"a":"d","b":"e","c":"f"}"#]).logs("format.skip_rows = 0");
    assert_eq!(
        preview_csv(content, &["format.skip_rows=0"]).refuses(&[]).stdout.lines().count(),
        2
    );
}

#[test]
fn a_list_or_a_version_does_not_change_the_decimal_mark_of_another_column() {
    for other in ["\"1,2\"", "1.100.200"] {
        let run = preview_csv(format!("a,b\n{other},1.250\n"), &[]);
        assert_eq!(run.logs("format.decimal").json()["b"], "1.250");
    }
    preview_csv("a,b\n\"1.000,5\",1.250\n", &[]).gives(&[r#"{"a":1000.5,"b":"1.250"}"#]);
}

#[test]
fn a_trailer_with_another_count_fails_the_file() {
    preview_csv("id,name\n1,Ann\n2,Bob\nEND,3\n", &[r"format.trailer=^END,(?<count>\d+)"])
        .publishes(TWO)
        .fails("announces 3 records, but the file has 2");
}

#[test]
fn a_file_fails_without_the_trailer_that_counts_its_records() {
    let trailer = &[r"format.trailer=^END,(?<count>[\d.]+)"];
    for content in [
        "id,name\n1,Ann\n2,Bob\n",
        "id,name\n1,Ann\nEND,1\nid,name\n2,Bob\n",
        "id,name\n1,Ann\n2,Bob\nEN",
    ] {
        let run = preview_csv(content, &[trailer[0], "on_error=drop"]);
        run.publishes(TWO).fails("ends without a trailer");
    }
    for content in ["id,name\n", "id,name", "\n"] {
        preview_csv(content, trailer).fails("ends without a trailer");
    }
    preview("a.jsonl", "{}\n", trailer).fails("ends without a trailer");
    preview_csv("END,2\n", trailer).fails("announces 2 records, but the file has 0");

    for content in ["", "END,0", "id,name\nEND,0\n"] {
        preview_csv(content, trailer).gives(&[]);
        preview_csv(content, &[trailer[0], "format.header=true", "key=id"]).gives(&[]);
    }
    preview_csv("id,name\n1,Ann\nEND,1\nid,name\n2,Bob\nEND,1\n", trailer).gives(TWO);
    preview_csv(format!("id,name\n{}END,1.000\n", "1,Ann\n".repeat(1000)), trailer).refuses(&[]);
    preview_csv("id,name\n1,Ann\n2,Bob\n", &["format.trailer=^END"]).gives(TWO);
}

#[test]
fn no_number_of_empty_rows_hides_the_table_below() {
    for (empty_row, table) in [
        (",,,\n", "id,name\n1,Ann\n2,Bob\n"),
        (";;;\r\n", "id;name\r\n1;Ann\r\n2;Bob\r\n"),
        ("\"\",\"\"\n", "id,name\n1,Ann\n2,Bob\n"),
        ("  \n", "id,name\n1,Ann\n2,Bob\n"),
    ] {
        for count in [199, 200, 30_000] {
            let folder = Folder::new().with("a.csv", empty_row.repeat(count) + table);
            folder.preview(&["a.csv"], &[]).gives(TWO);
            assert_eq!(folder.validate("a.csv", &[])["skipped"], count);
        }
        preview_csv(empty_row.repeat(300), &[]).gives(&[]);
    }
}

#[test]
fn a_file_whose_only_content_cannot_be_split_fails() {
    preview_csv("\"\"text\n", &[]).fails("format.quote");
    preview_csv(",".repeat(20_000) + "text\n", &[]).fails("10000 columns");
    let settings = ["columns=[{name='a',width=2}]", "format.record_bytes=2", "format.skip_rows=1"];
    preview("a.dat", "aabbcc", &settings).fails("format.skip_rows");
}

#[test]
fn a_stray_quote_costs_one_record() {
    preview_csv("id,name\n9,\"Cy\n1,Ann\n2,Bob\n", &[])
        .publishes(TWO)
        .refuses(&[(2, "bad_quoting")]);
    preview_csv("id,name\n1,Ann\n9,\"Cy\n2,\"Bob\"\n8,\"D\"i\n", &[])
        .publishes(TWO)
        .refuses(&[(3, "bad_quoting"), (5, "bad_quoting")]);
}

#[test]
fn a_well_quoted_record_of_several_lines_is_one_dead_letter() {
    let content = format!("id,name\n1,Ann\n8,\"a\nb\",c\n9,\"{}\"\n2,Bob\n", "long\n".repeat(100));
    let run = preview_csv(content, &["max_record_bytes=200"]);
    run.publishes(TWO).refuses(&[(3, "field_count"), (5, "too_large")]);
    assert_eq!(run.dead_letters[0]["record"], "8,\"a\nb\",c");
}

#[test]
fn a_short_row_is_refused_unless_the_file_is_ragged() {
    let content = "id,name\n1,Ann\n9\n2,Bob\n";
    preview_csv(content, &[])
        .publishes(TWO)
        .refuses(&[(3, "field_count")])
        .explains("format.ragged");
    preview_csv(content, &["format.ragged=true"]).gives(&[
        TWO[0],
        r#"{"id":9,"name":null}"#,
        TWO[1],
    ]);

    let content =
        format!("name,born,wed,died\n{}", "A,1901-01-01\nB,1902-02-02,1930-03-03\n".repeat(5));
    let records = [
        r#"{"name":"A","born":"1901-01-01","wed":null,"died":null}"#,
        r#"{"name":"B","born":"1902-02-02","wed":"1930-03-03","died":null}"#,
    ];
    preview_csv(&content, &[]).gives(&records.repeat(5));
    assert_eq!(preview_csv(content, &["format.ragged=false"]).dead_letters.len(), 10);
}

#[test]
fn the_row_labels_that_r_writes_get_a_column() {
    preview_csv("\"x\" \"y\"\n\"Ulm\" 5 6\n", &[]).gives(&[r#"{"column_1":"Ulm","x":5,"y":6}"#]);
    preview_csv("\"x\",\"y\"\n\"1\",5,6\n\"2\",7,8\n", &[])
        .gives(&[r#"{"column_1":1,"x":5,"y":6}"#, r#"{"column_1":2,"x":7,"y":8}"#]);
}

#[test]
fn a_first_row_of_data_is_not_the_header() {
    for amount in ["$5.00", "1,234"] {
        let record = format!(r#"{{"column_1":"x","column_2":"{amount}"}}"#);
        preview_csv(format!("x;{amount}\n").repeat(2), &[]).gives(&[&record, &record]);
    }
    preview_csv("1,Ann\n2,Bob\n", &[])
        .gives(&[r#"{"column_1":1,"column_2":"Ann"}"#, r#"{"column_1":2,"column_2":"Bob"}"#]);
    preview_csv("Up,2009\nHer,2013\n", &[])
        .gives(&[r#"{"column_1":"Up","column_2":2009}"#, r#"{"column_1":"Her","column_2":2013}"#]);
    let columns = "columns=[{name='id',type='integer'},{name='name'}]";
    preview_csv("1,Ann\n2,Bob\n", &[columns]).gives(TWO);
    preview_csv(
        "Nr,Vorname\n1,Ann\n2,Bob\n",
        &[columns, "format.header=false", "format.skip_rows=1"],
    )
    .gives(TWO);
}

#[test]
fn years_and_counting_numbers_are_names() {
    preview_csv("land,2025,2026,all\nDE,5,6,11\n", &[])
        .gives(&[r#"{"land":"DE","2025":5,"2026":6,"all":11}"#]);
    preview_csv("0,1,2\n7,8,9\n", &[]).gives(&[r#"{"0":7,"1":8,"2":9}"#]);
    preview_csv("5,6\n7,8\n", &["format.header=true"]).gives(&[r#"{"5":7,"6":8}"#]);
}

#[test]
fn records_above_a_header_that_was_sorted_down_are_kept() {
    preview_csv("1,Ann\nid,name\n2,Bob\n", &["columns=[{name='id',type='integer'},{name='name'}]"])
        .publishes(TWO)
        .refuses(&[(2, "type_mismatch")]);
}

#[test]
fn a_file_without_the_header_that_earlier_ones_had_fails() {
    let folder =
        Folder::new().with("a.csv", "id,name\n1,Ann\n2,Bob\n").with("b.csv", "3,Cy\n4,Di\n");
    folder.preview(&["a.csv", "b.csv"], &[]).publishes(TWO).fails("format.header");
}

#[test]
fn the_extension_counts_in_any_case_and_before_suffixes() {
    for name in [
        "a.CSV",
        "a.tsv",
        "a.psv",
        "a.csv.1",
        "a.csv-20260102",
        "a.Csv.2.gz",
        "a.csv.zst",
        "a.csv.gz.1",
        "a.csv.uploading",
        "a.csv.in_progress",
        "a.csv.x7Gq2Z",
        "a.csv.gz.tmp.4711",
    ] {
        preview(name, "id,name\n1,Ann\n2,Bob\n", &[]).gives(TWO);
    }
    preview("a.txt", "id,name\n1,Ann\n2,Bob\n", &["format.type=csv"]).gives(TWO);
}

#[test]
fn a_file_that_is_about_a_table_is_not_taken_for_one() {
    for suffix in [
        "log",
        "log.1",
        "log.x7Gq2Z",
        "log20270101",
        "txt",
        "md5",
        "sha256",
        "SHA256SUM",
        "done",
        "Success",
        "manifest",
    ] {
        preview(&format!("a.csv.{suffix}"), "a,b\n", &[]).gives(&[r#"{"line":"a,b"}"#]);
    }
}
