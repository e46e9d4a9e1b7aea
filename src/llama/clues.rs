//! How something that differs between two builds would be spelled in the diff that made it differ.

use bytesize::ByteSize;
use regex::{escape, regex};

use crate::record::Pair;
use crate::record::explanation::{Difference, DifferenceKind};
use crate::record::metric::{CPU_S, LOAD_MS, TOTAL_MS, WALL_S};
use crate::record::testimony::Clue;

/// A buffer is a clue if it has changed by this share of the largest change in any.
const SHARE_OF_THE_LARGEST: f64 = 0.25;
/// These all make the operation that `ggml_compute_forward_dup` computes.
const COPIES: &str = "dup|cpy|cont";

fn clue(name: &str, pattern: String) -> Clue {
    Clue { pattern, name: name.to_owned() }
}

/// Whether time that is spent below `callers` counts in `metric`. Loading and freeing a model count in no token's time.
pub fn counts_in(metric: &str, callers: &[&str]) -> bool {
    let is_in = |parts: &[&str]| {
        let mut own =
            callers.iter().filter(|function| function.starts_with("llama_") || function.starts_with("common_"));
        own.any(|function| parts.iter().any(|part| function.contains(part)))
    };
    let is_loading = is_in(&["load", "init_from", "new_context"]);
    match metric {
        LOAD_MS => is_loading,
        CPU_S | WALL_S | TOTAL_MS => true,
        _ => !is_loading && !is_in(&["free"]),
    }
}

/// The function itself and, for a kernel, the calls that put its operation into a graph.
/// ggml runs a graph long after it is built, so those are on no stack.
pub fn of_function(function: &str) -> Vec<Clue> {
    let kernel_pattern =
        regex!(r"^ggml_compute_forward_(\w+?)(?:_(?:b?f\d+|i\d+|q|bytes|same_cont|one_chunk|tiled))*$");
    let is_name = |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    let mut clues = Vec::from_iter(function.rsplit("::").find(is_name).map(|own| clue(function, whole_word(own))));
    if let Some(kernel) = kernel_pattern.captures(function) {
        let operations = if &kernel[1] == "dup" { COPIES } else { &kernel[1] };
        clues.push(clue(&format!("the operation behind {function}"), format!(r"\bggml_({operations})(_\w+)?\(")));
    }
    clues
}

/// Buffers bear only on memory, and compiler flags only on time.
pub fn of_differences(differences: &[Difference], is_about_memory: bool) -> Vec<Clue> {
    let largest = differences.iter().map(bytes_between).max().unwrap_or_default();
    let of_one = |difference: &Difference| {
        let Difference { kind, name, values } = difference;
        let is_large = bytes_between(difference) as f64 >= SHARE_OF_THE_LARGEST * largest as f64;
        match kind {
            DifferenceKind::Buffer if is_about_memory && is_large => of_buffer(name),
            DifferenceKind::Compiler if !is_about_memory => of_flags(values),
            DifferenceKind::Setting | DifferenceKind::Default => Vec::from_iter(of_setting(name, values)),
            _ => Vec::new(),
        }
    };
    differences.iter().flat_map(of_one).chain(of_features(differences)).collect()
}

/// One flag turns a dozen features on or off, so together they are one clue.
fn of_features(differences: &[Difference]) -> Option<Clue> {
    let features = differences.iter().filter(|difference| difference.kind == DifferenceKind::Feature);
    let names = Vec::from_iter(features.map(|feature| escape(&feature.name)));
    (!names.is_empty()).then(|| clue("a feature that only one end has", names.join("|")))
}

fn bytes_between(difference: &Difference) -> u64 {
    let bytes = |sizes: &Option<String>| -> u64 {
        let each = sizes.iter().flat_map(|sizes| sizes.split("; "));
        each.filter_map(|size| size.parse::<ByteSize>().ok()).fold(0, |sum, size| sum.saturating_add(size.0))
    };
    bytes(&difference.values.older).abs_diff(bytes(&difference.values.newer))
}

/// In `CPU_REPACK model buffer size`, the first word is filled in from elsewhere in the code.
fn of_buffer(name: &str) -> Vec<Clue> {
    let wording = |words: &str| clue(words, Vec::from_iter(words.split(' ').map(escape)).join(" +"));
    match name.split_once(' ') {
        Some((owner, rest)) if owner.contains('_') => vec![wording(owner), wording(rest)],
        Some((owner, rest)) if owner.starts_with(char::is_uppercase) => vec![wording(rest)],
        _ => vec![wording(name)],
    }
}

fn of_flags(values: &Pair<Option<String>>) -> Vec<Clue> {
    let words = [&values.older, &values.newer].into_iter().flatten().flat_map(|flags| flags.split(' '));
    // CMake adds the `-D` itself.
    words.filter(|word| word.starts_with('-')).map(|flag| clue(flag, escape(flag.trim_start_matches("-D")))).collect()
}

/// Many lines name a setting, but few of them give it its old or its new value.
fn of_setting(name: &str, values: &Pair<Option<String>>) -> Option<Clue> {
    let stem = name.split(|c: char| !c.is_alphanumeric()).find(|word| word.len() >= 3)?;
    let spelled = |value: &Option<String>| {
        value.as_deref().map(|value| match value {
            "0" => "(0|false)".to_owned(),
            "1" => "(1|true)".to_owned(),
            _ => escape(value),
        })
    };
    let (stem, old, new) = (escape(stem), spelled(&values.older)?, spelled(&values.newer)?);
    Some(clue(name, format!(r"^-.*{stem}\w* *= *{old}\b|^\+.*{stem}\w* *= *{new}\b")))
}

fn whole_word(word: &str) -> String {
    format!(r"\b{}\b", escape(word))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;

    fn difference(kind: DifferenceKind, name: &str, older: &str, newer: &str) -> Difference {
        let values = Pair { older, newer }.map(|value| (!value.is_empty()).then(|| value.to_owned()));
        Difference { kind, name: name.into(), values }
    }

    fn fitting<'c>(clues: &'c [Clue], line: &str) -> Vec<&'c str> {
        let fits = |clue: &&Clue| Regex::new(&clue.pattern).unwrap().is_match(line);
        clues.iter().filter(fits).map(|clue| clue.name.as_str()).collect()
    }

    #[test]
    fn a_kernel_points_at_the_code_that_asks_for_its_operation() {
        let clues = of_function("ggml_compute_forward_soft_max_f32");
        let asks = "+    kq = ggml_soft_max_ext(ctx, kq);";
        assert_eq!(fitting(&clues, asks), ["the operation behind ggml_compute_forward_soft_max_f32"]);
        assert_eq!(fitting(&clues, "@@ -1 +1 @@ void ggml_compute_forward_soft_max_f32(").len(), 1);
        assert_eq!(fitting(&of_function("ggml_compute_forward_dup_bytes"), "+ ggml_cont_2d(ctx, v)").len(), 1);
        assert_eq!(fitting(&of_function("llm::build::{lambda#1}::operator()"), "- void build(int)").len(), 1);
    }

    #[test]
    fn loading_counts_in_the_load_time_and_the_whole_but_in_no_tokens_time() {
        let counts = |callers: [&str; 2]| [LOAD_MS, "token_ms", WALL_S].map(|metric| counts_in(metric, &callers));
        assert_eq!(counts(["main", "llama_model_load_from_file"]), [true, false, true]);
        assert_eq!(counts(["main", "llama_free"]), [false, false, true]);
        assert_eq!(counts(["main", "llama_decode"]), [false, true, true]);
    }

    #[test]
    fn only_the_differences_that_bear_on_the_metric_are_clues() {
        let differences = [
            difference(DifferenceKind::Buffer, "CPU output buffer size", "", "250 MiB"),
            difference(DifferenceKind::Buffer, "CPU compute buffer size", "70 MiB", "62.5 MiB"),
            difference(DifferenceKind::Compiler, "flags of ggml.c", "-O3 -DGGML_FAST", "-O1"),
            difference(DifferenceKind::Default, "--batch-size", "512", "2048"),
            difference(DifferenceKind::Feature, "AVX2", "1", ""),
            difference(DifferenceKind::Feature, "FMA", "1", ""),
        ];
        let (of_memory, of_time) = (of_differences(&differences, true), of_differences(&differences, false));
        assert_eq!(fitting(&of_memory, r#"+ LOG("%10s  output buffer  size = %f MiB")"#), ["output buffer size"]);
        assert_eq!(of_memory.len(), 3);
        assert_eq!(fitting(&of_time, "-#if defined(__AVX2__) && defined(__FMA__)").len(), 1);
        assert_eq!(fitting(&of_time, "-add_compile_definitions(GGML_FAST)"), ["-DGGML_FAST"]);
        assert_eq!(fitting(&of_time, "+ int32_t n_batch    = 2048; // logical"), ["--batch-size"]);
        assert!(fitting(&of_time, "+ n_batch = 512; use(n_batch, 2048);").is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn any_words_make_valid_patterns(name in "[a-cA_ :(*.é-]{0,12}", value in "[0-9a(\\[ ;-]{0,6}") {
            let kinds = [DifferenceKind::Buffer, DifferenceKind::Compiler, DifferenceKind::Feature, DifferenceKind::Setting];
            let differences = kinds.map(|kind| difference(kind, &name, &value, "1"));
            let clues = [of_function(&name), of_differences(&differences, true), of_differences(&differences, false)];
            prop_assert!(clues.concat().iter().all(|clue| Regex::new(&clue.pattern).is_ok()));
        }
    }
}
