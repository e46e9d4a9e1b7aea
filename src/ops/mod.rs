//! The operations: sweep, bisect, compare, check, explain, import and load. The first four are the library's public interface.

pub mod bisect;
mod clone_code;
pub mod compare;
mod confining;
mod error;
mod every_test;
pub mod explain;
pub mod import;
mod lineage;
pub mod load;
mod output;
mod pair;
mod planning;
mod session;
mod settings;
mod slurm;
pub mod subfolder;
pub mod sweep;
mod tests;
mod whole_outcome;

pub use error::Error;
pub use lineage::split_at_dots;
pub use session::{DEFAULT_MIN_EFFECT, Receipt};
pub use settings::{EFFECT_ON_QUALITY, Settings};
