//! `tailsift dlq list`.

use clap::Args;

use super::selector::LetterSelector;
use crate::cli::terminal::{self, LineWriter};
use crate::cli::{CommandResult, Exit};
use crate::dlq::{DeadLetterQueue, Letter};
use crate::output::AnyDeadLetter;
use crate::text::{count, head};

const TABLE_ROWS: u64 = 50;
const SHOWN_RECORD_BYTES: usize = 100;

#[derive(Args)]
pub struct Arguments {
    /// Print each complete dead letter as one line of JSON
    #[arg(long)]
    json: bool,
    /// Show at most this many dead letters [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    #[command(flatten)]
    letters: LetterSelector,
}

impl Arguments {
    pub fn run(self) -> CommandResult {
        let (pipelines, filter) = self.letters.load()?;
        let limit = self.limit.unwrap_or(if self.json { u64::MAX } else { TABLE_ROWS });
        let (mut lines, mut rows, mut total) = (LineWriter::new(), Vec::new(), 0);
        for pipeline in &pipelines {
            DeadLetterQueue::load(pipeline)?.for_each_open(&filter, |letter| {
                total += 1;
                match self.json {
                    _ if total > limit => {}
                    true if letter.record_sealed.is_none() => lines.print(letter.json)?,
                    true => lines.print(&serde_json::to_vec::<AnyDeadLetter>(
                        &*letter.unsealed(pipeline)?,
                    )?)?,
                    false => rows.push(cells(&*letter.unsealed(pipeline)?)),
                }
                anyhow::Ok(())
            })?;
        }
        lines.flush()?;
        if !rows.is_empty() {
            terminal::print_table(&["id", "time", "place", "kind", "message", "record"], rows)?;
        }
        match total {
            _ if self.json => {}
            0 => terminal::print_line("no open dead letters")?,
            _ if total > limit => terminal::print_line(format_args!(
                "{limit} of {} shown; use a filter, --limit or --json to see the others",
                count(total, "dead letter")
            ))?,
            _ => {}
        }
        Ok(Exit::Done)
    }
}

fn cells(letter: &Letter) -> Vec<String> {
    let record = letter.record.as_deref().unwrap_or("(not text; see --json)");
    let is_short_part = letter.truncated && record.len() <= SHOWN_RECORD_BYTES;
    vec![
        letter.id.to_string(),
        letter.time.to_string(),
        format!("{}:{}", letter.path, letter.line),
        letter.kind.to_string(),
        letter.message.to_string(),
        if is_short_part { format!("{record}…") } else { head(record, SHOWN_RECORD_BYTES) },
    ]
}
