//! AMD cards, through the files of Linux's amdgpu driver.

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

/// Each AMD card's number, and the folder of its files.
pub struct Amd(Vec<(u32, PathBuf)>);

impl Amd {
    pub fn open(drm: &Path) -> Result<Self> {
        let devices = numbered(drm, "card").into_iter().map(|(number, card)| (number, card.join("device")));
        let cards: Vec<_> = devices.filter(|(_, device)| device.join(MEMORY).exists()).collect();
        ensure!(!cards.is_empty(), "{} shows no AMD card; check that amdgpu is loaded", drm.display());
        Ok(Self(cards))
    }
}

/// An APU keeps most of a model in main memory. It has no memory chips, and so names no maker of them.
fn used_bytes(device: &Path) -> Option<f64> {
    let maker = std::fs::read_to_string(device.join("mem_info_vram_vendor"));
    let has_own_memory = maker.is_ok_and(|maker| maker.trim() != "unknown");
    let shared = if has_own_memory { 0.0 } else { read_number(&device.join(SHARED_MEMORY)).unwrap_or_default() };
    Some(read_number(&device.join(MEMORY)).ok()? + shared)
}

impl Sensor for Amd {
    fn read(&mut self, time: f64) -> Vec<Reading> {
        let reading = |(number, device): &(u32, PathBuf)| {
            let mut files = numbered(&device.join("hwmon"), "hwmon")
                .into_iter()
                .flat_map(|(_, folder)| POWER.map(|name| folder.join(name)));
            Reading {
                time,
                card: number.to_string(),
                memory_mb: used_bytes(device).map(|bytes| bytes / f64::from(1 << 20)),
                power_w: files.find_map(|file| read_number(&file).ok()).map(|microwatts| microwatts / 1e6),
                ..Reading::default()
            }
        };
        self.0.iter().map(reading).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_power_file_and_an_apus_shared_memory_are_read_and_connectors_are_no_cards() {
        let drm = tempfile::tempdir().unwrap();
        assert!(Amd::open(drm.path()).is_err());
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
        let readings = Amd::open(drm.path()).unwrap().read(0.0);
        assert_eq!(
            readings.iter().map(|each| (each.card.as_str(), each.memory_mb.unwrap(), each.power_w)).collect::<Vec<_>>(),
            [("1", 2048.0, Some(151.0)), ("2", 6.0, Some(9.5)), ("10", 0.0, None)]
        );
    }
}
