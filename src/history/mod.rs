//! Ordered revisions: the commits of a repository, or a folder of releases.

mod commits;
mod filter;
mod interface;
mod project;
mod releases;

pub use filter::Filter;
pub use interface::{History, Listed, Reverted, Revision};
pub use project::{Project, Range};
