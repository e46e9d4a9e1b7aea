//! The kinds of a process's resident memory, which only Linux tells.

use std::fs;

/// The lines of `/proc/PID/status` that add up to the resident memory, each with what it counts.
pub const MEMORY_KINDS: [(&str, &str); 3] =
    [("RssAnon:", "anonymous (heap and buffers)"), ("RssFile:", "mapped files"), ("RssShmem:", "shared")];

/// The KiB of each of `MEMORY_KINDS` in the process `root` and its descendants, if it is alive.
pub fn resident_kb(root: u32) -> Option<[u64; 3]> {
    let mut sum = own_kb(root)?;
    let mut pending = children(root);
    while let Some(pid) = pending.pop() {
        for (total, kb) in sum.iter_mut().zip(own_kb(pid).unwrap_or_default()) {
            *total += kb;
        }
        pending.extend(children(pid));
    }
    Some(sum)
}

/// The resident KiB of a process, in which each page is divided among the processes that share it.
pub fn proportional_kb(pid: u32) -> Option<u64> {
    kb_in(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?, "Pss:")
}

fn kb_in(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

fn own_kb(pid: u32) -> Option<[u64; 3]> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let [anonymous, files, shared] = MEMORY_KINDS.map(|(label, _)| kb_in(&status, label));
    Some([anonymous?, files?, shared?])
}

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<String> =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|pid| pid.parse().ok()).collect()
}
