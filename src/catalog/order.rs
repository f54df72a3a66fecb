//! The order in which files are sent again, and the files that would undo later ones.

use foldhash::HashSet;
use jiff::Timestamp;

use super::file::KnownFrom;
use super::listing::recorded_files;
use super::{FileFilter, ListedFile};
use crate::kafka::Error;
use crate::pipeline::Pipeline;
use crate::progress::ProgressState;
use crate::tracker::SortKey;

/// A file's place in the pipeline's `file_order`. Files with one place follow their arrival.
pub fn sort_key(pipeline: &Pipeline, file: &ListedFile) -> (SortKey, Timestamp) {
    let time = file.sort_time();
    (pipeline.order_of_files().key(&file.row.path, time, time), file.arrival())
}

/// The last file whose records would not come again after those of the `resent` files before it.
/// Nothing unless a key's last record stands for its present value.
pub fn last_loaded<'a>(
    pipeline: &Pipeline,
    state: &ProgressState,
    resent: impl Iterator<Item = &'a ListedFile>,
) -> Result<Option<ListedFile>, Error> {
    let conversion = pipeline.conversion_for(&pipeline.find_data_topics()?);
    if !conversion.topics.iter().any(|topic| conversion.has_latest_values(topic)) {
        return Ok(None);
    }
    let in_order = resent.filter(|_| pipeline.is_strict_order());
    let in_order = HashSet::from_iter(in_order.map(ListedFile::id));
    let files = recorded_files(pipeline, state, &FileFilter::default())?;
    let loaded = files.into_iter().filter(|file| {
        file.row.published > 0
            && pipeline.is_here(&file.node)
            && file.known_from != KnownFrom::Rewind
            && !in_order.contains(&file.id())
    });
    Ok(loaded.max_by_key(|file| sort_key(pipeline, file)))
}
