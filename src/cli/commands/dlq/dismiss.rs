//! `tailsift dlq dismiss`.

use serde_json::json;

use super::selector::ResolveOptions;
use crate::cli::{CommandResult, Exit, terminal};
use crate::dlq::DeadLetterQueue;
use crate::text::count;

pub fn run(ResolveOptions { dry_run, json, letters }: ResolveOptions) -> CommandResult {
    let (pipelines, filter) = letters.load()?;
    let mut dismissed = 0;
    for pipeline in &pipelines {
        let queue = DeadLetterQueue::load(pipeline)?;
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
