//! The types that all other modules share.

mod batch;
mod bookmark;
mod columns;
mod fault;
mod fault_groups;
mod fingerprint;
mod origin;
mod read_at;
mod value;

pub use batch::{
    Batch, Counts, DeadLetterMessage, Destination, Message, Span, add_each, write_header,
};
pub use bookmark::{
    Bookmark, Cursor, MAX_NESTING, Nesting, PackageStamp, PartStart, RecordEnd, RestartPoint,
};
pub use columns::{ColumnChange, FileColumns};
pub use fault::{Fault, FaultKind, KindCounts, Reason, fault_label};
pub use fault_groups::{FaultGroup, FaultGroups};
pub use fingerprint::{ContentId, Fingerprint};
pub use origin::{FileId, MetadataField, Origin, RecordLocation};
pub use read_at::ReadAt;
pub use value::{Field, Value};

/// Lets serde leave out a field that has its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
