//! Prebuilt programs that the user has: one alone, or a folder of releases, unpacked or as they were downloaded.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::interface::Revision;
use super::numbering::Numbering;
use super::releases::release;
use crate::artifact::release::{Package, Release, Say, archive_stem};
use crate::artifact::{BuildPlanner, prebuilt};
use crate::llama::Tool;
use crate::llama::assets::{self, Wanted};
use crate::settings::UsageError;
use crate::system::git::build_number_in;

/// Archives that llamatrack cannot unpack. Upstream publishes none of them.
const OTHER_ARCHIVES: &[&str] = &[".gz", ".xz", ".zst", ".bz2", ".7z", ".tar", ".conda"];

/// A release in the folder.
struct Entry {
    number: u64,
    /// An archive's name is without its ending.
    name: String,
    path: PathBuf,
    is_archive: bool,
    flavour: Option<String>,
}

/// The program that a cell needs of a prebuilt release.
pub fn tool(planner: &BuildPlanner) -> Result<Tool> {
    match planner.tool {
        None => Ok(Tool::ANY),
        Some(_) if planner.is_custom => {
            bail!(UsageError("--build-cmd works on commits, not on prebuilt binaries\nhint: leave it out".into()))
        }
        Some(tool) => Ok(tool),
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn children(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// An archive with the CUDA runtime that lies beside it. A runtime of the same build goes before any other.
fn archive(path: &Path) -> Result<Package> {
    let path = std::path::absolute(path)?;
    let name = file_name(&path);
    let mut runtimes = Vec::new();
    if let (Some(flavour), Some(folder)) = (assets::flavour(&name), path.parent()) {
        runtimes = children(folder)?;
        runtimes.retain(|other| assets::runtime_flavour(&file_name(other)).as_ref() == Some(&flavour));
        runtimes.sort_by_key(|other| build_number_in(&file_name(other)) != build_number_in(&name));
    }
    Package::archive(&path, runtimes.first().map(PathBuf::as_path))
}

/// The program or the archive at `path`, under `name`.
pub fn one(path: &Path, name: &str, position: u64, planner: &BuildPlanner) -> Result<Revision> {
    let tool = tool(planner)?;
    if path.is_file() && archive_stem(&file_name(path)).is_some() {
        let package = archive(path)?;
        let name = archive_stem(name).unwrap_or(name);
        return Ok(release(name, position, package.key(), Release { package, flavour: None }));
    }
    let (artifact, fingerprint) = prebuilt::open(path, tool)?;
    Ok(release(name, position, fingerprint, Release { package: Package::Unpacked(artifact), flavour: None }))
}

/// A folder of releases, as one cell needs them.
pub struct Folder<'a> {
    pub path: &'a Path,
    pub tool: Tool,
    pub wanted: Wanted,
    /// The user has named a back end or an asset, so a release whose name shows another will not do.
    pub is_choosy: bool,
    pub numbering: Numbering<'a>,
    /// It is told of the entries that are left out.
    pub warn: Say<'a>,
}

impl Folder<'_> {
    /// The releases from `from` to `to`, oldest first. There is at least one.
    pub fn between(&self, from: Option<&str>, to: Option<&str>) -> Result<Vec<Revision>> {
        let entries = self.entries()?;
        let Some(last) = entries.len().checked_sub(1) else {
            bail!(
                "{} holds no releases\n\
                 hint: give each an archive or a folder with its build number in the name, such as llama-b4365",
                self.path.display()
            );
        };
        let find = |text: &str| {
            if let Some(by_name) = entries.iter().position(|entry| Path::new(text).ends_with(file_name(&entry.path))) {
                return Ok(by_name);
            }
            let Some(number) = self.numbering.number(text)? else { return Ok(last) };
            entries.iter().position(|entry| entry.number == number).with_context(|| {
                let range = format!("it has builds from {} to {}", entries[0].number, entries[last].number);
                format!("`{text}` is not among the releases in {}\nhint: {range}", self.path.display())
            })
        };
        let start = from.map_or(Ok(0), find)?;
        let end = to.map_or(Ok(last), find)?;
        if start > end {
            let (first, second) = (&entries[start].name, &entries[end].name);
            bail!("the ends are swapped: {first} is newer than {second}\nhint: give the older build first");
        }

        // A name that shows no flavour shows no change of it.
        let oldest = entries.iter().find_map(|entry| entry.flavour.as_ref());
        let has_seams = entries.iter().any(|entry| entry.flavour.is_some() && entry.flavour.as_ref() != oldest);
        let mut flavour = oldest;
        let mut revisions = Vec::new();
        for (index, entry) in entries[..=end].iter().enumerate() {
            flavour = entry.flavour.as_ref().or(flavour);
            if index >= start {
                revisions.push(self.open(entry, if has_seams { flavour.cloned() } else { None })?);
            }
        }
        Ok(revisions)
    }

    fn open(&self, entry: &Entry, flavour: Option<String>) -> Result<Revision> {
        let (fingerprint, package) = if entry.is_archive {
            let package = archive(&entry.path)?;
            (package.key(), package)
        } else {
            let (artifact, fingerprint) = prebuilt::open(&entry.path, self.tool)?;
            (fingerprint, Package::Unpacked(artifact))
        };
        Ok(release(&entry.name, entry.number, fingerprint, Release { package, flavour }))
    }

    /// Oldest first. An archive is left out if the folder has a better copy of its build.
    fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for path in children(self.path).with_context(|| format!("cannot read --binaries {}", self.path.display()))? {
            let name = file_name(&path);
            if name.starts_with('.') || assets::runtime_flavour(&name).is_some() {
                continue;
            }
            match self.entry(path)? {
                Ok(entry) => entries.push(entry),
                Err(why) => (self.warn)(&format!("left out {name}: {why}")),
            }
        }
        entries.sort_by_cached_key(|entry| {
            let rank = entry.flavour.as_ref().and_then(|flavour| self.wanted.rank(&entry.name, flavour));
            (entry.number, entry.is_archive, rank.is_none(), rank, entry.name.clone())
        });
        entries.dedup_by(|entry, better| {
            let is_spare = entry.is_archive && entry.number == better.number;
            if is_spare && entry.flavour != better.flavour {
                (self.warn)(&format!("left out {}: {} is the same build", file_name(&entry.path), better.name));
            }
            is_spare
        });
        Ok(entries)
    }

    /// The release at `path`, or why it is none.
    fn entry(&self, path: PathBuf) -> Result<Result<Entry, String>> {
        let whole_name = file_name(&path);
        let Some(number) = build_number_in(&whole_name) else {
            return Ok(Err("its name has no build number, such as b4365".into()));
        };
        let flavour = assets::flavour(&whole_name);
        let stem = if path.is_file() { archive_stem(&whole_name) } else { None };
        if stem.is_none() && path.is_file() && OTHER_ARCHIVES.iter().any(|ending| whole_name.ends_with(ending)) {
            return Ok(Err("unpack it first; only zip and tar.gz are unpacked for you".into()));
        }
        if stem.is_none() && (!path.exists() || prebuilt::program(&path, self.tool)?.is_none()) {
            return Ok(Err(format!("it holds no executable {}", self.tool.binary_names.join(" or "))));
        }
        if let (Some(flavour), Some(_)) = (&flavour, stem) {
            let is_wanted = self.wanted.rank(&whole_name, flavour).is_some();
            if !is_wanted && (self.is_choosy || self.wanted.is_for_another_system(flavour)) {
                return Ok(Err(format!("it is not for {}", self.wanted)));
            }
        }
        let name = stem.unwrap_or(&whole_name).to_owned();
        Ok(Ok(Entry { number, name, is_archive: stem.is_some(), path, flavour }))
    }
}
