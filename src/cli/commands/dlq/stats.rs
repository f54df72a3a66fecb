//! `tailsift dlq stats`.

use std::cmp::Reverse;
use std::io;

use clap::Args;
use foldhash::HashMap;
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::json;

use super::selector::LetterSelector;
use crate::cli::{CommandResult, Exit, terminal};
use crate::dlq::{DeadLetterQueue, Letter, LetterSummary, SummaryRow};
use crate::text::count;

const TABLE_FILES: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    letters: LetterSelector,
}

/// One file's dead letters, and the times of the first and the last.
#[derive(Default, Serialize)]
struct FileLetters {
    path: String,
    count: u64,
    first: String,
    last: String,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let (pipelines, filter) = self.letters.load()?;
        let (mut summary, mut files) =
            (LetterSummary::default(), HashMap::<String, FileLetters>::default());
        for pipeline in &pipelines {
            DeadLetterQueue::load(pipeline)?.for_each_open(&filter, |letter| {
                summary.add_letter(&pipeline.name, letter, &letter.message);
                let new = |path: &String| FileLetters { path: path.clone(), ..Default::default() };
                files.entry(letter.path.to_string()).or_insert_with_key(new).add(letter);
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

impl FileLetters {
    /// The times are all written alike, so they sort as text.
    fn add(&mut self, letter: &Letter) {
        if self.count == 0 || *letter.time < *self.first {
            self.first = letter.time.to_string();
        }
        if *letter.time > *self.last {
            self.last = letter.time.to_string();
        }
        self.count += 1;
    }
}

fn print_tables(
    summary: &LetterSummary,
    files: &[&FileLetters],
    names_pipelines: bool,
) -> io::Result<()> {
    let letters = count(summary.total(), "open dead letter");
    terminal::print_line(format_args!("{letters} in {}", count(files.len() as u64, "file")))?;
    print_groups(summary, names_pipelines)?;
    terminal::print_line("")?;
    let row = |FileLetters { path, count, first, last }: &FileLetters| {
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
