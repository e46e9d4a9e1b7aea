//! AMD cards, through the files of Linux's amdgpu driver.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::sensor::Sensor;
use super::series::Reading;
use super::sysfs::{numbered, read_number};

const MEMORY: &str = "mem_info_vram_used";
/// The main memory that is mapped for the card.
const SHARED_MEMORY: &str = "mem_info_gtt_used";
/// In microwatts. A card has one or the other.
const POWER: [&str; 2] = ["power1_average", "power1_input"];

/// The AMD cards of this machine.
pub struct Amd {
    /// Each card's number, and the folder of its files.
    cards: Vec<(u32, PathBuf)>,
    processes: PathBuf,
}

/// What the kernel says of one open card in `fdinfo`, by key.
type Client = HashMap<String, String>;

impl Amd {
    pub fn open(drm: &Path, processes: &Path) -> Result<Self> {
        let devices = numbered(drm, "card").into_iter().map(|(number, card)| (number, card.join("device")));
        let cards: Vec<_> = devices.filter(|(_, device)| device.join(MEMORY).exists()).collect();
        ensure!(!cards.is_empty(), "{} shows no AMD card; check that amdgpu is loaded", drm.display());
        Ok(Self { cards, processes: processes.to_owned() })
    }

    /// The cards that the processes `run` have open, each once. It is `None` if one of them uses ROCm,
    /// whose memory is taken through another file, and need not be counted here.
    fn clients(&self, run: &[u32]) -> Option<Vec<Client>> {
        let mut clients = HashMap::new();
        for process in run.iter().map(|pid| self.processes.join(pid.to_string())) {
            for file in fs::read_dir(process.join("fd")).into_iter().flatten().flatten() {
                let target = fs::read_link(file.path()).unwrap_or_default();
                if target == Path::new("/dev/kfd") {
                    return None;
                }
                if target.starts_with("/dev/dri") {
                    let text = fs::read_to_string(process.join("fdinfo").join(file.file_name())).unwrap_or_default();
                    let fields = text.lines().filter_map(|line| line.split_once(':'));
                    let client: Client = fields.map(|(key, value)| (key.into(), value.trim().into())).collect();
                    clients.insert(["drm-pdev", "drm-client-id"].map(|key| client.get(key).cloned()), client);
                }
            }
        }
        Some(clients.into_values().collect())
    }
}

/// An APU keeps most of a model in main memory. It has no memory chips, and so names no maker of them.
fn is_apu(device: &Path) -> bool {
    !fs::read_to_string(device.join("mem_info_vram_vendor")).is_ok_and(|maker| maker.trim() != "unknown")
}

fn used_bytes(device: &Path) -> Option<f64> {
    let shared = if is_apu(device) { read_number(&device.join(SHARED_MEMORY)).unwrap_or_default() } else { 0.0 };
    Some(read_number(&device.join(MEMORY)).ok()? + shared)
}

/// What `clients` hold on `device`, whose folder is named by its PCI address.
fn own_mb(device: &Path, clients: &[Client]) -> Option<f64> {
    let address = dunce::canonicalize(device).ok()?.file_name()?.to_str()?.to_owned();
    let keys = if is_apu(device) { &["drm-memory-vram", "drm-memory-gtt"][..] } else { &["drm-memory-vram"] };
    let own = clients.iter().filter(|client| client.get("drm-pdev") == Some(&address));
    let sizes =
        own.flat_map(|client| keys.iter().filter_map(|key| client.get(*key)?.strip_suffix(" KiB")?.parse().ok()));
    sizes.reduce(|all: f64, size| all + size).map(|kib| kib / 1024.0)
}

impl Sensor for Amd {
    fn read(&mut self, time: f64, run: &[u32]) -> Vec<Reading> {
        let clients = self.clients(run).unwrap_or_default();
        let reading = |(number, device): &(u32, PathBuf)| {
            let mut files = numbered(&device.join("hwmon"), "hwmon")
                .into_iter()
                .flat_map(|(_, folder)| POWER.map(|name| folder.join(name)));
            Reading {
                time,
                card: number.to_string(),
                memory_mb: used_bytes(device).map(|bytes| bytes / f64::from(1 << 20)),
                own_mb: own_mb(device, &clients),
                power_w: files.find_map(|file| read_number(&file).ok()).map(|microwatts| microwatts / 1e6),
                ..Reading::default()
            }
        };
        self.cards.iter().map(reading).collect()
    }

    fn reads_whole_cards(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_power_file_and_an_apus_shared_memory_are_read_and_connectors_are_no_cards() {
        let drm = tempfile::tempdir().unwrap();
        assert!(Amd::open(drm.path(), drm.path()).is_err());
        crate::system::sensors::sysfs::write_files(
            drm.path(),
            &[
                ("card0/device/vendor", "0x8086"),
                ("card1/device/mem_info_vram_used", "2147483648"),
                ("card1/device/hwmon/hwmon4/power1_average", "151000000"),
                ("card1/device/mem_info_vram_vendor", "samsung"),
                ("card1/device/mem_info_gtt_used", "1048576"),
                ("card2/device/mem_info_gtt_used", "5242880"),
                ("card1-DP-1/device/mem_info_vram_used", "1"),
                ("card2/device/mem_info_vram_used", "1048576"),
                ("card2/device/hwmon/hwmon5/power1_input", "9500000"),
                ("card10/device/mem_info_vram_used", "0"),
            ],
        );
        let readings = Amd::open(drm.path(), drm.path()).unwrap().read(0.0, &[]);
        assert_eq!(
            readings.iter().map(|each| (each.card.as_str(), each.memory_mb.unwrap(), each.power_w)).collect::<Vec<_>>(),
            [("1", 2048.0, Some(151.0)), ("2", 6.0, Some(9.5)), ("10", 0.0, None)]
        );
    }

    #[test]
    #[cfg(unix)]
    fn the_runs_own_memory_counts_each_open_card_once_and_is_unknown_under_rocm() {
        let root = tempfile::tempdir().unwrap();
        let client = |id, kib| format!("drm-pdev:\t0000:03:00.0\ndrm-client-id:\t{id}\ndrm-memory-vram:\t{kib} KiB\n");
        crate::system::sensors::sysfs::write_files(
            root.path(),
            &[
                ("0000:03:00.0/mem_info_vram_used", "2147483648"),
                ("7/fdinfo/3", &client(1, 2048)),
                ("7/fdinfo/4", &client(1, 2048)),
                ("8/fdinfo/3", &client(2, 1024)),
            ],
        );
        let card = "/dev/dri/renderD128";
        let links = [
            ("card0/device", "../0000:03:00.0"),
            ("7/fd/3", card),
            ("7/fd/4", card),
            ("8/fd/3", card),
            ("9/fd/3", "/dev/kfd"),
        ];
        for (link, target) in links.map(|(link, target)| (root.path().join(link), target)) {
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(target, link).unwrap();
        }
        let own = |run: &[u32]| Amd::open(root.path(), root.path()).unwrap().read(0.0, run)[0].own_mb;
        assert_eq!([own(&[7]), own(&[7, 8]), own(&[7, 9]), own(&[])], [Some(2.0), Some(3.0), None, None]);
    }
}
