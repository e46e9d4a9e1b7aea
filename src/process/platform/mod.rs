//! Everything that depends on the operating system.

mod files;
mod procfs;
mod resident;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use files::{PARTIAL_PREFIX, replace_file, write_new};
pub use procfs::{IS_LINUX, cpu_of_children, process_ids};
pub use resident::{MEMORY_KINDS, resident_kb};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
