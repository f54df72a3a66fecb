//! gzip and zstd.

use crate::support::{gzip, preview_csv};

const THREE: &[&str] = &[r#"{"a":1}"#, r#"{"a":22}"#, r#"{"a":3}"#];

fn zstd(content: &str) -> Vec<u8> {
    let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
    compressor.include_checksum(true).unwrap();
    compressor.compress(content.as_bytes()).unwrap()
}

/// Two members, with a record that spans them.
fn archives() -> [Vec<u8>; 2] {
    [[gzip("a\n1\n2"), gzip("2\n3\n")].concat(), [zstd("a\n1\n2"), zstd("2\n3\n")].concat()]
}

#[test]
fn archives_are_found_by_content_and_may_have_several_members() {
    for archive in archives() {
        preview_csv(archive, &[]).gives(THREE);
    }
}

#[test]
fn nothing_is_published_from_an_unfinished_member() {
    for archive in archives() {
        preview_csv(&archive[..archive.len() - 1], &[])
            .publishes(&THREE[..1])
            .fails("ends too early");
    }
}

#[test]
fn nothing_is_published_from_a_member_that_fails_its_checksum() {
    for mut archive in archives() {
        *archive.last_mut().unwrap() ^= 1;
        preview_csv(archive, &[]).publishes(&THREE[..1]).fails("damaged");
    }
    let mut large = gzip(format!("a\n{}", "1234567\n".repeat(700_000)));
    *large.last_mut().unwrap() ^= 1;
    preview_csv(large, &[]).publishes(&[]).fails("damaged");
}
