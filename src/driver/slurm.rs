//! Runs a sweep's shards as a Slurm job array. All state is in the queue and in the
//! shards' folders, so a second call picks up where the first was left.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::Progress;
use crate::process::{interrupt, quoted};
use crate::record::{clipped, counted, digest};
use crate::store::Store;

/// A task that ends this often in a row without a new run is given up.
const MOST_TRIES: u32 = 3;
/// A controller may be restarting.
const MOST_SILENCE: Duration = Duration::from_secs(300);
const POLL: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
const SCRIPT: &str = "job.sh";

pub struct Array {
    name: String,
    /// Holds the script, the tasks' logs, and a results folder for each task.
    folder: PathBuf,
    count: u32,
    options: Vec<String>,
    pub script: String,
}

struct Task {
    store: Store,
    /// Its runs when it was last submitted, and how often it has been with just those.
    submitted: (usize, u32),
}

impl Array {
    /// `flags` and `extra` are the sweep's, without a shard or a folder. `setups` tells its
    /// work from that of another sweep with the same flags. `options` are for `sbatch`.
    pub fn new(
        out: &Path,
        count: u32,
        [flags, extra]: [&[String]; 2],
        setups: &str,
        options: &[String],
    ) -> Result<Self> {
        let out = std::path::absolute(out)?;
        let name = format!(
            "llamatrack-{:.10}",
            digest([&*out.to_string_lossy(), &count.to_string(), &quoted(flags), &quoted(extra), setups])
        );
        let folder = out.join("slurm").join(&name);
        let [here, program, results] = [std::env::current_dir()?, std::env::current_exe()?, folder.clone()]
            .map(|path| quoted([path.to_string_lossy()]));
        let own: String = options.iter().map(|option| format!("#SBATCH {}\n", clipped(option, 4096))).collect();
        let task = format!("--shard \"$SLURM_ARRAY_TASK_ID/{count}\" --out {results}/\"$SLURM_ARRAY_TASK_ID\"");
        let script = format!(
            "#!/bin/sh\n#SBATCH --job-name={name}\n#SBATCH --array=0-{}\n#SBATCH --exclusive\n#SBATCH --requeue\n\
             #SBATCH --output=task-%a.log\n#SBATCH --open-mode=append\n{own}cd {here} || exit 1\n{}\n",
            count - 1,
            format!("exec {program} {} {task} {}", quoted(flags), quoted(extra)).trim_end()
        );
        Ok(Self { name, folder, count, options: options.to_vec(), script })
    }

    /// Submits what is neither finished nor queued, until nothing is. Whatever has been
    /// measured is merged into `merged`, however this ends. Returns how many runs are new there.
    pub fn run(&self, merged: &mut Store, progress: &dyn Progress) -> Result<usize> {
        for program in ["sbatch", "squeue"] {
            which::which(program)
                .ok()
                .with_context(|| format!("`{program}` is not on the PATH\nhint: run this on a cluster's login node"))?;
        }
        interrupt::install()?;
        merged.make_folders()?;
        let written = fs::create_dir_all(&self.folder).and_then(|()| fs::write(self.folder.join(SCRIPT), &self.script));
        written.with_context(|| format!("cannot write in {}", self.folder.display()))?;
        let (outcome, before) = (self.supervise(progress), merged.results.run_count());
        if interrupt::check().is_err() {
            progress.say(&format!("the tasks go on; to stop them: scancel --name {}", self.name));
        }
        (0..self.count)
            .map(|index| self.results(index))
            .filter(|folder| Store::is_at(folder))
            .try_for_each(|folder| merged.merge(&folder))?;
        merged.write_csv()?;
        outcome.map(|()| merged.results.run_count() - before)
    }

    fn results(&self, index: u32) -> PathBuf {
        self.folder.join(index.to_string())
    }

    fn supervise(&self, progress: &dyn Progress) -> Result<()> {
        let task = |index: u32| Ok(Task { store: Store::open(&self.results(index))?, submitted: (0, 0) });
        let mut tasks: Vec<Task> = (0..self.count).map(task).collect::<Result<_>>()?;
        let (started, mut answered, mut shown) = (Instant::now(), None::<Instant>, String::new());
        loop {
            // The queue is read first: a task that ends in between then counts as queued, not as lost.
            match self.queued() {
                Ok(queued) => {
                    answered = Some(Instant::now());
                    tasks.iter_mut().try_for_each(|task| task.store.refresh())?;
                    // An exit code says nothing: a task that hit its time limit may give 0.
                    let unfinished: Vec<u32> = (0..)
                        .zip(&tasks)
                        .filter(|(_, task)| task.store.results.swept.is_empty())
                        .map(|(index, _)| index)
                        .collect();
                    let Some(first) = unfinished.first() else { return Ok(()) };
                    let due: Vec<u32> = unfinished
                        .iter()
                        .copied()
                        .filter(|index| !queued.contains(index) && tasks[*index as usize].may_try())
                        .collect();
                    if !due.is_empty() {
                        progress.say(&self.submit(&due)?);
                    } else if !unfinished.iter().any(|index| queued.contains(index)) {
                        return Err(self.given_up(*first, unfinished.len()));
                    }
                    let (done, runs) =
                        (tasks.len() - unfinished.len(), tasks.iter().map(|task| task.store.results.run_count()).sum());
                    let status = format!("{done} of {} done", counted(tasks.len(), "shard"));
                    progress.advance(done, tasks.len(), &status, None);
                    progress.doing(&format!("{} so far", counted(runs, "run")));
                    if std::mem::replace(&mut shown, status) != shown {
                        progress.log(&shown);
                    }
                }
                Err(error) if answered.is_none_or(|time| time.elapsed() > MOST_SILENCE) => return Err(error),
                Err(_) => progress.doing("waiting for Slurm to answer"),
            }
            // A cluster's controller is shared, so a long job is asked about seldom.
            interrupt::sleep((started.elapsed() / 20).clamp(POLL[0], POLL[1]))?;
        }
    }

    fn given_up(&self, first: u32, count: usize) -> anyhow::Error {
        let log = self.folder.join(format!("task-{first}.log"));
        let text = fs::read_to_string(&log).unwrap_or_default();
        let last = text.lines().rfind(|line| line.contains("error")).or(text.lines().last()).unwrap_or("no output");
        anyhow::anyhow!(
            "{} ended {MOST_TRIES} times without a new run; shard {first} said: {}\nhint: read {}; every node must see llamatrack, \
             the repository and --out, and the time limit must hold a build",
            counted(count, "shard"),
            clipped(last, 200),
            log.display()
        )
    }

    fn queued(&self) -> Result<BTreeSet<u32>> {
        let listing = self.ask(Command::new("squeue").args([
            "--noheader",
            "--array",
            "--all",
            "--format=%K",
            "--name",
            &self.name,
        ]))?;
        Ok(listing.lines().filter_map(|line| line.trim().parse().ok()).collect())
    }

    fn submit(&self, indices: &[u32]) -> Result<String> {
        let list = indices.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        // On the command line these beat the user's options and SBATCH_ variables, and we rely on both.
        let ours = [format!("--array={list}"), format!("--job-name={}", self.name)];
        let job = self.ask(Command::new("sbatch").arg("--parsable").args(ours).arg(SCRIPT))?;
        Ok(format!("submitted shards {} as job {}", clipped(&list, 80), job.trim()))
    }

    fn ask(&self, command: &mut Command) -> Result<String> {
        let name = command.get_program().display().to_string();
        let output = command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {name}"))?;
        if !output.status.success() {
            let hint = if name == "sbatch" && !self.options.is_empty() {
                "check the --sbatch options"
            } else {
                "check `sinfo`"
            };
            bail!(
                "{name} failed: {}\nhint: {hint}, then run the same command again",
                clipped(&String::from_utf8_lossy(&output.stderr), 400)
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Task {
    /// Counts the try.
    fn may_try(&mut self) -> bool {
        let runs = self.store.results.run_count();
        self.submitted = (runs, if runs > self.submitted.0 { 1 } else { self.submitted.1 + 1 });
        self.submitted.1 <= MOST_TRIES
    }
}
