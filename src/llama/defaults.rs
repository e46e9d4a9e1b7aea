//! The defaults that a program's help names, and the arguments that bring an older one back.

use regex::regex;

use super::flags::{self, Help};
use super::tool::Tool;
use crate::record::explanation::{Difference, DifferenceKind};

/// The flag behind each setting that a log or `llama-bench` prints.
const FLAGS_OF_SETTINGS: [(&str, &str); 16] = [
    ("n_ctx", "--ctx-size"),
    ("n_batch", "--batch-size"),
    ("n_ubatch", "--ubatch-size"),
    ("n_seq_max", "--parallel"),
    ("n_slots", "--parallel"),
    ("n_threads", "--threads"),
    ("n_threads_batch", "--threads-batch"),
    ("n_gpu_layers", "--n-gpu-layers"),
    ("flash_attn", "--flash-attn"),
    ("kv_unified", "--kv-unified"),
    ("type_k", "--cache-type-k"),
    ("type_v", "--cache-type-v"),
    ("split_mode", "--split-mode"),
    ("mmap", "--mmap"),
    ("use_mmap", "--mmap"),
    ("direct_io", "--direct-io"),
];

/// These say what work is done, or how often, so another value cures nothing.
const FLAGS_OF_WORK: [&str; 14] = [
    "-m",
    "-p",
    "-f",
    "-n",
    "-d",
    "-r",
    "-pg",
    "-gp",
    "-npp",
    "-ntg",
    "-npl",
    "--chunks",
    "--sequences",
    "--embeddings",
];

/// One flag of a program's help.
pub struct Entry<'h> {
    /// All its spellings, with any that turn it off.
    names: Vec<&'h str>,
    takes_value: bool,
    description: &'h str,
}

pub fn entries(help: &str) -> Vec<Entry<'_>> {
    let names_pattern = regex!(r"(?m)^ {0,9}((?:-[\w-]+(?: [A-Z]+)?, +)*--\w[\w-]*(?:, +-[\w-]+)*)( [A-Z<\[{(])?");
    let found = Vec::from_iter(names_pattern.captures_iter(help));
    let mut entries = Vec::new();
    for (index, each) in found.iter().enumerate() {
        let end = found.get(index + 1).map_or(help.len(), |next| next.get_match().start());
        let Some(names) = each.get(1) else { continue };
        entries.push(Entry {
            names: names.as_str().split([',', ' ']).filter(|word| word.starts_with('-')).collect(),
            takes_value: each.get(2).is_some(),
            description: &help[names.end()..end],
        });
    }
    entries
}

impl<'h> Entry<'h> {
    /// Its last long spelling. Where a flag has a negative twin, the default is that of the positive one.
    pub fn name(&self) -> String {
        let long = || self.names.iter().rev().filter(|name| name.starts_with("--"));
        long().find(|name| !name.starts_with("--no-")).or(long().next()).unwrap_or(&"").replace('_', "-")
    }

    pub fn default(&self) -> Option<&'h str> {
        Some(regex!(r"[( ]default:\s+'?([^(),']+)'?[),]").captures(self.description)?.get(1)?.as_str())
    }

    /// Whether `flag` is one of its spellings, or turns it on.
    fn is(&self, flag: &str) -> bool {
        self.names.iter().any(|name| name.replace('_', "-").replacen("--no-", "--", 1) == flag || *name == flag)
    }

    fn is_among(&self, arguments: &[String]) -> bool {
        self.names.iter().any(|name| flags::is_given(arguments, name))
    }

    /// The arguments that give it `value`.
    fn set_to(&self, value: &str) -> Option<Vec<String>> {
        if self.takes_value {
            let value = match value {
                "disabled" | "false" => "0",
                "enabled" | "true" => "1",
                value => value,
            };
            return (!value.contains(' ')).then(|| vec![self.names[0].to_owned(), value.to_owned()]);
        }
        let is_off = match value {
            "0" | "disabled" | "false" => true,
            "1" | "enabled" | "true" => false,
            _ => return None,
        };
        let name = self.names.iter().find(|name| name.starts_with("--") && name.starts_with("--no-") == is_off)?;
        Some(vec![(*name).to_owned()])
    }
}

/// A program that is to get older values, and what its user has already chosen.
pub struct Target<'a> {
    pub tool: Tool,
    pub help: &'a str,
    pub arguments: &'a [String],
    pub variables: Vec<&'a str>,
}

impl Target<'_> {
    /// For each of `differences` that a flag can undo, the arguments that do so.
    /// The settings that a log shows come first, since they are known to reach the run.
    pub fn ways_back(&self, differences: &[Difference]) -> Vec<Vec<String>> {
        let (entries, help) = (entries(self.help), Help::parse(self.help));
        let work = FLAGS_OF_WORK.map(String::from);
        let way_back = |Difference { kind, name, values }: &Difference| {
            let flag = match kind {
                DifferenceKind::Setting => FLAGS_OF_SETTINGS.iter().find(|(setting, _)| setting == name)?.1,
                DifferenceKind::Default => name,
                _ => return None,
            };
            let entry = entries.iter().find(|entry| entry.is(flag))?;
            let has_variable = self.variables.iter().any(|name| entry.description.contains(&format!("env: {name})")));
            if has_variable || entry.is_among(self.arguments) || entry.is_among(&work) {
                return None;
            }
            let spelled = help.translate(self.tool, &entry.set_to(values.older.as_ref()?)?);
            Some(flags::without(&spelled, "-no-cnv")).filter(|words| !words.is_empty())
        };
        let mut differences = Vec::from_iter(differences);
        differences.sort_by_key(|difference| difference.kind);
        let mut ways = Vec::new();
        for way in differences.into_iter().filter_map(way_back) {
            if !ways.contains(&way) {
                ways.push(way);
            }
        }
        ways
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llama::facts::Facts;
    use crate::record::Pair;

    const OLDER: &str = "\
-c,    --ctx-size N       context (default: 4096, 0 = from the model)
-n,    --predict N        tokens (default: 128)
-fa,   --flash-attn       attention (default: disabled)
--jinja                   templates (default: disabled)
--no-display-prompt       no echo (default: false)
-b,    --batch-size N     batch (default: 512)";
    const NEWER: &str = "\
-c,    --ctx-size N       context (default: 0, 0 = from the model)
                          (env: LLAMA_ARG_CTX_SIZE)
-n,    --predict N        tokens (default: -1)
-fa,   --flash-attn [on|off|auto]  attention ('on', 'off', or 'auto', default: 'auto')
--jinja, --no-jinja       templates (default: enabled)
--display-prompt, --no-display-prompt
                          echo (default: true)
-b,    --batch-size N     batch (default: 2048)
--mmap, --no-mmap         map";

    fn ways(arguments: &[&str], variables: &[&str]) -> Vec<String> {
        let facts = Pair { older: (OLDER, "a: mmap = false"), newer: (NEWER, "a: mmap = true") }.map(|(help, log)| {
            let mut facts = Facts::of_help(help);
            facts.extend(Facts::of_log(log));
            [facts]
        });
        let differences = Facts::differences(facts.as_ref().map(|runs| &runs[..]));
        assert!(differences.iter().all(|each| !each.name.contains("display")), "{differences:?}");
        let arguments = Vec::from_iter(arguments.iter().map(ToString::to_string));
        let target = Target { tool: Tool::SERVER, help: NEWER, arguments: &arguments, variables: variables.to_vec() };
        target.ways_back(&differences).iter().map(|words| words.join(" ")).collect()
    }

    #[test]
    fn an_old_value_is_spelled_for_the_new_program_unless_it_changes_the_work_or_was_chosen() {
        assert_eq!(ways(&[], &[]), ["--no-mmap", "-b 512", "-c 4096", "-fa off", "--no-jinja"]);
        assert_eq!(ways(&["--batch-size", "9", "--jinja"], &["LLAMA_ARG_CTX_SIZE"]), ["--no-mmap", "-fa off"]);
    }
}
