//! Tries out all that a pipeline will need, without writing a record or disturbing a daemon.

use anyhow::{Context, anyhow};

use super::Pipeline;
use super::registered_schema::RegisteredSchema;
use crate::kafka::{Delivery, Error, Producer, Purpose, Task, Topics, Wanted};
use crate::progress::Owner;
use crate::source::Source;
use crate::text::count;

/// A large source is judged by its first files.
const MOST_FILES: usize = 1000;

/// What was found, or what is wrong.
pub type Verdict = anyhow::Result<String>;

/// Also gives a connection, if all brokers can be reached.
pub fn brokers(pipeline: &Pipeline) -> (Verdict, Option<Topics<'_>>) {
    let connect = || {
        let cluster = Topics::connect(&pipeline.kafka)?;
        anyhow::Ok((cluster.reach_brokers(&pipeline.topics.data)?, cluster))
    };
    match connect() {
        Ok((addresses, cluster)) => (Ok(addresses.join(", ")), Some(cluster)),
        Err(error) => (Err(error), None),
    }
}

/// Reports each check under its name. Without a `cluster`, it does those that need none.
pub fn pipeline(
    pipeline: &Pipeline,
    cluster: Option<&Topics>,
    report: &mut dyn FnMut(String, Verdict),
) {
    let source = pipeline.location.open();
    if let Some(cluster) = cluster {
        for &wanted in pipeline.wanted_topics().iter() {
            report(format!("topic {}", wanted.name), topic(pipeline, cluster, wanted));
        }
        if pipeline.kafka.delivery == Delivery::ExactlyOnce {
            report("transactions".into(), transactions(pipeline));
        }
        if source.as_ref().is_ok_and(|source| pipeline.scope(&**source).owner == Owner::Shared) {
            let group = pipeline.group();
            report(format!("group {group}"), rights(cluster, &[Task::Join(&group)]));
        }
    }
    if let Some(registry) = &pipeline.recipe.output.registry {
        report(format!("schema registry {registry}"), RegisteredSchema::check(pipeline, registry));
    }
    let name = format!("source {}", pipeline.location.address);
    report(name, source.and_then(|source| files(pipeline, &*source)));
}

fn topic(pipeline: &Pipeline, cluster: &Topics, wanted: Wanted) -> Verdict {
    let (name, may_create) = (wanted.name, pipeline.kafka.create_topics);
    let is_progress = matches!(wanted.purpose, Purpose::Progress { .. });
    // The daemon adds the partitions that more lanes need.
    let purpose =
        if is_progress && may_create { Purpose::Progress { lanes: 1 } } else { wanted.purpose };
    let Some(found) = cluster.find(Wanted { name, purpose })? else {
        anyhow::ensure!(may_create, "it does not exist, and kafka.create_topics is false");
        cluster.check_creation(&wanted).context("it does not exist, and cannot be created")?;
        return Ok("it will be created".into());
    };
    let tasks = [Task::Write(name), Task::Read(name)];
    let rights = rights(cluster, &tasks[..if is_progress { 2 } else { 1 }])?;
    if is_progress {
        pipeline.stored_here()?;
    }
    Ok(format!("{}, {rights}", count(found.partitions.into(), "partition")))
}

fn rights(cluster: &Topics, tasks: &[Task]) -> Verdict {
    let told = tasks.iter().map(|&task| cluster.check_right(task));
    let all_told = told.collect::<Result<Vec<_>, _>>()?.into_iter().all(|told| told);
    Ok(if all_told { "rights granted" } else { "rights unknown: the broker does not tell" }.into())
}

/// Taking a lane's id would fence its owner, so this takes one beside them that nothing uses.
fn transactions(pipeline: &Pipeline) -> Verdict {
    let prefix = format!("{}/", pipeline.group());
    match Producer::fence(&pipeline.kafka, &format!("{prefix}*/check")) {
        Ok(_) => Ok(format!("ids that start with {prefix} can be used")),
        Err(Error::Unavailable(reason)) => Err(anyhow!(
            "{reason}; check that transaction.state.log.replication.factor is not above the number \
             of brokers, or set kafka.delivery = \"at_least_once\" if they have no transactions"
        )),
        Err(error) => Err(error).context(format!("ids that start with {prefix} cannot be used")),
    }
}

fn files(pipeline: &Pipeline, source: &dyn Source) -> Verdict {
    let entries = source.wanted_files(MOST_FILES)?;
    // Each try of an object is a request, and a bucket's rights are seldom given key by key.
    let is_bucket = pipeline.location.is_bucket();
    let tries = if is_bucket { 1 } else { MOST_FILES };
    for entry in entries.iter().filter(|entry| entry.stamp.size > 0).take(tries) {
        match source.open(entry).and_then(|file| file.read_at(&mut [0], 0)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(error).context(format!("cannot read {}", entry.path));
            }
            _ => {}
        }
    }
    source.check_after(&pipeline.location.after, &entries)?;
    Ok(match entries.len() {
        0 => "no file to read yet".into(),
        MOST_FILES => format!("at least {MOST_FILES} files"),
        files => count(files as u64, "file"),
    })
}
