//! What is not configured is read rightly, or tailsift says what it has guessed.

use crate::support::{Folder, Run, preview, preview_csv};

const TWO: &[&str] = &[r#"{"id":1,"name":"Al"}"#, r#"{"id":2,"name":"Bo"}"#];

/// Previews files one after another, as one pipeline reads them.
fn feed(files: &[(&str, &str)], settings: &[&str]) -> Run {
    let folder = files.iter().fold(Folder::new(), |folder, (name, text)| folder.with(name, text));
    folder.preview(&Vec::from_iter(files.iter().map(|(name, _)| *name)), settings)
}

#[test]
fn a_first_row_with_a_null_above_values_is_a_record() {
    let columns = "columns=[{name='a'},{name='b',type='integer'},{name='c'}]";
    for null in ["", "NULL"] {
        let content = format!("B1,{null},x\nB2,4,y\n");
        preview_csv(&content, &[]).logs("format.header = true").gives(&[
            r#"{"column_1":"B1","column_2":null,"column_3":"x"}"#,
            r#"{"column_1":"B2","column_2":4,"column_3":"y"}"#,
        ]);
        let records = [r#"{"a":"B1","b":null,"c":"x"}"#, r#"{"a":"B2","b":4,"c":"y"}"#];
        preview_csv(&content, &[columns]).gives(&records);
        preview_csv(format!("B1,{null},x\n"), &[columns]).gives(&records[..1]);
    }
    preview_csv(",name\n0,Al\n", &[]).gives(&[r#"{"column_1":0,"name":"Al"}"#]);
}

#[test]
fn names_do_not_look_like_dates_amounts_identifiers_or_addresses() {
    for cell in ["03/04/26", "-$12.50", "123e4567-e89b-12d3-a456-426614174000", "a@example.com"] {
        let record = |word| format!(r#"{{"column_1":"{word}","column_2":"{cell}"}}"#);
        preview_csv(format!("BAKERY,{cell}\nGARAGE,{cell}\n"), &[])
            .gives(&[&record("BAKERY"), &record("GARAGE")]);
    }
}

#[test]
fn a_table_of_text_is_judged_by_the_files_before_it() {
    let (named, unnamed) = (("a.csv", "name,city\nAl,Rome\n"), ("b.csv", "Bo,Oslo\nCy,Bern\n"));
    let first = r#"{"name":"Al","city":"Rome"}"#;
    for settings in [&[][..], &["infer=false"], &["columns=[{name='name'},{name='city'}]"]] {
        feed(&[named, unnamed], settings).publishes(&[first]).fails("format.header");
    }
    feed(&[named, ("b.csv", "sku,title\nlamp,Lamp\n")], &[])
        .gives(&[first, r#"{"sku":"lamp","title":"Lamp"}"#]);
    let by_position = feed(&[("a.csv", "Al,a@example.com\n"), unnamed], &[]);
    assert_eq!(by_position.refuses(&[]).stdout.lines().count(), 3);

    assert_eq!(feed(&[named], &[]).stderr, "");
    feed(&[unnamed], &[]).gives(&[r#"{"Bo":"Cy","Oslo":"Bern"}"#]).logs("format.header = false");
}

#[test]
fn a_count_or_months_are_names_but_one_amount_is_not() {
    preview_csv("team,0,1,2\nHawks,0.50,0.51,0.52\n", &[])
        .gives(&[r#"{"team":"Hawks","0":0.50,"1":0.51,"2":0.52}"#]);
    preview_csv("account,202601,202602\nRent,700,700\n", &[])
        .gives(&[r#"{"account":"Rent","202601":700,"202602":700}"#]);
    preview_csv("rent,2000\nfood,450\n", &[]).gives(&[
        r#"{"column_1":"rent","column_2":2000}"#,
        r#"{"column_1":"food","column_2":450}"#,
    ]);
}

#[test]
fn a_preamble_a_comment_and_a_title_are_not_the_header() {
    let statement = "From;01.03.2026;;\nTo;31.03.2026;;\nDate;Payee;Amount;Currency\n\
                     14.03.2026;Bakery;-2,50;EUR\n";
    preview_csv(statement, &[])
        .gives(&[r#"{"Date":"2026-03-14","Payee":"Bakery","Amount":-2.50,"Currency":"EUR"}"#])
        .logs("above line 3");
    preview_csv("# station 12, river gauge\ndate,level\n2026-03-14,1.5\n", &[])
        .gives(&[r#"{"date":"2026-03-14","level":1.5}"#]);
    preview_csv("Export of 2026-03-14\n1000;Al;250.00\n1001;Bo;300.00\n", &[]).gives(&[
        r#"{"column_1":1000,"column_2":"Al","column_3":250.00}"#,
        r#"{"column_1":1001,"column_2":"Bo","column_3":300.00}"#,
    ]);
}

#[test]
fn rules_and_units_below_the_names_are_skipped() {
    preview_csv("id,name\n--,----\n1,Al\n2,Bo\n", &[]).gives(TWO).logs("format.header_rows = 1");
    let readings = "time,temp\nUTC,degC\n2026-03-14T08:00:00Z,1.5\n";
    preview_csv(readings, &[]).gives(&[r#"{"time":"2026-03-14T08:00:00Z","temp":1.5}"#]);
    assert_eq!(preview_csv(readings, &["format.header_rows=1"]).stdout.lines().count(), 2);
    preview_csv("a,b,c,d\n,,-,$\nx,y,1,2\n", &[]).gives(&[r#"{"a":"x","b":"y","c":1,"d":2}"#]);

    let folder = Folder::new().with("a.csv", "id,name\nkey,who it is\n1,Al\n2,Bo\n");
    folder.preview(&["a.csv"], &["format.header_rows=2"]).gives(TWO);
    assert_eq!(folder.validate("a.csv", &["format.header_rows=2"])["skipped"], 1);
}

#[test]
fn a_data_loggers_table_is_read() {
    for device in ["\"TOA5\",\"Hill\",\"CR1000\"", "\"Logger\",\"Hill\",\"7\",\"OS 3\",\"a\",\"b\""]
    {
        let content = format!(
            "{device}\r\n\"TIMESTAMP\",\"RECORD\",\"AirT\"\r\n\"TS\",\"RN\",\"Deg C\"\r\n\
             \"\",\"\",\"Avg\"\r\n\"2026-03-14 08:00:00\",0,1.5\r\n"
        );
        for name in ["a.csv", "a.dat"] {
            preview(name, &content, &[])
                .gives(&[r#"{"TIMESTAMP":"2026-03-14T08:00:00","RECORD":0,"AirT":1.5}"#]);
        }
    }
}

#[test]
fn a_new_header_in_mid_file_is_followed() {
    let content =
        "sku,qty,price\nA1,1,91\nsku,price,qty\nB1,99,1\n\"SKU\",tax,qty,price\nC1,7,2,5\n";
    preview_csv(content, &[]).logs("new header").gives(&[
        r#"{"sku":"A1","qty":1,"price":91}"#,
        r#"{"sku":"B1","price":99,"qty":1}"#,
        r#"{"sku":"C1","tax":7,"qty":2,"price":5}"#,
    ]);
    let folder = Folder::new().with("a.csv", "id,name\n1,Al\nname,id\nBo,2\n".repeat(20_000));
    let report = folder.run(&["infer", "--json", "a.csv"]).json();
    assert_eq!(
        (&report["records"], &report["columns"][0]["type"]),
        (&40_000.into(), &"integer".into())
    );
    assert_eq!(folder.validate("a.csv", &[])["published"], 40_000);
}

#[test]
fn a_value_is_rewritten_only_on_the_evidence_of_its_own_column() {
    let places = "site;lat;amount\nA;48.137;12,50\n";
    preview_csv(places, &[])
        .gives(&[r#"{"site":"A","lat":"48.137","amount":12.50}"#])
        .logs("format.decimal");
    preview_csv(places, &["format.decimal=,"])
        .gives(&[r#"{"site":"A","lat":48137,"amount":12.50}"#]);
    preview_csv("id,ports,price\n1,\"80,443\",3.50\n2,22,4.25\n", &[])
        .logs("format.decimal")
        .gives(&[
            r#"{"id":1,"ports":"80,443","price":3.50}"#,
            r#"{"id":2,"ports":"22","price":4.25}"#,
        ]);
    feed(&[("a.csv", "site;lat;amount\nA;48.1372;1\n"), ("b.csv", places)], &[])
        .refuses(&[(2, "type_mismatch")])
        .explains("format.decimal");
    preview_csv("a;b\n1.250;x\n3,5;y\n", &[])
        .gives(&[r#"{"a":1250,"b":"x"}"#, r#"{"a":3.5,"b":"y"}"#]);
}

#[test]
fn what_may_be_a_list_a_code_or_a_grade_stays_text() {
    for (written, texts) in [
        (["23", "\"2,3\"", "\"24,5\""], ["23", "2,3", "24,5"]),
        (["1204", "1205", "12E5"], ["1204", "1205", "12E5"]),
        (["=\"00123\"", "\"=\"\"45\"\"\"", "=\"7\""], ["00123", "45", "7"]),
        (["1", "+", "++"], ["1", "+", "++"]),
    ] {
        let content = format!("k,v\nx,{}\n", written.join("\nx,"));
        let records = texts.map(|text| format!(r#"{{"k":"x","v":"{text}"}}"#));
        preview_csv(content, &[]).gives(&records.each_ref().map(String::as_str));
    }
    preview_csv("k,v\nx,23\nx,\"2,3\"\n", &[]).logs("format.decimal = \",\"");
    preview_csv("v\n=\"007\"\n", &["columns=[{name='v',type='integer'}]"]).gives(&[r#"{"v":7}"#]);
    preview("a.jsonl", "{\"v\":12E5}\n", &["infer=true"]).gives(&[r#"{"v":12E5}"#]);
}

#[test]
fn a_stored_order_of_day_and_month_holds_only_where_nothing_speaks_against_it() {
    let first = ("a.csv", "day\n29.12.2026\n");
    feed(&[first, ("b.csv", "day\n01/02/2027\n25/02/2027\n01.02.2027\n")], &[])
        .publishes(&[
            r#"{"day":"2026-12-29"}"#,
            r#"{"day":"2027-02-25"}"#,
            r#"{"day":"2027-02-01"}"#,
        ])
        .refuses(&[(2, "type_mismatch")])
        .explains("day and month");
    feed(&[first, ("b.csv", "day\n01.02.2027\n12.25.2027\n")], &[])
        .publishes(&[r#"{"day":"2026-12-29"}"#])
        .refuses(&[(2, "type_mismatch"), (3, "type_mismatch")])
        .logs("contradicts");
}

#[test]
fn one_short_row_does_not_make_decimal_commas_the_delimiter() {
    let content =
        "2026-03-14;Bakery;-2,50;card\n2026-03-15;Garage;-40,00;card\n2026-03-16;Fee;-1,00\n";
    preview_csv(content, &[]).refuses(&[(3, "field_count")]).publishes(&[
        r#"{"column_1":"2026-03-14","column_2":"Bakery","column_3":-2.50,"column_4":"card"}"#,
        r#"{"column_1":"2026-03-15","column_2":"Garage","column_3":-40.00,"column_4":"card"}"#,
    ]);
    preview_csv("price\n1,50\n2,75\n", &[]).gives(&[r#"{"price":1.50}"#, r#"{"price":2.75}"#]);
}

#[test]
fn the_first_line_end_decides_whether_a_bare_cr_is_data() {
    for end in ["\n", "\r\n"] {
        preview_csv(["id,note", "1,first\rsecond", "2,fine", ""].join(end), &[])
            .gives(&[r#"{"id":1,"note":"first\rsecond"}"#, r#"{"id":2,"note":"fine"}"#]);
    }
    for content in
        ["id,name\r\r\n1,Al\r\r\n2,Bo\r\r\n", "id,name\n\r1,Al\n\r2,Bo", "id,name\n1,Al\r2,Bo\r"]
    {
        preview_csv(content, &[]).gives(TWO);
    }
    preview("a.log", "go\n1%\r2%\n", &[]).gives(&[r#"{"line":"go"}"#, r#"{"line":"1%\r2%"}"#]);
}

#[test]
fn quotes_are_data_in_a_table_of_tabs_that_is_even_only_so() {
    preview("a.tsv", "id\ttitle\n1\t\"Blue\" Monday\n2\t\"Open\n3\tMiddle\n4\tSingle 12\"\n", &[])
        .logs("format.quote")
        .gives(&[
            r#"{"id":1,"title":"\"Blue\" Monday"}"#,
            r#"{"id":2,"title":"\"Open"}"#,
            r#"{"id":3,"title":"Middle"}"#,
            r#"{"id":4,"title":"Single 12\""}"#,
        ]);
    preview("a.tsv", "id\ttitle\n1\t\"two\nlines\"\n", &[])
        .gives(&[r#"{"id":1,"title":"two\nlines"}"#]);
}

#[test]
fn the_escapes_of_database_dumps_are_read() {
    let content = "1\ta\\tb\\nc\\\\\n2\t\\N\n3\tone\\\ntwo\\\tthree\n";
    for settings in [&[][..], &["format.escape='\\'"], &["format.escape='\\'", "format.quote=''"]] {
        preview("a.txt", content, settings).gives(&[
            r#"{"column_1":1,"column_2":"a\tb\nc\\"}"#,
            r#"{"column_1":2,"column_2":null}"#,
            r#"{"column_1":3,"column_2":"one\ntwo\tthree"}"#,
        ]);
    }
    preview("a.tsv", "id\tpath\n1\tC:\\temp\n", &[]).gives(&[r#"{"id":1,"path":"C:\\temp"}"#]);
}

#[test]
fn carets_tildes_and_control_characters_are_delimiters() {
    for delimiter in ["^", "~", "\x01"] {
        preview_csv("id,name\n1,Al\n2,Bo\n".replace(',', delimiter), &[]).gives(TWO);
    }
    preview_csv("formula\nx^2\n", &[]).gives(&[r#"{"formula":"x^2"}"#]);
}

#[test]
fn a_file_with_any_name_is_a_table_if_it_shows_that() {
    for name in ["export.txt", "a.dat", "000000_0"] {
        for delimiter in [",", "\t", "\x01"] {
            preview(name, "id,name\n1,Al\n2,Bo\n".replace(',', delimiter), &[])
                .gives(TWO)
                .logs("format.type");
        }
        preview(name, "1\x01Al\n", &[]).gives(&[r#"{"column_1":1,"column_2":"Al"}"#]);
        preview(name, "1,Al\n2,Bo\n", &[])
            .gives(&[r#"{"line":"1,Al"}"#, r#"{"line":"2,Bo"}"#])
            .logs("format.type = \"csv\"");
    }
    preview("a.log", "id\tn\n1\t2\n", &[]).gives(&[r#"{"line":"id\tn"}"#, r#"{"line":"1\t2"}"#]);
    feed(&[("a.txt", "hello\n"), ("b.txt", "id,n\n1,2\n")], &[]).gives(&[
        r#"{"line":"hello"}"#,
        r#"{"line":"id,n"}"#,
        r#"{"line":"1,2"}"#,
    ]);
}

#[test]
fn a_fields_directive_names_the_columns() {
    let records =
        [r#"{"day":"2026-03-14","uri":"/a"}"#, r#"{"uri":null,"code":404,"day":"2026-03-15"}"#];
    for content in [
        "#Software: IIS\r\n#Fields: day uri\r\n2026-03-14 /a\r\n#Software: IIS\r\n\
         #Fields: uri code day\r\n- 404 2026-03-15\r\n",
        "#Version: 1.0\n#Fields: day uri\n2026-03-14\t/a\n#Fields: uri code day\n-\t404\t2026-03-15\n",
        "#separator \\x09\n#fields\tday\turi\n#types\ttime\tstring\n2026-03-14\t/a\n\
         #fields\turi\tcode\tday\n-\t404\t2026-03-15\n#close\t2026-03-15\n",
    ] {
        preview("u_ex.log", content, &[]).gives(&records);
    }
}

#[test]
fn json_is_found_without_an_extension_and_below_a_banner() {
    let records = [r#"{"n":1}"#, r#"{"n":2}"#];
    preview("firehose-1", r#"{"n":1}{"n":2}"#, &[]).gives(&records);
    preview("export", r#"[{"n":1},{"n":2}]"#, &[]).gives(&records);
    preview("app.log", "Starting v2\n{\"n\":1}\n{\"n\":2}\n", &[])
        .publishes(&records)
        .refuses(&[(1, "invalid_json")]);
    preview("app.log", "[{\"n\":1}] done\n", &[]).gives(&[r#"{"line":"[{\"n\":1}] done"}"#]);
}

#[test]
fn a_document_that_wraps_its_records_gets_a_hint() {
    let document = r#"{"Records":[{"n":1},{"n":2}]}"#;
    preview("a.json", document, &[]).gives(&[document]).logs("format.records = \"/Records\"");
    let large = format!(r#"{{"Records":[{}{{}}]}}"#, r#"{"n":1},"#.repeat(100));
    preview("a.json", large, &["max_record_bytes=200"]).explains("format.records");
}

#[test]
fn a_page_and_markup_without_records_fail() {
    for (content, what) in [
        ("<!DOCTYPE html>\n<html><body>502, Bad Gateway</body></html>\n", "HTML page"),
        ("<?xml version=\"1.0\"?>\n<a>\n<b>1</b>\n</a>\n", "format.records"),
        ("<Error><Code>AccessDenied</Code></Error>", "error message"),
    ] {
        for name in ["a.csv", "a.json", "a.txt"] {
            preview(name, content, &[]).publishes(&[]).fails(what);
        }
        assert!(!preview("a.txt", content, &["format.type=lines"]).refuses(&[]).stdout.is_empty());
    }
    preview_csv("<DATE>\t<OPEN>\n2026.03.14\t1.5\n", &[])
        .gives(&[r#"{"<DATE>":"2026-03-14","<OPEN>":1.5}"#]);
}

#[test]
fn stray_text_in_a_feed_of_tables_fails_unless_it_is_a_log() {
    let table = ("a.csv", "id,name\n1,Al\n2,Bo\n");
    feed(&[table, ("README", "Read me\n")], &[]).publishes(TWO).fails("exclude");
    feed(&[table, ("job.log", "done\n")], &[]).gives(&[TWO[0], TWO[1], r#"{"line":"done"}"#]);
}

#[test]
fn a_path_that_the_pattern_misses_is_named() {
    preview_csv("id\n1\n", &[r"path_pattern=(?<day>\d{8})"])
        .gives(&[r#"{"id":1,"day":null}"#])
        .logs("path_pattern does not match");
}

#[test]
fn the_hint_at_a_dates_format_is_given_only_where_it_can_help() {
    let hints = |value: &str| {
        let run = preview_csv(format!("d\n{value}\n"), &["columns=[{name='d',type='date'}]"]);
        run.dead_letters[0]["message"].as_str().unwrap().contains("format")
    };
    assert_eq!(["14.03.2026", "not a date", "2026-13-45"].map(hints), [true, false, false]);
}

#[test]
fn only_a_row_with_all_the_names_is_a_later_header() {
    let count =
        |content, settings| preview_csv(content, settings).refuses(&[]).stdout.lines().count();
    assert_eq!(count("name,label,type\nid,Id,int\ntype,Label,text\n", &[]), 2);
    let words = "word,translation\ncat,Katze\ntranslation,word\n";
    assert_eq!((count(words, &[]), count(words, &["format.later_headers=false"])), (1, 2));
    assert_eq!(count("\"age\",\"size\"\n\"1\",5,6\n\"2\",7,8\n", &[]), 2);
    preview_csv("Цена,Кол\n1,2\nКол,Цена\n3,4\n", &[])
        .gives(&[r#"{"Цена":1,"Кол":2}"#, r#"{"Кол":3,"Цена":4}"#]);
}

#[test]
fn a_dump_without_a_null_is_read_like_the_one_before_it() {
    let (with_null, without) = (("a.tsv", "1\t\\N\n"), ("b.tsv", "2\ta\\\\b\n"));
    feed(&[with_null, without], &[])
        .gives(&[r#"{"column_1":1,"column_2":null}"#, r#"{"column_1":2,"column_2":"a\\b"}"#]);
    feed(&[without], &[]).logs("format.escape");
}

#[test]
fn a_bare_cr_does_not_end_a_line_that_is_too_large() {
    preview("a.log", format!("go\n{}\rtail\n", "x".repeat(17 << 20)), &[])
        .publishes(&[r#"{"line":"go"}"#])
        .refuses(&[(2, "too_large")]);
}
