//! The files outside a revision's tree that a run reads. An edited script makes a new setup.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::artifact::cache;
use crate::artifact::mentions::{self, Mentions};
use crate::llama::backend::Backend;
use crate::record::digest;

/// A larger file is known by its size and date.
const MOST_BYTES_READ: u64 = 32 << 20;
/// The identity of a file that does not exist, in the note that a command writes it.
const ABSENT: &str = "absent";

/// All in a cell's settings that may name a file, a program or a variable.
pub struct Mentioned {
    /// The user's own command.
    pub script: Option<String>,
    /// Arguments, with those that name a file of the caller's made absolute.
    pub arguments: Vec<String>,
    /// The variables that were given for the run.
    pub variables: BTreeMap<String, String>,
    /// The back end that was asked for.
    pub backend: Option<Backend>,
}

impl Mentioned {
    /// The words, with their variables filled in, apart from those that the command plainly writes.
    fn paths(&self) -> BTreeSet<PathBuf> {
        let mut found = Mentions::in_command(self.script.as_deref().unwrap_or_default());
        for word in self.arguments.iter().chain(self.variables.values()) {
            found.add_word(word);
        }
        let expand = |word: &String| mentions::expand_with(word, &self.variables);
        let written: BTreeSet<PathBuf> = found.written.iter().map(expand).collect();
        found.words.iter().map(expand).filter(|path| !written.contains(path)).collect()
    }
}

/// The programs on the PATH that the user's command names, each with its identity.
pub fn programs(mentioned: &Mentioned) -> BTreeMap<String, String> {
    let mut programs = BTreeMap::new();
    let Some(script) = &mentioned.script else { return programs };
    let search_path = mentioned.variables.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    for name in Mentions::in_command(script).words.into_iter().filter(|word| !word.contains('/')) {
        let found = which::which_in_global(&name, search_path.as_ref()).ok().and_then(|mut paths| paths.next());
        if let Some(identity) = found.as_deref().and_then(identity) {
            programs.insert(name, identity);
        }
    }
    programs
}

/// A short digest of a plain file's content, or `None` for anything else.
fn identity(path: &Path) -> Option<String> {
    let stamp = Stamp::of(path)?;
    let whole =
        if stamp.bytes <= MOST_BYTES_READ { digest([fs::read(path).ok()?]) } else { digest([format!("{stamp:?}")]) };
    Some(format!("{whole:.12}"))
}

/// What shows that a file has been written, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    modified: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self { bytes: metadata.len(), modified: metadata.modified().ok()? })
    }
}

/// A path that a command names, which need not exist.
struct Input {
    path: PathBuf,
    identity: Option<String>,
    stamp: Option<Stamp>,
    /// The file in the cache whose presence says that the command writes this one. It holds the identity to use.
    note: PathBuf,
    state: State,
}

/// What the runs so far show of who changes a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unchanged,
    /// One change may be the user's edit or the command's own doing. The next run tells which.
    ChangedOnce,
    Edited,
    WrittenByCommand,
}

/// The files that one cell's command names. They are read once, at the start.
#[derive(Default)]
pub struct Inputs(Vec<Input>);

impl Inputs {
    pub(super) fn read(mentioned: &Mentioned, cache_dir: &Path) -> Self {
        let command = format!("{:?} {:?}", mentioned.script, mentioned.arguments);
        let mut inputs = Vec::new();
        for path in mentioned.paths().into_iter().filter(|path| mentions::is_outside_file(path)) {
            let name = digest([command.as_bytes(), path.as_os_str().as_encoded_bytes()]);
            let note = cache_dir.join(cache::LOCKS).join(format!("written-{name}"));
            // A file that the command writes keeps the identity that it first had, so that the command can resume.
            let (identity, state) = match fs::read_to_string(&note) {
                Ok(first) if first == ABSENT => (None, State::WrittenByCommand),
                Ok(first) => (Some(first), State::WrittenByCommand),
                Err(_) => (identity(&path), State::Unchanged),
            };
            inputs.push(Input { stamp: Stamp::of(&path), path, identity, note, state });
        }
        Self(inputs)
    }

    /// Each file that exists, with its identity, for the setup.
    pub fn identities(&self) -> BTreeMap<String, String> {
        let entry = |input: &Input| Some((input.path.to_string_lossy().into_owned(), input.identity.clone()?));
        self.0.iter().filter_map(entry).collect()
    }

    /// Call this after each run. It returns the files that someone else has changed since the start.
    pub fn after_run(&mut self) -> Vec<&Path> {
        for input in &mut self.0 {
            let stamp = Stamp::of(&input.path);
            let has_changed = std::mem::replace(&mut input.stamp, stamp) != stamp;
            let is_new = input.identity.is_none();
            input.state = match (input.state, has_changed) {
                (State::Unchanged, true) if !is_new => State::ChangedOnce,
                (State::Unchanged | State::ChangedOnce, true) => {
                    // Without the note, the next call only measures again.
                    let _ = fs::write(&input.note, input.identity.as_deref().unwrap_or(ABSENT));
                    State::WrittenByCommand
                }
                (State::ChangedOnce, false) => State::Edited,
                // Two edits in two runs look like the command's writing, until a run leaves the file alone.
                (State::WrittenByCommand, false) if !is_new => {
                    let _ = fs::remove_file(&input.note);
                    State::Edited
                }
                (state, _) => state,
            };
        }
        self.0.iter().filter(|input| input.state == State::Edited).map(|input| input.path.as_path()).collect()
    }
}
