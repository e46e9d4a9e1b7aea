//! Reads the files in which Linux describes devices.

use std::path::Path;

/// A file of sysfs that holds one number.
pub fn read_number(path: &Path) -> std::io::Result<f64> {
    std::fs::read_to_string(path)?.trim().parse::<u64>().map(|number| number as f64).map_err(std::io::Error::other)
}

/// The entries of `folder` that are named `prefix` and a number, in the order of their numbers.
pub fn numbered(folder: &Path, prefix: &str) -> Vec<(u32, std::path::PathBuf)> {
    let entry = |entry: std::fs::DirEntry| {
        Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path()))
    };
    let mut entries: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(entry).collect();
    entries.sort();
    entries
}

#[cfg(test)]
pub fn write_files(root: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), format!("{text}\n")).unwrap();
    }
}
