//! Where a run's model was computed, as its own log showed.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The back end and the devices that one run used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceUse {
    /// A back end such as `cuda`, or `cpu`. Several are joined by `+`.
    pub backend: String,
    /// The devices, as the program describes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// The weights stayed in main memory, so the device got only some operations, such as a long prompt's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_assists: bool,
}

impl DeviceUse {
    pub fn cpu() -> Self {
        Self { backend: "cpu".into(), names: Vec::new(), only_assists: false }
    }

    /// Whether two runs used the same back end in the same way. Builds word a device's name differently.
    pub fn is_like(&self, other: &Self) -> bool {
        self.backend == other.backend && self.only_assists == other.only_assists
    }
}

impl fmt::Display for DeviceUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.only_assists {
            f.write_str("cpu, assisted by ")?;
        }
        f.write_str(&self.backend)?;
        if !self.names.is_empty() {
            write!(f, ": {}", self.names.join(", "))?;
        }
        Ok(())
    }
}
