//! A tree in, a runnable build out. Every build starts from a fresh export:
//! llama.cpp's Makefiles miss dependencies, so an incremental one can be wrong.

pub mod cache;
mod compile;
pub mod prebuilt;
pub mod toolchain;
pub mod wrapper;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use cache::Cache;
use toolchain::Toolchain;

use crate::git::{Repo, Snapshot};
use crate::llama::recipe::Recipe;
use crate::llama::{Tool, paths};
use crate::process::{Cores, platform};
use crate::record::digest;
use crate::sensors::Machine;

/// Written last, so an entry without it is unfinished.
const MANIFEST: &str = "build.json";
/// Part of every key. Raise it when the same order would give another build.
const CACHE_VERSION: &str = "2";

#[derive(Clone, Debug)]
pub enum Method {
    Recipe(Recipe),
    /// The user's `--build-cmd`.
    Command(String),
    ExportOnly,
}

#[derive(Clone, Debug)]
pub struct Order {
    pub snapshot: Snapshot,
    pub method: Method,
    /// The program that will run, or `None` for the user's own command.
    pub tool: Option<Tool>,
    /// The tree is a llama.cpp that we know, so only the program need be kept.
    pub is_known: bool,
    /// Anything but 0 aligns the functions and moves them in memory, without changing them.
    pub layout: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub root: PathBuf,
    pub binary: Option<PathBuf>,
    /// Equal for builds that are sure to behave alike.
    pub code: String,
    pub log: String,
    /// Where a prebuilt program's shared libraries are.
    #[serde(skip)]
    pub library_dirs: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub reason: String,
    pub log: String,
    /// The time limit, if that is what stopped it.
    pub limit: Option<Duration>,
}

pub struct Outcome {
    pub result: Result<Build, Failure>,
    /// The CPU time of compiling, or `None` if the cache had the build.
    pub cpu: Option<Duration>,
}

pub struct Builder {
    pub cache: Cache,
    pub toolchain: Toolchain,
    pub machine: Machine,
    pub timeout: Duration,
    /// The cores to stay on, if not all.
    pub cores: Option<Cores>,
    /// False for `--no-cache`: every commit is compiled in full, and nothing is kept.
    pub reuse: bool,
}

impl Order {
    /// Only a recipe is known not to read the docs.
    fn reads(&self, path: &Path) -> bool {
        self.tool.is_none() || !matches!(self.method, Method::Recipe(_)) || paths::is_build_input(path)
    }
}

impl Builder {
    /// A build of an old commit has three or four files to compile, so it cannot fill a machine alone.
    pub fn builds_at_once(&self) -> usize {
        (self.core_count() / 4).max(2).min(self.core_count())
    }

    fn core_count(&self) -> usize {
        self.cores.as_ref().map_or(self.machine.cores, |cores| cores.0.len())
    }

    pub fn has(&self, repo: &Repo, order: &Order) -> Result<bool> {
        Ok(self.reuse && self.cache.root().join(cache::BUILDS).join(self.key(repo, order)?).join(MANIFEST).exists())
    }

    /// One outcome for each order, in their order.
    pub fn build_all(&self, git_dir: &Path, orders: &[Order]) -> Result<Vec<Outcome>> {
        // The user's own command may not be safe to run twice at once.
        let is_ours = orders.iter().all(|order| matches!(order.method, Method::Recipe(_)));
        let workers = if is_ours { self.builds_at_once().min(orders.len()) } else { 1 };
        let jobs = (2 * self.core_count() / workers.max(1)).clamp(1, self.core_count());
        let queue = Mutex::new(orders.iter().enumerate());
        let work = || -> Result<Vec<(usize, Outcome)>> {
            let repo = Repo::open(git_dir)?;
            let orders = std::iter::from_fn(|| queue.lock().ok()?.next());
            orders.map(|(index, order)| Ok((index, self.build(&repo, order, jobs)?))).collect()
        };
        let mut outcomes = Vec::new();
        std::thread::scope(|scope| {
            for worker in (0..workers).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
                outcomes.extend(worker.join().map_err(|_| anyhow!("a build thread panicked"))??);
            }
            anyhow::Ok(())
        })?;
        outcomes.sort_by_key(|(index, _)| *index);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    fn key(&self, repo: &Repo, order: &Order) -> Result<String> {
        let method = match &order.method {
            Method::Recipe(recipe) => format!("recipe {:?}", recipe.commands(1)),
            Method::Command(command) => format!("command {command}"),
            Method::ExportOnly => String::new(),
        };
        Ok(digest([
            CACHE_VERSION,
            &repo.digest(&order.snapshot, |path| order.reads(path))?,
            &method,
            order.tool.map_or("", Tool::name),
            &order.layout.to_string(),
            &self.toolchain.description(),
            &toolchain::environment(),
            &self.machine.processor_key,
            // A kept tree has its own path baked in.
            &self.cache.root().to_string_lossy(),
        ]))
    }

    fn build(&self, repo: &Repo, order: &Order, jobs: usize) -> Result<Outcome> {
        let key = self.key(repo, order)?;
        if !self.reuse {
            let entry = tempfile::tempdir_in(self.cache.scratch())?.keep();
            return self.compile(repo, order, &key, &entry, jobs);
        }
        let entry = self.cache.lease(cache::BUILDS, &key)?;
        let _sole_builder = self.cache.lock(&key, true)?;
        let manifest = fs::read(entry.join(MANIFEST)).ok().and_then(|json| serde_json::from_slice::<Build>(&json).ok());
        let cached = manifest.filter(|build| build.binary.as_ref().unwrap_or(&build.root).exists());
        self.cache.count_request(cached.is_some());
        if let Some(build) = cached {
            return Ok(Outcome { result: Ok(build), cpu: None });
        }
        if entry.exists() {
            fs::remove_dir_all(&entry)?;
        }
        let outcome = self.compile(repo, order, &key, &entry, jobs)?;
        match &outcome.result {
            Ok(build) => platform::replace_file(&entry.join(MANIFEST), |out| Ok(serde_json::to_writer(out, build)?))?,
            // Not cached: the cause may be this machine's, and get fixed.
            Err(_) => fs::remove_dir_all(&entry)?,
        }
        Ok(outcome)
    }
}
