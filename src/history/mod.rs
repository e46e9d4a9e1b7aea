//! Ordered revisions: the commits of a repository, or releases.

mod binaries;
mod channels;
mod commits;
mod filter;
mod interface;
mod links;
mod numbering;
mod parts;
mod project;
mod published;
mod releases;
mod shipped;
mod submodules;
mod suspects;

pub use filter::Filter;
pub use interface::{History, Listed, Reverted, Revision};
pub use parts::Parts;
pub use project::{Project, Range};
pub use published::NoRelease;
pub use releases::{across_toolchains, new_toolchain};
pub use suspects::{Suspicion, favour, halvings, likeliest_first};
