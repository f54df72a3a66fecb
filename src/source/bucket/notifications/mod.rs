//! S3's events about new objects, and the SQS queue that they arrive in.

mod address;
mod event;
mod queue;

pub use address::QueueAddress;
pub use event::Notification;
pub use queue::Queue;
