//! Finds a pipeline's files, and changes what is stored about them.
//!
//! A file is known from its position, or else from its last entry in the history, or else from the
//! source, where it waits. A command changes nothing that a lane writes. It appends records of its
//! own and then fences the lane, which starts again and reads them.

mod choice;
mod file;
mod filter;
mod forget;
mod history;
mod listing;
mod locate;
mod order;
mod resend;
mod search;

pub use file::{ListedFile, ListedState};
pub use filter::{FileFilter, PathArgument};
pub use forget::{Reset, forget_types};
pub use listing::list_files;
pub use resend::{Resend, ResendKind};
pub use search::FileSearch;
