//! Brings a release into the cache, and sees that its program starts.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::conda::Conda;
use super::github::{Asset, Github};
use super::package::{Package, Say, Unusable};
use super::start;
use super::unpack::{self, archive_stem, link_or_copy};
use crate::artifact::built::{Artifact, BuildFailure, BuildOutcome};
use crate::artifact::site::BuildSite;
use crate::artifact::{cache, prebuilt, pristine};
use crate::llama::{Tool, assets};
use crate::record::digest;
use crate::system::process::{Job, platform};

/// Written last, so an entry without it is unfinished.
const FINISHED: &str = "finished";
/// The folder of an entry that holds the release's own files.
const FILES: &str = "files";
const TIME_TO_START: Duration = Duration::from_secs(60);

/// Fetches releases into the cache, where they are trimmed like builds.
pub struct Fetcher<'a> {
    pub(in crate::artifact) site: &'a BuildSite,
    pub(in crate::artifact) say: Say<'a>,
}

fn entry_name(key: &str) -> String {
    format!("release-{key}")
}

impl Fetcher<'_> {
    pub fn has(&self, package: &Package) -> bool {
        self.site.cache.root().join(cache::BUILDS).join(entry_name(&package.key())).join(FINISHED).exists()
    }

    /// A release that is missing or broken is a skip. Only trouble with this machine or the network is an error.
    pub fn provide(&self, package: &Package, tool: Tool) -> Result<BuildOutcome> {
        let was_there = self.has(package);
        self.site.cache.count_request(was_there);
        let files = self.entry(&package.key(), |files| self.fill(package, files));
        let result = match files.and_then(|files| self.open(&files, tool)) {
            Ok(artifact) => Ok(artifact),
            Err(error) => {
                let Unusable(why) = error.downcast()?;
                Err(BuildFailure { is_skip: true, ..BuildFailure::new(why.clone(), format!("{why}\n")) })
            }
        };
        // A fetch counts as a build, so that a search's limit on builds holds for downloads too.
        let cpu = if was_there { None } else { Some(Duration::ZERO) };
        Ok(BuildOutcome { result, cpu, warnings: Vec::new() })
    }

    /// The files of the entry for `key`, which `fill` makes unless the cache has them.
    fn entry(&self, key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let name = entry_name(key);
        let entry = self.site.cache.lease(cache::BUILDS, &name)?;
        let files = entry.join(FILES);
        let _sole_fetcher = self.site.cache.lock(&name, true)?;
        if entry.join(FINISHED).exists() {
            return Ok(files);
        }
        pristine::remove(&entry)?;
        fs::create_dir_all(&entry).with_context(|| format!("cannot create {}", entry.display()))?;
        if let Err(error) = fill(&files) {
            pristine::remove(&entry)?;
            return Err(error);
        }
        fs::write(entry.join(FINISHED), "")?;
        Ok(files)
    }

    fn fill(&self, package: &Package, files: &Path) -> Result<()> {
        match package {
            Package::Unpacked(artifact) => bail!("{} needs no fetching", artifact.root.display()),
            Package::Archive { path, runtime, .. } => {
                self.unpack_own(path, files)?;
                if let Some(runtime) = runtime {
                    let key = Package::archive(runtime, None)?.key();
                    add_runtime(&self.entry(&key, |files| self.unpack_own(runtime, files))?, files)?;
                }
                Ok(())
            }
            Package::Github { tag, flavour, .. } => self.fill_from_github(tag, flavour, files),
            Package::Conda { version, build } => {
                (self.say)(&format!("installing llama.cpp {version} {build} from conda-forge"));
                Conda::find(self.site.target.as_ref())?.install(
                    version,
                    build,
                    files,
                    self.site.timeout,
                    &self.site.supervisor,
                )
            }
        }
    }

    fn unpack_own(&self, archive: &Path, files: &Path) -> Result<()> {
        let name = archive.file_name().unwrap_or_default().to_string_lossy();
        unpack::unpack(archive, &name, files, unpack::MOST_BYTES, &self.site.supervisor.cancel)
    }

    fn fill_from_github(&self, tag: &str, flavour: &str, files: &Path) -> Result<()> {
        let github = Github::new(self.site.cache.root(), self.site.supervisor.cancel.clone());
        let is_program = |asset: &Asset| {
            archive_stem(&asset.name).is_some() && assets::flavour(&asset.name).as_deref() == Some(flavour)
        };
        let listed = github.assets(tag, &is_program, self.say)?;
        let Some(programs) = listed.iter().find(|asset| is_program(asset)) else {
            let lack = if listed.is_empty() { "no release".to_owned() } else { format!("no asset for {flavour}") };
            bail!(Unusable(format!("{tag} has {lack}")));
        };
        let runtime = listed.iter().find(|asset| assets::runtime_flavour(&asset.name).as_deref() == Some(flavour));
        let fetched = self.download_both(programs, runtime, files);
        if fetched.as_ref().is_err_and(|error| error.is::<Unusable>()) {
            github.forget_assets(tag);
        }
        fetched
    }

    fn download_both(&self, programs: &Asset, runtime: Option<&Asset>, files: &Path) -> Result<()> {
        self.download(programs, files)?;
        let Some(runtime) = runtime else { return Ok(()) };
        // Releases share one runtime of hundreds of megabytes. With no digest, its name and size must do.
        let content = runtime.digest.clone().unwrap_or(format!("{} {}", runtime.name, runtime.size));
        add_runtime(&self.entry(&digest([content]), |files| self.download(runtime, files))?, files)
    }

    /// The archive stays in the cache only while it is unfinished, so that a later command can resume it.
    fn download(&self, asset: &Asset, files: &Path) -> Result<()> {
        let cancel = &self.site.supervisor.cancel;
        let key = digest([&asset.browser_download_url, &asset.size.to_string()]);
        let path = self.site.cache.lease(cache::BUILDS, &format!("download-{key}"))?;
        asset.download(&path, cancel, self.say)?;
        let unpacked = unpack::unpack(&path, &asset.name, files, unpack::MOST_BYTES, cancel);
        if unpacked.as_ref().err().is_none_or(|error| error.is::<Unusable>()) {
            fs::remove_file(&path)?;
        }
        unpacked
    }

    /// Some releases lack their own libraries, which says nothing of their code.
    fn open(&self, files: &Path, tool: Tool) -> Result<Artifact> {
        // A conda package for Windows keeps its programs here.
        let library = files.join("Library");
        let folder = if library.is_dir() { &library } else { files };
        let Some(program) = prebuilt::program(folder, tool)? else {
            bail!(Unusable(format!("this release holds no {}", tool.binary_names.join(" or "))));
        };
        let (artifact, _) = prebuilt::open(folder, tool)?;
        if self.site.target.is_some() || self.site.is_wrapped {
            return Ok(artifact);
        }
        let mut job = Job::new([program], self.site.cache.scratch(), TIME_TO_START);
        job.command.push("--help".into());
        if !artifact.library_dirs.is_empty() {
            job.prepend(platform::LIBRARY_PATH, &artifact.library_dirs)?;
        }
        let finished = job.run(&self.site.supervisor)?;
        if let Some(why) = start::hindrance(&finished.exit, &finished.text()) {
            bail!(Unusable(format!("this release does not start here: {why}")));
        }
        Ok(artifact)
    }
}

/// Puts the libraries of an unpacked CUDA runtime beside the programs in `files`, where they are looked for.
fn add_runtime(runtime: &Path, files: &Path) -> Result<()> {
    let is_program = |path: &Path| {
        let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        path.is_file() && Tool::USUAL.iter().any(|tool| tool.binary_names.contains(&stem))
    };
    let program = WalkDir::new(files).into_iter().flatten().find(|entry| is_program(entry.path()));
    let folder = program.as_ref().and_then(|program| program.path().parent()).unwrap_or(files);
    for library in WalkDir::new(runtime) {
        let library = library?;
        let beside = folder.join(library.file_name());
        if library.file_type().is_file() && !beside.exists() {
            link_or_copy(library.path(), &beside).with_context(|| format!("cannot write {}", beside.display()))?;
        }
    }
    Ok(())
}
