//! `llamatrack report`.

use std::fs;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::exit::{DONE, ERROR};
use super::output::Output;
use super::progress::complain;
use crate::analysis::{MachineNames, Standing, Track, Trends};
use crate::ops::DEFAULT_MIN_EFFECT;
use crate::record::{Row, counted};
use crate::report::alarm::Alarm;
use crate::report::{export, html, machines, markdown, pivot, trends, xlsx};
use crate::settings::DEFAULT_OUT;
use crate::settings::values::{Percent, path, read_keys_by};
use crate::store::table::Table;
use crate::store::{self, Listing, Results, Store};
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
pub enum Format {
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
}

fn borrowed(rows: &[Arc<Row>]) -> Vec<&Row> {
    rows.iter().map(AsRef::as_ref).collect()
}

pub fn run(args: Args) -> Result<u8> {
    make(&args)?.show(args.json)
}

/// Writes the report of the folder `out` into it, and gives its path.
pub fn write(out: &Path, format: Format, min_effect: f64) -> Result<PathBuf> {
    let path = out.join(format.file_name());
    make(&Args {
        out: out.to_owned(),
        format: Some(format),
        output: Some(path.clone()),
        min_effect: Percent(min_effect),
        link: None,
        columns: Vec::new(),
        rates: false,
        fail_on_regression: false,
        config: None,
        json: false,
    })?;
    Ok(path)
}

fn make(args: &Args) -> Result<Output> {
    // Freeing a long history row by row takes a tenth of the time, and the program ends here.
    let mut store = ManuallyDrop::new(Store::open(&args.out)?);
    store.take_warnings().iter().for_each(|warning| complain(&format!("warning: {warning}")));
    let results = &store.results;
    if results.is_empty() {
        bail!(
            "{} holds no results\nhint: name the folder of a sweep with --out, or make one from a CSV with `import FILE --out DIR`",
            args.out.display()
        );
    }
    let stored = results.oldest_first();
    let standing = Standing::of(&results.bisections(), results.comparisons(), &stored);
    let names = MachineNames::of(&stored);
    let tracks = Track::all(&names, &stored, &standing.bisections());
    let in_order = |rows: Vec<Arc<Row>>, is_sorted: bool| if is_sorted { rows } else { store::oldest_first(rows) };
    let line = in_order(tracks.iter().flat_map(|track| track.line.clone()).collect(), tracks.len() == 1);
    let others = Vec::from_iter(tracks.iter().flat_map(Track::off_the_line).cloned());
    let listed = in_order([&line[..], &others].concat(), others.is_empty());
    let report = Report {
        args,
        results,
        trends: tracks.iter().map(|track| track.trends(args.min_effect.0)).collect(),
        standing: &standing,
        names: &names,
        tracks: &tracks,
        stored: borrowed(&stored),
        line: borrowed(&line),
        rows: borrowed(&listed),
    };

    let count = report.trends.steps.len() + report.trends.slopes.len();
    let mut output = Output::new(counted(count, "change"), trends::json(&report.trends), DONE);
    if let Some(format) = args.chosen_format() {
        report.deliver(format, &mut output)?;
    }
    if args.fail_on_regression {
        if line.is_empty() {
            bail!("{} holds no sweep for --fail-on-regression to judge\nhint: run `sweep` first", args.out.display());
        }
        let alarm = Alarm::new(&tracks, results, args.min_effect.0);
        // Standard output may be the report itself.
        complain(&alarm.text());
        output.json["regressions"] = alarm.json();
        let issue = args.out.join(ISSUE);
        output.json["issue"] =
            leave_issue(&alarm, results, &issue).with_context(|| format!("cannot write {}", issue.display()))?.into();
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

/// A results folder, read for one report. Each list of rows is oldest first.
struct Report<'a> {
    args: &'a Args,
    results: &'a Results,
    standing: &'a Standing,
    trends: Trends,
    names: &'a MachineNames,
    tracks: &'a [Track<'a>],
    /// The rows as they were measured.
    stored: Vec<&'a Row>,
    line: Vec<&'a Row>,
    /// The swept line, and the rows that no sweep measured.
    rows: Vec<&'a Row>,
}

impl<'a> Report<'a> {
    /// Writes the report to its file, or makes it the text of `output`.
    fn deliver(&self, format: Format, output: &mut Output) -> Result<()> {
        let (args, bytes) = (self.args, self.make(format)?);
        if args.output.is_none() && !args.json && ![Format::Html, Format::Xlsx].contains(&format) {
            output.text = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            output.is_verbatim = true;
            return Ok(());
        }
        let path = args.output.clone().unwrap_or(args.out.join(format.file_name()));
        replace_file(&path, |out| Ok(out.write_all(&bytes)?))
            .with_context(|| format!("cannot write {}", path.display()))?;
        output.text += &format!(" in {}", counted(self.rows.len(), "row"));
        let bisects = self.standing.bisections.len();
        if bisects > 0 {
            output.text += &format!(", and {}", counted(bisects, "bisect"));
        }
        output.text += &format!("; the report is {}", path.display());
        output.ending = format!(
            "next: {} that file",
            if format == Format::Html { "in a browser, open" } else { "open or pass on" }
        );
        output.json["file"] = path.to_string_lossy().into();
        Ok(())
    }

    fn make(&self, format: Format) -> Result<Vec<u8>> {
        let of_track = |track: &'a Track<'a>| {
            (track.machine.as_deref(), borrowed(if self.line.is_empty() { &track.stored } else { &track.line }))
        };
        let exported = || Vec::from_iter(self.tracks.iter().map(of_track));
        Ok(match format {
            Format::Html => self.page()?.into_bytes(),
            Format::Xlsx => {
                let rows = Listing::as_measured(self.results, self.names, self.tracks).table();
                xlsx::workbook(&rows, self.tracks, &self.trends, self.standing, self.pivot_if_any().as_ref())?
            }
            Format::Markdown => self.markdown().into_bytes(),
            Format::Pivot if self.args.format_by_extension() == Some(Format::Markdown) => {
                (markdown::table(pivot::as_text(&self.pivot()?)) + "\n").into_bytes()
            }
            Format::Pivot => self.pivot()?.csv()?,
            Format::Bencher => serde_json::to_vec_pretty(&export::bencher(&exported(), self.results))?,
            Format::GithubBenchmark => {
                serde_json::to_vec_pretty(&export::github_benchmark(&exported(), self.results, self.args.rates))?
            }
        })
    }

    fn page(&self) -> Result<String> {
        html::page(&html::Sources {
            results: self.results,
            names: self.names,
            tracks: self.tracks,
            stored: &self.stored,
            line: &self.line,
            rows: &self.rows,
            standing: self.standing,
            trends: &self.trends,
            min_effect: self.args.min_effect.0,
            pivot: self.pivot_if_any().as_ref(),
            origin: self.args.link.as_ref().map(|link| link.0.as_str()).or(self.results.origin()),
        })
    }

    fn markdown(&self) -> String {
        let mut text = markdown::verdicts(self.standing, self.tracks, self.results);
        if let Some(table) = machines::table(self.tracks, &self.trends).filter(|table| !table.rows.is_empty()) {
            text += &format!("## Machines\n\n{}\n\n", markdown::table(pivot::as_text(&table)));
        }
        text += &markdown::overview(&self.rows, self.names, &self.trends);
        if let Some(table) = self.pivot_if_any() {
            text += &format!("\n## Pivot\n\n{}\n", markdown::table(pivot::as_text(&table)));
        }
        text
    }

    fn pivot(&self) -> Result<Table> {
        let own = Vec::from_iter(self.stored.iter().copied().filter(|row| !row.is_reference()));
        pivot::table(&own, &self.args.columns, self.results)
    }

    /// A pivot that cannot be made does not cost the rest of a report.
    fn pivot_if_any(&self) -> Option<Table> {
        if !pivot::has_axes(&self.rows) {
            return None;
        }
        self.pivot().inspect_err(|error| complain(&format!("warning: there is no pivot: {error}"))).ok()
    }
}
