//! `tailsift dlq dismiss`.

use clap::Args;
use serde_json::json;

use super::selection::Selection;
use crate::cli::{Exit, Outcome, terminal};
use crate::dlq::Queue;

#[derive(Args)]
pub struct Arguments {
    /// Only count
    #[arg(long)]
    dry_run: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (pipelines, filter) = self.selection.load()?;
        let mut dismissed = 0;
        for pipeline in &pipelines {
            let queue = Queue::load(pipeline)?;
            if self.dry_run {
                queue.for_each_open(&filter, |_| {
                    dismissed += 1;
                    anyhow::Ok(())
                })?;
            } else {
                dismissed += queue.dismiss(&filter)?;
            }
        }
        if self.json {
            terminal::print_json([json!({ "dismissed": dismissed, "dry_run": self.dry_run })])?;
        } else {
            let verb = if self.dry_run { "would dismiss" } else { "dismissed" };
            let letters = terminal::count(dismissed, "dead letter");
            terminal::print_line(format_args!("{verb} {letters}"))?;
        }
        Ok(Exit::Done)
    }
}
