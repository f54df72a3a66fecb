//! The part of `tailsift check` that looks for a misspelt column in the source's newest files.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::bail;
use itertools::Itertools;

use super::Pipeline;
use super::preflight::CheckResult;
use crate::reader::{ReadRequest, Reader, ReaderContext, Snapshot, ThreadPool};
use crate::record::Origin;
use crate::schema::ExtraColumns;
use crate::source::{Entry, Source};
use crate::text::{count, quote, suggest};

const MAX_LISTED_FILES: usize = 1000;
const MAX_READ_FILES: usize = 20;

/// Nothing unless a condition, a template, `timestamp`, `output.headers` or `protect` names a column.
pub fn check(pipeline: &Pipeline, source: &dyn Source) -> Option<CheckResult> {
    let (schema, inputs) = (&pipeline.conversion.schema, &pipeline.conversion.shaping.inputs);
    let protected = schema.columns.iter().filter(|column| column.protect.is_some());
    let wanted = inputs.iter().map(|input| (&*input.name, input.setting));
    let wanted = Vec::from_iter(wanted.chain(protected.map(|column| (&*column.name, "protect"))));
    (!wanted.is_empty()).then(|| find(pipeline, source, &wanted))
}

/// `wanted` has the name of each column, and the setting that names it.
fn find(pipeline: &Pipeline, source: &dyn Source, wanted: &[(&str, &str)]) -> CheckResult {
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
        _ if files.is_empty() => return Ok("there is no record yet to look for them in".into()),
        _ => {}
    }
    let found = Vec::from_iter(files.iter().flatten().map(|name| &**name).unique());
    let newest = count(files.len() as u64, "newest file");
    for (name, setting) in wanted {
        if !found.iter().any(|other| other.to_lowercase() == name.to_lowercase()) {
            bail!(
                "{setting} names the column {}, which is not in the {newest}; {}",
                quote(name),
                suggest(name, &found)
            );
        }
    }
    Ok(format!("all that the settings name are in the {newest}"))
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
