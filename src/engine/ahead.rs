//! Builds a search's likely next revisions on the cores that its present build, or a run elsewhere, leaves idle.

use std::any::Any;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use super::builds::BuildKey;
use super::state::Engine;
use super::subject::Subject;
use crate::system::process::Cancel;

const POLL: Duration = Duration::from_millis(50);

/// A build that nobody has asked for yet. Dropping this ends it, and what it has compiled stays in the cache.
pub struct BuildAhead {
    key: BuildKey,
    cancel: Cancel,
    thread: Option<JoinHandle<Option<Duration>>>,
    _machine: Box<dyn Any>,
}

impl BuildAhead {
    /// The CPU time of the build, if it was finished.
    fn end(&mut self) -> Option<Duration> {
        self.cancel.cancel();
        self.thread.take()?.join().ok()?
    }
}

impl Drop for BuildAhead {
    fn drop(&mut self) {
        self.end();
    }
}

impl Engine<'_> {
    /// Builds `subject`. Work on `likely_next` ends when that does or, if runs are made apart, at the next build.
    pub(super) fn build_before(&mut self, subject: &Subject, likely_next: &[&Subject]) -> Result<()> {
        if self.builds.get(subject).is_some() {
            return self.build(&[subject]);
        }
        self.end_builds_ahead(Some(&BuildKey::of(subject)))?;
        if self.plan.runs_apart() || !self.is_cached(subject)? {
            for next in likely_next {
                let started = self.start_ahead(next, subject)?;
                self.ahead.push(started);
            }
        }
        let built = self.build(&[subject]);
        if built.is_err() || !self.plan.runs_apart() {
            self.end_builds_ahead(None)?;
        }
        built
    }

    fn start_ahead(&self, subject: &Subject, beside: &Subject) -> Result<BuildAhead> {
        let _machine = self.machine.for_builds()?;
        let (provider, request, beside) = (self.builds.provider(), subject.request(), beside.request());
        let cancel = Cancel::default();
        let its_cancel = cancel.clone();
        let thread = std::thread::spawn(move || provider.build_ahead(&request, &beside, &its_cancel));
        Ok(BuildAhead { key: BuildKey::of(subject), cancel, thread: Some(thread), _machine })
    }

    /// Only the one that is now `needed` may finish.
    fn end_builds_ahead(&mut self, needed: Option<&BuildKey>) -> Result<()> {
        let builds = std::mem::take(&mut self.ahead);
        builds.iter().filter(|build| Some(&build.key) != needed).for_each(|build| build.cancel.cancel());
        for mut build in builds {
            while Some(&build.key) == needed && build.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
                self.cancel.sleep(POLL)?;
            }
            self.builds.note_made_ahead(build.end().map(|cpu| (build.key.clone(), cpu)).into_iter());
        }
        Ok(())
    }
}
