//! Which compiler made a program that came ready-built, as the log of its run says.

use super::state::Engine;
use super::subject::Subject;
use crate::record::Pair;

impl Engine<'_> {
    /// Such as `gcc 11.4.0`, if the subject has run and its log names one.
    pub fn compiler(&self, subject: &Subject) -> Option<&str> {
        // The program may have run only in a shorter form, or for another revision.
        let rows = self.artifact(subject).into_iter().flat_map(|digest| self.store.results.rows_with_artifact(digest));
        rows.flat_map(|row| row.all_runs())
            .chain(self.all_runs(subject))
            .filter_map(|run| run.compiler.as_deref())
            .last()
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
