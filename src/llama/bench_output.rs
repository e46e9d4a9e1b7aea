//! Reads what `llama-bench` prints, in any of its output formats.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::record::metric::{PROMPT_TOKEN_MS, PROMPT_TOKENS_PER_S, TOKEN_MS, TOKENS_PER_S};
use crate::record::{Metrics, number, one_line};

/// One row of results.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    /// Where in the text it stands.
    pub offset: usize,
    pub prompt: u64,
    pub generated: u64,
    pub depth: u64,
    /// Sequences at once, from `llama-batched-bench`.
    pub batch: Option<u64>,
    pub tokens_per_s: f64,
    pub commit: Option<String>,
    /// The model and the options that its row gives.
    pub settings: String,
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

    /// The names of its time per token and its rate, unless it mixes prompt and generation.
    pub fn metric_names(&self) -> Option<[&'static str; 2]> {
        match (self.prompt, self.generated) {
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

/// The columns that say what was run and on what.
const SETTINGS: &[&str] = &[
    "model",
    "model_filename",
    "backend",
    "backends",
    "cpu_info",
    "gpu_info",
    "threads",
    "n_threads",
    "ngl",
    "n_gpu_layers",
    "fa",
    "flash_attn",
    "n_batch",
    "n_ubatch",
    "type_k",
    "type_v",
];

/// A row's cells by their lower-case column name.
type Fields = HashMap<String, String>;

/// Every test in `text`, in order. The formats may be mixed, and stand among other lines.
pub fn parse(text: &str) -> Vec<Test> {
    let rows = json_rows(text).into_iter().chain(sql_rows(text)).chain(table_rows(text));
    let mut tests: Vec<Test> = rows.flat_map(|(offset, fields)| tests_in(offset, &fields)).collect();
    tests.retain(|test| {
        test.tokens_per_s.is_normal() && test.tokens_per_s > 0.0 && (test.prompt, test.generated) != (0, 0)
    });
    tests.sort_by_key(|test| test.offset);
    tests
}

fn tests_in(offset: usize, fields: &Fields) -> Vec<Test> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:pp ?([0-9]+))?\+?(?:tg ?([0-9]+))?(?: ?@ ?(?:d|pp)([0-9]+))?$").expect("a valid pattern")
    });
    let commit = fields
        .get("build_commit")
        .map(|hash| hash.to_lowercase())
        .filter(|hash| hash.len() >= 7 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let settings = SETTINGS
        .iter()
        .filter_map(|name| Some(format!("{name}={}", one_line(fields.get(*name)?))))
        .collect::<Vec<_>>()
        .join(" ");
    let count = |key: &str| number::whole(fields.get(key)?);
    // The deviation follows the mean, after a `±` in any state of repair.
    static MEAN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|^[0-9.,]+(?:[eE][+-]?[0-9]+)?")
            .expect("a valid pattern")
    });
    let rate = |key: &str| number::with_decimals(MEAN.find(fields.get(key)?)?.as_str());
    let test = |[prompt, generated, depth]: [Option<u64>; 3], tokens_per_s: Option<f64>| {
        let [prompt, generated, depth] = [prompt, generated, depth].map(Option::unwrap_or_default);
        Some(Test {
            offset,
            prompt,
            generated,
            depth,
            batch: count("b"),
            tokens_per_s: tokens_per_s?,
            commit: commit.clone(),
            settings: settings.clone(),
        })
    };
    let named = fields.get("test").and_then(|name| NAME.captures(name));
    let named =
        named.map(|name| [1, 2, 3].map(|group| name.get(group).and_then(|digits| digits.as_str().parse().ok())));
    let sizes = named.unwrap_or([count("n_prompt"), count("n_gen"), count("n_depth")]);
    let found = [
        test(sizes, rate("avg_ts").or(rate("t/s"))),
        test([count("pp"), None, None], rate("s_pp_t/s")),
        test([None, count("tg"), None], rate("s_tg_t/s")),
    ];
    found.into_iter().flatten().collect()
}

fn json_rows(text: &str) -> Vec<(usize, Fields)> {
    static OBJECT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\{(?:[^{}"]|"(?:[^"\\\n]|\\.)*")*\}"#).expect("a valid pattern"));
    // Pair by pair, since a log puts its own prefix on each line of an object.
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(\w+)"\s*:\s*(?:"((?:[^"\\]|\\.)*)"|([\w.+-]+))"#).expect("a valid pattern"));
    let row = |object: regex::Match<'_>| {
        let field = |pair: regex::Captures<'_>| {
            (pair[1].to_lowercase(), pair.get(2).or(pair.get(3)).map_or("", |value| value.as_str()).to_owned())
        };
        (object.start(), PAIR.captures_iter(object.as_str()).map(field).collect())
    };
    OBJECT.find_iter(text).filter(|object| object.as_str().to_lowercase().contains("avg_ts")).map(row).collect()
}

fn sql_rows(text: &str) -> Vec<(usize, Fields)> {
    static INSERT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)INSERT INTO \w+ \(([^)]*)\) VALUES \('(.*)'\);").expect("a valid pattern"));
    let row = |insert: regex::Captures<'_>| {
        let names = insert[1].split(',').map(|name| name.trim().to_lowercase());
        (insert.get_match().start(), names.zip(insert[2].split("', '").map(String::from)).collect())
    };
    INSERT.captures_iter(text).map(row).collect()
}

/// Markdown and CSV: a header that names a rate, then lines with its separator.
fn table_rows(text: &str) -> Vec<(usize, Fields)> {
    let mut rows = Vec::new();
    let mut header: Option<(u8, Vec<String>)> = None;
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let lower = line.to_lowercase();
        let as_header = |separator: u8| {
            let names: Vec<String> =
                cells(&lower, separator).iter().map(|name| name.replace([' ', '-'], "_")).collect();
            let has_rate = names.iter().any(|name| ["avg_ts", "t/s", "s_tg_t/s"].contains(&name.as_str()));
            (has_rate && names.len() > 1).then_some((separator, names))
        };
        let may_be_header = lower.contains("avg") || lower.contains("t/s");
        if let Some(found) = may_be_header.then(|| b"|,;\t".iter().copied().find_map(as_header)).flatten() {
            header = Some(found);
        } else if let Some((separator, names)) =
            header.as_ref().filter(|(separator, _)| line.contains(char::from(*separator)))
        {
            // From the right, as a quote mark or a timestamp may stand in front.
            let row = cells(line, *separator);
            let fits =
                (*separator == b'|' || row.len() == names.len()) && !row.iter().any(|cell| number::is_summary(cell));
            rows.extend(fits.then(|| (offset, names.iter().cloned().rev().zip(row.into_iter().rev()).collect())));
        }
        offset += line.len();
    }
    rows
}

fn cells(line: &str, separator: u8) -> Vec<String> {
    let line = if separator == b'|' { line.trim().trim_matches('|') } else { line };
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .quoting(separator != b'|')
        .from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    record
        .iter()
        .map(|cell| cell.trim_matches(|c: char| c.is_whitespace() || c == '*' || c == '`').to_owned())
        .collect()
}
