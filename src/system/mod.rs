//! The operating system and the tools around us: files, git, processes and sensors. Nothing here knows llama.cpp.

pub mod files;
pub mod git;
pub mod process;
pub mod sensors;
