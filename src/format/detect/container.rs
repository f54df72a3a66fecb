//! Whether a file is a container's log.

use super::head::{Head, HeadText, Proposal, Undetected};
use crate::format::{Container, FormatType, Input, Shape};

/// No runtime writes a longer entry.
const MAX_ENTRY_BYTES: usize = 1 << 20;

/// Gives nothing for a file that is to be read as it is.
pub fn find(head: &Head, text: &HeadText) -> Result<Option<Proposal>, Undetected> {
    let Some(setting) = head.format.container else { return Ok(None) };
    let content = text.content().trim_ascii_start();
    let awaits_line =
        head.input != Input::Sealed && !content.contains(&b'\n') && content.len() < MAX_ENTRY_BYTES;
    if content.is_empty() || awaits_line {
        return Err(Undetected::NotYet);
    }
    // The first line of a log that was truncated under its writer may be the rest of an entry.
    let fits = |container: &Container| {
        let mut are_entries = text.lines().map(|line| container.entry(line).is_some());
        are_entries.next() == Some(true)
            || are_entries.filter(|&is_entry| is_entry).count() * 2 >= text.lines().count().max(1)
    };
    let detected = || [Container::Cri, Container::Docker].into_iter().find(fits);
    Ok(setting.container().or_else(detected).map(|container| {
        let shape = head.format_type.and_then(FormatType::shape).unwrap_or(Shape::Lines);
        let mut proposal = Proposal::new(text, shape);
        proposal.layout.container = Some(container);
        proposal
    }))
}
