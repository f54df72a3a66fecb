//! The forms in which S3 tells of a new object: by itself, through SNS, or through EventBridge.

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// S3 allows 1,024 bytes in a key, and 255 in the name of the oldest buckets.
const MAX_PATH_BYTES: usize = 1300;

/// What one message of a queue says.
#[derive(Debug, PartialEq, Eq)]
pub enum Notification {
    /// The paths of the new objects, in any bucket.
    Created(Vec<String>),
    /// Another event of S3, such as a deletion or its test of the queue.
    Other,
    /// It is not from S3.
    Unknown,
}

impl Notification {
    pub fn parse(body: &str) -> Self {
        let outer: Value = serde_json::from_str(body).unwrap_or_default();
        let in_sns = outer["Message"].as_str().and_then(|text| serde_json::from_str(text).ok());
        let event = in_sns.unwrap_or(outer);
        let paths = match event["Records"].as_array() {
            Some(records) if records.iter().any(|record| record["s3"].is_object()) => {
                records.iter().filter_map(path_in_record).collect()
            }
            _ if event["source"] == "aws.s3" => paths_in_bridge_event(&event),
            _ if event["Event"] == "s3:TestEvent" => Vec::new(),
            _ => return Self::Unknown,
        };
        if paths.is_empty() { Self::Other } else { Self::Created(paths) }
    }
}

fn path_in_record(record: &Value) -> Option<String> {
    // Other servers than Amazon's put `s3:` before the name.
    record["eventName"].as_str().filter(|name| name.contains("ObjectCreated:"))?;
    path(&record["s3"], decode)
}

/// The key may be encoded or not, and a wrong guess costs only one request. So both are given.
fn paths_in_bridge_event(event: &Value) -> Vec<String> {
    if event["detail-type"] != "Object Created" {
        return Vec::new();
    }
    let paths = [path(&event["detail"], str::to_owned), path(&event["detail"], decode)];
    paths.into_iter().flatten().dedup().collect()
}

fn path(place: &Value, read_key: fn(&str) -> String) -> Option<String> {
    let (bucket, key) = (place["bucket"]["name"].as_str()?, place["object"]["key"].as_str()?);
    Some(format!("s3://{bucket}/{}", read_key(key))).filter(|path| path.len() <= MAX_PATH_BYTES)
}

/// A key is encoded like a value of an HTML form.
fn decode(key: &str) -> String {
    percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn place(key: &str) -> Value {
        json!({ "bucket": { "name": "b" }, "object": { "key": key } })
    }

    fn created(paths: &[&str]) -> Notification {
        Notification::Created(paths.iter().map(|path| path.to_string()).collect())
    }

    #[test]
    fn each_form_gives_the_keys_of_new_objects_as_they_are_stored() {
        let plain = json!({ "Records": [
            { "eventName": "ObjectCreated:Put", "s3": place("a+b%2B%C3%A9%2525") },
            { "eventName": "ObjectRemoved:Delete", "s3": place("gone") },
            { "eventName": "ObjectCreated:Put", "s3": place(&"long".repeat(400)) },
            { "eventName": "s3:ObjectCreated:Copy", "s3": place("in%2Fc") },
        ] });
        let in_sns = json!({ "Type": "Notification", "Message": plain.to_string() });
        for event in [plain, in_sns] {
            let expected = created(&["s3://b/a b+é%25", "s3://b/in/c"]);
            assert_eq!(Notification::parse(&event.to_string()), expected);
        }
        let bridged = |kind, key| {
            let event = json!({ "source": "aws.s3", "detail-type": kind, "detail": place(key) });
            Notification::parse(&event.to_string())
        };
        assert_eq!(bridged("Object Created", "a"), created(&["s3://b/a"]));
        assert_eq!(bridged("Object Created", "a+b"), created(&["s3://b/a+b", "s3://b/a b"]));
        assert_eq!(bridged("Object Deleted", "a"), Notification::Other);
    }

    #[test]
    fn what_is_not_from_s3_is_unknown() {
        assert_eq!(Notification::parse(r#"{"Event":"s3:TestEvent"}"#), Notification::Other);
        let deep = "[".repeat(100_000);
        for body in ["", "text", "7", "[]", r#"{"Records":[1]}"#, r#"{"Message":"x"}"#, &deep] {
            assert_eq!(Notification::parse(body), Notification::Unknown);
        }
    }
}
