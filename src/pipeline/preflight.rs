//! The checks of `tailsift check`. They try all that a pipeline will need, without writing a record
//! or disturbing a daemon.

use anyhow::{Context, anyhow};

use super::commit::{check_compaction, check_schema, find_history, without_history};
use super::{Pipeline, named_columns};
use crate::kafka::{
    Cluster, Delivery, Error, Operation, Producer, ReadUntil, TopicPurpose, TopicSpec,
};
use crate::pipeline::startup::{first_run, scope};
use crate::progress::{Owner, ProgressState, Scope};
use crate::schema::ProtectKey;
use crate::source::bucket::notifications::Queue;
use crate::source::{ErrorCause, Source};
use crate::tasks;
use crate::text::count;

/// A large source is judged by its first files.
const MAX_FILES: usize = 1000;
const KEEPS_DELETED: &str = "a tombstone will not remove the earlier records of its key";

/// The result of one check: what was found, or what is wrong.
pub type CheckResult = anyhow::Result<String>;

/// A receiver of results, each under the name of its check.
pub trait Report {
    fn add(&mut self, check: String, result: CheckResult);

    /// Reports something that does not keep the daemon from running.
    fn warn(&mut self, check: String, warning: String);
}

/// Checks that all brokers can be reached. If so, it also returns a connection.
pub fn brokers(pipeline: &Pipeline) -> (CheckResult, Option<Cluster<'_>>) {
    let connect = || {
        let cluster = Cluster::connect(&pipeline.kafka)?;
        anyhow::Ok((cluster.reach_brokers(&pipeline.topics.data)?, cluster))
    };
    match connect() {
        Ok((addresses, cluster)) => (Ok(addresses.join(", ")), Some(cluster)),
        Err(error) => (Err(error), None),
    }
}

/// Without a `cluster`, it does the checks that need none.
pub fn pipeline(pipeline: &Pipeline, cluster: Option<&Cluster>, report: &mut dyn Report) {
    let source = crate::source::open(&pipeline.location);
    if let Some(cluster) = cluster {
        let mut state = pipeline.empty_state_here();
        let mut topics = pipeline.wanted_topics();
        let wanted_history = topics.history.take();
        for &wanted in topics.iter() {
            let name = format!("topic {}", wanted.name);
            let mut risks = Vec::new();
            report.add(name.clone(), topic(pipeline, cluster, wanted, &mut state, &mut risks));
            risks.into_iter().for_each(|risk| report.warn(name.clone(), risk));
        }
        if let Some(wanted) = wanted_history {
            let name = format!("topic {}", wanted.name);
            match history_topic(pipeline, cluster, wanted) {
                Ok(Finding::Fine(text)) => report.add(name, Ok(text)),
                Ok(Finding::Warning(text)) => report.warn(name, text),
                Err(error) => report.add(name, Err(error.into())),
            }
        }
        if pipeline.kafka.delivery == Delivery::ExactlyOnce {
            report.add("transactions".into(), transactions(pipeline));
        }
        if let Ok(source) = &source {
            let scope = scope::choose(pipeline, &**source, &state);
            if scope.as_ref().is_ok_and(|scope| scope.owner == Owner::Shared) {
                let group = pipeline.group();
                report.add(format!("group {group}"), acls(cluster, &[Operation::Join(&group)]));
            }
            let check = |scope| positions(pipeline, &**source, &scope, &state);
            report.add("positions".into(), scope.map_err(Into::into).and_then(check));
        }
        if let Some(warning) = possible_loss(pipeline, cluster, &state) {
            report.warn("positions".into(), warning);
        }
    }
    if let Some(registry) = &pipeline.conversion.output.registry {
        for topic in pipeline.topics.for_records() {
            let subject = (!pipeline.topics.routed.is_empty()).then(|| format!(", for {topic}"));
            let name = format!("schema registry {registry}{}", subject.unwrap_or_default());
            report.add(name, check_schema(pipeline, registry, topic));
        }
    }
    protect_key(pipeline, report);
    notifications(pipeline, cluster, report);
    let name = format!("source {}", pipeline.location.address);
    let source = match source {
        Ok(source) => source,
        Err(error) => return report.add(name, Err(error)),
    };
    report.add(name.clone(), files(pipeline, &*source));
    named_columns::check(pipeline, &*source, report);
    if let Some(warning) = source.listing_warning() {
        report.warn(name, warning);
    }
}

fn notifications(pipeline: &Pipeline, cluster: Option<&Cluster>, report: &mut dyn Report) {
    let Some(settings) = &pipeline.notifications else { return };
    if let Some(cluster) = cluster {
        let (wanted, mut state) = (settings.wanted_topic(pipeline), pipeline.empty_state_here());
        let result = topic(pipeline, cluster, wanted, &mut state, &mut Vec::new());
        report.add(format!("topic {}", wanted.name), result);
    }
    let queue = Queue::new(&settings.queue, &pipeline.location.store);
    let result = queue.and_then(|queue| tasks::block_on(queue.check()));
    let result = result.map(|()| "its messages can be received and deleted".into());
    report.add(format!("queue {}", settings.queue), result);
}

fn protect_key(pipeline: &Pipeline, report: &mut dyn Report) {
    let conversion = &pipeline.conversion;
    let Some(key) = conversion.schema.protection() else { return };
    let mut warn = |warning| report.warn("protect_key".into(), warning);
    if key.is_short {
        warn(format!(
            "it has fewer than {} bytes, so it could be guessed; make one with `openssl rand -hex 32`",
            ProtectKey::MIN_ADVISED_BYTES
        ));
    }
    if key.has_previous() && conversion.hashes_key() && conversion.shaping.tombstone_when.is_some()
    {
        warn(
            "it has changed and key is hashed, so tombstones do not delete the records under an \
             earlier hash; send the files again to a new topic"
                .into(),
        );
    }
}

/// The progress topic is also read, into `state`.
fn topic(
    pipeline: &Pipeline,
    cluster: &Cluster,
    wanted: TopicSpec,
    state: &mut ProgressState,
    risks: &mut Vec<String>,
) -> CheckResult {
    let (name, may_create) = (wanted.name, pipeline.kafka.create_topics);
    let is_progress = matches!(wanted.purpose, TopicPurpose::Progress { .. });
    // The daemon adds the partitions that more lanes need.
    let adds_partitions = is_progress && may_create;
    let purpose =
        if adds_partitions { TopicPurpose::Progress { lanes: 1 } } else { wanted.purpose };
    let is_for_records = pipeline.topics.for_records().any(|topic| **topic == *name);
    let gets_tombstones = is_for_records && pipeline.conversion.shaping.tombstone_when.is_some();
    let Some(found) = cluster.find(TopicSpec { purpose, ..wanted })? else {
        anyhow::ensure!(may_create, "it does not exist, and kafka.create_topics is false");
        cluster.check_creation(&wanted).context("it does not exist, and cannot be created")?;
        if gets_tombstones
            && !cluster.find(pipeline.wanted_topics().data)?.is_some_and(|data| data.is_compacted)
        {
            risks.push(format!(
                "unless the brokers compact new topics, {KEEPS_DELETED}; create it with \
                 cleanup.policy=compact"
            ));
        }
        return Ok("it will be created".into());
    };
    let operations = [Operation::Write(name), Operation::Read(name)];
    let is_read = is_progress || purpose == TopicPurpose::Hints;
    let acls = acls(cluster, &operations[..if is_read { 2 } else { 1 }])?;
    if is_progress {
        pipeline.progress_log().read(state, ReadUntil::Everything)?;
    } else if is_for_records {
        check_compaction(pipeline, &found)?;
        if gets_tombstones && !found.is_compacted {
            risks.push(format!(
                "it is not compacted, so {KEEPS_DELETED}; set cleanup.policy=compact"
            ));
        }
        if found.replaces_times && pipeline.conversion.shaping.timestamp.is_some() {
            risks.push(
                "it has message.timestamp.type=LogAppendTime, so timestamp has no effect".into(),
            );
        }
    }
    risks.extend(cluster.risks(wanted)?);
    Ok(format!("{}, {acls}", count(found.partitions.into(), "partition")))
}

/// The result of a check that can also end in a warning.
enum Finding {
    Fine(String),
    Warning(String),
}

fn history_topic(
    pipeline: &Pipeline,
    cluster: &Cluster,
    wanted: TopicSpec,
) -> Result<Finding, Error> {
    if pipeline.kafka.create_topics && matches!(cluster.find(wanted), Ok(None)) {
        return match cluster.check_creation(&wanted) {
            Ok(()) => Ok(Finding::Fine("it will be created".into())),
            Err(error) => without_history(pipeline, error).map(Finding::Warning),
        };
    }
    let (_, warning) = find_history(pipeline, cluster, || cluster.get(wanted))?;
    Ok(warning.map_or(Finding::Fine("it can keep the history".into()), Finding::Warning))
}

fn positions(
    pipeline: &Pipeline,
    source: &dyn Source,
    scope: &Scope,
    state: &ProgressState,
) -> CheckResult {
    let owner = match &scope.owner {
        Owner::Node(node) => format!("the node {node}"),
        Owner::Shared => "the shared source".into(),
    };
    if !state.started.contains(scope) {
        first_run::check(pipeline, source, scope, state)?;
        let has_shared_run = state.started.contains(&pipeline.scope_if(true));
        let unused = "; the positions stored for this pipeline as a shared source are not used";
        let remark = if has_shared_run { unused } else { "" };
        return Ok(format!("none yet for {owner}{remark}"));
    }
    let stored = state.positions_of(scope).count() as u64;
    let stored = format!("{} for {owner}", count(stored, "file"));
    Ok(match state.first_runs_of(scope).next().and_then(|first| first.root.as_deref()) {
        Some(root) if root != source.root() => format!("{stored}, last read from {root}"),
        _ => stored,
    })
}

/// Only a daemon asks the brokers whether they remember an earlier run, since the question itself
/// makes them remember one.
fn possible_loss(pipeline: &Pipeline, cluster: &Cluster, state: &ProgressState) -> Option<String> {
    if !state.started.is_empty() {
        return None;
    }
    let data = cluster.find(pipeline.wanted_topics().data).ok()??;
    cluster.was_written_to(&data).ok()?.then(|| {
        format!(
            "the topic {} has had records, but {} has no record of a run; if this pipeline has run \
             before, its positions were deleted",
            data.name, pipeline.topics.progress
        )
    })
}

fn acls(cluster: &Cluster, operations: &[Operation]) -> CheckResult {
    let answers = operations.iter().map(|&operation| cluster.check_acl(operation));
    let are_known = answers.collect::<Result<Vec<_>, _>>()?.into_iter().all(|is_known| is_known);
    Ok(if are_known { "ACLs granted" } else { "the broker does not report ACLs" }.into())
}

/// Taking a lane's id would fence its owner, so this takes one beside them that nothing uses.
fn transactions(pipeline: &Pipeline) -> CheckResult {
    let prefix = format!("{}/", pipeline.group());
    let ids = format!("transactional ids that start with {prefix}");
    match Producer::fence(&pipeline.kafka, &format!("{prefix}*/check")) {
        Ok(_) => Ok(format!("{ids} can be used")),
        Err(Error::Unavailable(reason)) => Err(anyhow!(
            "{reason}; check that transaction.state.log.replication.factor is not above the number \
             of brokers, or set kafka.delivery = \"at_least_once\" if the brokers do not support \
             transactions"
        )),
        Err(error) => Err(error).context(format!("{ids} cannot be used")),
    }
}

fn files(pipeline: &Pipeline, source: &dyn Source) -> CheckResult {
    pipeline.others.check_files(&pipeline.location, source, usize::MAX)?;
    let entries = source.wanted_files(MAX_FILES)?;
    // Each try of an object is a request, and a bucket's permissions are seldom given key by key.
    let tries = if pipeline.location.is_remote() { 1 } else { MAX_FILES };
    for entry in entries.iter().filter(|entry| entry.meta.size > 0).take(tries) {
        match source.open(entry).and_then(|file| file.read_at(&mut [0], 0)) {
            Err(error) if ErrorCause::of(&error) != ErrorCause::Gone => {
                return Err(error).context(format!("cannot read {}", entry.path));
            }
            _ => {}
        }
    }
    if pipeline.location.removes_files() {
        source.check_removal(&entries)?;
    }
    Ok(match entries.len() {
        0 => "no file to read yet".into(),
        MAX_FILES => format!("at least {MAX_FILES} files"),
        files => count(files as u64, "file"),
    })
}
