//! `llamatrack report`.

use std::fs;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::exit::{DONE, ERROR};
use super::output::Output;
use super::progress::complain;
use crate::ops::DEFAULT_MIN_EFFECT;
use crate::record::counted;
use crate::report::alarm::Alarm;
use crate::report::folder::{FolderView, with_view};
use crate::report::{export, html, markdown, pivot, trends, xlsx};
use crate::settings::DEFAULT_OUT;
use crate::settings::config::defaults;
use crate::settings::values::{Percent, path, read_keys_by};
use crate::store::{Results, Store};
use crate::system::git;
use crate::system::process::platform::replace_file;

const ISSUE: &str = "issue.md";

const EXAMPLES: &str = "\
Examples:
  llamatrack report
  llamatrack report --format markdown
  llamatrack report --output speed.xlsx --min-effect 10
  llamatrack report --fail-on-regression";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Html,
    #[value(alias = "md")]
    Markdown,
    Xlsx,
    /// Metrics by matrix axes: CSV, or Markdown if --output ends in .md
    #[value(alias = "csv")]
    Pivot,
    /// The newest commit, in the Bencher Metric Format
    Bencher,
    /// The newest commit, for github-action-benchmark
    GithubBenchmark,
}

/// A repository's web address.
#[derive(Clone, Debug)]
struct Link(String);

impl FromStr for Link {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        git::link_address(text).map(Self).ok_or("expected an address such as https://github.com/OWNER/NAME")
    }
}

read_keys_by!(choose: Format);
read_keys_by!(parse: Link);

/// Turn a results folder into a page, a bug report, a workbook, a pivot or a CI format
#[derive(clap::Args, Debug, Deserialize)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The results folder to read
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    #[serde(deserialize_with = "path")]
    out: PathBuf,
    /// What to make [default: by the extension of --output, else html]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: report.html or report.xlsx in --out; other formats go to standard output]
    #[arg(long, short, value_name = "FILE")]
    #[serde(deserialize_with = "path")]
    output: Option<PathBuf>,
    /// Smaller steps are not reported
    #[arg(long, value_name = "PERCENT", default_value_t = Percent(DEFAULT_MIN_EFFECT))]
    min_effect: Percent,
    /// The repository's web address, for links [default: the clone's origin]
    #[arg(long, value_name = "URL")]
    link: Option<Link>,
    /// The axes that make the pivot's columns [default: all]
    #[arg(long, value_name = "AXIS,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// With github-benchmark, give the rates and scores in place of the costs
    #[arg(long)]
    rates: bool,
    /// Exit with 1 if the newest sweep added a regression; the report is still made
    #[arg(long)]
    fail_on_regression: bool,
    /// Defaults for these flags [default: llamatrack.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// Print the change points as JSON; a file is written only with --format or --output
    #[arg(long)]
    json: bool,
}

impl Format {
    fn file_name(self) -> &'static str {
        match self {
            Self::Html => "report.html",
            Self::Markdown => "report.md",
            Self::Xlsx => "report.xlsx",
            Self::Pivot => "pivot.csv",
            Self::Bencher => "bencher.json",
            Self::GithubBenchmark => "benchmark.json",
        }
    }
}

impl Args {
    fn format_by_extension(&self) -> Option<Format> {
        clap::ValueEnum::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok()
    }

    /// It is `None` where only JSON is asked for.
    fn chosen_format(&self) -> Option<Format> {
        match (self.format, self.format_by_extension()) {
            // A pivot is one of the page's and the workbook's parts.
            (Some(Format::Pivot), Some(whole @ (Format::Html | Format::Xlsx))) => Some(whole),
            (Some(format), _) | (None, Some(format)) => Some(format),
            (None, None) if self.json && self.output.is_none() => None,
            (None, None) => Some(Format::Html),
        }
    }

    fn with_folder<T>(&self, draw: impl FnOnce(&FolderView<'_>) -> Result<T>) -> Result<T> {
        // Freeing a long history row by row takes a tenth of the time, and the program ends here.
        let mut store = ManuallyDrop::new(Store::open(&self.out)?);
        store.take_warnings().iter().for_each(|warning| complain(&format!("warning: {warning}")));
        if store.results.is_empty() {
            bail!(
                "{} holds no results\nhint: name the folder of a sweep with --out, or make one from a CSV with `import FILE --out DIR`",
                self.out.display()
            );
        }
        with_view(&store.results, self.min_effect.0, draw)
    }

    fn draw(&self, folder: &FolderView<'_>, format: Format) -> Result<Vec<u8>> {
        let pivot = || pivot::table(folder, &self.columns);
        // A pivot that cannot be made does not cost the rest of a report.
        let pivot_if_any = || {
            let made = pivot::has_axes(folder.rows).then(pivot)?;
            made.inspect_err(|error| complain(&format!("warning: there is no pivot: {error}"))).ok()
        };
        Ok(match format {
            Format::Html => {
                let origin = self.link.as_ref().map(|link| link.0.as_str()).or(folder.results.origin());
                html::page(folder, pivot_if_any().as_ref(), origin)?.into_bytes()
            }
            Format::Xlsx => xlsx::workbook(folder, pivot_if_any().as_ref())?,
            Format::Markdown => markdown::report(folder, pivot_if_any().as_ref()).into_bytes(),
            Format::Pivot if self.format_by_extension() == Some(Format::Markdown) => {
                (markdown::table(pivot::as_text(&pivot()?)) + "\n").into_bytes()
            }
            Format::Pivot => pivot()?.csv()?,
            Format::Bencher => serde_json::to_vec_pretty(&export::bencher(folder))?,
            Format::GithubBenchmark => serde_json::to_vec_pretty(&export::github_benchmark(folder, self.rates))?,
        })
    }

    fn save(&self, folder: &FolderView<'_>, format: Format) -> Result<PathBuf> {
        let (bytes, path) =
            (self.draw(folder, format)?, self.output.clone().unwrap_or(self.out.join(format.file_name())));
        replace_file(&path, |out| Ok(out.write_all(&bytes)?))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

pub fn run(args: Args) -> Result<u8> {
    args.with_folder(|folder| make(&args, folder))?.show(args.json)
}

/// Writes the workbook and the page of the folder `out` into it, and gives a line that names each.
pub fn write_beside_sweep(out: &Path, min_effect: f64) -> Vec<String> {
    let args = Args { out: out.to_owned(), min_effect: Percent(min_effect), ..defaults() };
    // A spreadsheet program may hold the old file open, and the sweep itself has worked.
    let warn = |error: &anyhow::Error| complain(&format!("warning: {error:#}; `llamatrack report` tries again"));
    let lines = args.with_folder(|folder| {
        let mut lines = Vec::new();
        for (what, format) in [("The workbook, with charts", Format::Xlsx), ("The page, for a browser", Format::Html)] {
            lines.extend(args.save(folder, format).inspect_err(warn).map(|path| format!("{what}: {}", path.display())));
        }
        Ok(lines)
    });
    lines.inspect_err(warn).unwrap_or_default()
}

fn make(args: &Args, folder: &FolderView<'_>) -> Result<Output> {
    let count = folder.trends.steps.len() + folder.trends.slopes.len();
    let mut output = Output::new(counted(count, "change"), trends::json(folder.trends), DONE);
    match args.chosen_format() {
        None => {}
        Some(format) if args.output.is_none() && !args.json && ![Format::Html, Format::Xlsx].contains(&format) => {
            output = output.verbatim(String::from_utf8_lossy(&args.draw(folder, format)?).trim_end().to_owned());
        }
        Some(format) => {
            let path = args.save(folder, format)?;
            output.text += &format!(" in {}", counted(folder.rows.len(), "row"));
            let bisects = folder.standing.bisections.len();
            if bisects > 0 {
                output.text += &format!(", and {}", counted(bisects, "bisect"));
            }
            output.text += &format!("; the report is {}", path.display());
            output.json["file"] = path.to_string_lossy().into();
            let verb = if format == Format::Html { "in a browser, open" } else { "open or pass on" };
            output = output.ending_with("", &format!("{verb} that file"));
        }
    }
    if args.fail_on_regression {
        if folder.line.is_empty() {
            bail!("{} holds no sweep for --fail-on-regression to judge\nhint: run `sweep` first", args.out.display());
        }
        let alarm = Alarm::new(folder);
        // Standard output may be the report itself.
        complain(&alarm.text());
        output.json["regressions"] = alarm.json();
        let issue = args.out.join(ISSUE);
        output.json["issue"] = leave_issue(&alarm, folder.results, &issue)
            .with_context(|| format!("cannot write {}", issue.display()))?
            .into();
        output.code = if alarm.is_raised() { ERROR } else { DONE };
    }
    Ok(output)
}

/// Writes the text of an issue and gives its path, or else removes that of an earlier night.
fn leave_issue(alarm: &Alarm, results: &Results, path: &Path) -> Result<Option<String>> {
    if !alarm.is_raised() {
        if path.exists() {
            fs::remove_file(path)?;
        }
        return Ok(None);
    }
    replace_file(path, |out| Ok(out.write_all(alarm.issue(results).as_bytes())?))?;
    complain(&format!("the text of an issue is in {}", path.display()));
    Ok(Some(path.to_string_lossy().into_owned()))
}
