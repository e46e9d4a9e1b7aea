//! Finds builds in the cache or makes them, and hands each to a run as it was when it was made.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::built::{Artifact, BuildOutcome, Origin};
use super::effort::{Effort, progress_in};
use super::outside_files::OutsideFiles;
use super::release_copies::ReleaseCopies;
use super::request::{BuildRequest, Method};
use super::site::BuildSite;
use super::{cache, key, layouts, pristine};
use crate::record::{digest, one_line};
use crate::system::git::{Listing, Repo};
use crate::system::process::{Cancel, platform};

/// Written last, so an entry without it is unfinished.
const MANIFEST: &str = "build.json";
/// How often one piece of work is begun, if the cache is deleted under it each time.
const TRIES_WITHOUT_CACHE: usize = 3;

/// Turns requests into artifacts.
pub struct Builder {
    pub site: BuildSite,
    /// The keys of the builds that this command has made.
    made: Mutex<HashSet<String>>,
    releases: Mutex<ReleaseCopies>,
}

/// The paths in a build's tree that an earlier run had changed, added or removed.
pub struct Restored(Vec<PathBuf>);

impl Restored {
    /// What to tell the user, once, if anything was put back.
    pub fn hint(&self) -> Option<String> {
        let first = one_line(&self.0.first()?.to_string_lossy());
        let others = match self.0.len() - 1 {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "a run changed its build's folder ({first}{others}), which is put back before each run; \
             make lasting files with --build-cmd, or keep them elsewhere"
        ))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Builder {
    pub fn new(site: BuildSite) -> Self {
        let releases = Mutex::new(ReleaseCopies::new(site.cache.scratch()));
        Self { site, made: Mutex::default(), releases }
    }

    /// The artifact as a run meets it in `with_pristine`: a release lies in a copy of its folder.
    pub fn as_run(&self, artifact: &Artifact) -> Artifact {
        locked(&self.releases).in_copy(artifact)
    }

    /// A build of an old commit has three or four files to compile, so it cannot fill a machine alone.
    pub fn builds_at_once(&self) -> usize {
        let cores = self.site.core_count();
        (cores / 4).max(2).min(cores)
    }

    pub fn has(&self, repo: &Repo, request: &BuildRequest) -> Result<bool> {
        if !self.site.reuse {
            return Ok(false);
        }
        Ok(self.site.cache.root().join(cache::BUILDS).join(self.key(repo, request)?).join(MANIFEST).exists())
    }

    fn key(&self, repo: &Repo, request: &BuildRequest) -> Result<String> {
        Ok(key::of(&self.site, request, &repo.list(&request.snapshot, |path| request.reads(path))?))
    }

    /// One outcome for each request, in their order. `say` is told how far the compiler has come.
    pub fn build_all(
        &self,
        git_dir: &Path,
        requests: &[BuildRequest],
        say: &dyn Fn(&str),
    ) -> Result<Vec<BuildOutcome>> {
        // The user's own command may not be safe to run twice at once.
        let is_ours = requests.iter().all(|request| matches!(request.method, Method::Recipe(_)));
        let workers = if is_ours { self.builds_at_once().min(requests.len()) } else { 1 };
        let cores = self.site.core_count();
        let jobs = (2 * cores / workers.max(1)).clamp(1, cores);
        let queue = Mutex::new(requests.iter().enumerate());
        let next = || queue.lock().ok()?.next();
        let work = |effort: Effort| -> Result<Vec<(usize, BuildOutcome)>> {
            let repo = Repo::open(git_dir)?;
            let mut done = Vec::new();
            while let Some((index, request)) = next() {
                done.push((index, self.with_whole_cache(|| self.build(&repo, request, &effort))?));
            }
            Ok(done)
        };
        let mut outcomes = Vec::new();
        std::thread::scope(|scope| {
            let (sender, lines) = mpsc::channel();
            let efforts = vec![Effort { lines: Some(sender), ..Effort::new(jobs) }; workers];
            let threads: Vec<_> = efforts.into_iter().map(|effort| scope.spawn(|| work(effort))).collect();
            lines.iter().filter_map(|line| progress_in(&line)).for_each(|progress| say(&progress));
            for thread in threads {
                outcomes.extend(thread.join().map_err(|_| anyhow!("a build thread panicked"))??);
            }
            anyhow::Ok(())
        })?;
        outcomes.sort_by_key(|(index, _)| *index);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    /// Builds into the cache on idle cores, until `cancel` says to stop. It gives the CPU time of a build that it finished.
    pub fn build_ahead(
        &self,
        git_dir: &Path,
        request: &BuildRequest,
        beside: &BuildRequest,
        cancel: &Cancel,
    ) -> Option<Duration> {
        // The user's own command may not be safe to run twice at once.
        if !self.site.reuse || !matches!(request.method, Method::Recipe(_)) {
            return None;
        }
        let repo = Repo::open(git_dir).ok()?;
        // The build that is needed would wait for this slow one, to take its result.
        if self.key(&repo, request).ok()? == self.key(&repo, beside).ok()? {
            return None;
        }
        let effort = Effort { ahead: Some(cancel.clone()), ..Effort::new(self.site.core_count().div_ceil(2)) };
        // Whatever goes wrong here will be met again, and told, if the build is ever asked for.
        let outcome = self.build(&repo, request, &effort).ok()?;
        outcome.result.ok().and(outcome.cpu)
    }

    /// Whether the artifact's program can be linked again, which this tries once.
    pub fn has_layouts(&self, artifact: &Artifact) -> Result<bool> {
        if artifact.origin.is_none() || !layouts::is_link_kept(&artifact.root) {
            return Ok(false);
        }
        let folder = tempfile::tempdir_in(self.site.cache.scratch())?;
        let linked = self.program(&artifact.in_layout(1), folder.path());
        self.site.supervisor.cancel.check()?;
        Ok(linked.is_ok())
    }

    /// The artifact's program. If it is wanted in another layout, it is linked into `folder`.
    pub fn program(&self, artifact: &Artifact, folder: &Path) -> Result<Option<PathBuf>> {
        let (Some(name), 1..) = (artifact.binary.as_deref().and_then(Path::file_name), artifact.layout) else {
            return Ok(artifact.binary.clone());
        };
        let program = folder.join(name);
        self.site.link_layout(&artifact.root, artifact.layout, &program)?;
        Ok(Some(program))
    }

    /// Calls `run` with the artifact's files as its build left them, while no other run can use them.
    ///
    /// If the cache is deleted meanwhile, the artifact is built again and `run` is called again.
    /// Calls must not be nested for two artifacts with the same root.
    pub fn with_pristine(&self, artifact: &Artifact, mut run: impl FnMut() -> Result<()>) -> Result<Restored> {
        self.with_whole_cache(|| {
            let Some(origin) = &artifact.origin else {
                let restored = locked(&self.releases).refresh(artifact)?;
                run()?;
                // A release or a folder that has gone would otherwise be recorded as a revision that fails.
                ensure!(artifact.root.exists(), "{} was deleted while it was measured", artifact.root.display());
                return Ok(Restored(restored));
            };
            self.rebuild_if_gone(origin)?;
            let mut restored = Vec::new();
            let mut _sole_user = None;
            if !origin.request.keeps_only_program() {
                _sole_user = Some(self.lock_tree(origin)?);
                restored = pristine::restore(&origin.entry).with_context(|| {
                    format!("cannot put back the build in {}; remove it with `cache --clear`", origin.entry.display())
                })?;
            }
            let outcome = run();
            if !origin.entry.join(MANIFEST).exists() {
                self.site.cache.note_loss();
            }
            outcome.map(|()| Restored(restored))
        })
    }

    /// The lock's name comes from the path, because with `--no-cache` equal keys have different trees.
    fn lock_tree(&self, origin: &Origin) -> Result<File> {
        let name = digest([origin.entry.as_os_str().as_encoded_bytes()]);
        self.site.cache.lock(&format!("run-{name}"), true)
    }

    /// Whatever came of `work` while the cache was being deleted is not believed.
    fn with_whole_cache<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let cache = &self.site.cache;
        for _ in 0..TRIES_WITHOUT_CACHE {
            let losses = cache.repair()?;
            let result = work();
            if cache.repair()? == losses {
                return result;
            }
        }
        Err(anyhow!("it was made again {TRIES_WITHOUT_CACHE} times, and went each time"))
    }

    fn rebuild_if_gone(&self, origin: &Origin) -> Result<()> {
        if origin.entry.join(MANIFEST).exists() {
            return Ok(());
        }
        self.rebuild(origin).with_context(|| {
            format!("a build was deleted from the cache {}, and cannot be made again", self.site.cache.root().display())
        })
    }

    fn rebuild(&self, origin: &Origin) -> Result<()> {
        let repo = Repo::open(&origin.git_dir)?;
        let listing = repo.list(&origin.request.snapshot, |path| origin.request.reads(path))?;
        ensure!(key::of(&self.site, &origin.request, &listing) == origin.key, "a build's inputs have changed since");
        match self.fill(origin, &listing, &Effort::new(self.site.core_count()))?.result {
            Ok(_) => Ok(()),
            Err(failure) => Err(anyhow!("a build that had worked failed when it was made again: {}", failure.reason)),
        }
    }

    fn build(&self, repo: &Repo, request: &BuildRequest, effort: &Effort) -> Result<BuildOutcome> {
        let listing = repo.list(&request.snapshot, |path| request.reads(path))?;
        let key = key::of(&self.site, request, &listing);
        let entry = if self.site.reuse {
            self.site.cache.lease(cache::BUILDS, &key)?
        } else {
            tempfile::tempdir_in(self.site.cache.scratch())?.keep()
        };
        let origin = Origin { git_dir: repo.git_dir().to_owned(), request: request.clone(), key, entry };
        let mut outcome = self.fill(&origin, &listing, effort)?;
        if let Ok(artifact) = &mut outcome.result {
            artifact.origin = Some(Arc::new(origin));
        }
        for submodule in listing.missing_submodules() {
            if request.needs_submodule(&submodule.path) {
                outcome.warnings.push(submodule.to_string());
            }
        }
        Ok(outcome)
    }

    /// Builds into the origin's entry, unless that holds a finished build.
    fn fill(&self, origin: &Origin, listing: &Listing<'_>, effort: &Effort) -> Result<BuildOutcome> {
        let Origin { request, key, entry, .. } = origin;
        let _sole_builder = self.site.cache.lock(key, true)?;
        let mut cached = finished_build(origin);
        if let Some(artifact) = &mut cached {
            artifact.may_be_stale = artifact.outside_files.is_none() && !locked(&self.made).contains(key);
        }
        cached.take_if(|artifact| artifact.may_be_stale && request.must_be_current);
        if self.site.reuse && effort.ahead.is_none() {
            self.site.cache.count_request(cached.is_some());
        }
        if let Some(artifact) = cached {
            return Ok(BuildOutcome { result: Ok(artifact), cpu: None, warnings: Vec::new() });
        }
        // Another command may be running the build that this one replaces.
        let _sole_user = self.lock_tree(origin)?;
        pristine::remove(&entry.join(MANIFEST))?;
        pristine::remove(entry)?;
        let effort = &Effort { trust: self.site.supervisor.trust_in(&origin.git_dir), ..effort.clone() };
        let mut outcome = self.site.compile(request, listing, key, &entry.join(pristine::TREE), effort)?;
        let Ok(artifact) = &mut outcome.result else {
            // A failure is not cached: the cause may be this machine's, and get fixed.
            pristine::remove(entry)?;
            return Ok(outcome);
        };
        locked(&self.made).insert(key.clone());
        if !request.keeps_only_program() {
            pristine::keep(entry).with_context(|| format!("cannot copy the build in {}", entry.display()))?;
        }
        platform::replace_file(&entry.join(MANIFEST), |out| Ok(serde_json::to_writer(out, artifact)?))?;
        Ok(outcome)
    }
}

fn finished_build(origin: &Origin) -> Option<Artifact> {
    let artifact: Artifact = serde_json::from_slice(&fs::read(origin.entry.join(MANIFEST)).ok()?).ok()?;
    let is_whole = if origin.request.keeps_only_program() {
        artifact.binary.as_ref()?.exists()
    } else {
        pristine::is_kept(&origin.entry)
    };
    let is_current = artifact.outside_files.as_ref().is_none_or(OutsideFiles::are_unchanged)
        && artifact.python_packages.iter().all(|package| package.exists());
    (is_whole && is_current).then_some(artifact)
}
