//! The first bytes of each container.

use crate::record::Container;

/// What each container starts with: a magic and, but for the first, a version.
pub const SIGNATURES: &[(Container, &[u8])] = &[
    (Container::Unversioned, b"lmgg"),
    (Container::Ggmf, b"fmgg\x01\0\0\0"),
    (Container::GgjtV1, b"tjgg\x01\0\0\0"),
    (Container::GgjtV2, b"tjgg\x02\0\0\0"),
    (Container::GgjtV3, b"tjgg\x03\0\0\0"),
    (Container::GgufV1, b"GGUF\x01\0\0\0"),
    (Container::GgufV2, b"GGUF\x02\0\0\0"),
    (Container::GgufV3, b"GGUF\x03\0\0\0"),
];

pub fn signature(container: Container) -> &'static [u8] {
    SIGNATURES.iter().find(|(known, _)| *known == container).map_or(&[], |(_, bytes)| bytes)
}
