//! What only Linux tells, in `/proc`.

use std::collections::HashSet;
#[cfg(unix)]
use std::time::Duration;

pub const IS_LINUX: bool = cfg!(target_os = "linux");

/// The CPU time of all children that this process has reaped, in Linux's hundredths of a second.
#[cfg(unix)]
pub fn cpu_of_children() -> Option<Duration> {
    if !IS_LINUX {
        return None;
    }
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    // `cutime` and `cstime` are fields 16 and 17, and the name before field 3 may hold spaces.
    let ticks: Option<u64> =
        stat.rsplit_once(") ")?.1.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().ok()).sum();
    Some(Duration::from_millis(10 * ticks?))
}

/// Every process of the machine, where they can be listed without reading each one.
pub fn process_ids() -> Option<HashSet<u32>> {
    if !IS_LINUX {
        return None;
    }
    let entries = std::fs::read_dir("/proc").ok()?;
    Some(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}
