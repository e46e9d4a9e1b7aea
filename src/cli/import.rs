//! `llamatrack import`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::exit::DONE;
use super::output::{Output, print};
use super::progress::complain;
use crate::artifact::ProbedRepo;
use crate::ops::import::{self, ImportedFile, changes};
use crate::record::{one_line, secrets};
use crate::report::import::ImportSummary;
use crate::settings::UsageError;
use crate::settings::values::CardMemory;
use crate::store::Store;
use crate::system::files::{read_file, read_text};
use crate::system::git::Repo;

/// A server's log of a busy week is a fraction of this.
const MOST_MIB: u64 = 256;

const EXAMPLES: &str = "\
Examples:
  llamatrack import issue-comment.md
  llama-bench -m my.gguf | llamatrack import --json
  llamatrack import result.csv --out old && llamatrack report --out old";

/// Read pasted logs, llama-bench output, older CSVs and run folders
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or run folders; with none, or with -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also store the runs in this results folder; a run that is there already is left out
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The repository that gives stored commits their order, dates and subjects [default: this one, if it has them]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
    /// Each card's memory, such as 64GiB; without it, run folders give only the share in use
    #[arg(long, value_name = "SIZE")]
    card_memory: Option<CardMemory>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> Result<u8> {
    if args.files.is_empty() {
        if io::stdin().is_terminal() {
            bail!(UsageError("name a file to import, or pipe one in".into()));
        }
        args.files.push("-".into());
    }
    let files = read_all(&args)?;
    let summary = ImportSummary { files: &files, changes: changes::between_revisions(&files) };
    for warning in summary.warnings() {
        complain(&format!("warning: {warning}"));
    }
    let (mut stored, mut receipt) = (None, String::new());
    if let Some(out) = &args.out {
        let repo = args.repo.as_deref().map(Repo::open).transpose()?.or_else(|| Repo::open(Path::new(".")).ok());
        let mut store = Store::open(out)?;
        let count = crate::ops::import::store(&mut store, &files, repo.map(ProbedRepo::new).as_ref())?;
        for warning in store.take_warnings() {
            complain(&format!("warning: {warning}"));
        }
        stored = Some(count);
        receipt = format!("; {count} new, now in {}", store.csv_path().display());
    }
    if args.json {
        print(&secrets::hide_in_json(&serde_json::to_string_pretty(&summary.json(stored))?))?;
    } else {
        let advice = if stored.is_some() {
            "`report` on that folder charts them"
        } else {
            "add --out DIR to keep them, for `report`"
        };
        Output::new(summary.text() + &receipt, Value::Null, DONE).ending_with("", advice).show(false)?;
    }
    Ok(DONE)
}

fn read_all(args: &Args) -> Result<Vec<ImportedFile>> {
    let (folders, files): (Vec<&PathBuf>, _) = args.files.iter().partition(|path| path.is_dir());
    let mut files: Vec<_> = files.into_iter().map(|path| read(path)).collect::<Result<_>>()?;
    // All folders count as one file, so that two runs with the same figures stay two.
    let (mut runs, mut said) = (Vec::new(), std::collections::HashSet::new());
    let mut warn = |warning: String| {
        if said.insert(warning.clone()) {
            complain(&format!("warning: {}", one_line(&warning)));
        }
    };
    for folder in folders {
        runs.extend(
            import::folder::read(folder, args.card_memory.map(|memory| memory.0), &mut warn)
                .with_context(|| format!("cannot import {}", folder.display()))?,
        );
    }
    if !runs.is_empty() {
        files.push(ImportedFile { name: "run folders".to_owned(), runs, left_out: Vec::new() });
    }
    Ok(files)
}

fn read(path: &Path) -> Result<ImportedFile> {
    let is_stdin = path == Path::new("-");
    let shown = if is_stdin { Path::new("standard input") } else { path };
    let name = one_line(&shown.file_name().unwrap_or_default().to_string_lossy());
    let text = if is_stdin { read_text(io::stdin(), MOST_MIB) } else { read_file(path, MOST_MIB) };
    let imported = match text {
        Ok(text) => import::parse(name, &text),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(anyhow!("{error}\nhint: keep only the timing lines, with `grep 'time *='`"))
        }
        Err(error) => Err(error.into()),
    };
    imported.with_context(|| format!("cannot import {}", shown.display()))
}
