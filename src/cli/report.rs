//! `llamatrack report`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::options::DEFAULT_OUT;
use super::progress::complain;
use super::values::percentage;
use super::{DONE, Output};
use crate::git;
use crate::process::platform::replace_file;
use crate::record::counted;
use crate::report::{changes, html, markdown, xlsx};
use crate::store::Store;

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
}

/// Turn a results folder into a page, a bug report or a workbook
#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The results folder to read
    #[arg(long, value_name = "DIR", default_value = DEFAULT_OUT)]
    out: PathBuf,
    /// What to make [default: by the extension of --output, else html]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: report.html or report.xlsx in --out; Markdown goes to standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Smaller steps are not reported
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    min_effect: f64,
    /// The repository's web address, for links [default: the clone's origin]
    #[arg(long, value_name = "URL", value_parser = |text: &str| git::web_address(text).ok_or("expected an address such as https://github.com/OWNER/NAME"))]
    link: Option<String>,
    /// Print the change points as JSON; a file is written only with --format or --output
    #[arg(long)]
    json: bool,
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
    let (rows, findings) = (store.results.oldest_first(), store.results.findings());
    let changes = changes::find(&rows, &findings, args.min_effect);
    let mut output = Output {
        text: counted(changes.len(), "change"),
        json: json!({ "change_points": changes.iter().map(changes::Change::json).collect::<Vec<_>>() }),
        code: DONE,
    };
    let by_extension =
        args.output.as_ref().and_then(|path| clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok());
    let format = args.format.or(by_extension).or((!args.json || args.output.is_some()).then_some(Format::Html));
    let (bytes, default_name) = match format {
        None => return output.show(args.json),
        Some(Format::Html) => (
            html::page(&rows, &changes, &findings, args.link.as_deref().or(store.results.origin()))?.into_bytes(),
            "report.html",
        ),
        Some(Format::Xlsx) => (xlsx::workbook(&rows, &changes)?, "report.xlsx"),
        Some(Format::Markdown) => {
            let with_culprit = findings.iter().rfind(|finding| !finding.bisection.culprits.is_empty());
            let bug_report = with_culprit.or(findings.last()).map(|finding| markdown::bug_report(finding) + "\n");
            let text = bug_report.unwrap_or_default() + &markdown::overview(&rows, &changes);
            if args.output.is_none() && !args.json {
                return Output { text, ..output }.show(false);
            }
            (text.into_bytes(), "report.md")
        }
    };
    let path = args.output.unwrap_or(args.out.join(default_name));
    replace_file(&path, |out| Ok(out.write_all(&bytes)?))
        .with_context(|| format!("cannot write {}", path.display()))?;
    output.text += &format!(" in {}; the report is {}", counted(rows.len(), "row"), path.display());
    output.json["file"] = path.to_string_lossy().into();
    output.show(args.json)
}
