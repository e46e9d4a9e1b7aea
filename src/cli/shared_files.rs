//! The files that `bisect` and `explain` leave for the user to share. One that cannot be written costs no result.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::progress::Display;
use crate::record::bisection::Bisection;
use crate::record::explanation::{Explanation, file_stem};
use crate::report::{bug_report, explanation, flame};
use crate::system::process::platform::replace_file;

fn write(path: &Path, text: &str) -> Result<()> {
    replace_file(path, |out| Ok(out.write_all(text.as_bytes())?))
}

/// Gives `path` back if it could be written.
pub fn write_report(path: PathBuf, text: &str, display: &Display) -> Option<PathBuf> {
    let warn = |error: &anyhow::Error| display.say(&format!("warning: cannot write {}: {error:#}", path.display()));
    write(&path, text).inspect_err(warn).ok().map(|()| path)
}

pub fn write_bug_report(
    bisection: &Bisection,
    explanations: &[Explanation],
    out: &Path,
    display: &Display,
) -> Option<PathBuf> {
    write_report(out.join("bisect.md"), &bug_report::markdown(bisection, explanations), display)
}

/// Draws the flame graph of `found` in the folder `out`, and adds all of it to a result's `text` and `json`.
pub fn add_explanation(found: &Explanation, out: &Path, text: &mut String, json: &mut Value, display: &Display) {
    let path = out.join(file_stem(found.sides.as_ref(), &found.workload) + ".svg");
    let drawn = flame::graph(found).and_then(|picture| picture.map(|picture| write(&path, &picture)).transpose());
    let drawn = drawn.inspect_err(|error| display.say(&format!("warning: cannot draw {}: {error:#}", path.display())));
    let picture = drawn.ok().flatten().map(|()| path);
    let patch = found.hunks.as_ref().and_then(|search| search.part.as_ref()).map(|part| out.join(&part.file));

    *text += &format!("\n\n{}\n", explanation::text(found));
    explanation::add_to_json(json, found);
    for (key, name, file) in [("flame_graph", "flame graph", picture), ("patch", "patch", patch)] {
        json[key] = file.as_ref().map(|file| file.to_string_lossy()).into();
        text.extend(file.map(|file| format!("\nthe {name} is {}", file.display())));
    }
    text.truncate(text.trim_end().len());
}
