//! The user's commands run at the top of the tree, also when they were written in a folder below it.

use std::path::{MAIN_SEPARATOR, Path};

use anyhow::{Result, bail};
use regex::regex;

use crate::engine::Reporter;
use crate::record::quoted;
use crate::settings::{CellPlan, UsageError};
use crate::system::process::platform;

/// The path from `root` to `folder` as a shell takes it, if that lies below.
pub fn subfolder(root: &Path, folder: &Path) -> Option<String> {
    let folder = dunce::canonicalize(Path::new(".").join(folder)).ok()?;
    let below = folder.strip_prefix(dunce::canonicalize(root).ok()?).ok()?;
    Some(below.to_string_lossy().replace(MAIN_SEPARATOR, "/")).filter(|name| !name.is_empty())
}

/// Refuses a command that names a file of its own folder, since from `root` that path is another file or none.
pub fn check(cell: &CellPlan, root: &Path, events: &Reporter<'_>) -> Result<()> {
    let commands = [
        ("build-cmd", &cell.build.command, &cell.written_in.build, &[][..]),
        ("run-cmd", &cell.run_command, &cell.written_in.run, &cell.arguments),
    ];
    for (key, script, written_in, arguments) in commands {
        let Some(script) = script else { continue };
        let Some(name) = written_in.as_ref().and_then(|folder| subfolder(root, folder)) else { continue };
        let folder = root.join(&name);
        // Neither a comment nor a file that is only written changes what is measured.
        let script = regex!(r"(?m)(?:^|\s)#.*|> *[^\s;&|]+").replace_all(script, " ");
        let words = script.split(|c: char| c.is_whitespace() || "'\";&|()<>=".contains(c));
        let mut words = words.chain(arguments.iter().map(String::as_str));
        // Its author has thought of where it starts.
        if words.clone().any(|word| word == "cd" || Path::new(word.trim_start_matches("./")).starts_with(&name)) {
            continue;
        }
        let file = |start: &Path, word: &str| dunce::canonicalize(start.join(word)).ok().filter(|path| path.is_file());
        let is_own = |word: &&str| file(&folder, word).is_some_and(|own| Some(own) != file(root, word));
        // A bare word, as in `cargo bench`, need not be a path.
        if let Some(path) = words.find(|word| word.contains(['/', '.']) && is_own(word)) {
            bail!(UsageError(format!(
                "{key} names {path}, which is a file in {name}, but it runs at the top of the repository\n\
                 hint: start it with `cd {} && ` for that file, or with `cd . && ` to stay at the top",
                quoted([&name])
            )));
        }
        events.note(format!("{key} runs at the top of the repository, and not in {name}; `cd` in it changes that"));
    }
    Ok(())
}

/// Warns of a whole path to a program in the clone at `root`, which under `git bisect run` would follow the commits.
pub fn warn_of_clones_program(cell: &CellPlan, root: &Path, events: &Reporter<'_>) {
    let words = cell.run_command.as_deref().and_then(shlex::split).unwrap_or_default();
    for path in words.iter().map(Path::new).filter(|path| path.is_absolute()) {
        let is_program = path.metadata().is_ok_and(|found| platform::is_executable(&found));
        if let Some(own) = subfolder(root, path).filter(|_| is_program) {
            events.warn(format!(
                "run-cmd names {}, which is the same file for every commit; write ./{own} for each commit's own",
                path.display()
            ));
        }
    }
}
