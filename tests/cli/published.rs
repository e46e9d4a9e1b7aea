//! Releases that are fetched: from a stand-in for GitHub, from archives and from conda-forge.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::json;

use crate::github::{Files, Github, Request, archive};
use crate::project::*;

/// It takes its cost from a library beside it, as the loader would, and from a CUDA runtime if there is one.
const PROGRAM: &str = r#"#!/bin/sh
here=${0%/*}
[ -f "$here/libllama.so" ] || { echo "$0: error while loading shared libraries: libllama.so" >&2; exit 127; }
. "$here/libllama.so"
[ -f "$here/libcudart.so.12" ] && echo 'found 1 CUDA devices' && echo 'load_tensors: CUDA0 model buffer size = 9.00 MiB'
echo "eval time = 1 ms / 255 runs ($cost ms per token)"
"#;

/// The Linux asset of a build, in the layout of its era: a static zip, a zip with links, and then a tar.gz.
fn linux_asset(number: u64, flavour: &str, cost: u32) -> (String, Files) {
    let (ending, folder, program) = match number {
        ..5300 => ("zip", "build/bin".to_owned(), "main"),
        5300..5600 => ("zip", "build/bin".to_owned(), "llama-cli"),
        _ => ("tar.gz", format!("llama-b{number}"), "llama-completion"),
    };
    let library = format!("cost={cost} # b{number}");
    let mut files = vec![(program, PROGRAM.to_owned())];
    if number < 5300 {
        files.push(("libllama.so", library));
    } else {
        files.extend([("libllama.so", "->libllama.so.0".to_owned()), ("libllama.so.0", library)]);
    }
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let name = format!("llama-b{number}-bin-{flavour}-{architecture}.{ending}");
    (name, files.into_iter().map(|(file, content)| (format!("{folder}/{file}"), content)).collect())
}

/// The assets of the same era that are not for this machine.
fn other_assets(number: u64) -> Vec<(String, Files)> {
    let endings: &[&str] = match number {
        ..5300 => &["bin-win-avx2-x64.zip", "bin-win-cublas-cu12.2.0-x64.zip", "bin-macos-x64.zip"],
        5300..5600 => &["bin-win-cuda-cu12.4-x64.zip", "bin-ubuntu-vulkan-x64.zip", "xcframework.zip"],
        _ => &["bin-win-cpu-x64.zip", "bin-ubuntu-rocm-7.2-x64.tar.gz", "bin-ubuntu-s390x.tar.gz", "ui.tar.gz"],
    };
    endings.iter().map(|ending| (format!("llama-b{number}-{ending}"), Vec::new())).collect()
}

fn cost(number: u64, step: u64) -> u32 {
    if number < step { 10 } else { 13 }
}

fn tags(numbers: impl IntoIterator<Item = u64>) -> BTreeMap<u64, String> {
    numbers.into_iter().map(|number| (number, format!("{number:a<40}"))).collect()
}

/// An empty folder that is in no clone.
fn nowhere() -> Project {
    let project = Project::empty();
    fs::remove_dir_all(project.repo().join(".git")).unwrap();
    project
}

fn command(project: &Project, github: &Github, line: &str) -> Command {
    let mut command = project.command(&format!("{line} --synth tiny"));
    command.env("GITHUB_API_URL", &github.api).env_remove("GITHUB_TOKEN");
    command
}

fn without_tools(project: &Project, github: &Github, line: &str) -> Outcome {
    Outcome::from(command(project, github, line).env("PATH", "/nowhere"))
}

/// Commits for builds 5000 to 6000, of which `step` makes the program slower. It gives their hashes by number.
fn thousand_commits(project: &Project, step: u64) -> BTreeMap<u64, String> {
    let file = |name: &str, text: &str| format!("M 644 inline {name}\ndata {}\n{text}\n", text.len());
    let mut stream = String::new();
    for number in 5000..=6000 {
        stream += &format!("commit refs/heads/master\ncommitter test <test@example.invalid> {number} +0000\n");
        stream += &format!("data 10\nbuild {number}\n");
        if number == 5000 {
            stream += &file("Makefile", include_str!("../../fixtures/fake-llama/Makefile"));
            stream += &file("main.c", include_str!("../../fixtures/fake-llama/main.c"));
            stream += &file(GGJT.0, GGJT.1);
        }
        stream += &file("ggml.h", &format!("#define TOKEN_MS {}.0\nint revision = {number};\n", cost(number, step)));
    }
    fs::write(project.path("stream"), stream).unwrap();
    let input = fs::File::open(project.path("stream")).unwrap();
    Outcome::from(project.program("git").args(["fast-import", "--quiet"]).stdin(input)).expect(0);
    (5000..).zip(project.git(&["rev-list", "--reverse", "master"]).lines().map(String::from)).collect()
}

#[test]
#[ignore = "slow"]
fn a_step_among_a_thousand_builds_takes_at_most_14_downloads_and_is_narrowed_to_its_commit() {
    const STEP: u64 = 5417;
    let project = Project::empty();
    let commits = thousand_commits(&project, STEP);
    // A third of the builds have no tag, and neither has a stretch around the step.
    let mut tagged = commits.clone();
    tagged.retain(|number, _| number % 3 != 1 && !(5412..5422).contains(number));
    let assets = |number: u64| match number % 20 {
        9 => Vec::new(),
        19 => other_assets(number),
        _ => [other_assets(number), vec![linux_asset(number, "ubuntu", cost(number, STEP))]].concat(),
    };
    let github = Github::start(tagged, Box::new(assets));
    {
        let mut state = github.state();
        state.first_with_digest = 5100;
        state.refusal = Some((4, 0));
        state.cut = Some(0);
        state.damaged = Some(3);
    }
    let line = "bisect --releases github --good b5000 --bad b6000 --json";
    let found = Outcome::from(command(&project, &github, line).env("GITHUB_TOKEN", "secret"))
        .expect(0)
        .says("resuming llama-b5000")
        .says("does not match the digest")
        .says("limit on requests is reached; waiting")
        .says("between the releases b5411 and b5423")
        .json();
    assert_eq!(found["culprits"].as_array().unwrap().len(), 1, "{found}");
    assert_eq!(found["culprits"][0]["commits"], json!([commits[&STEP]]));
    assert_eq!(found["unresolved"], json!([]));

    let (downloads, api_requests) = {
        let state = github.state();
        (state.downloads.clone(), state.api_requests.clone())
    };
    let begun = downloads.iter().filter(|download| !download.headers.contains_key("range")).count();
    println!("{begun} downloads and {} requests to the API", api_requests.len());
    assert!(begun <= 14 && downloads.len() == begun + 1, "{downloads:#?}");
    assert!(api_requests.len() <= 30, "{api_requests:#?}");
    assert!(api_requests.iter().all(|request| request.headers["authorization"] == "Bearer secret"));
    assert!(downloads.iter().all(|download| !download.headers.contains_key("authorization")));

    let again = Outcome::from(&mut command(&project, &github, line)).expect(0).json();
    assert_eq!(again["culprits"][0]["commits"], found["culprits"][0]["commits"]);
    let state = github.state();
    let repeated = Vec::from_iter(state.downloads[downloads.len()..].iter().map(|download| &download.path));
    assert_eq!(repeated, [&downloads[3].path], "only the damaged download is tried again");
    assert_eq!(state.api_requests.len(), api_requests.len() + 1);
}

#[test]
#[ignore = "slow"]
fn outside_a_clone_build_numbers_mean_releases_and_the_culprit_is_a_range() {
    let project = nowhere();
    let assets = |number: u64| {
        let (name, mut files) = linux_asset(number, "ubuntu", cost(number, 5613));
        if number == 5615 {
            files.truncate(1);
        }
        vec![(name, files)]
    };
    let github = Github::start(tags((5600..=5640).step_by(5)), Box::new(assets));
    let run = |line: &str| without_tools(&project, &github, line);

    github.state().refusal = Some((2, 3000));
    run("bisect --good b5602 --bad b5640").expect(1).says("rate limit").says("GITHUB_TOKEN");
    let outcome = run("bisect --good b5602 --bad b5640")
        .expect(0)
        .says("b5600 stands in for it")
        .says("does not start here")
        .says("found: one of the 10 builds after b5610, up to b5620")
        .says("build 5613");
    assert!(outcome.stderr.find("--releases github").unwrap() < outcome.stderr.find("downloading").unwrap());
    let report = fs::read_to_string(project.out().join("bisect.md")).unwrap();
    assert!(report.contains("between b5610 and b5620") && report.contains("compare/b5610...b5620"), "{report}");
    let range = &run("bisect --good b5600..b5640 --json").expect(0).json()["culprits"][0]["range"];
    assert_eq!([&range["good"], &range["bad"], &range["builds"]], [&json!("b5610"), &json!("b5620"), &json!(10)]);

    run("compare b5600 b5640").expect(0).says("23% slower");
    run("sweep --from b5600 --steps 2 --runs 1").expect(0).says("out of 9 releases");
    run("bisect --good b5600 --bad b5700").expect(1).says("from b5600 to b5640");
    run("bisect --good b5600 --backend vulkan").expect(1).says("with --asset: ubuntu-");
    run("bisect 5600aaaaa 5640aaaaa --dry-run").expect(0).says("good: b5600").says("bad: b5640");
    run("bisect 'just before b5621' b5640 --dry-run").expect(0).says("good: b5620");
    run("bisect --good last-week").expect(1).says("names no release").says("--repo");
    let range = &run("bisect --bad latest --json").expect(0).json()["culprits"][0]["range"];
    assert_eq!([&range["good"], &range["bad"]], ["b5610", "b5620"]);
}

#[test]
fn only_the_tags_near_a_range_are_listed_and_a_full_thousand_only_once() {
    let project = nowhere();
    let numbers = (1050..11_500).step_by(10);
    let github = Github::start(tags(numbers), Box::new(|number| vec![linux_asset(number, "ubuntu", 10)]));
    let lists_for = |ends: &str, releases: &str| {
        github.state().api_requests.clear();
        without_tools(&project, &github, &format!("sweep {ends} --steps 2 --dry-run")).expect(0).says(releases);
        let prefix = |request: &Request| Some(request.path.split_once("matching-refs/tags/")?.1.to_owned());
        Vec::from_iter(github.state().api_requests.iter().filter_map(prefix))
    };
    assert_eq!(lists_for("--from b9300 --to b10300", "from b9300 to b10300"), ["b9", "b10"]);
    assert_eq!(lists_for("--from b9300", "from b9300 to b11490"), ["b10", "b11", "b12"]);
    assert_eq!(lists_for("--from b9300", "from b9300 to b11490"), ["b11", "b12"]);
    assert_eq!(lists_for("--from b9001 --to b9991", "from b9000 to b10000"), ["b8"]);
    without_tools(&project, &github, "sweep --from b99000").expect(1).says("no build near b99000");
}

#[test]
fn with_no_clone_any_spelling_of_an_end_finds_its_release_and_a_hash_beats_its_number() {
    let project = nowhere();
    let github = Github::start(tags(5600..=5640), Box::new(|number| vec![linux_asset(number, "ubuntu", 10)]));
    let plan = |ends: &str| without_tools(&project, &github, &format!("sweep {ends} --steps 2 --dry-run"));
    plan("--from 'from version 5602 to version 5609'").expect(0).says("from b5602 to b5609");
    plan("--from 'b5602 - latest'").expect(0).says("from b5602 to b5640");
    plan("--from 2025-01-05 --to '#21'").expect(0).says("from b5605 to b5621");
    plan("--from 'version: 5602 (5609aaaaa)'")
        .expect(0)
        .says("from b5609 to")
        .says("beside build 5602 is upstream's b5609");
    plan("--from 'version: 5605 (5be07c1d4)'").expect(1).says("has no commit 5be07c1d4");
    plan("--from '#99'").expect(1).says("merged no pull request #99");
    plan("--from 'b5602 works, b5609 does not' --releases github").expect(1).says("names no release");
}

#[test]
fn in_the_repository_of_something_else_builds_are_upstreams_releases() {
    let project = Project::shell(&[1.0]);
    let github = Github::start(tags(5600..=5610), Box::new(|number| vec![linux_asset(number, "ubuntu", 10)]));
    let line = "bisect --good b5600 --good b5602 --bad b5609 --dry-run";
    without_tools(&project, &github, line).expect(0).says("no clone of llama.cpp").says("from b5602 to b5609");
}

#[test]
fn a_long_stretch_that_cannot_start_is_only_sampled_and_its_cause_is_told_once() {
    let project = nowhere();
    let assets = |number: u64| {
        let (name, mut files) = linux_asset(number, "ubuntu", cost(number, 5800));
        if (5610..5990).contains(&number) {
            files.truncate(1);
        }
        vec![(name, files)]
    };
    let github = Github::start(tags(5600..=6000), Box::new(assets));
    let found = without_tools(&project, &github, "bisect --good b5600 --bad b6000").expect(0);
    let found = found.says("after b5609, up to b5990");
    assert_eq!([&found.stdout, &found.stderr].map(|text| text.matches("libllama.so").count()), [1, 1]);
    let downloads = github.state().downloads.len();
    assert!(downloads <= 22, "{downloads}");
}

#[test]
fn an_outage_is_no_skip_and_the_next_command_resumes_the_download() {
    let project = nowhere();
    let github = Github::start(tags(5600..5700), Box::new(|number| vec![linux_asset(number, "ubuntu", 10)]));
    let run = |line: &str| without_tools(&project, &github, line);
    github.state().cut = Some(0);
    github.state().outage = Some(1);
    run("sweep --from b5600 --to b5600 --runs 1").expect(1).says("503").says("the same command carries on");
    github.state().outage = None;
    run("sweep --from b5600 --to b5600 --runs 1").expect(0).says("resuming llama-b5600");
    assert_eq!(project.column("status"), ["ok"]);

    let downloads = github.state().downloads.len();
    run("sweep --from b5600 --dry-run").expect(0).says("only 60 new releases an hour");
    assert_eq!(github.state().downloads.len(), downloads);
}

#[test]
fn a_step_at_a_new_cuda_version_is_a_seam_and_each_runtime_is_downloaded_once() {
    let project = nowhere();
    let assets = |number: u64| {
        let flavour = if number < 5610 { "ubuntu-cuda-12.8" } else { "ubuntu-cuda-13.5" };
        let (name, files) = linux_asset(number, flavour, cost(number, 5610) + cost(number, 5625));
        let runtime = vec![("top/libcudart.so.12".to_owned(), flavour.to_owned())];
        vec![(format!("cudart-{name}"), runtime), (name, files)]
    };
    let github = Github::start(tags(5600..=5630), Box::new(assets));
    let found = without_tools(&project, &github, "bisect --good b5600 --bad b5630 --backend cuda --json");
    let found = found.expect(0).says("toolchain goes from ubuntu-cuda-12.8").json();
    assert_eq!(found["culprits"].as_array().unwrap().len(), 1, "{found}");
    assert_eq!(found["culprits"][0]["range"]["bad"], "b5625");
    let open = &found["unresolved"][0];
    assert_eq!([&open["reason"], &open["good"], &open["bad"]], ["seam", "b5609", "b5610"]);
    assert_eq!(github.state().downloads.iter().filter(|download| download.path.contains("cudart")).count(), 2);
}

#[test]
fn archives_are_searched_as_they_were_downloaded() {
    let project = nowhere();
    let folder = project.repo().join("Downloads");
    fs::create_dir(&folder).unwrap();
    for number in [5000, 5400, 5500, 5700, 5900] {
        for (name, files) in
            other_assets(number).into_iter().take(1).chain([linux_asset(number, "ubuntu", cost(number, 5650))])
        {
            let mut bytes = archive(&name, &files);
            if number == 5500 {
                bytes.truncate(bytes.len() / 2);
            }
            fs::write(folder.join(name), bytes).unwrap();
        }
    }
    let before = files(&folder);
    let run = |line: &str| Outcome::from(project.command(&format!("{line} --synth tiny")).env("PATH", "/nowhere"));
    run("bisect --binaries Downloads --good b5000")
        .expect(0)
        .says("win-avx2-x64.zip: it is not for linux")
        .says("cannot be unpacked")
        .says("one of the 300 builds after llama-b5400");
    let name = |number| linux_asset(number, "ubuntu", 0).0;
    run(&format!("compare Downloads/{} Downloads/{}", name(5000), name(5900))).expect(0).says("23% slower");
    assert_eq!(files(&folder), before);
}

/// `scripts/install-releases.sh` has left these two packages in micromamba's cache.
#[test]
#[ignore = "slow"]
fn conda_forge_installs_only_the_builds_that_are_measured() {
    if std::env::var_os("LLAMATRACK_TEST_RELEASES").is_none() || which::which("micromamba").is_err() {
        return skip("LLAMATRACK_TEST_RELEASES is not set, or micromamba is missing");
    }
    let project = nowhere();
    let line =
        "sweep --releases conda-forge --from b5649 --to b7423 --steps 2 --runs 1 --threads 1 --synth tiny -- -n 30";
    let swept = project.run(line).expect(0);
    assert_eq!(swept.stderr.matches("installing llama.cpp").count(), 2, "{}", swept.stderr);
    assert_eq!(project.column("commit"), ["b5649", "b7423"]);
    assert_eq!(project.column("status"), ["ok", "ok"], "{}", project.logs());
}

#[test]
fn a_release_that_starts_only_behind_its_wrapper_is_tried_there() {
    let project = nowhere();
    let assets = |number: u64| {
        let (name, mut files) = linux_asset(number, "ubuntu", 10);
        files[0].1 = PROGRAM.replace("[ -f \"$here/libllama.so\" ]", "[ \"$WRAPPED\" ]");
        vec![(name, files)]
    };
    let github = Github::start(tags([5600]), Box::new(assets));
    let sweep = |wrap: &str| {
        let line = format!("sweep --from b5600 --to b5600 --runs 1 --wrap '{wrap}' --json");
        Outcome::from(&mut command(&project, &github, &line))
    };
    assert_eq!(sweep("env WRAPPED=1").expect(0).json()["rows"][0]["status"], "ok");
    sweep("env").says("this release does not start behind --wrap: error while loading");
}
