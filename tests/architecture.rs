//! Holds the sources to `docs/architecture.md`: a folder imports only from those below it in the table.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

/// The table's folders, from the top down.
fn folders() -> Vec<&'static str> {
    let page = include_str!("../docs/architecture.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| Folder ")).skip(2);
    table.map_while(|row| row.strip_prefix("| `")?.split('`').next()).collect()
}

/// The folders above `folder` that its `source` names. Unit tests may use any.
fn imports_from_above(folder: &str, source: &str) -> Vec<&'static str> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let names = |other: &&str| Regex::new(&format!(r"crate::(\{{[^;]*\b)?{other}\b")).unwrap().is_match(product);
    folders()
        .into_iter()
        .take_while(|other| *other != folder)
        .filter(|other| product.contains(other))
        .filter(names)
        .collect()
}

#[test]
fn the_table_lists_every_folder_and_each_imports_only_from_below() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut seen = BTreeSet::new();
    for entry in walkdir::WalkDir::new(&src).min_depth(2).into_iter().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "rs") {
            let folder = entry.path().strip_prefix(&src).unwrap().iter().next().unwrap().to_str().unwrap();
            let above = imports_from_above(folder, &fs::read_to_string(entry.path()).unwrap());
            assert!(above.is_empty(), "{} imports from {above:?}", entry.path().display());
            seen.insert(folder.to_owned());
        }
    }
    assert_eq!(seen, folders().into_iter().map(String::from).collect());
}

#[test]
fn an_import_from_above_is_seen_however_it_is_written() {
    for source in ["use crate::ops::Error;", "use crate::{stats, ops};", "fn f() { crate::ops::run() }"] {
        assert_eq!(imports_from_above("engine", source), ["ops"], "{source}");
    }
    assert!(imports_from_above("engine", "use crate::store::Store;").is_empty());
}
