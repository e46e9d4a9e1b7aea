//! Lists, downloads and unpacks llama.cpp's prebuilt releases.

mod commits;
mod conda;
mod contents;
mod fetch;
mod github;
mod package;
mod start;
mod tags;
mod unpack;

pub use conda::Conda;
pub use fetch::Fetcher;
pub use github::Github;
pub use package::{Package, Release, Say};
pub use start::{hindrance, loader_complaint};
pub use tags::Tags;
pub use unpack::{archive_stem, link_or_copy};
