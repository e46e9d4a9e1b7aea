//! Builds a search's likely next revisions on the cores that its present build, or a run elsewhere, leaves idle.

use std::any::Any;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use super::builds::BuildKey;
use super::state::Engine;
use super::subject::Subject;
use crate::system::process::Cancel;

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
        self.end_builds_ahead();
        if self.plan.runs_apart() || !self.is_cached(subject)? {
            for next in likely_next {
                let started = self.start_ahead(next, subject)?;
                self.ahead.push(started);
            }
        }
        let built = self.build(&[subject]);
        if built.is_err() || !self.plan.runs_apart() {
            self.end_builds_ahead();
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

    /// Even one that is now needed ends. It has half the cores and the lowest priority, which cannot be raised again.
    fn end_builds_ahead(&mut self) {
        self.ahead.iter().for_each(|build| build.cancel.cancel());
        let finished = self.ahead.drain(..).filter_map(|mut build| Some((build.key.clone(), build.end()?)));
        self.builds.note_made_ahead(finished);
    }
}
