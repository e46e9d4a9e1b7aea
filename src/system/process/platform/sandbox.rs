//! Takes from this process and its descendants the right to write files. Only Linux offers that, with Landlock.

use std::ffi::OsString;
use std::io;

#[cfg(target_os = "linux")]
use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

/// The last version that added a way of changing a file. Later ones govern the network and `ioctl`, which GPUs need.
#[cfg(target_os = "linux")]
const VERSION: ABI = ABI::V3;

/// The starts of the names in `/dev` that programs and the drivers of GPUs open for writing. No disk is among them.
#[cfg(target_os = "linux")]
const DEVICES: &[&str] =
    &["null", "zero", "full", "random", "urandom", "shm", "nvidia", "dri", "kfd", "dxg", "accel", "mali", "kgsl"];

#[cfg(target_os = "linux")]
pub fn is_available() -> bool {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::from_write(ABI::V1)).and_then(Ruleset::create).is_ok()
}

/// It does nothing where `is_available` is false.
#[cfg(target_os = "linux")]
pub fn write_only_in(paths: &[OsString]) -> io::Result<()> {
    let mut paths = paths.to_vec();
    for device in std::fs::read_dir("/dev")?.flatten() {
        if DEVICES.iter().any(|start| device.file_name().to_string_lossy().starts_with(start)) {
            paths.push(device.path().into());
        }
    }
    // Threads are named through `/proc`. For root it also holds the kernel's settings, which can start any program.
    if rustix::fs::access("/proc/sys/kernel/core_pattern", rustix::fs::Access::WRITE_OK).is_err() {
        paths.push("/proc".into());
    }
    give_up_privileges()?;
    let writing = AccessFs::from_write(VERSION);
    let restrict = || {
        Ruleset::default()
            .handle_access(writing)?
            .create()?
            .add_rules(path_beneath_rules(&paths, writing))?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}

/// Root could otherwise read the variables of every process, ours among them. Landlock keeps it from getting them back.
#[cfg(target_os = "linux")]
fn give_up_privileges() -> io::Result<()> {
    use rustix::thread::{CapabilitySet as Set, capabilities, set_capabilities};
    let harmless = Set::DAC_OVERRIDE | Set::IPC_LOCK | Set::SYS_NICE;
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= harmless;
    }
    Ok(set_capabilities(None, sets)?)
}

#[cfg(not(target_os = "linux"))]
pub fn is_available() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn write_only_in(_paths: &[OsString]) -> io::Result<()> {
    Ok(())
}
