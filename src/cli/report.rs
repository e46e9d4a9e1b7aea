//! `llamatrack report`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::exit::DONE;
use super::output::Output;
use super::progress::complain;
use super::values::percentage;
use crate::analysis::{self, Trends};
use crate::git;
use crate::plan::DEFAULT_OUT;
use crate::process::platform::replace_file;
use crate::record::{Row, counted};
use crate::report::{export, html, markdown, pivot, trends, xlsx};
use crate::store::{self, Store};

const EXAMPLES: &str = "\
Examples:
  llamatrack report
  llamatrack report --format markdown
  llamatrack report --output speed.xlsx --min-effect 10";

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

/// Turn a results folder into a page, a bug report, a workbook, a pivot or a CI format
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The results folder to read
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// What to make [default: by the extension of --output, else html]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: report.html or report.xlsx in --out; other formats go to standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Smaller steps are not reported
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    min_effect: f64,
    /// The repository's web address, for links [default: the clone's origin]
    #[arg(long, value_name = "URL", value_parser = |text: &str| git::web_address(text).ok_or("expected an address such as https://github.com/OWNER/NAME"))]
    link: Option<String>,
    /// The axes that make the pivot's columns [default: all]
    #[arg(long, value_name = "AXIS,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// With github-benchmark, give the rates and scores in place of the costs
    #[arg(long)]
    rates: bool,
    /// Defaults for these flags [default: llamatrack.toml, if it is here]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the change points as JSON; a file is written only with --format or --output
    #[arg(long)]
    json: bool,
}

fn borrowed(rows: &[Arc<Row>]) -> Vec<&Row> {
    rows.iter().map(AsRef::as_ref).collect()
}

pub fn run(args: Args) -> Result<u8> {
    let mut store = Store::open(&args.out)?;
    store.take_warnings().iter().for_each(|warning| complain(&format!("warning: {warning}")));
    if store.results.is_empty() {
        bail!(
            "{} holds no results\nhint: name the folder of a sweep with --out, or make one from a CSV with `import FILE --out DIR`",
            args.out.display()
        );
    }
    let (stored, findings) = (store.results.oldest_first(), store.results.findings());
    let line = analysis::swept_line(&stored);
    let changes = Trends::of(&line, &findings, args.min_effect);
    let listed = store::oldest_first(line.iter().cloned().chain(analysis::off_the_line(&stored)).collect());
    let (raw, line, rows) = (borrowed(&stored), borrowed(&line), borrowed(&listed));
    let exported = if line.is_empty() { &rows } else { &line };
    let count = changes.steps.len() + changes.slopes.len();
    let mut output = Output::new(counted(count, "change"), trends::json(&changes), DONE);
    let by_extension =
        args.output.as_ref().and_then(|path| clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok());
    // A pivot is one of the page's and the workbook's parts.
    let is_part = args.format == Some(Format::Pivot) && matches!(by_extension, Some(Format::Html | Format::Xlsx));
    let format = args
        .format
        .filter(|_| !is_part)
        .or(by_extension)
        .or((!args.json || args.output.is_some()).then_some(Format::Html));
    let Some(format) = format else { return output.show(args.json) };
    let own = Vec::from_iter(raw.iter().copied().filter(|row| !row.is_reference()));
    let pivot = || pivot::table(&own, &args.columns, &store.results);
    let beside = || {
        pivot::has_axes(&rows)
            .then(pivot)?
            .inspect_err(|error| complain(&format!("warning: there is no pivot: {error}")))
            .ok()
    };
    let (bytes, default_name) = match format {
        Format::Html => {
            let origin = args.link.as_deref().or(store.results.origin());
            (
                html::page(&rows, &line, &changes.steps, &findings, beside().as_ref(), origin)?.into_bytes(),
                "report.html",
            )
        }
        Format::Xlsx => (xlsx::workbook(&raw, &line, &changes.steps, beside().as_ref())?, "report.xlsx"),
        Format::Markdown => {
            let with_culprit = findings.iter().rfind(|finding| !finding.bisection.culprits.is_empty());
            let bug_report = with_culprit.or(findings.last()).map(|finding| markdown::bug_report(finding) + "\n");
            let pivot = beside().map(|table| format!("\n## Pivot\n\n{}\n", markdown::table(pivot::as_text(&table))));
            (
                [bug_report.unwrap_or_default(), markdown::overview(&rows, &changes), pivot.unwrap_or_default()]
                    .concat()
                    .into_bytes(),
                "report.md",
            )
        }
        Format::Pivot if by_extension == Some(Format::Markdown) => {
            ((markdown::table(pivot::as_text(&pivot()?)) + "\n").into_bytes(), "pivot.md")
        }
        Format::Pivot => {
            let mut csv = Vec::new();
            pivot()?.write_csv(&mut csv)?;
            (csv, "pivot.csv")
        }
        Format::Bencher => (serde_json::to_vec_pretty(&export::bencher(exported, &store.results))?, "bencher.json"),
        Format::GithubBenchmark => (
            serde_json::to_vec_pretty(&export::github_benchmark(exported, &store.results, args.rates))?,
            "benchmark.json",
        ),
    };
    if args.output.is_none() && !args.json && ![Format::Html, Format::Xlsx].contains(&format) {
        return Output { text: String::from_utf8_lossy(&bytes).trim_end().to_owned(), ..output }.show(false);
    }
    let path = args.output.unwrap_or(args.out.join(default_name));
    replace_file(&path, |out| Ok(out.write_all(&bytes)?))
        .with_context(|| format!("cannot write {}", path.display()))?;
    output.text += &format!(" in {}; the report is {}", counted(rows.len(), "row"), path.display());
    output.json["file"] = path.to_string_lossy().into();
    output.show(args.json)
}
