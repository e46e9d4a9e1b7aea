//! Finds the rows of a benchmark's output, in Markdown, CSV, JSON or SQL, among other lines.

use regex::regex;

use super::bench_columns::{self, Column, RateOf};
use crate::record::number;

/// One row of a table, or one JSON object or SQL statement.
pub struct Row {
    pub offset: usize,
    /// Where the table's header stands, or the row itself if its format has none.
    pub table: usize,
    /// Each cell under its column's name, as both were written.
    pub cells: Vec<(String, String)>,
}

/// Something that looks like results and cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unread {
    pub offset: usize,
    /// What it is and what is wrong with it, such as `a row with no figures`.
    pub what: String,
}

/// All rows of a text, and what was passed over.
#[derive(Default)]
pub struct Rows {
    pub rows: Vec<Row>,
    pub unread: Vec<Unread>,
}

pub fn find(text: &str) -> Rows {
    let mut found = Rows::default();
    found.add_json(text);
    found.add_sql(text);
    found.add_tables(text);
    found.rows.sort_by_key(|row| row.offset);
    found
}

/// The columns of the table that is being read.
struct Header {
    offset: usize,
    separator: u8,
    names: Vec<String>,
}

/// Stands for a run of spaces, which is all that is left between cells when a page is copied as plain text.
const SPACES: u8 = b' ';

impl Rows {
    fn add_json(&mut self, text: &str) {
        // Pair by pair, since a log puts its own prefix on each line of an object.
        let pair_pattern = regex!(r#""([[:word:]]+)"\s*:\s*(?:"((?:[^"\\]|\\.)*)"|([[:word:].+-]+))"#);
        for object in regex!(r#"\{(?:[^{}"]|"(?:[^"\\\n]|\\.)*")*\}"#).find_iter(text) {
            let lower = object.as_str().to_lowercase();
            if !lower.contains("avg_ts") && !lower.contains("speed_tg") {
                continue;
            }
            let mut cells = Vec::new();
            for pair in pair_pattern.captures_iter(object.as_str()) {
                let value = pair.get(2).or(pair.get(3)).map_or("", |value| value.as_str());
                cells.push((pair[1].to_owned(), value.to_owned()));
            }
            self.rows.push(Row { offset: object.start(), table: object.start(), cells });
        }
    }

    fn add_sql(&mut self, text: &str) {
        let insert_pattern = regex!(r"(?i-u:INSERT INTO \w+ )\(([^)]*)\)(?i-u: VALUES )\('(.*)'\);");
        for insert in insert_pattern.captures_iter(text) {
            let offset = insert.get_match().start();
            let names: Vec<String> = insert[1].split(',').map(|name| name.trim().to_owned()).collect();
            let values: Vec<String> = insert[2].split("', '").map(String::from).collect();
            self.add_row(offset, offset, &names, values);
        }
    }

    fn add_row(&mut self, offset: usize, table: usize, names: &[String], values: Vec<String>) {
        if names.len() == values.len() {
            self.rows.push(Row { offset, table, cells: names.iter().cloned().zip(values).collect() });
        } else {
            let what = format!("a row with {} values for {} columns", values.len(), names.len());
            self.unread.push(Unread { offset, what });
        }
    }

    /// A program's log may stand between the rows of its table, so only another table ends one.
    fn add_tables(&mut self, text: &str) {
        let mut header: Option<Header> = None;
        let mut lines = lines_with_offsets(text).filter(|(_, line)| !line.trim().is_empty()).peekable();
        while let Some((offset, line)) = lines.next() {
            let is_above_rule = lines.peek().is_some_and(|(_, next)| is_rule(next));
            if let Some(found) = as_header(offset, line, is_above_rule) {
                header = Some(found);
            } else if is_rule(line) {
                continue;
            } else if line.contains('|') && is_above_rule && !is_bench_row(line) {
                header = None;
                self.unread.push(Unread { offset, what: "a table with no column that is known as a speed".into() });
            } else {
                self.add_line(offset, line, header.as_ref());
            }
        }
    }

    fn add_line(&mut self, offset: usize, line: &str, header: Option<&Header>) {
        let mut values = header.map(|header| cells(line, header.separator)).unwrap_or_default();
        if let Some(header) = header.filter(|header| header.fits(&values)) {
            values.resize(header.names.len(), String::new());
            let is_summary = values.iter().any(|cell| number::is_summary(cell));
            if !is_summary && values.iter().any(|cell| !cell.is_empty()) {
                self.add_row(offset, header.offset, &header.names, values);
            }
        } else if is_bench_row(line) {
            let values = cells(line, b'|');
            self.add_row(offset, offset, &names_without_header(&values), values);
        } else if let Some(header) = header.filter(|header| header.is_damaged_row(line, &values)) {
            self.add_row(offset, header.offset, &header.names, values);
        }
    }
}

impl Header {
    /// A spreadsheet may add empty cells at the end of a line.
    fn fits(&self, values: &[String]) -> bool {
        values.len() >= self.names.len() && values[self.names.len()..].iter().all(String::is_empty)
    }

    /// Whether a line that does not fit was meant as a row, and is no line of a log or of prose.
    fn is_damaged_row(&self, line: &str, values: &[String]) -> bool {
        let has_figure = values.iter().any(|cell| number::with_decimals(cell).is_some());
        match self.separator {
            b'|' => line.trim_start().starts_with('|') && values.len() > 1,
            SPACES => false,
            _ => has_figure && 2 * values.len() > self.names.len(),
        }
    }
}

fn lines_with_offsets(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    text.split_inclusive('\n').map(move |line| {
        end += line.len();
        (end - line.len(), line)
    })
}

/// The line under a Markdown table's header.
fn is_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|c| c.is_whitespace() || "|-:+".contains(c))
}

fn as_header(offset: usize, line: &str, is_above_rule: bool) -> Option<Header> {
    let may_be = regex!(r"(?i-u)avg[ _-]ts|/ ?s|tps|per sec|speed[ _-]tg|\b(pp|tg) ?\d");
    if !may_be.is_match(line) {
        return None;
    }
    for separator in [b'|', b',', b';', b'\t', SPACES] {
        let mut names = cells(line, separator);
        if names.len() < 2 {
            continue;
        }
        while names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        // A timestamp or a container's name may stand in front of every line.
        let has_prefix = separator == b'|' && !line.trim_start().starts_with('|') && line.trim_end().ends_with('|');
        if has_prefix && names.first().is_some_and(|name| name.contains(|c: char| c.is_ascii_digit() || c == ':')) {
            names[0].clear();
        }
        let columns: Vec<Column> = names.iter().map(|name| Column::named(name)).collect();
        let names_test = columns.iter().any(|column| matches!(column, Column::Test | Column::Generated));
        let has_rate = columns.iter().any(|column| match column {
            // A row has a test's name in a cell too.
            Column::Rate(RateOf::Test(_)) => is_above_rule,
            other => matches!(other, Column::Rate(_)),
        });
        let has_figure = names.iter().any(|name| bench_columns::is_figure(name));
        // Only a Markdown table is surely one. Other separators also stand in prose and logs.
        if has_rate && !has_figure && (names_test || separator == b'|') {
            return Some(Header { offset, separator, names });
        }
    }
    None
}

/// Whether it ends as `llama-bench`'s rows do, with a test and its speed.
fn is_bench_row(line: &str) -> bool {
    let end = regex!(r"(?i)\| *(?:pp|tg) ?[0-9][^|]*\| *[0-9][0-9.,]* *[^0-9| .,]{1,3} *[0-9][0-9.,]* *\|?\s*$");
    line.contains('|') && end.is_match(line)
}

/// Names for the cells of a `llama-bench` row whose header was cut off. The settings in the middle vary.
fn names_without_header(values: &[String]) -> Vec<String> {
    let has_size = values.len() >= 6 && values[1].ends_with("iB");
    let first: &[&str] = if has_size { &["model", "size", "params", "backend"] } else { &[] };
    let mut names: Vec<String> = first.iter().map(ToString::to_string).collect();
    while names.len() + 2 < values.len() {
        names.push(format!("column {}", names.len() + 1));
    }
    names.extend(["test".to_owned(), "t/s".to_owned()]);
    names
}

fn cells(line: &str, separator: u8) -> Vec<String> {
    let bare = |cell: &str| cell.trim_matches(|c: char| c.is_whitespace() || c == '*' || c == '`').to_owned();
    if separator == SPACES {
        return line.split("  ").map(bare).filter(|cell| !cell.is_empty()).collect();
    }
    if !line.contains(char::from(separator)) {
        return Vec::new();
    }
    if separator == b'|' {
        let line = line.trim();
        let line = line.strip_prefix('|').unwrap_or(line);
        return line.strip_suffix('|').unwrap_or(line).split('|').map(bare).collect();
    }
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(bare).collect()
}
