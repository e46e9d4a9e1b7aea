//! What every kind of runner must do.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::artifact::{Artifact, ModelChoice};
use crate::llama::backend::Backend;
use crate::record::{MachineId, Metrics, Pair};
use crate::system::process::{Finished, Job, Together};
use crate::system::sensors::Sensors;
use crate::system::target::Ports;

/// How much of the machine is needed. This holds among llamatracks too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Builds share it with each other.
    Shared,
    /// A measured run has it alone.
    Alone,
}

/// A hold on the machine alone. No job can be measured without one.
pub struct Lease {
    _lock: Box<dyn Any>,
}

impl Lease {
    /// Waits for the machine, calling `on_wait` now and then.
    pub fn take(runner: &dyn Runner, on_wait: &dyn Fn()) -> Result<Self> {
        Ok(Self { _lock: runner.reserve(Access::Alone, on_wait)? })
    }
}

/// All in a cell's settings that decides which of the machine's variables and devices its runs meet.
pub struct Mentioned {
    /// The user's own command.
    pub script: Option<String>,
    /// The variables that were given for the run.
    pub variables: BTreeMap<String, String>,
    /// The back end that was asked for.
    pub backend: Option<Backend>,
}

/// An artifact as its build left it, in a place where a run may write.
pub struct Staged {
    /// The revision's tree.
    pub root: PathBuf,
    pub program: Option<PathBuf>,
    /// Where a prebuilt program's shared libraries are.
    pub library_dirs: Vec<PathBuf>,
    pub model: Option<PathBuf>,
    /// An empty folder that goes after the run.
    pub scratch: PathBuf,
}

/// All that was seen of one measured job.
pub struct Observed {
    pub finished: Finished,
    /// The figures of the process and of the sensors.
    pub metrics: Metrics,
    /// What one step is worth, for each of them that is coarse.
    pub last_digits: Metrics,
    /// Milliseconds from the start, and RSS in KB.
    pub rss_trace: Vec<[u64; 2]>,
    /// Why a sensor gave nothing.
    pub hints: Vec<String>,
}

/// Starts jobs on one machine and watches them.
pub trait Runner {
    /// How many cores a run may use if the user has not said.
    fn free_cores(&self) -> usize;

    /// The machine as a command with these mentions meets it.
    fn survey(&self, mentioned: &Mentioned) -> MachineId;

    /// Waits for the machine, calling `on_wait` now and then. It is held until the value is dropped.
    fn reserve(&self, access: Access, on_wait: &dyn Fn()) -> Result<Box<dyn Any>>;

    /// Calls `run` with the artifact staged, and again if its files or the link to them were lost meanwhile.
    /// It returns a hint if an earlier run had changed the artifact's files.
    fn stage(
        &self,
        artifact: &Artifact,
        model: &ModelChoice,
        run: &mut dyn FnMut(&Staged) -> Result<()>,
    ) -> Result<Option<String>>;

    /// As `stage`, for two artifacts at once.
    fn stage_both(
        &self,
        sides: Pair<(&Artifact, &ModelChoice)>,
        run: &mut dyn FnMut(Pair<&Staged>) -> Result<()>,
    ) -> Result<Option<String>>;

    /// Whether two jobs can run here in lockstep.
    fn has_lockstep(&self) -> bool;

    /// The memory that jobs can take without making the machine swap, in KB.
    fn free_memory_kb(&self) -> u64;

    /// A loopback port there that nothing listens on, and the one here that leads to it.
    fn free_port(&self) -> Result<Ports>;

    /// Runs a job that is not measured, such as a call for `--help`.
    fn query(&self, job: &Job) -> Result<Finished>;

    /// Runs a job to its end, or until `is_wanted` answers false.
    fn measure(
        &self,
        lease: &Lease,
        staged: &Staged,
        job: &Job,
        sensors: &Sensors,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Observed>;

    /// Runs two jobs at once to their ends, or until `is_wanted` answers false.
    /// With `on_one_core`, both stay on the same one.
    fn measure_both(
        &self,
        lease: &Lease,
        jobs: Pair<&Job>,
        together: Together,
        on_one_core: bool,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Pair<Observed>>;

    /// Brings a model into memory anew, so that how its file was written does not show in its speed.
    fn reload(&self, _model: &ModelChoice) -> Result<()> {
        Ok(())
    }

    /// Waits until a failed job can be blamed on its revision rather than on a signal that was meant for us too.
    fn settle_after_failure(&self) -> Result<()>;
}
