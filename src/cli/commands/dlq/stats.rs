//! `tailsift dlq stats`.

use std::cmp::Reverse;
use std::io;

use clap::Args;
use foldhash::HashMap;
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::json;

use super::selection::Selection;
use crate::cli::{Exit, Outcome, terminal};
use crate::dlq::{Letter, LetterSummary, Queue, SummaryRow};
use crate::text::count;

const TABLE_FILES: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

/// One file's dead letters, and the times of the first and the last.
#[derive(Serialize)]
struct File {
    path: String,
    count: u64,
    first: String,
    last: String,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (pipelines, filter) = self.selection.load()?;
        let (mut summary, mut files) =
            (LetterSummary::default(), HashMap::<String, File>::default());
        for pipeline in &pipelines {
            Queue::load(pipeline)?.for_each_open(&filter, |letter| {
                summary.add_letter(&pipeline.name, letter, &letter.message);
                match files.get_mut(&*letter.path) {
                    Some(file) => file.add(letter),
                    None => drop(files.insert(letter.path.to_string(), File::new(letter))),
                }
                anyhow::Ok(())
            })?;
        }
        let mut files: Vec<_> = files.values().collect();
        files.sort_by_key(|file| (Reverse(file.count), &file.path));
        match summary.total() {
            total if self.json => terminal::print_json([
                json!({ "total": total, "groups": summary.rows(), "files": files }),
            ])?,
            0 => terminal::print_line("no open dead letters")?,
            _ => print_tables(&summary, &files, pipelines.len() > 1)?,
        }
        Ok(Exit::Done)
    }
}

impl File {
    fn new(letter: &Letter) -> Self {
        let time = letter.time.to_string();
        Self { path: letter.path.to_string(), count: 1, first: time.clone(), last: time }
    }

    /// The times are all written alike, so they sort as text.
    fn add(&mut self, letter: &Letter) {
        self.count += 1;
        if *letter.time < *self.first {
            self.first = letter.time.to_string();
        } else if *letter.time > *self.last {
            self.last = letter.time.to_string();
        }
    }
}

fn print_tables(summary: &LetterSummary, files: &[&File], names_pipelines: bool) -> io::Result<()> {
    terminal::print_line(format_args!(
        "{} in {}",
        count(summary.total(), "open dead letter"),
        count(files.len() as u64, "file")
    ))?;
    print_groups(summary, names_pipelines)?;
    terminal::print_line("")?;
    let row = |File { path, count, first, last }: &File| {
        vec![HumanCount(*count).to_string(), path.clone(), first.clone(), last.clone()]
    };
    let rows = files.iter().copied().take(TABLE_FILES).map(row);
    terminal::print_table(&["count", "file", "first", "last"], rows)
}

pub fn print_groups(summary: &LetterSummary, names_pipelines: bool) -> io::Result<()> {
    let first = usize::from(!names_pipelines);
    let row = |SummaryRow { pipeline, kind, column, count, path, line, message }| {
        let name = path.rsplit('/').next().unwrap_or_default();
        let cells = [
            pipeline.to_string(),
            HumanCount(count).to_string(),
            kind.to_string(),
            column.unwrap_or("-").into(),
            format!("{name}:{line}: {message}"),
        ];
        cells[first..].to_vec()
    };
    terminal::print_line("")?;
    let headings = ["pipeline", "count", "kind", "column", "example"];
    terminal::print_table(&headings[first..], summary.rows().into_iter().map(row))
}
