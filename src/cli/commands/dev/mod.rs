//! `tailsift dev`: the whole daemon on an embedded broker, with what it publishes read back.

mod sample_feed;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use clap::Args;
use itertools::Itertools;
use rustix::process::{Signal, getpid, kill_process};

use self::sample_feed::SampleFeed;
use super::run;
use crate::cli::CommandResult;
use crate::cli::daemon::{Daemon, Reloader};
use crate::cli::terminal::{LineWriter, PROGRESS};
use crate::config::{Config, ConfigError, RequiredSettings};
use crate::kafka::{EmbeddedBroker, KafkaSettings, LogItem, ReadUntil, TopicReader};
use crate::output::{AvroDecoder, DeadLetter};
use crate::source::{After, Directory};
use crate::text::printable;

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    #[command(flatten)]
    run: run::Arguments,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let mut config = self.run.selector.load(RequiredSettings::Nothing)?;
        let topics = config.pipelines.iter().flat_map(|pipeline| pipeline.topics.iter());
        let broker = EmbeddedBroker::start(topics.map(|name| &**name))?;
        let kafka = Arc::new(broker.settings());
        tracing::info!("the embedded broker is at {}", kafka.brokers);

        let mut feeds = Vec::new();
        for pipeline in &mut config.pipelines {
            if pipeline.location.address.is_empty() {
                let feed = feeds.push_mut(SampleFeed::start(self.run.once)?);
                pipeline.location.address = Directory::path_text(feed.folder());
            }
            let location = &mut pipeline.location;
            let folders = Vec::from_iter(location.target_folders().map(globset::escape));
            location.exclude.extend(folders);
            (location.after, location.rejected_to) = (After::Keep, None);
            // The queue's messages belong to the real daemon.
            pipeline.notifications = None;
            (pipeline.kafka, pipeline.shared, pipeline.lanes) = (kafka.clone(), Some(false), 1);
        }
        // With --json, stdout has the summary alone.
        let printer =
            (!self.run.json).then(|| Printer::new(&config, &kafka)).transpose()?.map(Mutex::new);
        let pace = move || {
            if printer.as_ref().is_some_and(|printer| {
                printer.lock().expect("no holder panics").catch_up().is_err()
            }) {
                // Nobody reads the output any more.
                let _ = kill_process(getpid(), Signal::TERM);
            }
        };
        let mut options = self.run.selector.request()?.command_options();
        options.arguments.extend(["--set".into(), format!("kafka.brokers={}", kafka.brokers)]);
        // Only `dev` has a default topic.
        if let Ok(pipeline) = config.only_pipeline() {
            options.arguments.extend(["--set".into(), format!("topic='{}'", pipeline.topics.data)]);
        }
        let daemon = Daemon::new(&config, self.run.once, Some(Box::new(pace)))?
            .listen(&config, options, true)?;
        let reload = |_: &_| Err(ConfigError("`tailsift dev` cannot reload; restart it".into()));
        daemon.run(config, Reloader::new(reload, None), self.run.json)
    }
}

/// Prints after each commit and before the next, because the broker keeps only a few megabytes.
struct Printer {
    topics: Vec<FollowedTopic>,
    lines: LineWriter,
}

struct FollowedTopic {
    reader: TopicReader,
    next_offset: i64,
    holds_dead_letters: bool,
    decoder: Option<AvroDecoder>,
}

impl Printer {
    fn new(config: &Config, kafka: &KafkaSettings) -> anyhow::Result<Self> {
        let names = config.pipelines.iter().flat_map(|pipeline| {
            let data = pipeline.topics.for_records().map(|topic| (topic, false));
            data.chain([(&pipeline.topics.dead_letters, true)])
        });
        let mut topics = Vec::new();
        for (name, holds_dead_letters) in BTreeMap::from_iter(names) {
            let mut writers = config
                .pipelines
                .iter()
                .filter(|pipeline| pipeline.topics.for_records().contains(name));
            let decoder = writers.find_map(|pipeline| pipeline.conversion.decoder());
            let reader = TopicReader::open(kafka, name)?;
            topics.push(FollowedTopic { reader, next_offset: 0, holds_dead_letters, decoder });
        }
        Ok(Self { topics, lines: LineWriter::new() })
    }

    fn catch_up(&mut self) -> anyhow::Result<()> {
        PROGRESS.suspend(|| {
            for FollowedTopic { reader, next_offset, holds_dead_letters, decoder } in
                &mut self.topics
            {
                let print = |LogItem { value, .. }: LogItem| {
                    match holds_dead_letters {
                        true => describe(value.unwrap_or_default())?,
                        false => self.lines.print_message(value, decoder.as_ref())?,
                    }
                    anyhow::Ok(())
                };
                *next_offset = reader.read(0, *next_offset, ReadUntil::Visible, print)?;
                self.lines.flush()?;
            }
            Ok(())
        })
    }
}

fn describe(letter: &[u8]) -> io::Result<()> {
    let DeadLetter { path, line, kind, message, .. } = serde_json::from_slice(letter)?;
    let text = format!("dead letter: {path}:{line}: {kind}: {message}");
    io::stderr().write_all(format!("{}\n", printable(&text)).as_bytes())
}
