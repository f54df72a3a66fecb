//! The content of an encrypted file.
