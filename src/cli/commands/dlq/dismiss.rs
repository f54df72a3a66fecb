//! `tailsift dlq dismiss`.

use serde_json::json;

use super::selection::Settling;
use crate::cli::{Exit, Outcome, terminal};
use crate::dlq::Queue;
use crate::text::count;

pub fn run(Settling { dry_run, json, selection }: Settling) -> Outcome {
    let (pipelines, filter) = selection.load()?;
    let mut dismissed = 0;
    for pipeline in &pipelines {
        let queue = Queue::load(pipeline)?;
        if dry_run {
            queue.for_each_open(&filter, |_| {
                dismissed += 1;
                anyhow::Ok(())
            })?;
        } else {
            dismissed += queue.dismiss(&filter)?;
        }
    }
    if json {
        terminal::print_json([json!({ "dismissed": dismissed, "dry_run": dry_run })])?;
    } else {
        let verb = if dry_run { "would dismiss" } else { "dismissed" };
        let letters = count(dismissed, "dead letter");
        terminal::print_line(format_args!("{verb} {letters}"))?;
    }
    Ok(Exit::Done)
}
