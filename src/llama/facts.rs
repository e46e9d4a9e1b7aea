//! What a run's log and a program's help say about how it is set up, as named values.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::{defaults, log};
use crate::record::explanation::{Difference, DifferenceKind};
use crate::record::{Pair, clipped};

const LONGEST_VALUE: usize = 200;
/// What a server logs after this is about single requests.
const SERVER_IS_READY: &str = "all slots are idle";
/// These name the build or the model's file, and so differ between any two.
const NAMES_LEFT_OUT: [&str; 3] = ["build_commit", "build_number", "model_filename"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A line that starts with a function's name or a tab, after any time and level.
static LOGGED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[0-9.]{10,} [A-Z] )?(?:([A-Za-z_][\w ]*): +|\t)(.*)"));
/// Where a value's name starts: `n_ctx = `, `, n_batch = ` or `| CPU : AVX = `.
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^ *|, +|[|/] +| \()(?:\w+ : )?([A-Za-z][\w .]*?) += +"));
static JSON_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^ +"(\w+)": "?([^\[{]*?)"?,?$"#));
/// Values that are worded as sentences.
static SENTENCES: LazyLock<[(DifferenceKind, &str, Regex); 3]> = LazyLock::new(|| {
    [
        (DifferenceKind::Compiler, "built with", pattern(r"(?:built|\([0-9a-z]+\)) with (.+) for \S+$")),
        (DifferenceKind::Setting, "layers offloaded", pattern(r"offloaded ([0-9]+/[0-9]+) layers")),
        (DifferenceKind::Setting, "sampler chain", pattern(r"\blogits -> (.+)")),
    ]
});
static SIZE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([0-9.]+) (?:[KMG]i?B)\b"));

/// Each name with its distinct values, in the order in which they came.
#[derive(Debug, Default, PartialEq)]
pub struct Facts(BTreeMap<(DifferenceKind, String), Vec<String>>);

impl Facts {
    pub fn of_log(text: &str) -> Self {
        let mut facts = Self::default();
        for line in text.lines().take_while(|line| !line.contains(SERVER_IS_READY)) {
            for (kind, name, sentence) in SENTENCES.iter() {
                if let Some(found) = sentence.captures(line) {
                    // A sampler that has nothing to do is marked only in newer builds.
                    facts.add(*kind, name, &found[1].replace('?', ""));
                }
            }
            if log::differs_between_runs(line) {
                continue;
            }
            if let Some(field) = JSON_FIELD.captures(line) {
                facts.add(DifferenceKind::Setting, &field[1], &field[2]);
            } else if let Some(logged) = LOGGED.captures(line) {
                facts.add_line(logged.get(1).map_or("", |source| source.as_str()), &logged[2]);
            }
        }
        facts
    }

    /// The default of each flag that names one.
    pub fn of_help(text: &str) -> Self {
        let mut facts = Self::default();
        for entry in defaults::entries(text) {
            if let Some(default) = entry.default() {
                facts.add(DifferenceKind::Default, &entry.name(), default);
            }
        }
        facts
    }

    fn add_line(&mut self, source: &str, line: &str) {
        let names = Vec::from_iter(NAME.captures_iter(line));
        for (index, found) in names.iter().enumerate() {
            let end = names.get(index + 1).map_or(line.len(), |next| next.get_match().start());
            let (name, mut value) = (&found[1], line[found.get_match().end()..end].trim_end_matches([' ', '|']));
            let size = SIZE.captures(value);
            let kind = match size {
                // `--fit` first loads the model on trial, with buffers of size 0.
                Some(size) if size[1].parse() == Ok(0.0) => continue,
                Some(_) => DifferenceKind::Buffer,
                None if name.starts_with("graph ") => DifferenceKind::Graph,
                None if source == "system_info" && !name.starts_with("n_threads") => DifferenceKind::Feature,
                None => DifferenceKind::Setting,
            };
            if !value.contains('(') {
                value = value.split(')').next().unwrap_or_default();
            }
            // Newer builds leave out the features that they lack.
            if kind != DifferenceKind::Feature || value != "0" {
                self.add(kind, name, value);
            }
        }
    }

    fn add(&mut self, kind: DifferenceKind, name: &str, value: &str) {
        if NAMES_LEFT_OUT.contains(&name) {
            return;
        }
        let values = self.0.entry((kind, one_space(name))).or_default();
        // Of a setting only the last value counts, since `--fit` first loads the model on trial with others.
        if kind == DifferenceKind::Setting {
            values.clear();
        }
        let value = if kind == DifferenceKind::Default { one_space(value) } else { plain_value(value) };
        if !values.contains(&value) {
            values.push(value);
        }
    }

    /// Whether it has a value for the thing that `difference` is about.
    pub fn has(&self, difference: &Difference) -> bool {
        self.0.contains_key(&(difference.kind, difference.name.clone()))
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// What differs between the sides, and not between the runs of either. Each side has at least one run.
    pub fn differences(runs: Pair<&[Self]>) -> Vec<Difference> {
        let keys: BTreeSet<_> = runs.older.iter().chain(runs.newer).flat_map(|facts| facts.0.keys()).collect();
        let mut differences = Vec::new();
        for key @ (kind, name) in keys {
            let is_steady = |runs: &[Self]| runs.iter().all(|run| run.0.get(key) == runs[0].0.get(key));
            let values = runs.map(|runs| runs[0].0.get(key).map(|values| clipped(&values.join("; "), LONGEST_VALUE)));
            // That only one side prints a setting says more of its log than of its work.
            let lists_kind = |runs: &[Self]| runs[0].0.keys().any(|(other, _)| other == kind);
            let may_be_absent = matches!(kind, DifferenceKind::Feature | DifferenceKind::Buffer)
                && lists_kind(runs.older)
                && lists_kind(runs.newer);
            let is_known = may_be_absent || (values.older.is_some() && values.newer.is_some());
            let differs = match &values {
                Pair { older: Some(older), newer: Some(newer) } if *kind == DifferenceKind::Default => {
                    !is_same_default(Pair { older, newer })
                }
                _ => values.older != values.newer,
            };
            if is_known && differs && is_steady(runs.older) && is_steady(runs.newer) {
                differences.push(Difference { kind: *kind, name: name.clone(), values });
            }
        }
        differences
    }
}

/// The help has printed the same default with one decimal and with two.
fn is_same_default(texts: Pair<&str>) -> bool {
    let number = |text: &str| Some((text.parse::<f64>().ok()?, text.split_once('.')?.1.len()));
    match texts.map(number) {
        Pair { older: Some((older, older_decimals)), newer: Some((newer, newer_decimals)) } => {
            (older - newer).abs() < 0.51 * 0.1_f64.powi(older_decimals.min(newer_decimals) as i32)
        }
        _ => plain_value(texts.older) == plain_value(texts.newer),
    }
}

fn one_space(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// A value in one spelling. llama.cpp's `MB` were always MiB.
fn plain_value(value: &str) -> String {
    let plain_word = |word: &str| match word {
        "MB" => "MiB".to_owned(),
        "false" | "disabled" => "0".to_owned(),
        "true" | "enabled" => "1".to_owned(),
        _ if word.contains('.') => word.parse::<f64>().map_or(word.to_owned(), |number| number.to_string()),
        _ => word.to_owned(),
    };
    Vec::from_iter(value.split_whitespace().map(plain_word)).join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lines(older: &[&str], newer: &[&str], read: fn(&str) -> Facts) -> Vec<String> {
        let runs = Pair { older, newer }.map(|texts| Vec::from_iter(texts.iter().map(|text| read(text))));
        let line = |Difference { kind, name, values }: Difference| {
            let Pair { older, newer } = values.map(|value| value.unwrap_or("-".into()));
            format!("{kind:?} {name}: {older} > {newer}")
        };
        Facts::differences(runs.as_ref().map(Vec::as_slice)).into_iter().map(line).collect()
    }

    #[test]
    fn two_real_logs_differ_in_features_buffers_graph_and_settings() {
        let older = include_str!("../../fixtures/logs/gguf/b3700-llama-cli.txt");
        let newer = include_str!("../../fixtures/logs/gguf/b5649-llama-cli.txt");
        assert_eq!(lines(&[older], &[older], Facts::of_log), [""; 0]);
        let found = lines(&[older], &[newer], Facts::of_log);
        let expected = [
            "Feature AVX2: 1 > -",
            "Feature REPACK: - > 1",
            "Buffer CPU_Mapped model buffer size: - > 2.12 MiB",
            "Graph graph nodes: 134 > 150",
            "Graph graph splits: 1 > 66 (with bs=512), 1 (with bs=1)",
        ];
        assert!(expected.iter().all(|line| found.iter().any(|found| found == line)), "{found:#?}");
        let settings = Vec::from_iter(found.iter().filter(|line| line.starts_with("Setting")));
        assert!(matches!(settings[..], [only] if only.contains("sampler chain")), "{settings:#?}");
    }

    #[test]
    fn what_varies_between_runs_or_only_in_spelling_is_no_difference() {
        let older = ["a: free = 7, temp = 0.800000, size = 4.00 MB", "a: free = 8, temp = 0.800000, size = 4.00 MB"];
        let newer = ["0.00.058.381 I b: free = 9, temp = 0.800, size =   4.00 MiB, added = 1"; 2];
        assert_eq!(lines(&older, &newer, Facts::of_log), [""; 0]);
        let server = |trial: &str, request: u32| {
            format!("{trial}a: (mmap = true)\nsrv: all slots are idle\nslot: sim = {request}")
        };
        assert_eq!(lines(&[&server("", 1)], &[&server("a: (mmap = false, b = 1)\n", 2)], Facts::of_log), [""; 0]);
        let help = |value: &str| format!("--min-p N (default: {value}, 0.0 = disabled)");
        assert_eq!(lines(&[&help("0.1")], &[&help("0.05")], Facts::of_help), [""; 0]);
        assert_eq!(lines(&[&help("0.10")], &[&help("0.05")], Facts::of_help), ["Default --min-p: 0.10 > 0.05"]);
        let bench = |batch: u32| format!("    \"build_number\": {batch},\n    \"n_ubatch\": {batch},\n");
        assert_eq!(lines(&[&bench(512)], &[&bench(256)], Facts::of_log), ["Setting n_ubatch: 512 > 256"]);
    }

    #[test]
    fn a_default_belongs_to_its_own_flag_even_on_a_later_line() {
        let older = "  -c N, --ctx_size N  context (default: 512)\n  --mlock  lock\n  --top_k N (default: 40)";
        let newer =
            "-c,    --ctx-size N   context\n          (default: 4096, 0 = from the model)\n--top-k N (default: 40)";
        assert_eq!(lines(&[older], &[newer], Facts::of_help), ["Default --ctx-size: 512 > 4096"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn no_text_differs_from_itself(text in "(a: |\t|b = |, |\\| | \\(|é|1\\.0| MB|\n|--f |\\(default: |\\)){0,30}") {
            prop_assert!(lines(&[&text], &[&text], Facts::of_log).is_empty());
            prop_assert!(lines(&[&text], &[&text], Facts::of_help).is_empty());
        }
    }
}
