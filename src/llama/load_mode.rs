//! Respells the switches for loading a model, which became one `--load-mode` in 2026.

use super::flags::Help;

const LOAD_MODE: [&str; 2] = ["-lm", "--load-mode"];
/// Each mode, and the switches that stood for it. The first row whose switches are all given wins.
const MODES: &[(&str, &[&str])] = &[
    ("dio", &["--direct-io"]),
    ("mlock", &["--no-mmap", "--mlock"]),
    ("mmap+mlock", &["--mlock"]),
    ("none", &["--no-mmap"]),
    ("mmap", &["--mmap"]),
    ("auto", &[]),
];
/// Each mode that `llama-bench` had, with its value for `-mmp`.
const BENCH_MODES: &[(&str, &str)] = &[("none", "0"), ("mmap", "1"), ("auto", "1")];
const BENCH_MMAP: [&str; 2] = ["-mmp", "--mmap"];

/// `arguments` with the mode of loading as this program takes it. A mode that it lacks is left to be refused.
pub fn respell(help: &Help, is_bench: bool, arguments: &[String]) -> Vec<String> {
    match (help.has("--load-mode"), is_bench) {
        (true, false) if !help.has("--no-mmap") => switches_to_mode(arguments),
        (false, false) => with_value_replaced(arguments, LOAD_MODE, |mode| {
            let (_, switches) = MODES.iter().find(|(name, _)| *name == mode)?;
            // Mapping was the default before it had a switch.
            Some(switches.iter().filter(|switch| **switch != "--mmap").map(ToString::to_string).collect())
        }),
        (true, true) if !help.has("-mmp") => with_value_replaced(arguments, BENCH_MMAP, |values| {
            let mode = |value: &str| BENCH_MODES.iter().find(|(_, old)| *old == value).map(|(mode, _)| *mode);
            Some(vec!["-lm".into(), values.split(',').map(mode).collect::<Option<Vec<_>>>()?.join(",")])
        }),
        (false, true) => with_value_replaced(arguments, LOAD_MODE, |modes| {
            let value = |mode: &str| BENCH_MODES.iter().find(|(name, _)| *name == mode).map(|(_, old)| *old);
            Some(vec!["-mmp".into(), modes.split(',').map(value).collect::<Option<Vec<_>>>()?.join(",")])
        }),
        (true, _) => arguments.to_vec(),
    }
}

fn switches_to_mode(arguments: &[String]) -> Vec<String> {
    let mut given = Vec::new();
    let mut respelled = Vec::new();
    for word in arguments {
        match word.as_str() {
            "--no-mmap" | "--mmap" | "--mlock" | "--direct-io" => given.push(word.as_str()),
            "-dio" => given.push("--direct-io"),
            "-ndio" | "--no-direct-io" => {}
            _ => respelled.push(word.clone()),
        }
    }
    let chosen = MODES.iter().find(|(_, switches)| switches.iter().all(|switch| given.contains(switch)));
    if let Some((mode, _)) = chosen
        && !given.is_empty()
    {
        respelled.extend(["-lm".to_owned(), (*mode).to_owned()]);
    }
    respelled
}

fn with_value_replaced(
    arguments: &[String],
    names: [&str; 2],
    replacement: impl Fn(&str) -> Option<Vec<String>>,
) -> Vec<String> {
    let mut respelled = arguments.to_vec();
    if let Some(at) = arguments.iter().position(|word| names.contains(&word.as_str()))
        && let Some(words) = arguments.get(at + 1).and_then(|value| replacement(value))
    {
        respelled.splice(at..at + 2, words);
    }
    respelled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_and_modes_become_each_other() {
        let (old, new) = ("--no-mmap --mlock -mmp", "-lm, --load-mode MODE");
        let cases = [
            (new, false, "--no-mmap -n 1", "-n 1 -lm none"),
            (new, false, "--mlock --no-mmap", "-lm mlock"),
            (new, false, "--mlock", "-lm mmap+mlock"),
            (new, false, "-n 1", "-n 1"),
            (old, false, "--load-mode mlock -n 1", "--no-mmap --mlock -n 1"),
            (old, false, "-lm mmap -n 1", "-n 1"),
            (old, false, "-lm future", "-lm future"),
            (new, true, "-mmp 0,1", "-lm none,mmap"),
            (old, true, "-lm none", "-mmp 0"),
        ];
        for (help, is_bench, given, expected) in cases {
            let given: Vec<String> = given.split(' ').map(String::from).collect();
            assert_eq!(respell(&Help::parse(help), is_bench, &given).join(" "), expected);
        }
    }
}
