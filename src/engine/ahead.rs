//! Builds a search's likely next revisions on the cores that its present build leaves idle.

use anyhow::Result;

use super::builds::BuildKey;
use super::state::Engine;
use super::subject::Subject;
use crate::system::process::Cancel;

impl Engine<'_> {
    /// Builds `subject`. Work on `likely_next` ends when that does, and what it has compiled stays in the cache.
    pub(super) fn build_before(&mut self, subject: &Subject, likely_next: &[&Subject]) -> Result<()> {
        if self.builds.get(subject).is_some() || self.is_cached(subject)? {
            return self.build(&[subject]);
        }
        let requests: Vec<_> = likely_next.iter().map(|next| (BuildKey::of(next), next.request())).collect();
        let (provider, needed, done) = (self.builds.provider(), subject.request(), Cancel::default());
        let _machine = self.machine.for_builds()?;
        std::thread::scope(|scope| {
            let (provider, needed, done) = (provider.as_ref(), &needed, &done);
            let start =
                |(key, request)| scope.spawn(move || Some((key, provider.build_ahead(&request, needed, done)?)));
            let threads: Vec<_> = requests.into_iter().map(start).collect();
            let built = self.build(&[subject]);
            done.cancel();
            self.builds.note_made_ahead(threads.into_iter().filter_map(|thread| thread.join().ok()?));
            built
        })
    }
}
