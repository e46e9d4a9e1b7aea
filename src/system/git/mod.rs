//! Reads the user's repository. Nothing here writes to it.

mod changes;
mod endpoint;
mod export;
mod extent;
mod git_dir;
mod history;
mod hunks;
mod index;
mod lineage;
mod mending;
mod patch;
mod pull_request;
mod remote;
mod repo;
mod reverts;
mod snapshot;
mod submodule;
mod version;
mod worktree;

pub use changes::PathFilter;
pub use export::Listing;
pub use extent::ChangedLines;
pub use git2::Oid;
pub use history::Line;
pub use hunks::SplitDiff;
pub use lineage::Fork;
pub use mending::read_patch;
pub use pull_request::pull_request_number;
pub use remote::{is_url, link_address, mirror};
pub use repo::{Repo, tune_for_long_walks};
pub use snapshot::{OpenSnapshot, Snapshot};
pub use version::{Version, bare, build_number_in, is_hash, range_ends, successor_in, tag_number};
