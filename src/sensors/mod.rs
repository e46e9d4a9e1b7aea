//! Readings taken from the machine and from a running job.

mod machine;
mod memory;

pub use machine::Machine;
pub use memory::TreeMemory;
