//! No file is cut short or removed while it is still being written.
