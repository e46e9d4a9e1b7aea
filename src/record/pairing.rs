//! How the two runs of a duel meet the machine.

use serde::{Deserialize, Serialize};

use super::metric::Metrics;

/// The way in which two builds are run against each other. Figures of the two kinds are never pooled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Pairing {
    /// One runs after the other. A run that has no partner is of this kind too.
    #[default]
    BackToBack,
    /// Both run at once, in turns of a few milliseconds.
    Lockstep,
}

impl Pairing {
    pub(crate) fn is_back_to_back(&self) -> bool {
        *self == Self::BackToBack
    }
}

/// The run of a sweep's reference that was made beside another, and so shows how fast the machine was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Beside {
    /// The reference's id.
    pub commit: String,
    pub metrics: Metrics,
}
