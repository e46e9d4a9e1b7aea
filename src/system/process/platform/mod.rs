//! Everything that depends on the operating system.

mod adapters;
mod files;
mod openings;
mod procfs;
mod resident;
pub mod sandbox;
pub mod threads;
#[cfg(unix)]
mod unix;
mod visual_studio;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
mod windows_socket;

pub use adapters::{DisplayAdapter, display_adapters};
pub use files::{PARTIAL_PREFIX, replace_file, write_new};
pub use openings::opened_during;
#[cfg(unix)]
pub use procfs::cpu_of_children;
pub use procfs::{IS_LINUX, process_ids};
pub use resident::{MEMORY_KINDS, proportional_kb, resident_kb};
#[cfg(unix)]
pub use unix::*;
pub use visual_studio::visual_studio_compiler;
#[cfg(windows)]
pub use windows::*;
