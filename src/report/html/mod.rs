//! One self-contained page.

mod catalogue;
mod data;
mod findings;
mod history;
mod page;

pub use page::page;
