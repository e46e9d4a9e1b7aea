//! Draft builds, which spend the optimiser only where a workload spends its time.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::record::testimony::Draft;

/// Tells the wrapper of the draft, in JSON.
pub(super) const VARIABLE: &str = "LLAMATRACK_DRAFT";
/// The last level of optimisation on a command line is the one that counts. No one reads a draft's warnings.
const HASTY_FLAGS: [&str; 2] = ["-O0", "-w"];

pub(super) fn text(draft: &Draft) -> String {
    serde_json::json!(draft).to_string()
}

pub(super) fn from_environment() -> Option<Draft> {
    serde_json::from_str(&env::var(VARIABLE).ok()?).ok()
}

/// `command` without the optimiser, if `draft` can spare that for its `source`.
pub(super) fn hasty(draft: &Draft, command: &[OsString], source: &OsStr) -> Option<Vec<OsString>> {
    let source = Path::new(source);
    let name = source.file_stem()?.to_str()?;
    // The wrapper has made the path relative, so it holds nothing from above the tree.
    let is_of_ggml = source.iter().any(|part| part.as_encoded_bytes().starts_with(b"ggml"));
    let is_optimised = draft.busy.contains(name) || (is_of_ggml && !draft.idle.contains(name));
    (!is_optimised).then(|| [command, &HASTY_FLAGS.map(OsString::from)].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_overrules_the_rule_that_only_ggml_is_optimised() {
        let is_optimised = |draft: &Draft, source: &str| hasty(draft, &[], source.as_ref()).is_none();
        let seen = Draft { busy: ["sampling".into()].into(), idle: ["ggml-quants".into()].into() };
        for (source, by_rule, by_profile) in [
            ("ggml.c", true, true),
            ("./../ggml/src/ggml-cpu/ops.cpp", true, true),
            ("ggml-quants.c", true, false),
            ("common/sampling.cpp", false, true),
            ("src/llama.cpp", false, false),
        ] {
            assert_eq!(is_optimised(&Draft::default(), source), by_rule, "{source}");
            assert_eq!(is_optimised(&seen, source), by_profile, "{source}");
        }
    }
}
