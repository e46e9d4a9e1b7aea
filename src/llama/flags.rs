//! How arguments are put together, and respelled for a binary.

use std::collections::{BTreeMap, HashSet};

use super::tool::Tool;

/// Flags that mean the same, with `-` for `_`.
const SYNONYMS: &[&[&str]] = &[
    &["-t", "--threads"],
    &["-p", "--prompt", "--n-prompt"],
    &["-n", "--n-predict", "--predict", "--n-gen"],
    &["-c", "--ctx-size"],
    &["-s", "--seed"],
    &["-r", "--repetitions"],
    &["-o", "--output"],
    &["-b", "--batch-size"],
    &["-ngl", "--n-gpu-layers", "--gpu-layers"],
    &["-np", "--parallel"],
    &["-fa", "--flash-attn"],
    &["-no-cnv", "--no-conversation"],
    &["-dev", "--device"],
    &["-ot", "--override-tensor"],
    &["-lv", "--verbosity", "--log-verbosity"],
    &["-v", "--verbose", "--log-verbose"],
    &["-ub", "--ubatch-size"],
    &["-f", "--file"],
    &["-d", "--n-depth"],
    &["--rerank", "--reranking"],
    &["--embedding", "--embeddings"],
    &["-m", "--model"],
    &["-hf", "-hfr", "--hf-repo"],
    &["-hff", "--hf-file"],
    &["-hft", "--hf-token"],
    &["-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf"],
];

/// The variable that stands for each flag that llamatrack may add. A flag would override its variable.
pub const VARIABLES: &[(&str, &str)] = &[
    ("-t", "LLAMA_ARG_THREADS"),
    ("-c", "LLAMA_ARG_CTX_SIZE"),
    ("-n", "LLAMA_ARG_N_PREDICT"),
    ("-np", "LLAMA_ARG_N_PARALLEL"),
    ("-ngl", "LLAMA_ARG_N_GPU_LAYERS"),
    ("-dev", "LLAMA_ARG_DEVICE"),
    ("-lv", "LLAMA_ARG_LOG_VERBOSITY"),
    ("-lv", "LLAMA_LOG_VERBOSITY"),
    ("--top_k", "LLAMA_ARG_TOP_K"),
];

/// Whether llama.cpp's programs take a setting from this variable.
pub fn stands_for_flag(variable: &str) -> bool {
    ["LLAMA_ARG_", "LLAMA_LOG_"].iter().any(|start| variable.starts_with(start))
}

/// The value that `variables` give in place of `flag`.
pub fn value_among<'a>(variables: &'a BTreeMap<String, String>, flag: &str) -> Option<&'a str> {
    let mut names = VARIABLES.iter().filter(|(known, _)| *known == flag);
    names.find_map(|(_, name)| variables.get(*name)).map(String::as_str)
}

fn spellings(flag: &str) -> Vec<String> {
    let dashed = flag.replace('_', "-");
    let synonyms = SYNONYMS.iter().find(|group| group.contains(&dashed.as_str())).copied().unwrap_or_default();
    let names = [dashed.as_str()].into_iter().chain(synonyms.iter().copied());
    let with_underscores = |name: &str| name.strip_prefix("--").map(|rest| format!("--{}", rest.replace('-', "_")));
    names.flat_map(|name| [Some(name.to_owned()), with_underscores(name)]).flatten().collect()
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic) && !word.contains(' ')
}

/// The last value given for `flag`, in any spelling.
pub fn value_of<'a>(arguments: &'a [String], flag: &str) -> Option<&'a str> {
    let names = spellings(flag);
    arguments.windows(2).rev().find(|pair| names.contains(&pair[0])).map(|pair| pair[1].as_str())
}

/// The largest number in the value of `flag`, which may be a list or a range. A negative one means no limit.
pub fn largest_count(arguments: &[String], flag: &str) -> Option<u64> {
    let value = value_of(arguments, flag).filter(|value| !value.starts_with('-'))?;
    value.split(|c: char| !c.is_ascii_digit()).filter_map(|count| count.parse().ok()).max()
}

/// Whether `arguments` hold `flag`, in any spelling.
pub fn is_given(arguments: &[String], flag: &str) -> bool {
    spellings(flag).iter().any(|name| arguments.contains(name))
}

/// `arguments` without `flag` and its values.
pub fn without(arguments: &[String], flag: &str) -> Vec<String> {
    let names = spellings(flag);
    let groups = arguments.chunk_by(|_, next| !is_flag(next));
    groups.filter(|words| !names.contains(&words[0])).flatten().cloned().collect()
}

/// `base` without the flags that `extra` gives again, then `extra`. Appending alone would
/// not do: llama-bench adds a repeated flag's values up.
pub fn overridden(base: &[String], extra: &[String]) -> Vec<String> {
    let is_given_again = |flag: &str| is_flag(flag) && is_given(extra, flag);
    let kept = base.chunk_by(|_, next| !is_flag(next)).filter(|words| !is_given_again(&words[0]));
    kept.flatten().chain(extra).cloned().collect()
}

/// What a binary's `--help` says that it takes.
pub struct Help {
    flags: HashSet<String>,
    variables: HashSet<String>,
    flash_attention_takes_value: bool,
    /// The chat-only `llama-cli`, which never ends on an empty input.
    pub only_chats: bool,
}

impl Help {
    pub fn parse(text: &str) -> Self {
        let words = text.split(|c: char| c.is_whitespace() || ",()[]=".contains(c));
        let variables = words.clone().filter(|word| word.starts_with("LLAMA_")).map(String::from).collect();
        let flags: HashSet<String> = words.filter(|word| is_flag(word)).map(String::from).collect();
        let after_flash = text.split_once("--flash-attn ").map_or("", |(_, rest)| rest);
        Self {
            flash_attention_takes_value: after_flash.starts_with(['[', '(', '<']) || after_flash.starts_with("FA"),
            only_chats: flags.contains("--show-timings"),
            flags,
            variables,
        }
    }

    /// Whether it takes `flag`, in any spelling.
    pub fn has(&self, flag: &str) -> bool {
        self.spelling(flag).is_some()
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.variables.contains(variable)
    }

    /// The arguments without which its log would not show where the model is, unless `given` asks for as much.
    pub fn arguments_for_device_log(&self, tool: Tool, given: &[String]) -> &'static [&'static str] {
        let is_too_quiet =
            value_of(given, "-lv").and_then(|level| level.parse::<i32>().ok()).is_some_and(|level| level < 4);
        if is_given(given, "-v") || (is_given(given, "-lv") && !is_too_quiet) {
            &[]
        } else if tool == Tool::BENCH && self.has("-v") {
            &["-v"]
        } else if self.has("--no-log-prefix") && self.has("-lv") {
            // That flag marks the builds with the quiet log. Earlier, level 4 meant a flood of debugging lines,
            // and for a while afterwards the help still said so.
            &["-lv", "4"]
        } else {
            &[]
        }
    }

    fn spelling(&self, flag: &str) -> Option<String> {
        [flag.to_owned()].into_iter().chain(spellings(flag)).find(|name| self.flags.contains(name))
    }

    /// `arguments` as this binary spells them. A flag that it lacks is kept, so
    /// that the run fails and says so, unless lacking it is what was asked for.
    pub fn translate(&self, tool: Tool, arguments: &[String]) -> Vec<String> {
        let mut translated = Vec::new();
        let mut words = arguments.iter().peekable();
        while let Some(word) = words.next() {
            let known = if is_flag(word) { self.spelling(word) } else { None };
            let is = |flag: &str| spellings(flag).contains(word);
            if is("-fa") {
                let value = words.next_if(|value| !is_flag(value)).map_or("on", String::as_str);
                translated.extend(self.flash_attention(tool, value));
                continue;
            }
            // A commit with no chat, or no GPU, already does what these ask.
            if known.is_none() && (is("-no-cnv") || (is("-ngl") && words.next_if_eq(&"0").is_some())) {
                continue;
            }
            translated.push(known.unwrap_or(word.clone()));
            if is("-p") && tool == Tool::GENERATOR {
                // A prompt is text, even if it looks like a flag.
                translated.extend(words.next().cloned());
            }
        }
        // A model with a chat template would otherwise start a conversation.
        let chose_chat_mode = translated.iter().any(|word| word.ends_with("-cnv") || word.ends_with("-conversation"));
        if tool == Tool::GENERATOR && !chose_chat_mode {
            translated.extend(self.spelling("-no-cnv"));
        }
        translated
    }

    fn flash_attention(&self, tool: Tool, value: &str) -> Vec<String> {
        let on = match value.to_lowercase().as_str() {
            "on" | "1" | "true" | "enabled" => Some(true),
            "off" | "0" | "false" | "disabled" => Some(false),
            _ => None,
        };
        let words: &[&str] = match (on, self.flash_attention_takes_value, tool == Tool::BENCH) {
            (Some(false), false, _) => &[],
            (Some(true), false, _) => &["-fa"],
            (Some(on), true, true) => &["-fa", if on { "1" } else { "0" }],
            (Some(on), true, false) => &["-fa", if on { "on" } else { "off" }],
            (None, ..) => &["-fa", value],
        };
        words.iter().map(ToString::to_string).collect()
    }
}

/// Whether today's `llama-cli` has `flag` from the server that it runs inside, so that `llama-completion` lacks it.
pub fn is_from_server(flag: &str) -> bool {
    let parts = ["--spec-", "draft", "mmproj", "--image-m", "checkpoint", "--cache-ram", "--chat-template-kwargs"];
    let short =
        ["-md", "-ngld", "-devd", "-otd", "-cmoed", "-ncmoed", "-td", "-tbd", "-mm", "-cram", "-ctxcp", "-cpent"];
    parts.iter().any(|part| flag.contains(part)) || short.contains(&flag)
}

/// The flag that a program's output says it refused.
pub fn refused(output: &str) -> Option<&str> {
    let markers = ["unknown argument: ", "invalid argument: ", "invalid parameter for argument: "];
    markers.iter().find_map(|marker| output.split_once(marker)?.1.split_whitespace().next())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn an_overridden_default_is_not_passed_twice() {
        let merged = overridden(&words("-t 2 -p 512 -n 128 -ngl 99"), &words("--n-prompt 64 --gpu-layers 7"));
        assert_eq!(merged.join(" "), "-t 2 -n 128 --n-prompt 64 --gpu-layers 7");
    }

    #[test]
    fn flags_are_respelled_for_each_era() {
        let march = "  --top_k N   top-k\n  -c N, --ctx_size N";
        let switch = "--top-k N\n-fa,   --flash-attn     enable Flash Attention\n-ngl N";
        let valued =
            "--top-k N\n-fa, --flash-attn [on|off|auto]  set\n-cnv, --conversation, -no-cnv, --no-conversation";
        let cases = [
            (march, "--top-k 5 --ctx-size 9 -ngl 0 -fa off -no-cnv", "--top_k 5 --ctx_size 9"),
            (march, "-fa -ngl 99 --mystery -1", "-fa -ngl 99 --mystery -1"),
            (switch, "--top_k 5 -fa on --n-gpu-layers 0", "--top-k 5 -fa -ngl 0"),
            (switch, "-fa auto -p --top_k", "-fa auto -p --top_k"),
            (valued, "-fa --top-k 5", "-fa on --top-k 5 -no-cnv"),
            (valued, "--flash-attn 0 -cnv", "-fa off -cnv"),
        ];
        for (help, given, expected) in cases {
            assert_eq!(Help::parse(help).translate(Tool::GENERATOR, &words(given)).join(" "), expected);
        }
        let bench = Help::parse("-fa, --flash-attn <0|1>  (default: 0)");
        assert_eq!(bench.translate(Tool::BENCH, &words("-fa -n 4")).join(" "), "-fa 1 -n 4");
    }
}
