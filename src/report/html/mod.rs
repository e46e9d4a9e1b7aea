//! One self-contained page.

mod page;

pub use page::page;
