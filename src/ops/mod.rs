//! The operations: sweep, bisect, compare, check, explain and import. The first four are the library's public interface.

pub mod bisect;
pub mod compare;
mod confining;
mod error;
mod every_test;
pub mod explain;
pub mod import;
mod output;
mod pair;
mod session;
mod settings;
mod slurm;
pub mod sweep;
mod tests;

pub use error::Error;
pub use session::Receipt;
pub use settings::Settings;
