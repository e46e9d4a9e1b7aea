//! Reads what `llama-bench` and its relatives print, in any of their output formats.

use std::collections::{BTreeMap, HashMap};

use super::bench_columns::{self, Column, RateOf, Sizes};
use super::bench_rows::{self, Row, Unread};
use crate::record::metric::{PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S, TOKEN_MS, TOKENS_PER_S};
use crate::record::number::Notation;
use crate::record::{Metrics, number, one_line};

/// One speed, with all that its row says of how it was measured.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    /// Where in the text its row stands.
    pub offset: usize,
    /// Where its table's header stands, or its row if there is none.
    pub table: usize,
    pub prompt: u64,
    pub generated: u64,
    /// How many tokens were in the context before it.
    pub depth: u64,
    /// Sequences at once, from `llama-batched-bench`.
    pub batch: Option<u64>,
    pub tokens_per_s: f64,
    /// Whether its row names one test, as `llama-bench`'s do. Only that program names its build below its table.
    pub is_of_llama_bench: bool,
    /// Whether its column says that it is of a prompt, of whatever length.
    is_of_prompt: bool,
    /// The hash, build or branch that its row or its column names.
    pub commit: Option<String>,
    pub build_number: Option<u64>,
    /// Every cell of its row that is no result.
    pub settings: BTreeMap<String, String>,
}

impl Test {
    /// `pp512`, `tg128 @ d4096`, `pp16+tg8`.
    pub fn name(&self) -> String {
        let parts = [("pp", self.prompt), ("tg", self.generated)];
        let parts: Vec<String> = parts.iter().filter(|(_, n)| *n > 0).map(|(kind, n)| format!("{kind}{n}")).collect();
        let depth = if self.depth > 0 { format!(" @ d{}", self.depth) } else { String::new() };
        let batch = self.batch.map(|batch| format!(" x{batch}")).unwrap_or_default();
        format!("{}{depth}{batch}", parts.join("+"))
    }

    /// Whether its row says how many tokens it read or made. A table that was written by hand may not.
    pub fn is_sized(&self) -> bool {
        self.prompt > 0 || self.generated > 0
    }

    /// The names of its time per token and its rate, unless it mixes prompt and generation.
    pub fn metric_names(&self) -> Option<[&'static str; 2]> {
        match (self.prompt, self.generated) {
            _ if self.is_of_prompt => Some([PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S]),
            (0, _) => Some([TOKEN_MS, TOKENS_PER_S]),
            (_, 0) => Some([PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S]),
            _ => None,
        }
    }
}

/// The first prompt test and the first generation test give the usual metrics;
/// any further test gives its own, such as `tg128_d4096_token_ms`.
pub fn metrics(tests: &[Test]) -> Metrics {
    let mut metrics = Metrics::new();
    let mut seen: HashMap<String, u32> = HashMap::new();
    for test in tests {
        let mut stem = test.name().replace(" @ ", "_").replace(['+', ' '], "_");
        let count = *seen.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        if count > 1 {
            stem = format!("{stem}_{count}");
        }
        let usual = test.metric_names().filter(|[time, _]| !metrics.contains_key(*time));
        let [time, rate] = usual
            .map_or([TOKEN_MS, TOKENS_PER_S].map(|name| format!("{stem}_{name}")), |names| names.map(String::from));
        metrics.insert(time, 1000.0 / test.tokens_per_s);
        metrics.insert(rate, test.tokens_per_s);
    }
    metrics
}

/// Every test in `text`, in order. The formats may be mixed, and stand among other lines.
pub fn parse(text: &str) -> Vec<Test> {
    let mut tests = read_pasted(text).tests;
    tests.retain(Test::is_sized);
    tests
}

/// The tests of a text, and what looks like tests but cannot be read.
pub struct Reading {
    pub tests: Vec<Test>,
    pub unread: Vec<Unread>,
}

/// As `parse`, with the speeds of named revisions whose tests are not named.
pub fn read_pasted(text: &str) -> Reading {
    let found = bench_rows::find(text);
    let mut reading = Reading { tests: Vec::new(), unread: found.unread };
    for rows in found.rows.chunk_by(|row, next| row.table == next.table) {
        let table = Vec::from_iter(rows.iter().map(Cells::of));
        let rates = table.iter().flat_map(|cells| &cells.rates);
        let notation =
            rates.filter_map(|(.., cell)| bench_columns::mean(cell)).fold(Notation::default(), Notation::with);
        for (row, mut cells) in rows.iter().zip(table) {
            reading.tests.extend(cells.tests(row, notation));
            reading.unread.extend(cells.unread.into_iter().map(|what| Unread { offset: row.offset, what }));
        }
    }
    reading
}

/// A row's cells, by what they mean.
#[derive(Default)]
struct Cells {
    /// Each with its column's name.
    rates: Vec<(String, RateOf, String)>,
    /// What gave no test.
    unread: Vec<String>,
    has_test_column: bool,
    named: Option<Sizes>,
    counted: Sizes,
    cache: Option<u64>,
    batch: Option<u64>,
    commit: Option<String>,
    build_number: Option<u64>,
    settings: BTreeMap<String, String>,
}

impl Cells {
    fn of(row: &Row) -> Self {
        let columns: Vec<Column> = row.cells.iter().map(|(name, _)| Column::named(name)).collect();
        let is_complete = columns.contains(&Column::BuildNumber);
        let mut cells = Self::default();
        for (column, (heading, cell)) in columns.into_iter().zip(&row.cells) {
            match column {
                Column::Rate(of) => cells.rates.push((one_line(heading), of, cell.to_string())),
                Column::Test => (cells.named, cells.has_test_column) = (Sizes::named(cell), true),
                Column::Prompt => cells.counted.prompt = number::whole(cell).unwrap_or(0),
                Column::Generated => cells.counted.generated = number::whole(cell).unwrap_or(0),
                Column::Depth => cells.counted.depth = number::whole(cell).unwrap_or(0),
                Column::Cache => cells.cache = number::whole(cell),
                Column::Sequences => cells.batch = number::whole(cell),
                Column::Revision if cell.is_empty() || cell.eq_ignore_ascii_case("unknown") => {}
                Column::Revision => cells.commit = Some(one_line(cell)),
                Column::BuildNumber => cells.build_number = number::whole(cell),
                Column::Derived => {}
                Column::Setting(name) => {
                    let value = bench_columns::setting_value(&name, cell, is_complete);
                    cells.settings.extend(value.map(|value| (name, value)));
                }
            }
        }
        cells
    }

    /// The test that a rate in this row was measured on.
    fn sizes(&self, of: &RateOf) -> Sizes {
        let Sizes { prompt, generated, depth } = self.counted;
        let mut sizes = match of {
            RateOf::Row | RateOf::Revision(_) => self.named.unwrap_or(self.counted),
            RateOf::Test(sizes) => *sizes,
            RateOf::Prompt => Sizes { prompt, ..Sizes::default() },
            RateOf::Generation => Sizes { generated, ..Sizes::default() },
        };
        if sizes.depth == 0 {
            sizes.depth = match (self.batch, of) {
                // `llama-batched-bench` generates after its prompt.
                (Some(_), RateOf::Generation) => prompt,
                (Some(_), _) => depth,
                (None, _) => self.cache.unwrap_or(depth),
            };
        }
        sizes
    }

    /// Each rate becomes a test, or else is noted as unread.
    fn tests(&mut self, row: &Row, notation: Notation) -> Vec<Test> {
        let (mut tests, mut nameless) = (Vec::new(), Vec::new());
        for (heading, of, cell) in &self.rates {
            let rate = bench_columns::mean(cell).map(|digits| notation.read(digits));
            let Some(tokens_per_s) = rate.flatten().filter(|rate| rate.is_normal() && (1000.0 / rate).is_normal())
            else {
                if cell.contains(|digit| ('1'..='9').contains(&digit)) {
                    let what = if rate == Some(None) { Notation::DOUBT } else { "a cell that is no plain figure" };
                    self.unread.push(format!("{what}, under `{heading}`"));
                }
                continue;
            };
            let sizes = self.sizes(of);
            // A plain speed beside a revision is that of generation, as in a list that is typed by hand.
            let is_typed = self.commit.is_some() && !self.has_test_column && !matches!(of, RateOf::Revision(_));
            if sizes.is_empty() && !is_typed {
                nameless.push(format!("a figure under `{heading}`, which names no test such as pp512 or tg128"));
                continue;
            }
            let (mut commit, mut settings) = (self.commit.clone(), self.settings.clone());
            if let RateOf::Revision(name) = of {
                // If the row names the revision, the column names something else that was varied.
                if commit.is_some() {
                    settings.insert("column".into(), name.clone());
                } else {
                    commit = Some(name.clone());
                }
            }
            tests.push(Test {
                offset: row.offset,
                table: row.table,
                prompt: sizes.prompt,
                generated: sizes.generated,
                depth: sizes.depth,
                batch: self.batch,
                tokens_per_s,
                is_of_llama_bench: *of == RateOf::Row,
                is_of_prompt: *of == RateOf::Prompt,
                commit,
                build_number: self.build_number,
                settings,
            });
        }
        if tests.is_empty() && !nameless.is_empty() {
            nameless = vec!["a row that names no test, such as pp512 or tg128".into()];
        }
        self.unread.extend(nameless);
        if tests.is_empty() && self.unread.is_empty() {
            self.unread.push("a row with no figures".into());
        }
        tests
    }
}
