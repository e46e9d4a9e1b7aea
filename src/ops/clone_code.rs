//! Finds the folders of the user's clone in which a run would look for code, as after `pip install -e .` there.
//!
//! Under `git bisect run` those follow the commits. Here every commit would run with the clone's code.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::artifact::absolute_paths_in;
use crate::settings::{CellPlan, CloneFolders};
use crate::system::process::{output_of, platform};

const PYTHON_PATH: &str = "PYTHONPATH";
const SEARCH_PATHS: [&str; 7] =
    ["PATH", platform::LIBRARY_PATH, PYTHON_PATH, "NODE_PATH", "PERL5LIB", "RUBYLIB", "CLASSPATH"];
/// Most editable installs add a folder to `sys.path`. Those of setuptools may map each package to its place instead.
const PRINT_PYTHON_FOLDERS: &str = "import os, sys
print(*sys.path, sep='\\n')
for name, module in list(sys.modules.items()):
    if name.startswith('__editable__'):
        print(*map(os.path.dirname, getattr(module, 'MAPPING', {}).values()), sep='\\n')";

/// Looks for the cells of one suite, and asks each Python once.
#[derive(Default)]
pub struct Finder {
    of_python: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Finder {
    /// Only the user's own commands are at risk, since llamatrack links llama.cpp's libraries into its programs.
    pub fn find(&mut self, cell: &CellPlan, clone: &Path) -> Option<CloneFolders> {
        let root = dunce::canonicalize(clone).ok().filter(|_| cell.is_custom() && !cell.is_elsewhere)?;
        let mut by_variable = BTreeMap::new();
        for name in SEARCH_PATHS {
            let value = cell.variables.get(name).map(OsString::from).or_else(|| env::var_os(name));
            let mut folders = Vec::from_iter(env::split_paths(&value.unwrap_or_default()));
            if let Some(script) = cell.run_command.as_deref().filter(|_| name == PYTHON_PATH) {
                folders.extend(pythons(script).into_iter().flat_map(|python| self.python_folders(python)));
            }
            let inside = Vec::from_iter(folders.iter().filter_map(|folder| place_in(&root, folder)));
            if !inside.is_empty() {
                by_variable.insert(name, inside);
            }
        }
        Some(CloneFolders { root, by_variable })
    }

    fn python_folders(&mut self, python: PathBuf) -> Vec<PathBuf> {
        let ask = |python: &PathBuf| {
            let words = [python.as_os_str(), "-E".as_ref(), "-c".as_ref(), PRINT_PYTHON_FOLDERS.as_ref()];
            output_of(words.into_iter()).unwrap_or_default().lines().map(PathBuf::from).collect()
        };
        self.of_python.entry(python).or_insert_with_key(ask).clone()
    }
}

/// Those on the PATH, and that of each environment whose programs `script` names.
fn pythons(script: &str) -> BTreeSet<PathBuf> {
    let is_program = |path: &PathBuf| path.parent().is_some_and(|up| up.ends_with("bin") || up.ends_with("Scripts"));
    let named = absolute_paths_in(script).into_iter().filter(is_program).map(|path| path.with_file_name("python"));
    named.chain(["python3".into(), "python".into()]).filter_map(|python| which::which(python).ok()).collect()
}

/// The path from `root` to `folder`, which need not exist yet. A relative folder already starts from each run's tree.
fn place_in(root: &Path, folder: &Path) -> Option<PathBuf> {
    let resolve = |start: &Path| Some(dunce::canonicalize(start).ok()?.join(folder.strip_prefix(start).ok()?));
    let whole = folder.ancestors().filter(|start| start.is_absolute()).find_map(resolve)?;
    Some(Path::new(".").join(whole.strip_prefix(root).ok()?).components().collect())
}
