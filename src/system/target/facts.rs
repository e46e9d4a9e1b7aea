//! What a target says of itself.

use std::collections::BTreeSet;
use std::env::consts;

use crate::record::{MachineId, digest, one_line};

/// All that decides which programs a machine can run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Platform {
    /// These two are spelled as in `std::env::consts`.
    pub system: String,
    pub arch: String,
    /// What `uname -m` would say to a program there.
    pub machine: String,
    /// The processor's, as `/proc/cpuinfo` names them.
    pub features: BTreeSet<String>,
    /// The compute capability of each kind of NVIDIA card, such as `86`.
    pub cuda: BTreeSet<String>,
}

impl Platform {
    /// The system and the architecture of `target`, or else of this machine.
    pub fn kind_of(target: Option<&Self>) -> (&str, &str) {
        target.map_or((consts::OS, consts::ARCH), |target| (&target.system, &target.arch))
    }

    /// Whether this machine's own compilers make programs for it.
    pub fn is_like_ours(&self) -> bool {
        Self::kind_of(Some(self)) == Self::kind_of(None)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Facts {
    /// What it calls itself.
    pub name: String,
    pub id: MachineId,
    pub platform: Platform,
    /// Our folder there.
    pub root: String,
    /// Where a relative path starts.
    pub home: String,
}

impl Facts {
    /// Reads what the agent's `describe` prints.
    pub(super) fn read(text: &str) -> Self {
        let lines = text.lines().filter_map(|line| line.split_once(':'));
        let lines = Vec::from_iter(lines.map(|(name, value)| (name.trim(), value.trim())));
        let all = |wanted: &'static str| {
            lines.iter().filter(move |(name, value)| *name == wanted && !value.is_empty()).map(|(_, value)| *value)
        };
        let first = |names: &[&'static str]| names.iter().find_map(|name| all(name).next()).unwrap_or_default();
        let number = |name| first(&[name]).trim_end_matches(" kB").parse::<u64>().unwrap_or_default();

        let phone = first(&["android"]);
        let system = match first(&["system"]).to_lowercase() {
            _ if !phone.is_empty() => "android".to_owned(),
            name if name == "darwin" => "macos".to_owned(),
            name => name,
        };
        let machine = match first(&["machine"]) {
            // Raspberry Pi OS for 32 bits has a kernel of 64.
            "aarch64" if number("bits") == 32 => "armv7l",
            machine => machine,
        };
        let arch = match machine {
            "arm64" => "aarch64",
            "amd64" => "x86_64",
            "i686" => "x86",
            _ if machine.starts_with("armv") => "arm",
            other => other,
        };
        // Every phone calls itself localhost.
        let name =
            if phone.is_empty() { first(&["host"]).to_owned() } else { format!("{phone} {}", first(&["serial"])) };
        // Every new Pi calls itself raspberrypi, and a copied card keeps its installation's id.
        let unit = [first(&["installation"]), first(&["Serial"])];
        let host = if unit == ["", ""] { name.clone() } else { format!("{name}-{:.6}", digest(unit)) };
        let cards = Vec::from_iter(all("gpu").filter_map(|card| {
            let (capability, rest) = card.split_once(", ")?;
            Some((capability, rest.rsplit_once(", ")?))
        }));
        let bytes = (1024 * number("MemTotal")).max(number("hw.memsize"));
        let id = MachineId {
            host: one_line(&host),
            processor: one_line(first(&[
                "soc",
                "Model",
                "model name",
                "machdep.cpu.brand_string",
                "Hardware",
                "machine",
            ])),
            cores: number("cores").max(1) as usize,
            memory_gib: (bytes as f64 / f64::from(1 << 30)).round() as u64,
            system: one_line(&format!("{system} {arch}")),
            devices: cards.iter().map(|(_, (name, driver))| one_line(&format!("{name} (driver {driver})"))).collect(),
            ..MachineId::default()
        };
        // The target's words go into a build's options and into the name of a compiler.
        let plain = |word: &str| word.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "");
        let platform = Platform {
            system: plain(&system),
            arch: plain(arch),
            machine: plain(machine),
            features: first(&["flags", "Features"]).split_whitespace().map(String::from).collect(),
            cuda: cards.iter().map(|(capability, _)| plain(capability)).collect(),
        };
        Self {
            name: one_line(&name),
            id,
            platform,
            root: first(&["root"]).to_owned(),
            home: first(&["home"]).to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_target_is_known_by_its_own_words() {
        let cases = [
            (
                "host: garage\nsystem: Linux\nmachine: aarch64\nbits: 32\ncores: 4\nandroid: \n\
                 Model\t\t: Raspberry Pi 4 Model B\nMemTotal:        3884096 kB",
                "garage; Raspberry Pi 4 Model B; 4; 4; linux arm; []",
            ),
            (
                "host: localhost\nsystem: Linux\nmachine: aarch64\ncores: 8\nandroid: Pixel 8\nserial: A1\nsoc: Tensor G3",
                "Pixel 8 A1; Tensor G3; 8; 0; android aarch64; []",
            ),
            (
                "host: mini\nsystem: Darwin\nmachine: arm64\nmachdep.cpu.brand_string: Apple M2\nhw.memsize: 17179869184",
                "mini; Apple M2; 1; 16; macos aarch64; []",
            ),
            (
                "host: box\nsystem: Linux\nmachine: x86_64\nmodel name: EPYC\ngpu: 8.6, RTX 3090, 550.1\ngpu: No devices",
                r#"box; EPYC; 1; 0; linux x86_64; ["RTX 3090 (driver 550.1)"]"#,
            ),
        ];
        for (text, expected) in cases {
            let MachineId { host, processor, cores, memory_gib, system, devices, .. } = Facts::read(text).id;
            assert_eq!(format!("{host}; {processor}; {cores}; {memory_gib}; {system}; {devices:?}"), expected);
        }
    }
}
