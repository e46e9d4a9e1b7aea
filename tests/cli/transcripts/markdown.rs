//! Reads the manual's pages: their examples, the output that they show, and their links.

use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every page, from the repository's root.
pub fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|file| Path::new("docs").join(file.unwrap().file_name()));
    let docs = docs.filter(|file| file.extension().is_some_and(|end| end == "md"));
    docs.chain(["README.md", "CHANGELOG.md"].map(PathBuf::from)).collect()
}

pub fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(page)).unwrap()
}

/// The language and the lines of each fenced block.
pub fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// A command of a page, with what the page shows of its output.
pub struct Example {
    pub line: String,
    pub shown: Vec<String>,
}

/// Leaves out the lines that start `cargo` or a benchmark, which take minutes.
pub fn examples(text: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    for (language, lines) in blocks(text) {
        for line in lines.lines() {
            match (language, line.strip_prefix("$ ")) {
                ("sh", None) => examples.push(Example { line: line.into(), shown: Vec::new() }),
                ("console", Some(line)) => examples.push(Example { line: line.into(), shown: Vec::new() }),
                ("console", None) => examples.last_mut().unwrap().shown.push(line.into()),
                ("text" | "toml" | "json", None) if !line.starts_with("llamatrack ") => {}
                _ => panic!("`{line}` would not be run; put it in a block of sh or console"),
            }
        }
    }
    examples.retain(|example| !example.line.starts_with("cargo ") && !example.line.starts_with("scripts/"));
    examples
}

/// Builds and what stands in backticks are no figures.
pub fn pattern(shown: &[String]) -> Regex {
    let parts = Regex::new(r"`[^`]*`|\pL\w*|(\d+(?:\.\d+)?)|.").unwrap();
    let part = |found: &Captures<'_>| found.get(1).map_or_else(|| regex::escape(&found[0]), |_| r"[\d.]+".into());
    let line = |line: &String| match line.trim() {
        "..." => r"(?:.*\n)*".to_owned(),
        _ => format!("{}\n", parts.replace_all(line, part)),
    };
    Regex::new(&format!(r"\A{}\n*\z", shown.iter().map(line).collect::<String>())).unwrap()
}

/// The anchors that GitHub gives to the headings of `text`.
fn anchors(text: &str) -> Vec<String> {
    let headings = text.split("```").step_by(2).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_and_script_that_a_page_names_exists() {
    let (link, script) = (Regex::new(r"\]\(([^):]+)\)").unwrap(), Regex::new(r"scripts/[\w-]+\.\w+").unwrap());
    let mut links = 0;
    for page in pages() {
        let text = read(&page);
        for (_, [target]) in link.captures_iter(&text).map(|found| found.extract()) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_there =
                root().join(&file).exists() && (anchor.is_empty() || anchors(&read(&file)).contains(&anchor.into()));
            assert!(is_there, "{} links to {target}", page.display());
            links += 1;
        }
        for script in script.find_iter(&text).map(|found| found.as_str()) {
            assert!(root().join(script).is_file(), "{} names {script}", page.display());
        }
    }
    assert!(links > 50);
}

#[test]
fn a_transcript_allows_other_figures_but_no_other_words_or_builds() {
    let shown = pattern(&["...", "8% slower since b12: add `-c 64`"].map(String::from));
    assert!(shown.is_match("first\n12.5% slower since b12: add `-c 64`\n"));
    for other in
        ["8% faster since b12: add `-c 64`", "8% slower since b13: add `-c 64`", "8% slower since b12: add `-c 8`"]
    {
        assert!(!shown.is_match(&format!("{other}\n")), "{other}");
    }
}
