//! A made-up history and machine, on which operations are tested without git, a compiler or a process.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::artifact::release::{Package, Release, Say};
use crate::artifact::{Artifact, ArtifactRequest, BuildOutcome, ModelChoice, Provider, Source};
use crate::history::{History, Revision};
use crate::record::metric::WALL_S;
use crate::record::{MachineId, Pair, RevisionInfo};
use crate::runner::{Access, Lease, Mentioned, Observed, Runner, Staged};
use crate::system::process::{Exit, Finished, Job, Together, Usage};
use crate::system::sensors::Sensors;
use crate::system::target::Ports;

/// Revisions that are named by a letter and their index, such as `m0` and `m1`.
#[derive(Clone, Default)]
pub struct FakeHistory {
    pub revisions: Vec<Revision>,
    /// The index of a merge, and its branch.
    pub merge: Option<(usize, Box<FakeHistory>)>,
    /// The index of a revision, and that of its revert.
    pub revert: Option<(usize, usize)>,
}

fn artifact(name: &Path) -> Artifact {
    Artifact::new(name.to_owned(), name.to_string_lossy().into_owned())
}

impl FakeHistory {
    pub fn new(letter: char, count: u64) -> Self {
        let revision = |position| {
            let id = format!("{letter}{position}");
            let package = Package::Unpacked(artifact(Path::new(&id)));
            let source = Source::Prebuilt(Rc::new(Release { package, flavour: None }));
            Revision { info: Rc::new(RevisionInfo { id, position, ..RevisionInfo::default() }), source }
        };
        Self { revisions: (0..count).map(revision).collect(), ..Self::default() }
    }

    /// From `index` on, revisions are built in another way.
    pub fn with_seam_at(mut self, index: usize) -> Self {
        for revision in &mut self.revisions[index..] {
            revision.source = Source::Folder(PathBuf::from(&revision.info.id));
        }
        self
    }
}

impl History for FakeHistory {
    fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    fn inside(&self, sides: Pair<usize>) -> Result<Option<Box<dyn History>>> {
        match &self.merge {
            Some((merge, branch)) if *merge == sides.newer => Ok(Some(branch.clone())),
            _ => Ok(None),
        }
    }

    fn reverter(&self, sides: Pair<&RevisionInfo>, _after: usize) -> Result<Option<usize>> {
        let is_it = |(reverted, _): &(usize, usize)| self.revisions[*reverted].info.id == sides.newer.id;
        Ok(self.revert.filter(is_it).map(|(_, reverter)| reverter))
    }
}

/// Has every program at once.
pub struct FakeProvider;

impl Provider for FakeProvider {
    fn check(&self, _request: &ArtifactRequest) -> Result<Option<String>> {
        Ok(None)
    }

    fn has(&self, _request: &ArtifactRequest) -> Result<bool> {
        Ok(false)
    }

    fn provide(&self, requests: &[ArtifactRequest], _say: Say<'_>) -> Result<Vec<BuildOutcome>> {
        let provide = |request: &ArtifactRequest| {
            let artifact = match request {
                ArtifactRequest::Ready(artifact) => artifact.clone(),
                ArtifactRequest::InPlace { root, .. } => artifact(root),
                _ => bail!("a made-up history has no such revision"),
            };
            Ok(BuildOutcome { result: Ok(artifact), cpu: Some(Duration::ZERO), warnings: Vec::new() })
        };
        requests.iter().map(provide).collect()
    }

    fn at_once(&self) -> Result<usize> {
        Ok(1)
    }

    fn works_beside_runs(&self) -> bool {
        false
    }

    fn trim(&self) -> Result<()> {
        Ok(())
    }
}

/// A run that a [`FakeRunner`] is asked about.
pub struct FakeRun<'a> {
    /// The letter of the revision's history.
    pub letter: char,
    pub index: u64,
    /// The cell's command.
    pub command: &'a str,
}

/// Starts nothing, and gives each run the `wall_s` that its function returns. With none, the run crashes.
pub struct FakeRunner<'a>(pub &'a dyn Fn(&FakeRun<'_>) -> Option<f64>);

impl Runner for FakeRunner<'_> {
    fn free_cores(&self) -> usize {
        1
    }

    fn survey(&self, _mentioned: &Mentioned) -> MachineId {
        MachineId::default()
    }

    fn reserve(&self, _access: Access, _on_wait: &dyn Fn()) -> Result<Box<dyn Any>> {
        Ok(Box::new(()))
    }

    fn stage(
        &self,
        artifact: &Artifact,
        _model: &ModelChoice,
        run: &mut dyn FnMut(&Staged) -> Result<()>,
    ) -> Result<Option<String>> {
        let root = artifact.root.clone();
        run(&Staged { scratch: root.clone(), root, program: None, library_dirs: Vec::new(), model: None })?;
        Ok(None)
    }

    fn stage_both(
        &self,
        _sides: Pair<(&Artifact, &ModelChoice)>,
        _run: &mut dyn FnMut(Pair<&Staged>) -> Result<()>,
    ) -> Result<Option<String>> {
        bail!("a made-up machine runs one job at a time")
    }

    fn measure_both(
        &self,
        _: &Lease,
        _: Pair<&Job>,
        _: Together,
        _: bool,
        _: &dyn Fn() -> bool,
    ) -> Result<Pair<Observed>> {
        bail!("a made-up machine runs one job at a time")
    }

    fn has_lockstep(&self) -> bool {
        false
    }

    fn free_memory_kb(&self) -> u64 {
        0
    }

    fn free_port(&self) -> Result<Ports> {
        bail!("a made-up machine has no ports")
    }

    fn query(&self, _job: &Job) -> Result<Finished> {
        bail!("a made-up program answers no questions")
    }

    fn measure(&self, _: &Lease, staged: &Staged, job: &Job, _: &Sensors, _: &dyn Fn() -> bool) -> Result<Observed> {
        let name = staged.root.to_string_lossy();
        let command = job.command[2].to_string_lossy();
        let run = FakeRun { letter: name[..1].parse()?, index: name[1..].parse()?, command: &command };
        let seconds = self.0(&run);
        let exit = Exit::Code(seconds.is_none().into());
        let (stdout, stderr) = Default::default();
        Ok(Observed {
            finished: Finished { exit, usage: Usage::default(), pause: None, stdout, stderr },
            metrics: seconds.map(|seconds| (WALL_S.to_owned(), seconds)).into_iter().collect(),
            last_digits: Default::default(),
            rss_trace: Vec::new(),
            hints: Vec::new(),
        })
    }

    fn settle_after_failure(&self) -> Result<()> {
        Ok(())
    }
}
