//! What a command prints when it ends.

use std::io::{self, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::exit::{DONE, INTERRUPTED};
use super::interrupt::CANCEL;
use super::wrapping::fitted;
use crate::ops::Receipt;
use crate::record::{Row, counted, printable, secrets};
use crate::report::sweep::{plan_text, planned_row_json};
use crate::settings::values::read_keys_by;

/// Writes a result to standard output. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write the result"))
        }
        _ => Ok(()),
    }
}

/// The flags that choose what a measuring command prints.
#[derive(clap::Args, Clone, Copy, Debug, Deserialize)]
pub struct Showing {
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    /// Show what would be done, and do nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The forms in which `compare` and `check` print their verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum VerdictFormat {
    Text,
    /// A table to paste into a pull request
    #[value(alias = "md")]
    Markdown,
}

read_keys_by!(choose: VerdictFormat);

/// A script is printed in order to be run, so it keeps what the user typed.
fn without_secrets(result: String) -> String {
    if result.starts_with("#!") {
        return result;
    }
    let is_json = serde_json::from_str::<&RawValue>(&result).is_ok();
    let hidden = if is_json { secrets::hide_in_json(&result) } else { secrets::hide(&result) };
    secrets::without_digests(&hidden).into_owned()
}

/// A result, in the two forms that `--json` chooses between.
#[derive(Serialize)]
pub struct Output {
    #[serde(skip)]
    pub text: String,
    /// The verdict, and what to do next. It is printed last, so that it stays on the screen.
    #[serde(skip)]
    pub ending: String,
    /// The text is there to be copied or read by a program, so no line of it may be broken.
    #[serde(skip)]
    pub is_verbatim: bool,
    /// Already JSON text: a long history's rows take ten times the memory as values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<Box<RawValue>>>,
    #[serde(flatten)]
    pub json: Value,
    #[serde(skip)]
    pub code: u8,
}

impl Output {
    pub fn new(text: String, json: Value, code: u8) -> Self {
        Self { text, ending: String::new(), is_verbatim: false, rows: None, json, code }
    }

    /// Ends with the `verdict`, if the text does not hold it, and with the `advice` on what to do next.
    pub fn ending_with(self, verdict: &str, advice: &str) -> Self {
        Self { ending: format!("{verdict}\n\nnext: {advice}").trim_start().to_owned(), ..self }
    }

    /// Prints exactly `text` and nothing else.
    pub fn verbatim(self, text: String) -> Self {
        Self { text, ending: String::new(), is_verbatim: true, ..self }
    }

    pub fn with_rows(self, rows: impl Iterator<Item = Value>) -> Result<Self> {
        Ok(Self { rows: Some(rows.map(|row| to_raw_value(&row)).collect::<Result<_, _>>()?), ..self })
    }

    /// What a dry run prints.
    pub fn of_plan(rows: &[Row]) -> Result<Self> {
        // Of each cell's rows, the newest has the model that people use today.
        let mut commands: Vec<(&str, &str)> = Vec::new();
        for row in rows {
            commands.retain(|(cell, _)| *cell != row.workload);
            commands.extend(row.command.as_deref().map(|command| (row.workload.as_str(), command)));
        }
        let lines: String =
            commands.iter().map(|(cell, command)| format!("\n{cell} runs: {}", printable(command))).collect();
        let json = json!({ "command": commands.first().map(|(_, command)| command), "builds": 0, "runs": 0 });
        let plan = Self { is_verbatim: true, ..Self::new(format!("{}\n{lines}", plan_text(rows)), json, DONE) };
        plan.ending_with("", "run the same command without --dry-run").with_rows(rows.iter().map(planned_row_json))
    }

    /// Adds what this call did, and where the results are.
    pub fn with_receipt(mut self, Receipt { work, csv, has_results, .. }: &Receipt) -> Self {
        self.text += &format!("\n\n{} and {} made", counted(work.builds, "build"), counted(work.runs, "run"));
        if *has_results {
            self.text += &format!("; results are in {}", csv.display());
        }
        if let Some(oldest) = work.oldest_stored_run {
            let age = jiff::Timestamp::now().duration_since(oldest).unsigned_abs();
            self.text += &format!(
                "\nit rests on {}, the oldest from {} ago; --fresh measures everything again",
                counted(work.stored_runs, "stored run"),
                indicatif::HumanDuration(age)
            );
        }
        self.json["stored_runs"] = json!({ "count": work.stored_runs, "oldest": work.oldest_stored_run });
        self.json["pairing"] = json!(work.pairing);
        self.json["builds"] = work.builds.into();
        self.json["runs"] = work.runs.into();
        self.json["build_s"] = work.build_time.as_secs_f64().into();
        self.json["build_cpu_s"] = work.build_cpu.as_secs_f64().into();
        self.json["csv"] = csv.to_string_lossy().into();
        self
    }

    pub fn show(self, as_json: bool) -> Result<u8> {
        if as_json {
            print(&without_secrets(serde_json::to_string_pretty(&self)?))?;
        } else {
            let (text, ending) = (without_secrets(self.text), fitted(&without_secrets(self.ending), &io::stdout()));
            let text = if self.is_verbatim { text } else { fitted(&text, &io::stdout()) };
            print(format!("{text}\n\n{ending}").trim_matches('\n'))?;
        }
        Ok(if CANCEL.is_cancelled() { INTERRUPTED } else { self.code })
    }
}
