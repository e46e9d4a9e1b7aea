//! The machine's GPUs and their drivers, in words, for the setup.

use std::fs;
use std::path::{Path, PathBuf};

use sysinfo::System;

use super::nvml;
use super::sysfs::numbered;
use crate::record::one_line;
use crate::system::process::platform::{DisplayAdapter, display_adapters};

/// Where the Vulkan loader looks for drivers on Linux, unless a variable names them.
const VULKAN_FOLDERS: [&str; 3] = ["/etc/vulkan/icd.d", "/usr/local/share/vulkan/icd.d", "/usr/share/vulkan/icd.d"];
pub const VULKAN_DRIVER_VARIABLES: [&str; 2] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];

/// Each card with its kernel driver. Equal cards are counted.
pub fn cards() -> Vec<String> {
    let mut cards = nvml::cards();
    cards.extend(windows_cards(display_adapters(), !cards.is_empty()));
    cards.extend(linux_cards(Path::new("/sys"), &System::kernel_version().unwrap_or_default()));
    if cfg!(target_os = "macos") {
        cards.push(format!("Metal of macOS {}", System::os_version().unwrap_or_default()));
    }
    cards.sort();
    let with_count =
        |equal: &[String]| if equal.len() > 1 { format!("{} x {}", equal.len(), equal[0]) } else { equal[0].clone() };
    cards.chunk_by(|a, b| a == b).map(with_count).collect()
}

/// Windows' own adapters, such as the remote desktop's, come and go and compute nothing.
fn windows_cards(mut adapters: Vec<DisplayAdapter>, has_nvml: bool) -> Vec<String> {
    adapters.retain(|adapter| !adapter.provider.starts_with("Microsoft"));
    adapters.retain(|adapter| !(has_nvml && adapter.provider.starts_with("NVIDIA")));
    adapters.iter().map(|adapter| one_line(&format!("{} (driver {})", adapter.name, adapter.version))).collect()
}

/// Only a card that can compute has a render node. A driver with no version of its own is the kernel's.
fn linux_cards(sys: &Path, kernel: &str) -> Vec<String> {
    let mut cards = Vec::new();
    for (_, node) in numbered(&sys.join("class/drm"), "renderD") {
        let read = |path: PathBuf| fs::read_to_string(path).ok().map(|text| one_line(&text));
        let uevent = fs::read_to_string(node.join("device/uevent")).unwrap_or_default();
        let field = |key: &str| uevent.lines().find_map(|line| line.strip_prefix(key));
        let Some(driver) = field("DRIVER=") else { continue };
        // NVML describes these better.
        if driver == "nvidia" {
            continue;
        }
        let product = read(node.join("device/product_name")).filter(|name| !name.is_empty());
        let name = product.unwrap_or_else(|| format!("GPU {}", field("PCI_ID=").unwrap_or(driver)));
        let version = read(sys.join("module").join(driver).join("version")).unwrap_or_else(|| kernel.to_owned());
        cards.push(format!("{name} ({driver} {version})"));
    }
    cards
}

/// Vulkan's drivers are libraries, which change apart from the kernel. `named` is a variable's list of manifests.
pub fn vulkan_drivers(named: Option<&str>) -> Vec<String> {
    let places: Vec<PathBuf> = match named {
        Some(list) => std::env::split_paths(list).collect(),
        None => VULKAN_FOLDERS.iter().map(PathBuf::from).collect(),
    };
    let mut drivers = Vec::new();
    for place in places {
        match fs::read_dir(&place) {
            Ok(entries) => drivers.extend(entries.flatten().filter_map(|entry| vulkan_driver(&entry.path()))),
            Err(_) => drivers.extend(vulkan_driver(&place)),
        }
    }
    drivers.sort();
    drivers.dedup();
    if drivers.is_empty() { drivers } else { vec![format!("Vulkan drivers {}", drivers.join(", "))] }
}

fn vulkan_driver(manifest: &Path) -> Option<String> {
    let json: serde_json::Value = serde_json::from_slice(&fs::read(manifest).ok()?).ok()?;
    let name = manifest.file_name()?.to_str()?.split(['_', '.']).next()?;
    Some(format!("{name} {}", one_line(json["ICD"]["api_version"].as_str()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_windows_each_vendors_card_is_named_once_with_its_driver() {
        let adapter = |provider: &str| DisplayAdapter {
            name: format!("{provider} A"),
            provider: provider.into(),
            version: "32.0".into(),
        };
        let cards = |has_nvml| windows_cards(["Intel", "Microsoft", "NVIDIA"].map(adapter).into(), has_nvml);
        assert_eq!(cards(true), ["Intel A (driver 32.0)"]);
        assert_eq!(cards(false), ["Intel A (driver 32.0)", "NVIDIA A (driver 32.0)"]);
    }

    #[test]
    fn a_card_is_named_with_its_drivers_version_or_the_kernels() {
        let sys = tempfile::tempdir().unwrap();
        crate::system::sensors::sysfs::write_files(
            sys.path(),
            &[
                ("class/drm/card0/device/uevent", "DRIVER=ast"),
                ("class/drm/renderD128/device/uevent", "DRIVER=i915\nPCI_ID=8086:46A6"),
                ("class/drm/renderD129/device/uevent", "DRIVER=amdgpu\nPCI_ID=1002:740F"),
                ("class/drm/renderD129/device/product_name", "Card A"),
                ("module/amdgpu/version", "6.8.5"),
            ],
        );
        assert_eq!(linux_cards(sys.path(), "6.1"), ["GPU 8086:46A6 (i915 6.1)", "Card A (amdgpu 6.8.5)"]);
    }
}
