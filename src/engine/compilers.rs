//! What only the log of a run says of its program: the compiler that made it, and the settings that it read.

use super::state::Engine;
use super::subject::Subject;
use crate::record::{Pair, Sample};

impl Engine<'_> {
    /// The program may have run only in a shorter form, or for another revision.
    fn runs_of_program(&self, subject: &Subject) -> Vec<&Sample> {
        let rows = self.artifact(subject).into_iter().flat_map(|digest| self.store.results.rows_with_artifact(digest));
        rows.flat_map(|row| row.all_runs()).chain(self.all_runs(subject)).collect()
    }

    /// Such as `gcc 11.4.0`, if the subject has run and its log names one.
    pub fn compiler(&self, subject: &Subject) -> Option<&str> {
        self.runs_of_program(subject).into_iter().rev().find_map(|run| run.compiler.as_deref())
    }

    /// A sentence, if only one of `sides` took settings from a file in its latest good run.
    pub fn new_config_file(&self, sides: Pair<&Subject>) -> Option<String> {
        let latest = |side| self.runs_of_program(side).into_iter().filter(|run| run.is_ok()).max_by_key(|run| run.time);
        let files = sides.map(latest).transpose()?.map(|run| run.config_file.as_deref());
        let reader = if files.newer.is_some() { sides.newer } else { sides.older };
        Some(format!("only {} takes settings from {}", reader.info().short(), files.newer.xor(files.older)?))
    }

    /// A sentence that names both compilers, if they differ. A step between such sides may be the compiler's doing.
    pub fn new_compiler(&self, sides: Pair<&Subject>) -> Option<String> {
        let compilers = sides.map(|side| self.compiler(side)).transpose()?;
        let names = sides.map(|side| side.info().short());
        (compilers.older != compilers.newer).then(|| {
            format!("{} was compiled by {}, and {} by {}", names.older, compilers.older, names.newer, compilers.newer)
        })
    }
}
