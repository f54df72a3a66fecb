//! `[pipelines.NAME]`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::accept::AcceptTable;
use super::column::{ColumnTable, check_extents, resolve_columns};
use super::condition::ConditionTable;
use super::decrypt::DecryptTable;
use super::expect::{ExpectTable, resolve_expect};
use super::format::FormatTable;
use super::output::OutputTable;
use super::protection::{check_nested_groups, check_withheld_columns, resolve_key};
use super::shaping::{RouteTable, resolve_shaping, routed_topics};
use crate::config::deserializer::Options;
use crate::config::error::Result;
use crate::config::place::Place;
use crate::config::source::{DEFAULT_NAME, RequiredSettings};
use crate::config::values::{Choice, GroupPattern, Literal, Number, Size, Text, Time, text_values};
use crate::format::NeededColumns;
use crate::kafka::KafkaSettings;
use crate::pipeline::{
    Notifications, Order, OtherPipelines, Pipeline, Start, TopicSet, default_history_topic,
    default_progress_topic,
};
use crate::reader::{ConversionSettings, DataTopic, ErrorPolicy};
use crate::schema::{ColumnNames, ExtraColumns, Schema};
use crate::source::bucket::notifications::QueueAddress;
use crate::source::{After, FILE_OPTIONS, Marker, SourceSettings, is_url};
use crate::tracker::{AgeLimit, FileOrder};

/// These are left out of the stored digest: the last three decide nothing about a file, and the
/// others can hold secrets.
const PRIVATE_KEYS: [&str; 8] = [
    "store",
    "decrypt",
    "output",
    "protect_key",
    "previous_protect_keys",
    "expect",
    "notifications",
    "notifications_topic",
];
pub const NAME_RULE: &str = "a name without slashes, stars or control characters";
const SCAN_INTERVAL: Duration = Duration::from_secs(10);
const MAX_WAIT_SECONDS: u64 = 30 * 24 * 3600;
const HISTORY: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_HISTORY_SECONDS: u64 = 3660 * 24 * 3600;

/// One pipeline: a source, and the topic that its records go to.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PipelineTable {
    /// A file, a directory with its subdirectories, a glob, or the URL of one of these in a
    /// [bucket](buckets.md) or on an [SFTP server](sftp.md). Required.
    source: Option<Text>,
    /// Globs of files to skip. A glob without a slash is compared with every name in the path.
    exclude: Vec<String>,
    /// Whether a symbolic link in the source may lead outside it. Default: `false`.
    follow_links: bool,
    /// A regular expression for the file's path. Its named groups become columns, which are strings
    /// unless you declare them.
    path_pattern: Option<GroupPattern>,
    /// `end` skips the data that exists at the first run, and only then. `force_end` also does so
    /// after the [progress topic was lost](positions.md#a-lost-progress-topic).
    /// Default: `beginning`.
    start: Option<Choice<Start>>,
    /// Files that were last modified before this are not begun. It is an age such as `"7d"`, a date
    /// in UTC, or a time with its offset.
    ignore_older: Option<Age>,
    /// How long a file must be unchanged, with no writer, to be
    /// [complete](files.md#when-a-file-is-complete).
    /// Default: `10s`, or `60s` where tailsift cannot see writers.
    settle: Option<Time<0, MAX_WAIT_SECONDS>>,
    /// A marker file, such as `"{name}.done"`, `"{stem}.ok"` or `"_SUCCESS"`. A file is not read
    /// before its marker exists. If the marker is no older than the file, `settle` does not apply.
    done_marker: Option<MarkerName>,
    /// The time between two listings of the source.
    /// Default: `10s`, or at least `1m` while `notifications` work.
    scan_interval: Option<Time<1, MAX_WAIT_SECONDS>>,
    /// The URL of an SQS queue with the [events of an S3 bucket](buckets.md#notifications), so that
    /// new objects are read at once.
    notifications: Option<QueueUrl>,
    /// The topic through which all readers of that queue share its events.
    /// Default: `tailsift.sqs.ACCOUNT.QUEUE`.
    notifications_topic: Option<Topic>,
    /// Whether the positions belong to the pipeline and not to one `node`, so that instances
    /// [divide the work](scaling.md). Default: depends on the source.
    shared: Option<bool>,
    /// How many instances can share a bucket or an SFTP source. To raise it, stop all instances
    /// first. Default: `1`.
    lanes: Option<Number<1, 1024, u16>>,
    /// The options of a [bucket](buckets.md) or an [SFTP server](sftp.md#signing-in). Default: for a
    /// bucket, the usual environment variables.
    store: Options,
    /// `delete` or `move` a complete file after all of it is committed. Default: `keep`.
    after: Option<Choice<AfterChoice>>,
    /// The folder for `after = "move"`. A move keeps the relative path and never overwrites a file.
    move_to: Option<Text>,
    /// With this table, a file is checked whole and published only if it passes.
    accept: Option<AcceptTable>,
    /// The folder that rejected and failed files are moved to, each with a `NAME.faults.json`.
    rejected_to: Option<Text>,
    /// The [deadlines](deadlines.md) by which files are due, as a list of tables.
    expect: Vec<ExpectTable>,
    /// How long the [history](deliveries.md#the-history) remembers a file. Default: `30d`.
    history: Option<Time<60_000, MAX_HISTORY_SECONDS>>,
    /// The most message bytes that this instance sends in a second, such as `"20 MiB"`.
    rate_limit: Option<Size>,
    /// The topic for the records. Required.
    topic: Option<Topic>,
    /// The topic for bad records. It is created with a retention of 30 days. Default: `TOPIC.dlq`.
    dead_letter_topic: Option<Topic>,
    /// The topic for the positions. Its `cleanup.policy` must be exactly `compact`. If you change
    /// the name, the [positions are left behind](positions.md#a-lost-progress-topic).
    /// Default: `TOPIC.progress`.
    progress_topic: Option<Topic>,
    /// A topic that gets a `file_finished`, `file_failed` or `file_rejected` event for each file, and
    /// a `schema_changed` event when the files' columns change.
    events_topic: Option<Topic>,
    /// The topic for the history. Only a pipeline with `after`, `rejected_to`, `accept` or `expect`
    /// has one, unless you set this. Default: `TOPIC.history`.
    history_topic: Option<Topic>,
    /// The column or columns of the message key. Keys are partitioned as by Kafka's Java client.
    key: Vec<Text>,
    /// The date or timestamp column that becomes the [message's time](shaping.md#the-messages-time).
    /// Default: the time of sending.
    timestamp: Option<Text>,
    /// A [condition](shaping.md#conditions), such as `{ is_test = true }`. Records for which it
    /// holds are counted as filtered, and are not published.
    #[serde(rename = "skip_when")]
    _skip_when: Option<ConditionTable>,
    /// A condition. A record for which it holds is published as its `key` without a value.
    #[serde(rename = "tombstone_when")]
    _tombstone_when: Option<ConditionTable>,
    /// A list of tables. The first whose `when` holds names a record's topic. If none does, `topic` does.
    routes: Vec<RouteTable>,
    /// The secret with which [protected columns](protection.md) are hashed and dead letters are sealed.
    /// Required if a column is protected.
    protect_key: Option<Text>,
    /// Earlier values of `protect_key`. They only open dead letters.
    previous_protect_keys: Vec<Text>,
    /// For records without a `key`: `file` sends each file to one partition, in order. `none`
    /// spreads a file over the partitions. Default: `file`.
    order: Choice<Order>,
    /// The order in which waiting files are sent: `modified` (equal times go by name), `name`
    /// (`a2` before `a10`) or `any`. Default: `modified` with a `key` and one lane, and
    /// otherwise not set.
    file_order: Option<Choice<FileOrder>>,
    /// What happens to a bad record: `dead_letter`, `drop`, `fail` or `permissive`.
    /// Default: `dead_letter`.
    #[schemars(extend("not" = { "const": "warn" }))]
    on_error: Choice<ErrorPolicy>,
    /// What happens to a record that only breaks a column's rule: `warn`, or a value of `on_error`.
    /// Default: the same as `on_error`.
    on_violation: Option<Choice<ErrorPolicy>>,
    /// A larger record becomes a `too_large` dead letter. Default: what the topic accepts.
    max_record_bytes: Option<Size>,
    format: FormatTable,
    /// With this table, [encrypted files](archives.md#encrypted-files) are read.
    decrypt: Option<DecryptTable>,
    /// The declared columns, as a list of tables. A message has these fields first, in this order,
    /// and then the others in the file's order.
    columns: Vec<ColumnTable>,
    /// Whether to infer and store a type for each column that is not declared.
    /// Default: `true`, except for JSON, Parquet and Avro.
    infer: Option<bool>,
    /// What happens to a column that is not in `columns`: `keep`, `drop` or `fail`. You cannot use
    /// `drop` with `output.type = "raw"`. Default: `keep`.
    extra_columns: Choice<ExtraColumns>,
    /// The texts that mean null. The list replaces the default ones, including the empty field.
    /// Default: `NA`, `NULL` and similar.
    null_values: Option<Vec<Literal>>,
    /// Whether to remove spaces around text too. Typed values always lose them. Default: `false`.
    trim: bool,
    /// `snake_case` rewrites the file's names: `Order ID` becomes `order_id`. Default: `keep`.
    column_names: Choice<ColumnNames>,
    output: OutputTable,
    /// Keys of `[defaults]` that this pipeline does without, such as `"accept"` or
    /// `"format.trailer"`.
    #[serde(rename = "ignore_defaults")]
    _ignore_defaults: Vec<Text>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AfterChoice {
    Keep,
    Delete,
    Move,
}

text_values! {
    /// The name of a Kafka topic.
    Topic(Arc<str>), "a topic name of up to 249 letters, digits, dots, dashes and underscores",
    |name| {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let is_reserved = ["", ".", ".."].contains(&name);
        (!is_reserved && name.len() <= 249 && name.bytes().all(is_legal)).then(|| name.into())
    };

    /// An age, a date or a time.
    Age(AgeLimit), "an age such as \"7d\", a date such as \"2027-01-31\", or a time with its offset",
    |text| text.parse().ok();

    /// The URL of an SQS queue.
    QueueUrl(QueueAddress),
    "a queue's URL such as \"https://sqs.eu-west-1.amazonaws.com/123456789012/exports\"",
    QueueAddress::parse;

    /// The name of a marker file.
    MarkerName(Marker), "a file name such as \"{name}.done\"",
    |name| (!["", "{name}", "{stem}"].contains(&name) && !name.contains('/')).then(|| Marker(name.into()));
}

/// The settings that a pipeline takes from outside its own table.
pub struct GlobalSettings {
    pub node: Arc<str>,
    pub kafka: Arc<KafkaSettings>,
    pub required: RequiredSettings,
    /// The settings behind `node` and `kafka`, as text to compare.
    pub contents: String,
}

/// Names of pipelines and nodes are parts of the progress topic's keys.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c == '/' || c == '*' || c.is_control())
}

impl PipelineTable {
    pub fn resolve(self, name: &str, at: &Place, global: &GlobalSettings) -> Result<Pipeline> {
        let topics = self.topics(at, global.required)?;
        if !is_name(name) {
            return Err(at.error(format!("expected {NAME_RULE}")));
        }
        let location = self.source(at, global.required)?;
        let lanes = self.lanes.as_ref().map_or(1, |lanes| lanes.0);
        let file_order = self.file_order.map(|order| order.0);
        let can_share = location.is_remote() && self.shared != Some(false);
        let message = "only a shared bucket or SFTP source can have more than one lane";
        at.allow("lanes", lanes == 1 || can_share, message)?;
        let message =
            "files in different lanes have no order; set file_order = \"any\", or lanes = 1";
        at.allow("file_order", lanes == 1 || file_order == Some(FileOrder::Any), message)?;
        let history = self.history.as_ref().map_or(HISTORY, |time| time.0);
        let path_pattern = self.path_pattern.as_ref().map(|pattern| &pattern.0);
        let expect = resolve_expect(&self.expect, at, path_pattern, history)?;
        let digest = |text: String| crc_fast::crc64_nvme(text.as_bytes());
        // A file fails if it lacks the column of a header.
        let public_contents = at.contents(&|key| !PRIVATE_KEYS.contains(&key))
            + &at.key("output").key("headers").contents(&|_| true);
        let mut pipeline = Pipeline {
            name: name.into(),
            node: global.node.clone(),
            kafka: global.kafka.clone(),
            notifications: self.notifications(at, &location, global.required)?,
            location,
            start: self.start.map(|start| start.0),
            settle: self.settle.as_ref().map(|time| time.0),
            scan_interval: self.scan_interval.as_ref().map_or(SCAN_INTERVAL, |time| time.0),
            shared: self.shared,
            lanes,
            order: self.order.0,
            file_order,
            max_record_bytes: self.max_record_bytes.as_ref().map(|size| size.0),
            accept: self.accept.as_ref().map(AcceptTable::resolve),
            history,
            expect,
            ignore_older: self.ignore_older.as_ref().map(|age| age.0),
            rate_limit: self.rate_limit.as_ref().map(|size| size.0 as u64),
            conversion: self.conversion(at, &topics, global.required)?,
            topics,
            others: OtherPipelines::default(),
            identity: 0,
            revision: 0,
        };
        // A file that failed for want of a key is tried again with a new one.
        let secret_names = pipeline.conversion.unpacking.secret_names();
        pipeline.identity = digest(at.contents(&|_| true) + &global.contents + &secret_names);
        pipeline.revision = digest(public_contents + &secret_names + env!("CARGO_PKG_VERSION"));
        if pipeline.needs_history() || pipeline.location.removes_files() {
            let topics = &mut pipeline.topics;
            topics.history.get_or_insert_with(|| default_history_topic(&topics.data));
        }
        Ok(pipeline)
    }

    fn topics(&self, at: &Place, required: RequiredSettings) -> Result<TopicSet<Arc<str>>> {
        let name = |topic: &Option<Topic>| topic.as_ref().map(|topic| topic.0.clone());
        let data = name(&self.topic)
            .or((required == RequiredSettings::Nothing).then(|| DEFAULT_NAME.into()))
            .ok_or_else(|| at.key("topic").error("this is required; set it, or pass --topic"))?;
        Ok(TopicSet {
            dead_letters: name(&self.dead_letter_topic).unwrap_or(format!("{data}.dlq").into()),
            progress: name(&self.progress_topic).unwrap_or(default_progress_topic(&data)),
            events: name(&self.events_topic),
            history: name(&self.history_topic),
            routed: routed_topics(&self.routes, &data),
            data,
        })
    }

    fn source(&self, at: &Place, required: RequiredSettings) -> Result<SourceSettings> {
        let address = match &self.source {
            Some(Text(url)) if is_url(url) => url.clone(),
            Some(Text(path)) => at.key("source").path(path)?,
            None if required != RequiredSettings::KafkaAndSource => String::new(),
            None => {
                let message = "this is required; set it, or name a file, a directory or a URL";
                return Err(at.key("source").error(message));
            }
        };
        let source = SourceSettings {
            exclude: self.exclude.clone(),
            marker: self.done_marker.as_ref().map(|marker| marker.0.clone()),
            follow_links: self.follow_links,
            after: self.after(at, &address)?,
            rejected_to: self
                .rejected_to
                .as_ref()
                .map(|folder| target_folder(at, "rejected_to", folder, &address))
                .transpose()?,
            store: self.store(&at.key("store"))?,
            address,
        };
        if !source.address.is_empty() {
            crate::source::open(&source)
                .map_err(|error| at.key("source").error(format!("{error:#}")))?;
        }
        Ok(source)
    }

    fn notifications(
        &self,
        at: &Place,
        source: &SourceSettings,
        required: RequiredSettings,
    ) -> Result<Option<Notifications>> {
        // `preview` and the like may be given a local file in place of the pipeline's source.
        let may_have =
            required != RequiredSettings::KafkaAndSource || source.address.starts_with("s3://");
        at.allow("notifications", may_have, "only a source in S3 can have notifications")?;
        at.allow("notifications_topic", self.notifications.is_some(), "this needs notifications")?;
        let topic = self.notifications_topic.as_ref().map(|topic| topic.0.clone());
        Ok(self.notifications.as_ref().map(|QueueUrl(queue)| Notifications {
            queue: queue.clone(),
            topic: topic.unwrap_or_else(|| Notifications::default_topic(queue)),
            keeps_scan_interval: self.scan_interval.is_some(),
        }))
    }

    /// The files that it names are found from the configuration file's folder.
    fn store(&self, at: &Place) -> Result<BTreeMap<String, String>> {
        let mut store = self.store.0.clone();
        for (name, path) in
            store.iter_mut().filter(|(name, _)| FILE_OPTIONS.contains(&name.as_str()))
        {
            *path = at.key(name).file_path(path)?;
        }
        Ok(store)
    }

    fn after(&self, at: &Place, address: &str) -> Result<After> {
        at.allow("move_to", self.after.is_some(), "this needs after = \"move\"")?;
        match (self.after.map(|after| after.0), &self.move_to) {
            (None | Some(AfterChoice::Keep), _) => Ok(After::Keep),
            (Some(AfterChoice::Delete), _) => Ok(After::Delete),
            (_, None) => Err(at.key("after").error("\"move\" needs move_to")),
            (_, Some(folder)) => target_folder(at, "move_to", folder, address).map(After::Move),
        }
    }

    fn conversion(
        self,
        at: &Place,
        topics: &TopicSet<Arc<str>>,
        required: RequiredSettings,
    ) -> Result<ConversionSettings> {
        let on_error = self.on_error.0;
        let message =
            "only on_violation can be \"warn\"; use \"permissive\" to publish the fields that fit";
        at.allow("on_error", on_error != ErrorPolicy::Warn, message)?;
        let schema = Schema {
            columns: resolve_columns(self.columns, &at.key("columns"))?,
            infer: self.infer,
            extra_columns: self.extra_columns.0,
            column_names: self.column_names.0,
            null_values: self.null_values.map(|all| all.into_iter().map(|text| text.0).collect()),
            trim: self.trim,
            protect_key: resolve_key(at, self.protect_key.as_ref(), &self.previous_protect_keys)?,
        };
        let (format_type, format, mut unpacking) =
            self.format.resolve(&at.key("format"), &schema)?;
        if let Some(decrypt) = &self.decrypt {
            unpacking = decrypt.resolve(&at.key("decrypt"), unpacking)?;
        }
        let mut conversion = ConversionSettings {
            topics: topics.for_records().cloned().map(DataTopic::assumed).collect(),
            format_type,
            format,
            unpacking: Arc::new(unpacking),
            schema,
            on_error,
            on_violation: self.on_violation.map_or(on_error, |policy| policy.0),
            path_pattern: self.path_pattern.map(|pattern| pattern.0),
            ..ConversionSettings::default()
        };
        check_extents(&conversion).map_err(|reason| at.key("columns").error(reason))?;
        conversion.output = self.output.resolve(at, self.key, &conversion.schema, required)?;
        check_withheld_columns(at, &conversion)?;
        conversion.shaping =
            resolve_shaping(at, &self.routes, self.timestamp.as_ref(), &conversion)?;
        let inputs = conversion.shaping.inputs.iter().map(|input| &input.name);
        let named = inputs.chain(&conversion.output.key).map(String::as_str);
        Arc::make_mut(&mut conversion.unpacking).columns =
            NeededColumns::new(&conversion.schema, named);
        check_nested_groups(at, &conversion)?;
        Ok(conversion)
    }
}

/// Resolves the folder under `key`, to which the files at `address` are moved.
fn target_folder(at: &Place, key: &str, Text(folder): &Text, address: &str) -> Result<String> {
    let folder = if is_url(address) {
        at.allow(key, is_url(folder), "expected a whole URL, as in source")?;
        folder.clone()
    } else {
        at.allow(key, !is_url(folder), "files cannot be moved into a bucket or onto a server")?;
        at.key(key).path(folder)?
    };
    let message = "this is the source's own folder, where moved files would be read again";
    at.allow(key, !is_root_of(&folder, address), message)?;
    Ok(folder)
}

/// Whether `folder` is the one that the relative paths of the files at `address` start from.
fn is_root_of(folder: &str, address: &str) -> bool {
    let rest = address.trim_end_matches('/').strip_prefix(folder.trim_end_matches('/'));
    let starts_with_glob = |rest: &str| {
        rest.strip_prefix('/')?.split('/').next().map(|name| name.contains(['*', '?', '[', '{']))
    };
    rest.is_some_and(|rest| rest.is_empty() || starts_with_glob(rest) == Some(true))
}

/// Pipelines may share topics, but each topic has one purpose.
pub fn check_topic_purposes(own: &Pipeline, all: &[Pipeline]) -> Result<(), String> {
    let hints = own.notifications.iter().map(|settings| ("notifications_topic", &settings.topic));
    for (key, topic) in own.topics.with_settings().chain(hints) {
        let mut uses = all.iter().flat_map(|other| other.topics.with_settings());
        if let Some((other, _)) = uses.find(|&(other, name)| name == topic && other != key) {
            return Err(format!("{topic} cannot be both a {key} and a {other}"));
        }
    }
    if let Some(own) = &own.notifications
        && let mut others = all.iter().filter_map(|other| other.notifications.as_ref())
        && others.any(|other| other.queue == own.queue && other.topic != own.topic)
    {
        return Err("pipelines with one queue need one notifications_topic, or each would take \
                    the other's events"
            .into());
    }
    Ok(())
}

/// A setup from before there was a history may use its default name for another topic, and must
/// go on running.
pub fn drop_clashing_histories(pipelines: &mut [Pipeline]) {
    let all = pipelines.iter().flat_map(|pipeline| pipeline.topics.with_settings());
    let others = all.filter(|(key, _)| *key != "history_topic");
    let taken = HashSet::from_iter(others.map(|(_, topic)| topic.clone()));
    for pipeline in pipelines.iter_mut().filter(|pipeline| !pipeline.needs_history()) {
        if let Some(topic) = pipeline.topics.history.take_if(|topic| taken.contains(topic)) {
            tracing::warn!(
                pipeline = &*pipeline.name,
                "no history is kept, because {topic} has another use; set history_topic to \
                 another name"
            );
        }
    }
}
