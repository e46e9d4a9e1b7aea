//! `llamatrack load`.

mod args;
mod command;
mod files;
mod test;

pub use args::Args;
pub use command::run;
