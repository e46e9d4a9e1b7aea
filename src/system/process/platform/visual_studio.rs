//! Finds Visual Studio, whose compiler is on the PATH only in its own command prompt.

use std::path::PathBuf;

/// The `cl.exe` of the newest Visual Studio that has the tools for C++.
pub fn visual_studio_compiler() -> Option<PathBuf> {
    #[cfg(windows)]
    return find_msvc_tools::find_tool(std::env::consts::ARCH, "cl.exe").map(|tool| tool.path().to_owned());
    #[cfg(not(windows))]
    None
}
