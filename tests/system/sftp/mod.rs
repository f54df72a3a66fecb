//! What is special about SFTP. `sources.rs` has what it shares with the other sources.

mod connections;
mod deliveries;
mod paths;
mod signing_in;
mod uploads;

use std::fs;

use crate::support::{Pipeline, Store, sorted};

/// All names in a folder on the server, hidden ones too.
fn names_in(store: &Store, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(store.local_path(folder).unwrap()).unwrap();
    sorted(entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect())
}

/// Adds a pipeline that differs only in its source, and gives its topic.
fn add_twin(pipeline: &Pipeline, source: &str) -> String {
    let topic = format!("{}-twin", pipeline.topic);
    pipeline.edit_config(|config| {
        let mut twin = config["pipelines"][Pipeline::NAME].clone();
        (twin["source"], twin["topic"]) = (source.into(), topic.clone().into());
        config["pipelines"].as_table_mut().unwrap().insert("twin".into(), twin);
    });
    topic
}

fn moving_to(store: &Store, folder: &str) -> String {
    format!("after = 'move'\nmove_to = '{}'", store.address(folder))
}
