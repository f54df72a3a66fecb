//! The configurations in `config/`.

use std::fs;

use crate::support::{Folder, Run};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config");

fn preview(example: &str, pipeline: &str, name: &str, content: &str) -> Run {
    let example = format!("{EXAMPLES}/{example}.toml");
    let arguments =
        [name, "--offline", "-c", &example, "--pipeline", pipeline, "--set", "node=edge"];
    Folder::new().with(name, content).preview(&arguments, &[])
}

#[test]
fn every_example_loads() {
    let files = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = files.filter(|file| file.extension().unwrap() == "toml").collect();
    assert!(!examples.is_empty());
    for example in examples {
        let text = fs::read_to_string(&example).unwrap();
        assert!(text.starts_with("#:schema ./tailsift.schema.json\n"), "{example:?}");
        let folder = Folder::new();
        let mut check = folder.command(&["check", "--offline", "-c", example.to_str().unwrap()]);
        Run::of(check.envs([("KAFKA_PASSWORD", "any"), ("PROTECT_KEY", "any")])).exits(0);
    }
}

#[test]
fn the_examples_read_what_they_describe() {
    let orders =
        "order_id;placed;country;quantity;amount\n1017;30.12.2026;DE;2;1.249,90\nTOTAL;1\n";
    preview("partner-drop-folder", "orders", "orders/p01/a.csv", orders).gives(&[
        r#"{"order_id":1017,"placed":"2026-12-30","country":"DE","quantity":2,"amount":1249.90,"partner":"p01","source_file":"a.csv"}"#,
    ]);
    let statement = "HDR20261230\n000012345620261230C00000124990Rent December\nTRL00000001\n";
    preview("fixed-width", "statements", "a.dat", statement).gives(&[
        r#"{"account":"0000123456","booked":"2026-12-30","side":"C","amount":1249.90,"reference":"Rent December"}"#,
    ]);
    preview("rotated-logs", "shop", "a.log", "2026-12-30T08:00:00Z ERROR failed\n  at pay\n").gives(&[
        r#"{"time":"2026-12-30T08:00:00Z","level":"ERROR","message":"failed\n  at pay","host":"edge","file":"a.log"}"#,
    ]);
    let log = "2026-12-30T08:00:00Z stderr F failed\n2026-12-30T08:00:01Z stderr F   at pay\n";
    preview("container-logs", "pods", "pods/shop_web-1_5f/app/0.log", log).gives(&[
        r#"{"time":"2026-12-30T08:00:00Z","stream":"stderr","line":"failed\n  at pay","pod_namespace":"shop","pod_name":"web-1","container_name":"app","host":"edge"}"#,
    ]);
    let changes = "op,id,name,country,balance,is_test,updated_at\n\
                   U,17,Nordwind GmbH,DE,12500.00,false,2026-12-30 08:00:00\nD,18,,DE,,,\nI,19,x,DE,,true,\n";
    preview("keyed-deletions", "customers", "a.csv", changes).gives(&[
        r#"{"id":17,"name":"Nordwind GmbH","country":"DE","balance":12500.00,"updated_at":"2026-12-30T08:00:00Z","ref":"crm-17"}"#,
        "null",
    ]);
    let trips = "trip_id,started,fare\nt1,2026-12-30 08:00:00,9.5\n";
    preview("s3-to-avro", "trips", "day=2026-12-30/a.csv", trips).gives(&[
        r#"{"trip_id":"t1","day":"2026-12-30","started":"2026-12-30T08:00:00Z","passengers":null,"distance_km":null,"fare":9.50,"_extra":{}}"#,
    ]);
}

#[test]
fn the_example_of_personal_data_publishes_none() {
    let payroll = "employee_id,email,tax_number,iban,department,gross,birthday\n\
                   4711,payroll@example.com,12 345 678 901,DE02120300000000202051,Sales,5200.00,1990-01-01\n";
    let folder = Folder::new().with("a.csv", payroll);
    let example = format!("{EXAMPLES}/personal-data.toml");
    let mut preview = folder.command(&["preview", "a.csv", "--offline", "-c", &example]);
    // The hash is that of `printf payroll@example.com | openssl dgst -sha256 -hmac sesame`.
    Run::of(preview.env("PROTECT_KEY", "sesame")).gives(&[
        r#"{"employee_id":4711,"email":"fd237e68b34f79321cebb32f0e8d8814e4a444233a0c08b7e262078539c7dc38","iban":"2051","department":"Sales","gross":5200.00}"#,
    ]);
}
