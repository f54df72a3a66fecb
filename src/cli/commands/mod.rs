//! One module for each command.

pub mod audit;
pub mod check;
pub mod dev;
pub mod dlq;
pub mod files;
pub mod generate;
pub mod infer;
pub mod preview;
pub mod reset;
pub mod run;
pub mod schema;
mod schema_forget;
pub mod validate;
