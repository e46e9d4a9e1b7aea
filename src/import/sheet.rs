//! The 2023 script's `result.csv`, and our own, however a spreadsheet has saved them.

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::Found;
use crate::record::metric::{PEAK_RSS_KB, SCRIPT_COLUMNS, TEXT_COLUMNS};
use crate::record::{Container, Status, number, one_line};

/// What people and programs write for "no figure".
const ABSENT: &[&str] =
    &["", "-", "–", "—", "na", "n/a", "#n/a", "none", "null", "nan", "-nan", "inf", "-inf", "-nan(ind)"];

/// Letters and digits only, so that case, spaces and underscores do not matter.
fn key(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// The metric that a column holds under the script's name for it, or ours.
fn known_metric(column: &str) -> Option<&'static str> {
    let column = key(column);
    let is_it = |(name, metric): &&(&str, &str)| {
        [key(name), key(name) + "ms", key(metric), key(name).replace("kb", "")].contains(&column)
    };
    SCRIPT_COLUMNS.iter().find(is_it).map(|(_, metric)| *metric)
}

fn records(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
}

fn is_header(cells: &csv::StringRecord) -> bool {
    cells.iter().any(|cell| key(cell) == "commit") && cells.iter().any(|cell| known_metric(cell).is_some())
}

struct Line {
    number: usize,
    offset: usize,
    /// Each cell under its column's name.
    cells: Vec<(String, String)>,
}

impl Line {
    fn text(&self, column: &str) -> &str {
        self.cells.iter().find(|(name, _)| key(name) == column).map_or("", |(_, cell)| cell)
    }

    fn figures(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_figure = |(name, cell): &&(String, String)| {
            !name.is_empty()
                && !TEXT_COLUMNS.contains(&key(name).as_str())
                && !ABSENT.contains(&cell.to_lowercase().as_str())
        };
        self.cells
            .iter()
            .filter(is_figure)
            .map(|(name, cell)| (name.as_str(), cell.trim_end_matches(char::is_alphabetic)))
    }
}

/// The rows of every sheet in `text`. Each has its own separator and decimal mark.
pub fn parse(text: &str) -> Result<Vec<Found>> {
    let mut headers = Vec::new();
    let mut offset = 0;
    for (above, line) in text.split_inclusive('\n').enumerate() {
        let splits = |separator: &u8| records(line, *separator).records().flatten().any(|cells| is_header(&cells));
        let separator = line.to_lowercase().contains("commit").then(|| b",;\t|".iter().copied().find(splits)).flatten();
        headers.extend(separator.map(|separator| (offset, above, separator)));
        offset += line.len();
    }
    let mut runs = Vec::new();
    for (index, (start, above, separator)) in headers.iter().copied().enumerate() {
        let end = headers.get(index + 1).map_or(text.len(), |(next, ..)| *next);
        let lines = lines(&text[..end], start, above, separator)?;
        let mark = decimal_mark(&lines)?;
        runs.extend(lines.iter().map(|line| run(line, mark)).collect::<Result<Vec<_>>>()?);
    }
    Ok(runs)
}

/// The rows under the header at `start`, which has `above` lines above it.
fn lines(text: &str, start: usize, above: usize, separator: u8) -> Result<Vec<Line>> {
    let (mut columns, mut lines) = (csv::StringRecord::new(), Vec::new());
    for cells in records(&text[start..], separator).records() {
        let cells = cells?;
        let (number, offset) =
            cells.position().map_or((0, 0), |at| (above + at.line() as usize, start + at.byte() as usize));
        let filled = |cells: &csv::StringRecord| {
            cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()).last().map_or(0, |(at, _)| at + 1)
        };
        let line = Line {
            number,
            offset,
            cells: columns.iter().zip(&cells).map(|(name, cell)| (one_line(name), one_line(cell))).collect(),
        };
        let commit = line.text("commit").trim_start_matches('\'').to_lowercase();
        let has_digits = line.figures().any(|(_, cell)| cell.contains(|c: char| c.is_ascii_digit()));
        // Prose, a note, a rule or another table may follow.
        let is_label = !commit.is_empty() && !commit.starts_with('#') && !number::is_summary(&commit);
        let is_row = is_label
            && (!commit.contains(' ') || cells.len() == columns.len())
            && (has_digits || !line.text("status").is_empty());
        if columns.is_empty() {
            columns = cells;
        } else if is_row && filled(&cells) > columns.len() {
            bail!(
                "line {number} has {} cells and its header {}\nhint: decimal commas need quotes, or `;` between the cells",
                cells.len(),
                columns.len()
            );
        } else if is_row && cells.len() < filled(&columns) && !text[offset..].trim_start().contains('\n') {
            bail!(
                "line {number}, the last, is cut short: it has {} of {} cells\nhint: complete it or delete it",
                cells.len(),
                columns.len()
            );
        } else if is_row {
            lines.push(line);
        } else if commit.is_empty() && has_digits && !line.text("format").is_empty() {
            bail!("line {number} has figures but no commit\nhint: fill it in, or delete the line");
        }
    }
    Ok(lines)
}

/// The mark for figures such as `1,234`, from those that show their own.
fn decimal_mark(lines: &[Line]) -> Result<char> {
    let figures = || {
        lines.iter().flat_map(|line| {
            line.figures().filter(|(name, _)| known_metric(name).is_some()).map(|(_, cell)| (line.number, cell))
        })
    };
    let first_with = |mark: char| figures().find(|(_, cell)| number::decimal_mark(cell) == Some(mark));
    let doubtful = || figures().filter(|(_, cell)| cell.contains(['.', ',']) && number::decimal_mark(cell).is_none());
    if doubtful().next().is_none() {
        return Ok('.');
    }
    match (first_with('.'), first_with(','), doubtful().find(|(_, cell)| cell.contains(','))) {
        (Some((line, point)), Some((other, comma)), _) => {
            bail!(
                "line {line} has a decimal point (`{point}`) and line {other} a decimal comma (`{comma}`)\nhint: write all figures one way"
            )
        }
        (None, None, Some((line, cell))) => bail!(
            "`{cell}` on line {line} may have a decimal comma or a thousands comma\nhint: save the file with decimal points and no grouping"
        ),
        (None, Some(_), _) => Ok(','),
        _ => Ok('.'),
    }
}

fn run(line: &Line, mark: char) -> Result<Found> {
    let commit = line.text("commit").trim_start_matches('\'');
    let is_hash = commit.len() >= 7 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    if commit.to_uppercase().contains("E+") && number::with_decimals(commit).is_some() {
        bail!(
            "the commit on line {} reads `{commit}`: a spreadsheet took the hash for a number\nhint: restore it from the original file",
            line.number
        );
    }
    let container = match line.text("format").to_lowercase().as_str() {
        // The only version that the script knew.
        "ggjt" => Some(Container::GgjtV1),
        name => Container::from_str(name, true).ok(),
    };
    let mut found = Found {
        offset: line.offset,
        commit: Some(if is_hash { commit.to_lowercase() } else { commit.to_owned() }),
        subject: line.text("subject").trim_start_matches('\'').to_owned(),
        container,
        workload: Some(line.text("workload")).filter(|name| !name.is_empty()).unwrap_or("main").to_owned(),
        settings: line.text("setup").to_owned(),
        is_from_sheet: true,
        failure: serde_json::from_value(line.text("status").to_lowercase().into())
            .ok()
            .filter(|status| *status != Status::Ok),
        ..Found::default()
    };
    // Only our own CSV has further metrics; in another, further columns are the user's notes.
    let is_ours = !line.text("status").is_empty();
    for (column, cell) in line.figures() {
        match (known_metric(column), number::parse(cell, number::decimal_mark(cell).unwrap_or(mark))) {
            // The script wrote 0 where it had not measured.
            (Some(PEAK_RSS_KB), Some(0.0)) => {}
            (Some(metric), Some(value)) => _ = found.metrics.insert(metric.to_owned(), value),
            (Some(_), None) => bail!(
                "`{column}` on line {} is not a number: `{}`\nhint: correct it, or empty the cell",
                line.number,
                line.text(&key(column))
            ),
            (None, Some(value)) if is_ours && column.starts_with(char::is_alphabetic) => {
                _ = found.metrics.insert(column.to_owned(), value)
            }
            (None, _) => {}
        }
    }
    Ok(found)
}
