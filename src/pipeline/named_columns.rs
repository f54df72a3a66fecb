//! The part of `tailsift check` that looks for a misspelt column in the source's newest files.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::bail;
use itertools::Itertools;

use super::Pipeline;
use super::preflight::{CheckResult, Report};
use crate::reader::{ReadRequest, Reader, ReaderContext, Snapshot, ThreadPool};
use crate::record::Origin;
use crate::schema::ExtraColumns;
use crate::source::{Entry, Source};
use crate::text::{count, quote, suggest};

const MAX_LISTED_FILES: usize = 1000;
const MAX_READ_FILES: usize = 20;

/// Looks for the columns that a condition, a template, `timestamp`, `output.headers`, `protect` or
/// `drop` names.
pub fn check(pipeline: &Pipeline, source: &dyn Source, report: &mut dyn Report) {
    let (schema, inputs) = (&pipeline.conversion.schema, &pipeline.conversion.shaping.inputs);
    let protected = schema.columns.iter().filter(|column| column.protect.is_some());
    let wanted = inputs.iter().map(|input| (&*input.name, input.setting));
    let wanted = Vec::from_iter(wanted.chain(protected.map(|column| (&*column.name, "protect"))));
    let dropped = Vec::from_iter(schema.columns.iter().filter(|column| column.drop));
    if wanted.is_empty() && dropped.is_empty() {
        return;
    }
    let files = newest_columns(pipeline, source);
    for column in
        dropped.iter().filter(|column| wanted.iter().all(|(name, _)| **name != *column.name))
    {
        if let Some(warning) =
            files.as_ref().ok().and_then(|files| lack(files, &column.name, "drop"))
        {
            report.warn("columns".into(), warning);
        }
    }
    if !wanted.is_empty() {
        report.add("columns".into(), files.and_then(|files| find(&files, &wanted)));
    }
}

/// `wanted` has the name of each column, and the setting that names it.
fn find(files: &[Vec<Arc<str>>], wanted: &[(&str, &str)]) -> CheckResult {
    if let Some(error) = wanted.iter().find_map(|(name, setting)| lack(files, name, setting)) {
        bail!(error);
    }
    Ok(match files.len() {
        0 => "there is no record yet to look for them in".into(),
        files => {
            format!("all that the settings name are in the {}", count(files as u64, "newest file"))
        }
    })
}

/// What to say if there are files, and none of them has the column.
fn lack(files: &[Vec<Arc<str>>], name: &str, setting: &str) -> Option<String> {
    let (found, lowered) = (files.iter().flatten().map(|name| &**name), name.to_lowercase());
    if files.is_empty() || found.clone().any(|other| other.to_lowercase() == lowered) {
        return None;
    }
    let is_nested = |(outer, _)| found.clone().contains(&outer);
    let hint = match name.split_once('.').is_some_and(is_nested) {
        true => "in JSON, only top-level keys are columns".into(),
        false => suggest(name, &Vec::from_iter(found.unique())),
    };
    let newest = count(files.len() as u64, "newest file");
    Some(format!(
        "{setting} names the column {}, which is not in the {newest}; {hint}",
        quote(name)
    ))
}

/// The columns of each of the newest files that has a record.
fn newest_columns(pipeline: &Pipeline, source: &dyn Source) -> anyhow::Result<Vec<Vec<Arc<str>>>> {
    // A file that lacks a column is to show its others, and not to fail.
    let mut conversion = pipeline.conversion_for([]);
    conversion.forget_messages();
    conversion.schema.extra_columns = ExtraColumns::Keep;
    Arc::make_mut(&mut conversion.unpacking).columns.include_all();
    let pool = Arc::new(ThreadPool::new("parse", 1));
    let context = ReaderContext::new(Arc::new(conversion), Arc::default(), Arc::default(), pool);
    let mut entries = source.wanted_files(MAX_LISTED_FILES)?;
    entries.sort_by_key(|entry| Reverse(entry.meta.modified));
    let (mut files, mut failure) = (Vec::new(), None);
    for entry in entries.iter().take(MAX_READ_FILES) {
        match columns_of(&context, source, entry) {
            Ok(columns) => files.extend(Some(columns).filter(|columns| !columns.is_empty())),
            Err(error) => failure = failure.or(Some(format!("{}: {error}", entry.path))),
        }
    }
    match failure {
        Some(failure) if files.is_empty() => {
            bail!("no file can be read to look for them; {failure}")
        }
        _ => Ok(files),
    }
}

fn columns_of(
    context: &ReaderContext,
    source: &dyn Source,
    entry: &Entry,
) -> anyhow::Result<Vec<Arc<str>>> {
    let file = source.open(entry)?;
    let request = ReadRequest::whole(Origin { path: entry.path.clone(), ..Origin::default() });
    let snapshot = Snapshot::new(file, entry.meta.size, &entry.path, &context.conversion.unpacking);
    Ok(Reader::open(context, &snapshot, request)?.first_columns())
}
