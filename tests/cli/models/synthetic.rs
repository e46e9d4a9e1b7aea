//! `--synth`, and the shape that is used without it.

use std::fs;

use sha2::{Digest, Sha256};

use crate::project::*;

const GGUF: &str = "GGUF_VERSION 3";
const DEEP: &str = "synthetic-256x32-v259-q4_0";
const QUICK: &str = "synthetic-256x32-v32000-q4_k-kv2";
const EARLY_QUICK: &str = "synthetic-256x32-v32000-q4_0";

fn planned_models(project: &Project, flags: &str) -> Vec<String> {
    let json = project.run(&format!("sweep --dry-run --json {flags}")).expect(0).json();
    json["rows"].as_array().unwrap().iter().map(|row| row["model"].as_str().unwrap().to_owned()).collect()
}

/// Stored runs name a model by its shape alone. The digests are of the files that release 0.1.0 wrote.
#[test]
fn a_shape_keeps_its_bytes() {
    let project = Project::empty();
    let cases = [
        ("--synth deep", "c25cc183b3e4bb58"),
        ("--format unversioned --synth tiny", "3baa6fc48e8ef9b7"),
        ("--format ggmf --synth tiny,type=f32", "bae3ce18ead52ce3"),
        ("--format ggjt-v1 --synth width=192,layers=1,vocab=400", "e203863b8f7f5316"),
        ("--format ggjt-v2 --synth tiny,type=q8_0", "8bdd537a6a9ffe32"),
        ("--format ggjt-v3 --synth tiny,type=f16", "564e5c6637d96ade"),
        ("--format gguf-v1 --synth small,layers=1", "ebc3d5b67beb9859"),
        ("--format gguf-v2 --synth width=2048,layers=1,type=q8_0", "71fdc3bbc877ff6c"),
    ];
    for (flags, digest) in cases {
        project.run(&format!("model synth --output m {flags}")).expect(0);
        assert_eq!(&hex::encode(Sha256::digest(fs::read(project.repo().join("m")).unwrap()))[..16], digest, "{flags}");
    }
}

#[test]
fn the_default_is_quick_as_far_as_each_era_allows() {
    let project = Project::llama(&["", GGUF, GGUF]);
    assert_eq!(planned_models(&project, ""), [EARLY_QUICK, EARLY_QUICK, QUICK, QUICK]);
    assert_eq!(project.planned("sweep"), [0, 1, 1, 2], "the first commit that reads both is measured with both");
    assert_eq!(planned_models(&project, "--synth layers=32"), [DEEP; 3]);
    project.run("sweep --runs 1 --to @0 --synth experts=4").says("ggjt-v1 has no experts");
}

#[test]
fn the_default_model_does_not_depend_on_what_the_folder_holds() {
    let project = Project::llama(&[GGUF]);
    for (out, flags) in [("own", "--run-cmd true"), ("tiny", "--synth tiny"), ("deep", "--synth deep")] {
        project.run(&format!("sweep --runs 1 --out ../{out} {flags}")).expect(0);
        assert_eq!(planned_models(&project, &format!("--out ../{out}")), [QUICK], "{out}");
    }
    let released = shlex::try_quote(fixture("results-v1").to_str().unwrap()).unwrap().into_owned();
    assert_eq!(planned_models(&project, &format!("--out {released}")), [QUICK]);
    assert_eq!(project.run("model synth --output m --json").expect(0).json()["vocab"], 32_000);
}

#[test]
#[ignore = "slow"]
fn no_change_says_what_the_synthetic_model_could_not_show() {
    let project = Project::llama(&[GGUF, GGUF, &format!("{GGUF} ; TOKEN_MS 99.0")]);
    let note = "this synthetic model cannot show a change that needs more than 259 tokens in the vocabulary";
    project.run("compare @0 @1 --synth tiny").expect(3).says(note).says("experts, a type other than q4_0");
    project.run("bisect --good @0 --bad @1 --synth tiny").says(note);
    project.run("model synth --synth tiny --output ../own.gguf").expect(0);
    for line in ["compare @0 @2 --synth tiny", "compare @0 @1 --model ../own.gguf"] {
        let outcome = project.run(line).says("generation");
        assert!(!outcome.stdout.contains("cannot show"), "{}", outcome.stdout);
    }
}
