//! The 2023 script's `result.csv`, and our own, however a spreadsheet has saved them.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail, ensure};
use csv::StringRecord;
use serde::de::DeserializeOwned;

use super::found::{Failure, Found, LeftOut, check_count};
use super::sheet_columns::{Column, Holds, converted, key, split_unit};
use crate::record::metric::PEAK_RSS_KB;
use crate::record::number::Notation;
use crate::record::{Container, Status, number, one_line};
use crate::store::{ForImport, ImportColumn};
use crate::system::git::is_hash;

/// What people and programs write for "no figure".
const ABSENT: &[&str] =
    &["", "-", "–", "—", "na", "n/a", "#n/a", "none", "null", "nan", "-nan", "inf", "-inf", "-nan(ind)"];

fn records(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
}

/// What stands between the cells of `line`, if it is a sheet's header.
pub fn separator(line: &str) -> Option<u8> {
    let is_header = |cells: StringRecord| {
        cells.iter().any(|cell| key(cell) == "commit") && cells.iter().any(|cell| Column::named(cell).is_metric())
    };
    if !line.to_lowercase().contains("commit") {
        return None;
    }
    b",;\t|".iter().copied().find(|separator| records(line, *separator).records().flatten().any(is_header))
}

/// The rows of every sheet in `text`. Each has its own separator and decimal mark.
pub fn parse(text: &str, left_out: &mut Vec<LeftOut>) -> Result<Vec<Found>> {
    let mut headers = Vec::new();
    let mut offset = 0;
    for (above, line) in text.split_inclusive('\n').enumerate() {
        headers.extend(separator(line).map(|separator| (offset, above, separator)));
        offset += line.len();
    }
    let mut runs = Vec::new();
    for (index, (start, lines_above, separator)) in headers.iter().copied().enumerate() {
        let end = headers.get(index + 1).map_or(text.len(), |(next, ..)| *next);
        let text = &text[start..end];
        let header = records(text, separator).records().next().transpose()?.unwrap_or_default();
        let sheet = Sheet { text, lines_above, separator, columns: header.iter().map(Column::named).collect() };
        check_count(std::iter::repeat_n((), runs.len()).chain(sheet.rows().map(drop)))?;
        let (notation, settings) = (sheet.notation(), sheet.setting_columns()?);
        // The rows are read anew for each purpose, since a large sheet takes many times its size as cells.
        for row in sheet.rows() {
            let row = row?;
            let run = row.run(notation, &settings)?;
            if run.metrics.is_empty() && row.text("status").is_empty() {
                left_out.push(LeftOut { line: run.line, what: "a row with no figures".into() });
            }
            if row.cells.as_slice().contains(char::REPLACEMENT_CHARACTER) {
                let what = "a character that is not UTF-8; save the sheet as \"CSV UTF-8\"".into();
                left_out.push(LeftOut { line: run.line, what });
            }
            runs.push(run);
        }
    }
    Ok(runs)
}

/// A header, and the text up to the next one.
struct Sheet<'a> {
    text: &'a str,
    lines_above: usize,
    separator: u8,
    columns: Vec<Column>,
}

/// One line of a sheet, with the columns of its sheet's header.
struct Row<'a> {
    line: usize,
    columns: &'a [Column],
    cells: StringRecord,
}

impl Sheet<'_> {
    fn rows(&self) -> impl Iterator<Item = Result<Row<'_>>> {
        records(self.text, self.separator).into_records().skip(1).filter_map(|cells| self.row(cells).transpose())
    }

    /// `None` for prose, a note, a rule or another table, which may all follow a sheet.
    fn row(&self, cells: csv::Result<StringRecord>) -> Result<Option<Row<'_>>> {
        let cells = cells?;
        let (line, offset) =
            cells.position().map_or((0, 0), |at| (self.lines_above + at.line() as usize, at.byte() as usize));
        let row = Row { line, columns: &self.columns, cells };
        let commit = row.commit();
        let has_digits = row.figures().any(|(_, cell)| cell.contains(|c: char| c.is_ascii_digit()));
        if commit.is_empty() && has_digits && !row.text("format").is_empty() {
            bail!("line {line} has figures but no commit\nhint: fill it in, or delete the line");
        }
        let (count, expected) = (row.cells.len(), self.columns.len());
        let is_label = !commit.is_empty() && !commit.starts_with('#') && !number::is_summary(commit);
        let is_broken_commit = is_hash(commit) && (count > 1 || commit.len() >= 40);
        let has_content = has_digits || is_broken_commit || row.status().is_some();
        if !is_label || !has_content || (commit.contains(' ') && count != expected) {
            return Ok(None);
        }
        if row.cells.iter().skip(expected).any(|cell| !cell.is_empty()) {
            bail!(
                "line {line} has {count} cells and its header {expected}\n\
                 hint: decimal commas need quotes, or `;` between the cells"
            );
        }
        let lacks_cells = self.columns.iter().skip(count).any(|column| !column.name.is_empty());
        if lacks_cells && !self.text[offset..].trim_start().contains('\n') {
            bail!(
                "line {line}, the last, is cut short: it has {count} of {expected} cells\nhint: complete it or delete it"
            );
        }
        Ok(Some(row))
    }

    /// Its columns are of unlike sizes, so a whole number among them says nothing of the others.
    fn notation(&self) -> Notation {
        let mut notation = Notation::default();
        for row in self.rows().map_while(Result::ok) {
            let figures = row.metrics().map(|(_, cell)| split_unit(cell).0);
            let has_mark = |digits: &&str| digits.contains(['.', ',']) && number::with_decimals(digits).is_some();
            notation = figures.filter(has_mark).fold(notation, Notation::with);
        }
        notation
    }

    /// For each column, whether it tells tests apart. An unknown one does if it differs between rows of one commit.
    fn setting_columns(&self) -> Result<Vec<bool>> {
        let mut is_setting: Vec<bool> = self.columns.iter().map(|column| column.holds == Holds::Setting).collect();
        // In our own CSV further columns are metrics, and `setup` tells tests apart.
        if self.columns.iter().any(|column| column.key == "setup") {
            return Ok(vec![false; is_setting.len()]);
        }
        for (index, _) in self.columns.iter().enumerate().filter(|(_, column)| column.holds == Holds::Unknown) {
            let mut first_values: HashMap<String, String> = HashMap::new();
            for row in self.rows() {
                let row = row?;
                let value = row.cells.get(index).unwrap_or_default();
                if first_values.entry(row.commit().to_owned()).or_insert_with(|| value.to_owned()) != value {
                    is_setting[index] = true;
                    break;
                }
            }
        }
        Ok(is_setting)
    }
}

/// The value that a cell spells as our journal does, in any letter case.
fn spelled<T: DeserializeOwned>(cell: &str) -> Option<T> {
    serde_json::from_value(cell.to_lowercase().into()).ok()
}

/// One that names no zone is in UTC, as ours are.
fn date(cell: &str) -> Option<jiff::Timestamp> {
    cell.parse().ok().or_else(|| jiff::tz::Offset::UTC.to_timestamp(cell.parse().ok()?).ok())
}

impl Row<'_> {
    /// A cell, without the apostrophe that keeps a spreadsheet from running it.
    fn text(&self, key: &str) -> &str {
        let index = self.columns.iter().position(|column| column.key == key);
        index.and_then(|index| self.cells.get(index)).unwrap_or_default().trim_start_matches('\'')
    }

    fn commit(&self) -> &str {
        self.text("commit")
    }

    /// A status that is not ours may still say that the run failed.
    fn status(&self) -> Option<Status> {
        match self.text("status") {
            text if !text.contains(char::is_alphabetic) => None,
            text => Some(spelled(text).unwrap_or(Status::Ok)),
        }
    }

    fn figures(&self) -> impl Iterator<Item = (&Column, &str)> {
        self.columns.iter().zip(&self.cells).filter(|(column, cell)| {
            let is_absent = ABSENT.iter().any(|absent| absent.eq_ignore_ascii_case(cell));
            !is_absent && !column.name.is_empty() && column.holds != Holds::Text
        })
    }

    /// Only our own CSV, which has a status, has further metrics.
    fn metrics(&self) -> impl Iterator<Item = (&Column, &str)> {
        let has_further = self.status().is_some();
        self.figures().filter(move |(column, _)| {
            column.is_metric() || (has_further && column.name.starts_with(char::is_alphabetic))
        })
    }

    fn run(&self, notation: Notation, is_setting: &[bool]) -> Result<Found> {
        let commit = one_line(self.commit());
        if commit.to_uppercase().contains("E+") && number::with_decimals(&commit).is_some() {
            bail!(
                "the commit on line {} reads `{commit}`: a spreadsheet took the hash for a number\n\
                 hint: restore it from the original file",
                self.line
            );
        }
        let container = match self.text("format") {
            // The only version that the script knew.
            name if name.eq_ignore_ascii_case("ggjt") => Some(Container::GgjtV1),
            name => spelled(name),
        };
        let workload = if self.text("workload").is_empty() { "main" } else { self.text("workload") };
        let mut found = Found {
            line: self.line,
            commit: Some(if is_hash(&commit) { commit.to_lowercase() } else { commit }),
            subject: one_line(self.text("subject")),
            date: date(self.text("date")),
            container,
            workload: one_line(workload),
            ..Found::default()
        };
        for ((column, cell), is_setting) in self.columns.iter().zip(&self.cells).zip(is_setting) {
            if (*is_setting || ["setup", "machine"].contains(&&*column.key)) && !cell.is_empty() {
                found.settings.insert(column.key.clone(), one_line(cell));
            }
        }
        if let Some(own) = self.for_import()? {
            found.settings.insert("setup".into(), one_line(&own.series));
            found.quirks.clone_from(&own.quirks);
            found.for_import = Some(Box::new(own));
        }
        self.add_metrics(&mut found, notation)?;
        found.failure = self.failure(found.metrics.is_empty()).map(Box::new);
        Ok(found)
    }

    fn for_import(&self) -> Result<Option<ForImport>> {
        let (name, cell) = (ImportColumn::NAME, self.text(&key(ImportColumn::NAME)));
        if cell.is_empty() {
            return Ok(None);
        }
        serde_json::from_str(cell).map_err(|error| {
            anyhow!("`{name}` on line {} cannot be read: {error}\nhint: restore it, or delete the column", self.line)
        })
    }

    fn add_metrics(&self, found: &mut Found, notation: Notation) -> Result<()> {
        for (column, cell) in self.metrics() {
            if found.settings.contains_key(&column.key) {
                continue;
            }
            let (digits, cell_unit) = split_unit(cell);
            let value = notation.read(digits);
            ensure!(
                value.is_some() || number::with_decimals(digits).is_none(),
                "`{digits}` on line {} is {}\nhint: write all figures with decimal points and no grouping",
                self.line,
                Notation::DOUBT
            );
            let Holds::Metric { metric, unit } = &column.holds else {
                found.metrics.extend(value.map(|value| (column.name.clone(), value)));
                continue;
            };
            let place = || format!("`{}` on line {}", column.name, self.line);
            let Some(value) = value else {
                bail!("{} is not a number: `{}`\nhint: correct it, or empty the cell", place(), one_line(cell));
            };
            let Some(value) = converted(value, if cell_unit.is_empty() { unit } else { cell_unit }, metric) else {
                bail!(
                    "{} is in no unit that fits it: `{}`\nhint: give times in ms, and memory in KB",
                    place(),
                    one_line(cell)
                );
            };
            // The script wrote 0 where it had not measured.
            if *metric != PEAK_RSS_KB || value != 0.0 {
                found.metrics.insert((*metric).to_owned(), value);
            }
        }
        Ok(())
    }

    /// A row with no figures stays in the history, so that a step behind it is not put down to the next commit.
    fn failure(&self, has_no_figures: bool) -> Option<Failure> {
        let status = match self.status() {
            Some(Status::Ok) | None if has_no_figures => Status::NoTimings,
            Some(Status::Ok) | None => return None,
            Some(status) => status,
        };
        // Seams are found anew, and the logs did not come with the sheet.
        let is_reason = |part: &&str| !part.starts_with("seam: ") && !part.starts_with("see logs");
        let reason = one_line(&self.text("note").split("; ").filter(is_reason).collect::<Vec<_>>().join("; "));
        Some(Failure { status, reason: if reason.is_empty() { "as imported".into() } else { reason } })
    }
}
