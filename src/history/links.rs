//! Guesses which hunks of a diff belong together. A wrong guess costs only builds.

use foldhash::{HashMap, HashSet};
use regex::{Regex, regex};

use crate::record::{Pair, Side};
use crate::system::git::SplitDiff;

fn words(code: &str) -> impl Iterator<Item = &str> {
    let without_comments = code.lines().flat_map(|line| line.split("//").next());
    let words = without_comments.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// The first group of each match.
fn found<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    pattern.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Pairs of hunks that change lines with the same name: one that is new or gone, a function whose declaration
/// changes, or a file that is added or removed. Also the two halves of a move.
pub fn between(diff: &SplitDiff) -> Vec<[usize; 2]> {
    let declared = regex!(r"(?m)^(?: {4}[A-Z]+_API |[A-Za-z])[A-Za-z0-9_:<>,*& ]*[ *&:]([A-Za-z0-9_]+)\(");
    let file_stem = regex!(r"([A-Za-z0-9_-]+)\.(?:[cho]|cpp|hpp|cu|cuh)(?-u:\b)");
    let texts =
        Vec::from_iter(diff.files.iter().map(|file| file.bytes.as_ref().map(|bytes| String::from_utf8_lossy(bytes))));
    let words_of = |side: Side| texts.iter().flat_map(|text| words(&text[side])).collect::<HashSet<&str>>();
    let known = Pair { older: words_of(Side::Older), newer: words_of(Side::Newer) };
    let mut linking: HashSet<&str> = known.older.symmetric_difference(&known.newer).copied().collect();
    let mut names_by_hunk: Vec<Vec<&str>> = Vec::new();
    for hunk in &diff.hunks {
        let mut names = Vec::new();
        for lines in [&hunk.changed.older, &hunk.changed.newer] {
            linking.extend(found(declared, lines));
            names.extend(words(lines).chain(found(file_stem, lines)));
        }
        let file = &diff.files[hunk.file];
        if let (Some(stem), false) = (file.path.file_stem().and_then(|stem| stem.to_str()), file.is_on_both_sides()) {
            linking.insert(stem);
            names.push(stem);
        }
        names_by_hunk.push(names);
    }
    let mut first_with: HashMap<&str, usize> = HashMap::default();
    let mut links = moves(diff);
    for (hunk, names) in names_by_hunk.iter().enumerate() {
        for name in names.iter().filter(|name| linking.contains(*name)) {
            links.push([*first_with.entry(name).or_insert(hunk), hunk]);
        }
    }
    links.retain(|[first, second]| first != second);
    links.sort_unstable();
    links.dedup();
    links
}

/// Pairs of hunks of which one removes a line and the other adds it, where no other hunk has that line.
fn moves(diff: &SplitDiff) -> Vec<[usize; 2]> {
    let mut places: HashMap<&str, Pair<Vec<usize>>> = HashMap::default();
    for (index, hunk) in diff.hunks.iter().enumerate() {
        for side in Side::BOTH {
            for line in hunk.changed[side].lines().filter(|line| words(line).next().is_some()) {
                places.entry(line.trim()).or_default()[side].push(index);
            }
        }
    }
    let moved = places.values().filter(|places| places.older.len() == 1 && places.newer.len() == 1);
    moved.map(|places| [places.older[0], places.newer[0]]).collect()
}

/// Each hunk's group, after the groups of linked hunks have been made one.
pub fn joined(groups: &[usize], links: &[[usize; 2]]) -> Vec<usize> {
    let mut groups = groups.to_vec();
    for [first, second] in links {
        let (kept, dropped) = (groups[*first].min(groups[*second]), groups[*first].max(groups[*second]));
        if kept != dropped {
            groups.iter_mut().filter(|group| **group == dropped).for_each(|group| *group = kept);
        }
    }
    groups
}
