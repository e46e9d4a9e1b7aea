//! `llamatrack import`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::json;

use super::exit::DONE;
use super::output::Output;
use super::progress::complain;
use crate::artifact::ProbedRepo;
use crate::files::{read_file, read_text};
use crate::git::Repo;
use crate::import::{self, Found};
use crate::ops::import::ImportedFile;
use crate::plan::UsageError;
use crate::record::{counted, one_line, short};
use crate::report::{columns, figure};
use crate::store::Store;

/// A server's log of a busy week is a fraction of this.
const MOST_MIB: u64 = 256;
const MOST_LISTED: usize = 50;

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
    #[arg(long, value_name = "SIZE", value_parser = super::values::mebibytes)]
    card_memory: Option<f64>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> Result<u8> {
    if args.files.is_empty() && io::stdin().is_terminal() {
        bail!(UsageError("name a file to import, or pipe one in".into()));
    } else if args.files.is_empty() {
        args.files.push("-".into());
    }
    let files = read_all(&args)?;
    let runs = || files.iter().flat_map(|ImportedFile { name, runs }| runs.iter().map(move |run| (name, run)));
    let describe = |(name, run): (&String, &Found)| {
        let (test, rate) = run.test.clone().unzip();
        json!({ "metrics": run.metrics, "commit": run.commit, "file": name, "workload": run.workload, "test": test, "tokens_per_s": rate })
    };
    let line = |(name, run): (&String, &Found)| {
        let figures: Vec<String> =
            run.metrics.iter().map(|(metric, value)| format!("{metric} {}", figure(*value))).collect();
        vec![run.commit.as_deref().map_or(name.as_str(), short).to_owned(), run.workload.clone(), figures.join(", ")]
    };
    let count = runs().count();
    let mut output = Output::new(
        format!("{}\n{} read", columns(runs().take(MOST_LISTED).map(line), &[]), counted(count, "run")),
        json!({ "runs": runs().map(describe).collect::<Vec<_>>() }),
        DONE,
    );
    if let Some(out) = &args.out {
        let repo = args.repo.as_deref().map(Repo::open).transpose()?.or_else(|| Repo::open(Path::new(".")).ok());
        let mut store = Store::open(out)?;
        let stored = crate::ops::import::store(&mut store, &files, repo.map(ProbedRepo::new).as_ref())?;
        store.take_warnings().iter().for_each(|warning| complain(&format!("warning: {warning}")));
        output.text += &format!("; {stored} new, now in {}", store.csv_path().display());
        output.json["stored"] = stored.into();
    }
    output.show(args.json)
}

fn read_all(args: &Args) -> Result<Vec<ImportedFile>> {
    let (folders, files): (Vec<&PathBuf>, _) = args.files.iter().partition(|path| path.is_dir());
    let mut files: Vec<_> = files.into_iter().map(|path| read(path)).collect::<Result<_>>()?;
    // As one file, so that two runs with the same figures stay two.
    let (mut runs, mut said) = (Vec::new(), std::collections::HashSet::new());
    let mut warn = |warning: String| {
        if said.insert(warning.clone()) {
            complain(&format!("warning: {}", one_line(&warning)));
        }
    };
    for folder in folders {
        runs.extend(
            import::folder::read(folder, args.card_memory, &mut warn)
                .with_context(|| format!("cannot import {}", folder.display()))?,
        );
    }
    files.extend((!runs.is_empty()).then(|| ImportedFile { name: "run folders".to_owned(), runs }));
    Ok(files)
}

fn read(path: &Path) -> Result<ImportedFile> {
    let is_stdin = path == Path::new("-");
    let parse = || {
        let text = if is_stdin { read_text(io::stdin(), MOST_MIB) } else { read_file(path, MOST_MIB) };
        import::parse(&text.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => anyhow!("{error}\nhint: keep only the timing lines, with `grep 'time *='`"),
            _ => error.into(),
        })?)
    };
    let shown = if is_stdin { Path::new("standard input") } else { path };
    let runs = parse().with_context(|| format!("cannot import {}", shown.display()))?;
    Ok(ImportedFile { name: one_line(&shown.file_name().unwrap_or_default().to_string_lossy()), runs })
}
