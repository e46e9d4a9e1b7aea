//! Finds the code of the user's clone that a run could reach, as after `pip install -e .` there.
//!
//! Under `git bisect run` that follows the commits. Here every commit would run with the clone's code.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::artifact::absolute_paths_in;
use crate::settings::{CellPlan, CloneCode};
use crate::system::git::Repo;
use crate::system::process::{output_of, platform};

const PYTHON_PATH: &str = "PYTHONPATH";
const SEARCH_PATHS: [&str; 7] =
    ["PATH", platform::LIBRARY_PATH, PYTHON_PATH, "NODE_PATH", "PERL5LIB", "RUBYLIB", "CLASSPATH"];
const SCRIPTS: &str = "py js mjs cjs ts rb pl pm php lua jl r R sh bash so jar";
/// Most editable installs add a folder to `sys.path`. Those of setuptools may map each package to its place instead.
const PRINT_PYTHON_FOLDERS: &str = "import os, sys
print(*sys.path, sep='\\n')
for name, module in list(sys.modules.items()):
    if name.startswith('__editable__'):
        print(*map(os.path.dirname, getattr(module, 'MAPPING', {}).values()), sep='\\n')";

/// Looks for the cells of one suite, and asks git and each Python once.
#[derive(Default)]
pub struct Finder {
    files: Option<Arc<BTreeSet<PathBuf>>>,
    of_python: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Finder {
    /// Only the user's own commands are at risk, since llamatrack links llama.cpp's libraries into its programs.
    pub fn find(&mut self, cell: &CellPlan, repo: &Repo) -> Option<CloneCode> {
        let root = dunce::canonicalize(repo.work_dir()?).ok().filter(|_| cell.is_custom() && !cell.is_elsewhere)?;
        let files = self.files.get_or_insert_with(|| Arc::new(code_files(repo, &root))).clone();
        let has_python = files.iter().any(|file| file.extension().is_some_and(|own| own == "py"));
        let mut folders = BTreeMap::new();
        for name in SEARCH_PATHS {
            let mut searched = Vec::from_iter(env::split_paths(&value_of(name, cell)));
            if name == PYTHON_PATH && has_python {
                searched.extend(pythons(cell).into_iter().flat_map(|python| self.python_folders(python)));
            }
            folders.insert(name, Vec::from_iter(searched.iter().filter_map(|folder| place_in(&root, folder))));
        }
        folders.retain(|_, inside| !inside.is_empty());
        Some(CloneCode { harness: harness(cell, &root, &files), root, folders, files })
    }

    fn python_folders(&mut self, python: PathBuf) -> Vec<PathBuf> {
        let ask = |python: &PathBuf| {
            let words = [python.as_os_str(), "-E".as_ref(), "-c".as_ref(), PRINT_PYTHON_FOLDERS.as_ref()];
            output_of(words.into_iter()).unwrap_or_default().lines().map(PathBuf::from).collect()
        };
        self.of_python.entry(python).or_insert_with_key(ask).clone()
    }
}

fn value_of(variable: &str, cell: &CellPlan) -> OsString {
    cell.variables.get(variable).map(OsString::from).or_else(|| env::var_os(variable)).unwrap_or_default()
}

/// The one on a run's PATH, and that of each environment whose programs its command names.
fn pythons(cell: &CellPlan) -> BTreeSet<PathBuf> {
    let Some(script) = &cell.run_command else { return BTreeSet::new() };
    let is_program = |path: &PathBuf| path.parent().is_some_and(|up| up.ends_with("bin") || up.ends_with("Scripts"));
    let named = absolute_paths_in(script).into_iter().filter(is_program).map(|path| path.with_file_name("python"));
    let find = |python: PathBuf| which::which_in_global(python, Some(value_of("PATH", cell))).ok()?.next();
    named.filter_map(find).chain(find("python3".into()).or_else(|| find("python".into()))).collect()
}

/// Data is left out, since the same input for every commit does no harm. A damaged index does not stop a search.
fn code_files(repo: &Repo, root: &Path) -> BTreeSet<PathBuf> {
    let is_script = |path: &Path| path.extension().is_some_and(|own| SCRIPTS.split(' ').any(|known| own == known));
    let is_program = |path: &Path| root.join(path).metadata().is_ok_and(|found| platform::is_executable(&found));
    let tracked = repo.tracked_files(root).unwrap_or_default().into_iter();
    tracked.filter(|path| is_script(path) || is_program(path)).collect()
}

/// The code among `files`, and the folders below `root` with any, that the cell's settings name.
fn harness(cell: &CellPlan, root: &Path, files: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut paths = Vec::from_iter(cell.run_command.iter().flat_map(|script| absolute_paths_in(script)));
    let words = cell.arguments.iter().chain(&cell.wrap).chain(cell.variables.values());
    paths.extend(words.map(PathBuf::from).filter(|path| path.is_absolute()));
    paths.extend(cell.wrap.first().and_then(|program| which::which(program).ok()));
    let monitor = cell.sensors.monitor.as_deref().and_then(shlex::split);
    paths.extend(monitor.into_iter().flatten().map(PathBuf::from));
    let place = |path: PathBuf| Some(dunce::canonicalize(path).ok()?.strip_prefix(root).ok()?.to_owned());
    let has_code = |place: &PathBuf| place.parent().is_some() && files.iter().any(|file| file.starts_with(place));
    paths.into_iter().filter_map(place).filter(has_code).collect()
}

/// The path from `root` to `folder`, which need not exist yet. A relative folder already starts from each run's tree.
fn place_in(root: &Path, folder: &Path) -> Option<PathBuf> {
    let resolve = |start: &Path| Some(dunce::canonicalize(start).ok()?.join(folder.strip_prefix(start).ok()?));
    let whole = folder.ancestors().filter(|start| start.is_absolute()).find_map(resolve)?;
    Some(Path::new(".").join(whole.strip_prefix(root).ok()?).components().collect())
}
