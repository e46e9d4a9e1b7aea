//! The operating system and the tools around us: files, git, the network, processes, sensors and other machines. Nothing here knows llama.cpp.

pub mod files;
pub mod git;
pub mod net;
pub mod process;
pub mod sensors;
pub mod target;
