//! `Runner` for a target.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::Far;
use super::cooling::Cooling;
use super::execution::{Ended, Execution};
use super::placing::{Placing, Sources};
use super::stopwatch::TimingTool;
use crate::artifact::{Artifact, ModelChoice};
use crate::record::metric::{CPU_S, PEAK_RSS_KB, WALL_S};
use crate::record::{MachineId, Metrics, Pair};
use crate::runner::local::LocalRunner;
use crate::runner::{Access, Lease, Mentioned, Observed, Runner, Staged, variables};
use crate::settings::{Plan, UsageError};
use crate::system::process::{Cancel, Cores, Finished, Job, Shell, Supervisor, Together, is_variable_name};
use crate::system::sensors::Sensors;
use crate::system::target::{Ports, Target, Tunnel, quote};

/// Below the ports that systems hand out by themselves.
const SERVED_PORTS: std::ops::Range<u16> = 20000..32000;
/// A stopwatch with larger steps, in seconds, is worth a word to the user.
const FINE_STEP: f64 = 0.002;

pub struct RemoteRunner<'a> {
    /// It lays out each build as for a run here, and has this machine's lock.
    here: LocalRunner,
    target: Arc<Target>,
    supervisor: Supervisor,
    say: Box<dyn Fn(&str) + 'a>,
    pin: Option<Cores>,
    sources: Rc<Sources>,
    /// The variables that are set there.
    variables: BTreeMap<String, String>,
    stopwatch: TimingTool,
    /// The target's shell for the user's scripts.
    shell: OnceCell<Shell>,
    cooling: Cooling,
    turn: RefCell<Weak<Turn>>,
    /// The build that is staged at present.
    placing: RefCell<Option<Placing>>,
    tunnel: RefCell<Option<Tunnel>>,
}

/// Gives the target up to other llamatracks when it is dropped.
struct Turn(Arc<Target>, Cancel);

impl Drop for Turn {
    fn drop(&mut self) {
        // A link that has ended has given it up already.
        let _ = self.0.ask(r#"remove "$own/run" "$own/turn""#, &self.1);
    }
}

impl<'a> RemoteRunner<'a> {
    pub fn new(
        plan: &Plan,
        target: Arc<Target>,
        here: LocalRunner,
        supervisor: Supervisor,
        say: Box<dyn Fn(&str) + 'a>,
    ) -> Result<Self> {
        let files = plan.cells.iter().flat_map(|cell| &cell.patterns).filter_map(|pattern| pattern.file.as_ref());
        for file in files {
            ensure!(
                file.components()
                    .all(|part| matches!(part, std::path::Component::Normal(_) | std::path::Component::CurDir)),
                "with --on, a metric's file must lie in the run's own folder, and {} does not\nhint: give a relative path",
                file.display()
            );
        }
        // Some shells run what stands in the brackets of a name, and others end the script at any odd one.
        if let Some(name) =
            plan.cells.iter().flat_map(|cell| cell.variables.keys()).find(|name| !is_variable_name(name))
        {
            bail!(UsageError(format!(
                "{target}'s shell cannot set a variable named {name:?}\nhint: use only letters, digits and `_`"
            )));
        }
        let far = Far { target: &target, cancel: &supervisor.cancel, say: &say };
        let (variables, stopwatch) = target.persist(far.cancel, far.say, || {
            if let Some(cores) = &plan.pin {
                let is_possible = far.succeeds(&format!("taskset {} true", cores.mask()))?;
                ensure!(is_possible, "{target} cannot keep a run on the cores {cores}\nhint: --pin names its cores, and needs taskset there");
            }
            Ok((far.ask("env")?, TimingTool::find(far)?))
        })?;
        let variables =
            variables.lines().filter_map(|line| line.split_once('=')).filter(|(name, _)| is_variable_name(name));
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Ok(Self {
            here,
            target,
            supervisor,
            say,
            pin: plan.pin.clone(),
            sources: Rc::new(Sources::new(plan)?),
            variables,
            stopwatch,
            shell: OnceCell::new(),
            cooling: Cooling::new(),
            turn: RefCell::default(),
            placing: RefCell::default(),
            tunnel: RefCell::default(),
        })
    }

    fn far(&self) -> Far<'_> {
        Far { target: &self.target, cancel: &self.supervisor.cancel, say: &self.say }
    }

    /// It asks even if we hold a turn, since that ends with the link on which it was taken.
    fn take_turn(&self, on_wait: &dyn Fn()) -> Result<Rc<Turn>> {
        self.far().take_turn(on_wait)?;
        let held = self.turn.borrow().upgrade();
        let turn = held.unwrap_or_else(|| Rc::new(Turn(self.target.clone(), self.supervisor.cancel.clone())));
        self.turn.replace(Rc::downgrade(&turn));
        Ok(turn)
    }

    /// The job's command, with the target's shell in place of this machine's.
    fn command(&self, job: &Job) -> Result<Vec<OsString>> {
        Shell::replace_in(&job.command, || {
            if let Some(shell) = self.shell.get() {
                return Ok(*shell);
            }
            let shell = Shell::best(|words| self.far().succeeds(&Vec::from_iter(words.iter().map(quote)).join(" ")))?;
            Ok(*self.shell.get_or_init(|| shell))
        })
    }

    fn execute(&self, job: &Job, pin: Option<&Cores>, is_wanted: &dyn Fn() -> bool) -> Result<Ended> {
        let (far, mut placing) = (self.far(), self.placing.borrow_mut());
        let placing = placing.as_mut().with_context(|| format!("no build is staged on {}", self.target))?;
        placing.prepare(far, job)?;
        Execution { far, placing, stopwatch: &self.stopwatch, variables: &self.variables, job, pin }
            .run(&self.command(job)?, is_wanted)
    }

    /// The figures of a job, without those that the target cannot tell, and what the user should know of them.
    fn observed(&self, Ended { finished, is_undercounted }: Ended, mut hints: Vec<String>) -> Observed {
        let (target, usage, step) = (&self.target, finished.usage, self.stopwatch.step);
        let mut metrics = Metrics::from([(WALL_S.to_owned(), usage.wall.as_secs_f64())]);
        if is_undercounted {
            hints.push(format!(
                "without perl on {target}, a server behind a script has no {CPU_S} and no {PEAK_RSS_KB}"
            ));
        } else {
            metrics.insert(CPU_S.to_owned(), usage.cpu.as_secs_f64());
            if self.stopwatch.tells_memory() {
                metrics.insert(PEAK_RSS_KB.to_owned(), usage.peak_rss_kb as f64);
            } else {
                hints.push(format!("{target} does not tell a program's memory, so runs have no {PEAK_RSS_KB}"));
            }
        }
        let mut last_digits = Metrics::new();
        if step > FINE_STEP {
            hints.push(format!("{target} tells {WALL_S} and {CPU_S} only to {:.0} ms, so keep runs long", 1e3 * step));
            last_digits.extend([WALL_S, CPU_S].map(|name| (name.to_owned(), step)));
        }
        Observed { finished, metrics, last_digits, rss_trace: Vec::new(), hints }
    }
}

impl Runner for RemoteRunner<'_> {
    /// Nothing of ours needs a core there.
    fn free_cores(&self) -> usize {
        self.pin.as_ref().map_or(self.target.facts.id.cores, |cores| cores.0.len())
    }

    fn survey(&self, mentioned: &Mentioned) -> MachineId {
        let mut id = self.target.facts.id.clone();
        id.variables = variables::inherited(mentioned, &self.variables);
        if mentioned.backend.is_some_and(|backend| !backend.is_device()) {
            id.devices.clear();
        }
        id
    }

    fn reserve(&self, access: Access, on_wait: &dyn Fn()) -> Result<Box<dyn Any>> {
        match access {
            Access::Shared => self.here.reserve(access, on_wait),
            Access::Alone => {
                let _next = self.here.stand_in_line(&format!("on {}", self.target), on_wait)?;
                let Far { cancel, say, .. } = self.far();
                Ok(Box::new(self.target.persist(cancel, say, || self.take_turn(on_wait))?))
            }
        }
    }

    fn stage(
        &self,
        artifact: &Artifact,
        model: &ModelChoice,
        run: &mut dyn FnMut(&Staged) -> Result<()>,
    ) -> Result<Option<String>> {
        let far = self.far();
        if self.supervisor.is_confined() {
            (far.say)(&format!(
                "someone else's code runs unconfined on {}, with the rights of your account there",
                far.target
            ));
        }
        self.here.stage(artifact, model, &mut |staged| {
            self.target.persist(far.cancel, far.say, || {
                let _turn = self.take_turn(&|| {})?;
                self.placing.replace(Some(Placing::new(far, artifact, staged, self.sources.clone())?));
                let outcome = self.cooling.wait(far).and_then(|()| run(staged));
                self.placing.take();
                self.tunnel.take();
                outcome
            })
        })
    }

    fn stage_both(
        &self,
        _: Pair<(&Artifact, &ModelChoice)>,
        _: &mut dyn FnMut(Pair<&Staged>) -> Result<()>,
    ) -> Result<Option<String>> {
        bail!("{} runs one job at a time", self.target)
    }

    fn has_lockstep(&self) -> bool {
        false
    }

    /// There is never room for a second job.
    fn free_memory_kb(&self) -> u64 {
        0
    }

    fn free_port(&self) -> Result<Ports> {
        let far = self.far();
        let sockets = far.ask("cat /proc/net/tcp /proc/net/tcp6 2>/dev/null || :")?;
        // Each run has a new port, since the connections to the last server linger and can keep the next from listening.
        let is_taken = |port: u16| sockets.contains(&format!(":{port:04X} "));
        let served = std::iter::repeat_with(|| fastrand::u16(SERVED_PORTS)).take(100).find(|port| !is_taken(*port));
        let served = served.with_context(|| format!("{} has no free port", far.target))?;
        (far.say)(&format!(
            "the times of requests include the link to {}; prompt_ms and token_ms are the server's own",
            far.target
        ));
        Ok(self.tunnel.borrow_mut().insert(Tunnel::open(&far.target.address, served, far.cancel)?).ports)
    }

    fn query(&self, job: &Job) -> Result<Finished> {
        Ok(self.execute(job, None, &|| true)?.finished)
    }

    fn measure(
        &self,
        _: &Lease,
        staged: &Staged,
        job: &Job,
        sensors: &Sensors,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Observed> {
        let (far, mut hints) = (self.far(), Vec::new());
        let ended = self.execute(job, self.pin.as_ref(), is_wanted)?;
        // Requests that failed with the tunnel say nothing of the server.
        self.tunnel.borrow_mut().as_mut().map(|tunnel| tunnel.check(far.cancel)).transpose()?;
        if ended.finished.has_failed() {
            // A machine that shuts down may end the job a moment before the link.
            far.cancel.check_after_failure()?;
            far.ask(":")?;
        }
        if !sensors.is_empty() {
            hints.push(format!("no sensor is read on {}, so runs have no figure for a card or for energy", far.target));
        }
        if job.command.first().map(std::path::Path::new) != staged.program.as_deref() {
            hints.push(format!(
                "on {}, {PEAK_RSS_KB} is that of a run's largest process, and not their sum",
                far.target
            ));
        }
        Ok(self.observed(ended, hints))
    }

    fn measure_both(
        &self,
        _: &Lease,
        _: Pair<&Job>,
        _: Together,
        _: bool,
        _: &dyn Fn() -> bool,
    ) -> Result<Pair<Observed>> {
        bail!("{} runs one job at a time", self.target)
    }

    /// `measure` has waited already.
    fn settle_after_failure(&self) -> Result<()> {
        Ok(self.supervisor.cancel.check()?)
    }
}
