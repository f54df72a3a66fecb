//! XML as people write it. The records are pinned as text, since positions checksum them.

use crate::support::{Folder, Run, gzip, preview};

const ONE: &[&str] = &[r#"{"id":1}"#];
const TWO: &[&str] = &[r#"{"id":1}"#, r#"{"id":2}"#];

fn xml(content: impl AsRef<[u8]>, settings: &[&str]) -> Run {
    preview("a.xml", content, settings)
}

/// `O1` and `O2` stand for two orders.
fn orders(document: &str) -> String {
    document.replace("O1", "<order><id>1</id></order>").replace("O2", "<order id='2'/>")
}

#[test]
fn the_records_are_found_without_a_setting() {
    for (document, records) in [
        ("<orders>O1O2</orders>", TWO),
        ("<?xml version='1.0'?>\r\n<!-- x --><a n='2'>\r\n O1\r\n <?pi?>O2\r\n</a>\r\n\x1a", TWO),
        ("<export><created>now</created><by><a>1</a></by>O1O2<count>2</count></export>", TWO),
        ("<orders><created>now</created>O1</orders>", ONE),
        ("<export><FileHeader><a>1</a></FileHeader>O1</export>", ONE),
        ("<orders><order><a>x</a><a>y</a></order></orders>", &[r#"{"a":["x","y"]}"#]),
        ("<ids><id>1</id><id/></ids>", &[r##"{"#text":1}"##, "{}"]),
        ("<orders/>", &[]),
        ("<orders xmlns='urn:a'>\n</orders>", &[]),
    ] {
        xml(orders(document), &[]).gives(records);
    }
    preview("a.dat.gz", gzip(orders("<orders>O1O2</orders>")), &["format.type=csv"]).gives(TWO);
}

#[test]
fn an_unclear_document_fails_and_names_the_path() {
    for (document, remedy) in [
        ("<a>O1O2<refund/><refund/></a>", r#""/a/order" or "/a/refund""#),
        ("<a>O1<refund id='3'/>O2</a>", r#""/a/order" or "/a/refund""#),
        ("<a><note/><note/><all>O1O2</all></a>", r#""/a/note" or "/a/all/order""#),
        ("<orders><note/><note/>O1</orders>", r#""/orders/order" or "/orders/note""#),
        ("<export><orders>O1O2</orders></export>", r#"such as "/export/orders/order""#),
        ("<export><orders n='1'>O1</orders></export>", r#"such as "/export/orders/order""#),
        ("O1", r#"such as "/order""#),
        ("O2", r#"such as "/order""#),
        ("<orders><header><a>1</a></header></orders>", "format.records"),
        ("<answer><error code='7'/></answer>", "format.records"),
        ("<Error><Code>NoSuchKey</Code><Key>a</Key><Key>b</Key></Error>", "error message"),
    ] {
        xml(orders(document), &[]).publishes(&[]).fails(remedy);
    }
    let late = format!("<a>{}<refund/><refund/></a>", orders("O1").repeat(50_000));
    let run = Folder::new().with("a.xml", late).run(&["validate", "a.xml"]);
    assert!(run.exits(3).stdout.contains("/a/refund"), "{run:?}");
}

#[test]
fn a_path_chooses_the_records_whatever_their_prefixes_are() {
    let soap = "<s:Envelope xmlns:s='urn:s'><s:Header/><s:Body><m:List xmlns:m='urn:m'>O1<x/>\
                </m:List><List>O2</List></s:Body></s:Envelope>";
    let path = "format.records=/soap:Envelope/Body/List/order";
    xml(orders(soap), &[path]).gives(TWO);
    xml(orders(soap), &[path, "format.type=xml"]).gives(TWO);
    xml("<Envelope><Body><Fault/></Body></Envelope>", &[path]).fails("nothing at format.records");
    xml(orders("O1"), &["format.records=/order"]).gives(ONE);

    let path = &["format.records=/orders/order"];
    xml("<orders count='0'><header><a>1</a></header></orders>", path).gives(&[]);
    xml("<orders><Order/><Order/></orders>", path).fails("\"/orders/Order\"");
    xml("<orders>denied</orders>", path).fails("nothing at format.records");
    xml("<Error><Code>AccessDenied</Code></Error>", path).fails("error message");
}

#[test]
fn attributes_children_and_text_become_fields() {
    let schema = "xmlns:i='http://www.w3.org/2001/XMLSchema-instance'";
    for (element, record) in [
        ("<r id='a'><id>b</id><c/><d></d></r>", r#"{"@id":"a","id":"b","c":null,"d":null}"#),
        ("<r><a>x</a><b>y</b><a/><a k='v'/></r>", r#"{"a":["x",null,{"k":"v"}],"b":"y"}"#),
        ("<r><p unit='kg'> 5</p></r>", r##"{"p":{"unit":"kg","#text":" 5"}}"##),
        ("<r>\n <p>a <b>x</b> c</p>\n</r>", r##"{"p":{"b":"x","#text":"a  c"}}"##),
        ("<r><a> </a><b>\n </b><c>&#10;</c></r>", r#"{"a":" ","b":null,"c":"\n"}"#),
        (
            "<r a='&lt;&#xe9;\n'><b>&amp;&quot;&apos;&gt;<![CDATA[<&\\]]><!-- -->\r\nx\ry</b></r>",
            r#"{"a":"<é ","b":"&\"'><&\\\nx\ny"}"#,
        ),
        (
            "<r xmlns='urn:a' xmlns:n='urn:n' xml:lang='de'><n:a>x</n:a><b>y</b><n:b>z</n:b></r>",
            r#"{"lang":"de","a":"x","b":"y","n:b":"z"}"#,
        ),
        (
            &format!("<r i:type='T' {schema}><a i:nil='true'> </a><b xsi:type='int'>x</b></r>"),
            r#"{"type":"T","a":null,"b":"x"}"#,
        ),
    ] {
        xml(element, &["format.records=/r", "infer=false"]).gives(&[record]);
    }
}

#[test]
fn text_is_typed_as_in_csv() {
    let names = ["code", "count", "price", "day", "note"];
    let rows = [["007", "12", "1.50", "2026-03-14", "a \\ b"], ["8", "N/A", "2", "", "-"]];
    let csv = [names, rows[0], rows[1]].map(|row| row.join(",") + "\n").concat();
    let fields = |row: [&str; 5]| {
        String::from_iter(
            names.iter().zip(row).map(|(name, text)| format!("<{name}>{text}</{name}>")),
        )
    };
    let document = format!("<t><r>{}</r><r>{}</r></t>", fields(rows[0]), fields(rows[1]));
    for settings in [&[][..], &["null_values=['', '-', 'N/A']"], &["infer=false", "key=['code']"]] {
        let expected = preview("a.csv", &csv, settings).stdout;
        assert_eq!(expected.lines().count(), 2);
        xml(&document, settings).gives(&Vec::from_iter(expected.lines()));
    }
    let settings = [
        "format.type=xml",
        "format.decimal=,",
        "columns=[{name='d',type='date',format='%d.%m.%Y'}]",
    ];
    xml("<t><r d='14.03.2026' n='1,250'/><r d='2026-03-15'/></t>", &settings)
        .gives(&[r#"{"d":"2026-03-14","n":1.250}"#, r#"{"d":"2026-03-15"}"#]);
}

#[test]
fn a_child_may_repeat_in_only_some_records() {
    let document = "<t><r><a>x</a></r><r><a>y</a><a>z</a></r></t>";
    for settings in [&[][..], &["columns=[{name='a',type='json'}]"]] {
        xml(document, settings).gives(&[r#"{"a":"x"}"#, r#"{"a":["y","z"]}"#]);
    }
    xml(document, &["columns=[{name='a',type='string'}]"])
        .refuses(&[(2, "type_mismatch")])
        .explains("type = \"json\"");
}

#[test]
fn a_withheld_column_is_not_published_under_a_longer_name() {
    let document = "<rs><r id='1' pin='11'><pin>22</pin><n:pin>33</n:pin></r></rs>";
    xml(document, &["columns=[{name='pin',drop=true}]"]).gives(ONE);
}

#[test]
fn the_declared_encoding_holds() {
    let document = |label: &str, text: &str| {
        format!("<?xml version='1.0' encoding='{label}'?><rs><r a='{text}'/></rs>")
    };
    for (label, text) in [("ISO-8859-1", "é"), ("windows-1252", "€"), ("Shift_JIS", "表")] {
        let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
        xml(encoding.encode(&document(label, text)).0, &["format.encoding=koi8-r"])
            .gives(&[&format!(r#"{{"a":"{text}"}}"#)]);
    }
    let wide = format!("\u{feff}{}", document("UTF-16", "é"));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        xml(Vec::from_iter(wide.encode_utf16().flat_map(order)), &[]).gives(&[r#"{"a":"é"}"#]);
    }
    xml(document("utf-16", "é"), &[]).gives(&[r#"{"a":"é"}"#]);
    xml(document("EBCDIC", ""), &[]).fails("EBCDIC");
    xml(b"<t><r id='1'/><r id='2'/>\n<r id='\xe9'/></t>", &[])
        .publishes(TWO)
        .fails("line 2: the text is not valid UTF-8");
}

#[test]
fn no_entity_is_expanded() {
    let doctype = "<!DOCTYPE t SYSTEM 't.dtd' [<!ENTITY a 'x>'><!ENTITY b '&a;&a;'>\
                   <!ENTITY c SYSTEM 'a.xml'>]>";
    xml(orders(&format!("{doctype}<t>O1O2</t>")), &[]).gives(TWO);
    for record in ["<r>&b;</r>", "<r a='&b;'/>", "<r>&c;</r>"] {
        xml(format!("{doctype}<rs>{record}</rs>"), &[]).publishes(&[]).fails("custom entity");
    }
}

#[test]
fn damage_fails_the_file_at_its_line_after_the_records_before_it() {
    for (rest, reason) in [
        ("", "the file ends before"),
        ("<order><id>3</id", "the file ends before"),
        ("<order><id>3</secret>", "an end tag does not match"),
        ("<order>a & secret</order></t>", "a reference has no semicolon"),
        ("<order>a < secret</order></t>", "a name is not valid"),
        ("<order>&#xd800;</order></t>", "a character reference"),
        ("<order id=secret/></t>", "an attribute is not"),
        ("<order a='1' a='2'/></t>", "an element has the same attribute twice"),
        ("</t><t/>", "there is a second root"),
        ("</t>secret", "there is text outside"),
        (&"<order>".repeat(100), "elements are nested more than 100 deep"),
        (&format!("<{}/></t>", "a".repeat(1025)), "a name is over 1 KiB"),
        (&"x".repeat(33 << 20), "a text, a tag or a comment is over 32 MiB"),
    ] {
        let run = xml(orders("<t>\nO1O2\n") + rest, &[]);
        run.publishes(TWO).fails(&format!("line 3: {reason}"));
        assert!(!run.stderr.contains("secret"), "{}", run.stderr);
    }
}

#[test]
fn a_record_that_is_too_large_costs_only_itself() {
    let large = format!("<order><a>{}</a><b><c/></b></order>", "x".repeat(17 << 20));
    xml(orders("<t>O1LO2</t>").replace('L', &large), &[])
        .publishes(TWO)
        .refuses(&[(2, "too_large")]);
}
