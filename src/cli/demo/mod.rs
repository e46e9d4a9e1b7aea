//! `llamatrack demo`.

mod command;
mod history;

pub use command::{Args, run};
