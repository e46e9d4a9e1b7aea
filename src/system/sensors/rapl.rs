//! The processor's energy counters, through Linux's powercap files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::sensor::Sensor;
use super::series::Reading;
use super::sysfs::{numbered, read_number};

/// One package's counter, which starts again at 0 when it reaches `range`. All figures are in microjoules.
struct Package {
    name: String,
    counter: PathBuf,
    range: f64,
    last: f64,
    total: f64,
}

/// The energy counters of the processor's packages.
pub struct Rapl(Vec<Package>);

impl Rapl {
    pub fn open(powercap: &Path) -> Result<Self> {
        let mut packages = Vec::new();
        // Other zones lie inside a package or around it, and would count twice.
        for (_, zone) in numbered(powercap, "intel-rapl:") {
            let name = std::fs::read_to_string(zone.join("name")).unwrap_or_default().trim().to_owned();
            let read = |file: &str| {
                let path = zone.join(file);
                read_number(&path).with_context(|| format!("RAPL needs root, or read access to {}", path.display()))
            };
            if name.starts_with("package-") {
                let (range, last) = (read("max_energy_range_uj")?, read("energy_uj")?);
                packages.push(Package { name, counter: zone.join("energy_uj"), range, last, total: 0.0 });
            }
        }
        ensure!(!packages.is_empty(), "{} shows no RAPL package; virtual machines seldom have one", powercap.display());
        Ok(Self(packages))
    }
}

impl Sensor for Rapl {
    fn read(&mut self, time: f64, _: &[u32]) -> Vec<Reading> {
        let reading = |package: &mut Package| {
            let now = read_number(&package.counter).ok()?;
            package.total += now - package.last + if now < package.last { package.range } else { 0.0 };
            package.last = now;
            Some(Reading {
                time,
                card: package.name.clone(),
                energy_j: Some(package.total / 1e6),
                ..Reading::default()
            })
        };
        self.0.iter_mut().filter_map(reading).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::sensors::series::{Cards, Series};
    use crate::system::sensors::sysfs::write_files;

    #[test]
    fn only_packages_count_and_a_counter_may_wrap() {
        let root = tempfile::tempdir().unwrap();
        let zones = [("0", "package-0"), ("0:0", "core"), ("1", "package-1"), ("2", "psys")];
        let set = |microjoules: &str| {
            for (zone, name) in zones {
                let files = [("name", name), ("max_energy_range_uj", "100000000"), ("energy_uj", microjoules)];
                write_files(&root.path().join(format!("intel-rapl:{zone}")), &files);
            }
        };
        set("90000000");
        let (mut rapl, mut series) = (Rapl::open(root.path()).unwrap(), Series::default());
        series.extend(rapl.read(0.0, &[]));
        set("20000000");
        series.extend(rapl.read(2.0, &[]));
        let metrics = series.metrics(&Cards::InUse, None, 2.0);
        assert_eq!(Vec::from_iter(metrics), [("energy_j".into(), 60.0), ("power_w".into(), 30.0)]);

        std::fs::remove_file(root.path().join("intel-rapl:1/energy_uj")).unwrap();
        assert!(Rapl::open(root.path()).err().unwrap().to_string().contains("read access"));
    }
}
