//! Shorter forms of `llama-batched-bench` and `llama-sweep-bench`, whose rows each time a prompt and generation.

use regex::regex;

use super::{FEW_TOKENS, Form, Forms, ONE_BATCH, Whole, depths, set};
use crate::llama::flags;
use crate::record::metric::{PROMPT_TOKEN_MS, TOKEN_MS};
use crate::workload::rows::metric_name;

/// The prompt before a test of generation that needs no depth.
const SHORT_PROMPT: u64 = 16;

/// What one row measures.
#[derive(Clone, Copy)]
struct Row {
    prompt: u64,
    generated: u64,
    /// The number of sequences, or the depth.
    setting: u64,
    prompt_ms: f64,
    token_ms: f64,
}

impl Row {
    /// The row that has `metric`, from a label such as `tg16 after pp32 b=2`.
    fn of(whole: &Whole<'_>, metric: &str) -> Option<Self> {
        let sizes_pattern = regex!(r"^tg([0-9]+) after pp([0-9]+) [bd]=([0-9]+)$");
        let stem = metric.strip_suffix(PROMPT_TOKEN_MS).or(metric.strip_suffix(TOKEN_MS))?;
        let (_, sizes) = sizes_pattern.captures(whole.run.labels.get(&format!("{stem}{TOKEN_MS}"))?)?.extract();
        let [generated, prompt, setting] = sizes.map(|size| size.parse().ok());
        Some(Self {
            prompt: prompt?,
            generated: generated?,
            setting: setting?,
            prompt_ms: whole.figure(&format!("{stem}{PROMPT_TOKEN_MS}"))?,
            token_ms: whole.figure(&format!("{stem}{TOKEN_MS}"))?,
        })
    }

    fn all(whole: &Whole<'_>) -> Vec<Self> {
        let prompts = whole.run.labels.keys().filter(|metric| metric.ends_with(PROMPT_TOKEN_MS));
        prompts.filter_map(|metric| Self::of(whole, metric)).collect()
    }

    /// The time of so many prompts and so many texts of its sizes.
    fn time_ms(self, prompts: u64, texts: u64) -> f64 {
        prompts as f64 * self.prompt as f64 * self.prompt_ms + texts as f64 * self.generated as f64 * self.token_ms
    }
}

/// The name that the test has in a table's first row.
fn usual_name<'w>(whole: &Whole<'w>) -> &'w str {
    match whole.metric {
        cost if whole.is_cost() => cost,
        test if test.ends_with(PROMPT_TOKEN_MS) => PROMPT_TOKEN_MS,
        _ => TOKEN_MS,
    }
}

pub fn of_batched_bench(whole: &Whole<'_>) -> Option<Forms> {
    let is_prompt_shared = flags::is_given(whole.arguments, "-pps");
    let time_ms = |row: Row| row.time_ms(if is_prompt_shared { 1 } else { row.setting }, row.setting);
    let rows = Row::all(whole);
    let whole_ms: f64 = rows.iter().copied().map(time_ms).sum();
    let form = |row: Row| Form {
        plan: whole.with(&[set("-npp", row.prompt), set("-ntg", row.generated), set("-npl", row.setting)]),
        metric: usual_name(whole).to_owned(),
        share: time_ms(row) / whole_ms,
    };
    let short = |row: Row| Row { prompt: row.prompt.min(SHORT_PROMPT), ..row };
    if whole.is_cost() {
        // The context is made for the most sequences.
        let widest = Row { generated: 1, ..rows.into_iter().max_by_key(|row| (row.setting, row.prompt))? };
        return Some(Forms { alone: None, cheaper: vec![form(widest), form(short(widest))] });
    }
    let row = Row::of(whole, whole.metric)?;
    let shorter = if usual_name(whole) == PROMPT_TOKEN_MS {
        let row = Row { generated: 1, ..row };
        [row, Row { prompt: row.prompt.min(ONE_BATCH), ..row }]
    } else {
        let row = Row { generated: row.generated.min(FEW_TOKENS), ..row };
        [row, short(row)]
    };
    Some(Forms { alone: Some(form(row)), cheaper: shorter.map(form).into() })
}

/// It goes through every depth up to the size of its context, so a row is alone only in that none comes after it.
pub fn of_sweep_bench(whole: &Whole<'_>) -> Option<Forms> {
    let rows = Row::all(whole);
    let whole_ms: f64 = rows.iter().map(|row| row.time_ms(1, 1)).sum();
    let form = |depth: u64, context: Option<u64>, generated: Option<u64>| {
        let run = rows.iter().filter(|row| context.is_none_or(|context| row.setting < context));
        let run: Vec<Row> = run.map(|row| Row { generated: generated.unwrap_or(row.generated), ..*row }).collect();
        let row = run.iter().find(|row| row.setting == depth)?;
        let flags = [context.map(|size| set("-c", size)), generated.map(|count| set("-n", count))];
        let mut metric = usual_name(whole).to_owned();
        if depth > 0 {
            metric = metric_name(row.prompt as f64, row.generated as f64, &format!("d={depth}"), &metric);
        }
        let share = run.iter().map(|row| row.time_ms(1, 1)).sum::<f64>() / whole_ms;
        Some(Form { plan: whole.with(&Vec::from_iter(flags.into_iter().flatten())), metric, share })
    };
    if whole.is_cost() {
        let cheaper = [form(0, None, Some(1)), form(0, Some(rows.first()?.prompt), Some(1))];
        return Some(Forms { alone: None, cheaper: cheaper.into_iter().flatten().collect() });
    }
    let row = Row::of(whole, whole.metric)?;
    let tokens = if usual_name(whole) == PROMPT_TOKEN_MS { 1 } else { row.generated.min(FEW_TOKENS) };
    let up_to = |depth: u64, generated| form(depth, Some(depth.saturating_add(row.prompt)), generated);
    let cheaper = depths(row.setting, row.prompt).into_iter().filter_map(|depth| up_to(depth, Some(tokens))).collect();
    Some(Forms { alone: up_to(row.setting, None), cheaper })
}
