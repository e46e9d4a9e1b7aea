//! Shorter forms of `llama-bench`: one row, one repeat, fewer tokens, less depth.

use regex::regex;

use super::{FEW_TOKENS, Form, Forms, ONE_BATCH, Whole, depths, set};
use crate::llama::flags;
use crate::record::metric::{PROMPT_TOKEN_MS, TOKEN_MS};

pub const USUAL_REPEATS: u64 = 5;
/// Where no row times a prompt, its tokens are taken to be so many times as quick as generated ones.
const PROMPT_SPEED_UP: f64 = 20.0;
/// What a row's label calls a setting, and the spellings of the flag that gives it a list of values.
const AXES: &[(&str, &[&str])] = &[
    ("fa", &["-fa"]),
    ("ngl", &["-ngl"]),
    ("threads", &["-t"]),
    ("n_batch", &["-b"]),
    ("n_ubatch", &["-ub"]),
    ("dev", &["-dev"]),
    ("type_k", &["-ctk", "--cache-type-k"]),
    ("type_v", &["-ctv", "--cache-type-v"]),
    ("sm", &["-sm", "--split-mode"]),
    ("ts", &["-ts", "--tensor-split"]),
    ("main_gpu", &["-mg", "--main-gpu"]),
    ("nkvo", &["-nkvo", "--no-kv-offload"]),
    ("n_cpu_moe", &["-ncmoe", "--n-cpu-moe"]),
    ("mmap", &["-mmp", "--mmap"]),
    ("use_direct_io", &["-dio", "--direct-io"]),
    ("embeddings", &["-embd", "--embeddings"]),
    ("no_op_offload", &["-nopo", "--no-op-offload"]),
    ("no_host", &["--no-host"]),
    ("cpu_mask", &["-C", "--cpu-mask"]),
    ("cpu_strict", &["--cpu-strict"]),
    ("poll", &["--poll"]),
];

/// What one row measures.
#[derive(Clone, Copy)]
struct Row {
    prompt: u64,
    generated: u64,
    depth: u64,
    token_ms: f64,
}

impl Row {
    /// From a label such as `tg128 @ d4096 fa=1`.
    fn of(whole: &Whole<'_>, metric: &str) -> Option<Self> {
        let sizes_pattern = regex!(r"^(?:pp([0-9]+))?\+?(?:tg([0-9]+))?(?: @ d([0-9]+))?");
        let sizes = sizes_pattern.captures(whole.run.labels.get(metric)?)?;
        let [prompt, generated, depth] =
            [1, 2, 3].map(|group| sizes.get(group).and_then(|size| size.as_str().parse().ok()).unwrap_or(0));
        Some(Self { prompt, generated, depth, token_ms: whole.figure(metric)? })
    }

    /// The context is filled first, and a warm-up processes the prompt once more.
    fn time_ms(self, repeats: u64, prompt_ms: f64) -> f64 {
        let warm_up_ms = if self.generated == 0 { self.token_ms } else { prompt_ms };
        let measured = repeats as f64 * (self.prompt as f64 + self.generated as f64) * self.token_ms;
        self.depth as f64 * prompt_ms + self.prompt as f64 * warm_up_ms + measured
    }

    /// The flags that ask for this row and no other.
    fn flags(self) -> Vec<(&'static str, Option<String>)> {
        let is_mixed = self.prompt > 0 && self.generated > 0;
        vec![
            set("-p", if is_mixed { 0 } else { self.prompt }),
            set("-n", if is_mixed { 0 } else { self.generated }),
            ("-pg", is_mixed.then(|| format!("{},{}", self.prompt, self.generated))),
            ("-gp", None),
            // Older builds have no such flag.
            ("-d", (self.depth > 0).then(|| self.depth.to_string())),
        ]
    }

    /// The name of its time per token, where it is the only row.
    fn metric(self) -> String {
        match (self.prompt, self.generated, self.depth) {
            (0, ..) => TOKEN_MS.to_owned(),
            (_, 0, _) => PROMPT_TOKEN_MS.to_owned(),
            (prompt, generated, 0) => format!("pp{prompt}_tg{generated}_{TOKEN_MS}"),
            (prompt, generated, depth) => format!("pp{prompt}_tg{generated}_d{depth}_{TOKEN_MS}"),
        }
    }
}

pub fn of_bench(whole: &Whole<'_>) -> Option<Forms> {
    let rows: Vec<Row> = whole.run.labels.keys().filter_map(|metric| Row::of(whole, metric)).collect();
    let as_prompt = |row: &Row| if row.generated == 0 { row.token_ms } else { row.token_ms / PROMPT_SPEED_UP };
    let prompt_ms = rows.iter().min_by_key(|row| (row.generated, row.depth)).map(as_prompt)?;
    let repeats = flags::largest_count(whole.arguments, "-r").unwrap_or(USUAL_REPEATS);
    let time_ms = |repeats| rows.iter().map(|row| row.time_ms(repeats, prompt_ms)).sum::<f64>();
    let whole_ms = time_ms(repeats);
    if whole.is_cost() {
        let one_token = Row { prompt: 0, generated: 1, depth: 0, token_ms: prompt_ms * PROMPT_SPEED_UP };
        let form =
            |flags: &[_], ms: f64| Form { plan: whole.with(flags), metric: whole.metric.into(), share: ms / whole_ms };
        let least = form(&[one_token.flags(), vec![set("-r", 1)]].concat(), one_token.token_ms);
        return Some(Forms { alone: None, cheaper: vec![least, form(&[set("-r", 1)], time_ms(1))] });
    }

    let row = Row::of(whole, whole.metric)?;
    // ik_llama.cpp's `-gp` makes rows that these flags cannot ask for.
    if flags::is_given(whole.arguments, "-gp") && (row.depth > 0 || row.prompt.min(row.generated) > 0) {
        return None;
    }
    let settings = settings_of(whole)?;
    let form = |row: Row, own_repeats: Option<u64>| {
        let flags = [settings.clone(), row.flags(), Vec::from_iter(own_repeats.map(|count| set("-r", count)))].concat();
        let share = row.time_ms(own_repeats.unwrap_or(repeats), prompt_ms) / whole_ms;
        Form { plan: whole.with(&flags), metric: row.metric(), share }
    };
    let batch = flags::largest_count(&whole.with(&settings).arguments, "-ub").unwrap_or_default().max(ONE_BATCH);
    let few = Row { prompt: row.prompt.min(batch), generated: row.generated.min(FEW_TOKENS), ..row };
    let shorter = depths(row.depth, ONE_BATCH).map(|depth| Row { depth, ..few });
    let cheaper = shorter.into_iter().chain([row]).map(|row| form(row, Some(1))).collect();
    Some(Forms { alone: Some(form(row, None)), cheaper })
}

/// The one value that the moved row has of each flag that was given several. It is `None` if a list would remain.
fn settings_of(whole: &Whole<'_>) -> Option<Vec<(&'static str, Option<String>)>> {
    let label = whole.run.labels.get(whole.metric)?;
    let mut settings = Vec::new();
    for (name, value) in label.split(' ').filter_map(|word| word.split_once('=')) {
        let Some((_, spellings)) = AXES.iter().find(|(known, _)| *known == name) else { continue };
        if spellings.iter().any(|flag| flags::is_given(whole.arguments, flag)) {
            settings.extend(spellings.iter().map(|flag| (*flag, None)));
            settings.push((spellings[0], Some(value.to_owned())));
        }
    }
    let sizes = ["-p", "-n", "-d", "-pg", "-gp"].map(|flag| (flag, None));
    let rest = whole.with(&[&settings[..], &sizes].concat()).arguments;
    let is_repeated = |word: &String| word.starts_with('-') && rest.iter().filter(|other| *other == word).count() > 1;
    rest.iter().all(|word| !regex!(r",|^[0-9]+-[0-9]").is_match(word) && !is_repeated(word)).then_some(settings)
}
