//! The file formats that llama.cpp's models have had.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The file formats, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Container {
    Unversioned,
    Ggmf,
    GgjtV1,
    GgjtV2,
    GgjtV3,
    GgufV1,
    GgufV2,
    /// GGUF version 3.
    #[serde(rename = "gguf-v3")]
    GgufV3,
}

impl Container {
    /// The `format` column: the container without its version.
    pub fn family(container: Option<Self>) -> &'static str {
        match container {
            None => "unknown",
            Some(Self::Unversioned) => "unversioned",
            Some(Self::Ggmf) => "ggmf",
            Some(Self::GgjtV1 | Self::GgjtV2 | Self::GgjtV3) => "ggjt",
            Some(Self::GgufV1 | Self::GgufV2 | Self::GgufV3) => "gguf",
        }
    }

    pub fn is_gguf(self) -> bool {
        self >= Self::GgufV1
    }

    /// Whether a commit that wants `self` also reads `file`. Little-endian GGUF
    /// v2 and v3 differ in the version field alone, which no reader rejects.
    pub fn reads(self, file: Self) -> bool {
        self == file || (self >= Self::GgufV2 && file >= Self::GgufV2)
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
