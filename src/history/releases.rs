//! Prebuilt programs: one alone, or a folder of releases in the order of their build numbers.

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::interface::{Listed, Revision};
use crate::artifact::{BuildPlanner, Source, prebuilt};
use crate::git::build_number_in;
use crate::plan::UsageError;
use crate::record::{RevisionInfo, RevisionKind, one_line};

const ARCHIVE_ENDINGS: &[&str] = &[".zip", ".gz", ".tgz", ".xz", ".zst"];

/// An entry of the folder.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Release {
    number: u64,
    name: String,
    path: PathBuf,
}

/// The program at `path`, under `name`.
pub fn prebuilt(path: &Path, name: &str, position: u64, planner: &BuildPlanner) -> Result<Revision> {
    let (Some(tool), false) = (planner.tool, planner.is_custom) else {
        bail!(UsageError("--build-cmd and --run-cmd work on commits, not on prebuilt binaries".into()));
    };
    let (artifact, fingerprint) = prebuilt::open(path, tool)?;
    let kind = RevisionKind::Prebuilt { fingerprint };
    let info = RevisionInfo { id: one_line(name), kind, position, ..RevisionInfo::default() };
    Ok(Revision { info: Rc::new(info), source: Source::Prebuilt(Rc::new(artifact)) })
}

/// The releases in `folder` from `from` to `to`. `warn` is told of entries that are left out.
pub fn between(
    folder: &Path,
    from: Option<&str>,
    to: Option<&str>,
    planner: &BuildPlanner,
    warn: &dyn Fn(&str),
) -> Result<Listed> {
    let releases = list(folder, warn)?;
    let Some(last) = releases.len().checked_sub(1) else {
        bail!(
            "{} holds no unpacked releases\nhint: give each a folder with its build number in the name, such as llama-b4365",
            folder.display()
        );
    };
    let find = |text: &str| {
        let by_name = releases.iter().position(|release| Path::new(text).ends_with(&release.name));
        let by_number = releases.iter().position(|release| Some(release.number) == build_number_in(text));
        by_name.or(by_number).with_context(|| {
            let range = format!("it has builds from {} to {}", releases[0].number, releases[last].number);
            format!("`{text}` is not among the releases in {}\nhint: {range}", folder.display())
        })
    };
    let start = from.map_or(Ok(0), find)?;
    let end = match to {
        None | Some("latest") => last,
        Some(to) => find(to)?,
    };
    if start > end {
        let (first, second) = (&releases[start].name, &releases[end].name);
        bail!("the ends are swapped: {first} is newer than {second}\nhint: give the older build first");
    }
    let open = |release: &Release| prebuilt(&release.path, &release.name, release.number, planner);
    Ok(Listed(releases[start..=end].iter().map(open).collect::<Result<_>>()?))
}

fn list(folder: &Path, warn: &dyn Fn(&str)) -> Result<Vec<Release>> {
    let mut releases = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot read --binaries {}", folder.display()))? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.starts_with('.') {
            continue;
        }
        match build_number_in(&name) {
            None => warn(&format!("left out {name}: its name has no build number, such as b4365")),
            Some(_) if ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending)) => {
                warn(&format!("left out {name}: unpack it first"));
            }
            Some(number) => releases.push(Release { number, name, path }),
        }
    }
    releases.sort();
    Ok(releases)
}
