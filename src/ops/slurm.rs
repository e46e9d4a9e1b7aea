//! Runs a sweep's shards as a Slurm job array. All state is in the queue and in the
//! shards' folders, so a second call picks up where the first was left.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::engine::{Event, Reporter};
use crate::record::{clipped, counted, digest, quoted, secrets};
use crate::store::Store;
use crate::system::process::Cancel;

/// A task that ends this often in a row without a new run is given up.
const MOST_TRIES: u32 = 3;
/// A controller may be restarting.
const MOST_SILENCE: Duration = Duration::from_secs(300);
const SHORTEST_POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(30);
const SCRIPT: &str = "job.sh";

/// The words of the sweep that each task runs, around the shard and the folder that it is given.
pub struct TaskCommand {
    pub flags: Vec<String>,
    /// From `--` on.
    pub arguments: Vec<String>,
}

/// One job array, with a task for each shard.
pub struct Array {
    name: String,
    /// Holds the script, the tasks' logs, and a results folder for each task.
    folder: PathBuf,
    count: u32,
    options: Vec<String>,
    pub script: String,
}

/// What is known of one shard's task.
struct Task {
    store: Store,
    /// How many runs it had when it was last submitted.
    runs_at_submission: usize,
    /// How often it has been submitted with just those.
    tries: u32,
}

/// `option` as it stands after `#SBATCH`, where a space would end a value. Several options in one stay several.
fn directive(option: &str) -> String {
    let line = clipped(option, 4096);
    match line.split_once('=') {
        Some((name, value)) if !name.contains(' ') && value.contains(' ') => {
            let is_one_bare_value = !value.contains(" -") && !value.starts_with(['"', '\'']);
            if is_one_bare_value { format!("{name}=\"{}\"", value.replace('"', "\\\"")) } else { line }
        }
        _ => line,
    }
}

impl Array {
    /// `work` tells this sweep from another with the same command. `options` are for `sbatch`.
    pub fn new(out: &Path, count: u32, command: &TaskCommand, work: &str, options: &[String]) -> Result<Self> {
        let out = std::path::absolute(out)?;
        let (flags, arguments) = (quoted(&command.flags), quoted(&command.arguments));
        let name = format!(
            "llamatrack-{:.10}",
            digest([&*out.to_string_lossy(), &count.to_string(), &flags, &arguments, work])
        );
        let folder = out.join("slurm").join(&name);
        let [here, program, results] = [std::env::current_dir()?, std::env::current_exe()?, folder.clone()]
            .map(|path| quoted([path.to_string_lossy()]));
        let own: String = options.iter().map(|option| format!("#SBATCH {}\n", directive(option))).collect();
        let task = format!("--shard \"$SLURM_ARRAY_TASK_ID/{count}\" --out {results}/\"$SLURM_ARRAY_TASK_ID\"");
        let script = format!(
            "#!/bin/sh\n#SBATCH --job-name={name}\n#SBATCH --array=0-{}\n#SBATCH --exclusive\n#SBATCH --requeue\n\
             #SBATCH --output=task-%a.log\n#SBATCH --open-mode=append\n{own}cd {here} || exit 1\n{}\n",
            count - 1,
            format!("exec {program} {flags} {task} {arguments}").trim_end()
        );
        Ok(Self { name, folder, count, options: options.to_vec(), script })
    }

    /// Submits what is neither finished nor queued, until nothing is. Whatever has been
    /// measured is merged into `merged`, however this ends. Returns how many runs are new there.
    pub fn run(&self, merged: &mut Store, events: &Reporter<'_>, cancel: &Cancel) -> Result<usize> {
        for program in ["sbatch", "squeue"] {
            which::which(program)
                .ok()
                .with_context(|| format!("`{program}` is not on the PATH\nhint: run this on a cluster's login node"))?;
        }
        merged.make_folders()?;
        let shown = secrets::hide(&self.script);
        let written = fs::create_dir_all(&self.folder).and_then(|()| fs::write(self.folder.join(SCRIPT), &*shown));
        written.with_context(|| format!("cannot write in {}", self.folder.display()))?;
        let before = merged.results.run_count();
        let outcome = self.supervise(events, cancel);
        if cancel.is_cancelled() {
            events.note(format!("the tasks go on; to stop them: scancel --name {}", self.name));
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

    fn supervise(&self, events: &Reporter<'_>, cancel: &Cancel) -> Result<()> {
        let task = |index: u32| Ok(Task { store: Store::open(&self.results(index))?, runs_at_submission: 0, tries: 0 });
        let mut tasks: Vec<Task> = (0..self.count).map(task).collect::<Result<_>>()?;
        let started = Instant::now();
        let mut last_answer: Option<Instant> = None;
        loop {
            // The queue is read first: a task that ends in between then counts as queued, not as lost.
            match self.queued() {
                Ok(queued) => {
                    last_answer = Some(Instant::now());
                    if self.advance(&mut tasks, &queued, events)? {
                        return Ok(());
                    }
                }
                Err(error) if last_answer.is_none_or(|time| time.elapsed() > MOST_SILENCE) => return Err(error),
                Err(_) => events.emit(Event::Waiting("Slurm to answer")),
            }
            // A cluster's controller is shared, so a long job is asked about seldom.
            cancel.sleep((started.elapsed() / 20).clamp(SHORTEST_POLL, LONGEST_POLL))?;
        }
    }

    /// Submits the tasks that are neither finished nor `queued`, and says whether all have finished.
    fn advance(&self, tasks: &mut [Task], queued: &BTreeSet<u32>, events: &Reporter<'_>) -> Result<bool> {
        let mut unfinished = Vec::new();
        let mut due = Vec::new();
        for (index, task) in (0..).zip(tasks.iter_mut()) {
            task.store.refresh()?;
            // An exit code says nothing: a task that hit its time limit may give 0.
            if task.store.results.swept.is_empty() {
                unfinished.push(index);
                if !queued.contains(&index) && task.may_try() {
                    due.push(index);
                }
            }
        }
        let Some(first) = unfinished.first() else { return Ok(true) };
        if !due.is_empty() {
            events.note(self.submit(&due)?);
        } else if !unfinished.iter().any(|index| queued.contains(index)) {
            return Err(self.given_up(*first, unfinished.len()));
        }
        let runs = tasks.iter().map(|task| task.store.results.run_count()).sum();
        events.emit(Event::Shards { done: tasks.len() - unfinished.len(), total: tasks.len(), runs });
        Ok(false)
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
        let mut squeue = Command::new("squeue");
        squeue.args(["--noheader", "--array", "--all", "--format=%K", "--name", &self.name]);
        // SQUEUE_PARTITION, SQUEUE_STATES and their kin would hide tasks, which would then be submitted again.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
                squeue.env_remove(name);
            }
        }
        let listing = self.ask(&mut squeue)?;
        Ok(listing.lines().filter_map(|line| line.trim().parse().ok()).collect())
    }

    fn submit(&self, indices: &[u32]) -> Result<String> {
        let list = indices.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        // On the command line these beat the user's options and SBATCH_ variables, and we rely on both.
        let ours = [format!("--array={list}"), format!("--job-name={}", self.name)];
        // The copy in the results folder has no secrets. Slurm keeps one of its own of what it is given.
        let script = tempfile::NamedTempFile::new()?;
        fs::write(&script, &self.script)?;
        let job = self.ask(Command::new("sbatch").arg("--parsable").args(ours).arg(script.path()))?;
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
        self.tries = if runs > self.runs_at_submission { 1 } else { self.tries + 1 };
        self.runs_at_submission = runs;
        self.tries <= MOST_TRIES
    }
}
