//! The arguments of each measuring command, and the request that they make.

pub mod bisect;
pub mod check;
pub mod compare;
pub mod explain;
pub mod sweep;
