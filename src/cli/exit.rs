//! The exit codes of every command but `check`.

pub const DONE: u8 = 0;
pub const ERROR: u8 = 1;
pub const USAGE: u8 = 2;
pub const NO_CHANGE: u8 = 3;
pub const INCONCLUSIVE: u8 = 4;
pub const INTERRUPTED: u8 = 130;
