//! What the first release stored still opens.
