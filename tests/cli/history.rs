use crate::project::*;

fn with_other_commits() -> Project {
    let mut project = Project::llama(&[""]);
    let files = [
        "README.md",
        "examples/common.cpp",
        "convert.py",
        "tools/quantize/quantize.cpp",
        "utils.h",
        "CMakeLists.txt",
        "ggml/src/ggml-cuda/a.cu",
        "src/a.cpp",
        "LICENSE",
    ];
    files.iter().for_each(|file| project.commit(file, &[(file, "x")]));
    project
}

#[test]
fn only_commits_that_matter_and_both_ends_are_chosen() {
    let project = with_other_commits();
    assert_eq!(project.planned("sweep"), [0, 2, 5, 8, 9]);
    assert_eq!(project.planned("sweep --from @1 --to @4"), [1, 2, 4]);
    assert_eq!(project.planned("sweep --backend cuda"), [0, 2, 5, 7, 8, 9]);
    assert_eq!(project.planned("sweep --paths '*.py' --paths ggml/"), [0, 3, 7, 9]);
    assert_eq!(project.planned("sweep --every 3"), [0, 8, 9]);
    assert_eq!(project.planned("sweep --all-commits --steps 4"), [0, 3, 6, 9]);
    assert_eq!(project.planned("sweep --run-cmd true").len(), 10);
    assert!(!project.out().exists() && !project.path("cache").exists(), "a dry run writes nothing");
}

#[test]
fn a_new_file_counts_and_so_does_a_back_end_that_an_option_turns_on() {
    let mut project = Project::llama(&[""]);
    for file in ["engine/new.cpp", "ggml/src/ggml-cuda/a.cu", "tools/mtmd/clip.cpp", "tools/tts/tts.cpp", "LICENSE"] {
        project.commit(file, &[(file, "x")]);
    }
    assert_eq!(project.planned("sweep"), [0, 1, 5]);
    assert_eq!(project.planned("sweep --build-option GGML_CUDA=ON"), [0, 1, 2, 5]);
    project.commit("link", &[("tools/main/CMakeLists.txt", "target_link_libraries(main PRIVATE mtmd)")]);
    for file in ["tools/mtmd/clip.cpp", "tools/tts/tts.cpp", "LICENSE"] {
        project.commit(file, &[(file, "y")]);
    }
    assert_eq!(project.planned("sweep --from @6"), [6, 7, 9]);
}

#[test]
fn without_from_the_sweep_starts_where_the_fixed_arguments_work() {
    let mut project = Project::llama(&[]);
    project.commit("first", &[("utils.cpp", r#""--top_k""#)]);
    project.commit("add -c", &[("utils.cpp", r#""--top_k" "-c""#)]);
    project.turn("");
    assert_eq!(project.planned("sweep"), [1, 2]);
}

#[test]
fn endpoints_are_found_as_people_write_them() {
    let project = Project::llama(&[""; 5]);
    project.git(&["tag", "b2", &project.commits[3]]);
    let hash = &project.commits[1][..8];
    project.git(&["tag", &format!("master-{hash}"), &project.commits[2]]);
    let cases = [
        ("b2".to_owned(), 3),
        ("b3".into(), 2),
        ("b3~1".into(), 1),
        ("llama-b1-bin-ubuntu-x64.zip".into(), 0),
        (format!("master-{hash}"), 1),
        (format!("version: 4 ({hash})"), 1),
        ("#102".into(), 2),
        ("november 15 2023".into(), 1),
        ("`HEAD~1`.".into(), 3),
        ("latest".into(), 4),
    ];
    for (text, index) in cases {
        assert_eq!(project.planned(&format!("sweep --from '{text}'"))[0], index, "{text}");
    }
    assert_eq!(project.planned("sweep --from https://github.com/o/r/compare/b1...b3"), [0, 1, 2]);
    project.run("sweep --from b3 --dry-run").says(&format!("from: {} change 2", &project.commits[2][..9]));
}

#[test]
fn a_bad_range_names_the_cause_and_the_cure() {
    let project = Project::llama(&[""; 3]);
    project.run("sweep --from @2 --to @0").expect(1).says("swapped").says("older commit first");
    project.run("sweep --from nonsense").expect(1).says("unknown revision `nonsense`").says("git fetch");
    project.run("sweep --from 'three weeks ago'").expect(1).says("a date (2025-07-17)");
    project.run("sweep --from b999").expect(1).says("newer than this clone");
    project.run("sweep --repo /").expect(1).says("not a git repository").says("--repo");
    project.run("sweep --steps 1").expect(2);
    Project::shell(&[1.0]).run("sweep").expect(1).says("--build-cmd and --run-cmd");
    assert!(!project.out().exists());
}

#[test]
fn a_shallow_or_partial_clone_is_explained_and_a_url_is_cloned() {
    let project = Project::llama(&[""; 3]);
    let url = format!("file://{}", project.repo().display());
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    project.git(&["clone", "--quiet", "--depth=1", &url, "../shallow"]);
    project.git(&["clone", "--quiet", "--filter=blob:none", &url, "../partial"]);
    project.run("sweep --repo ../shallow").expect(1).says("git fetch --unshallow");
    project.run("sweep --repo ../shallow --from @0").expect(1).says("git fetch --unshallow");
    project.run("sweep --repo ../partial").expect(1).says("partial clone").says("without --filter");
    assert_eq!(project.planned(&format!("sweep --repo '{url}'")), [0, 1, 2]);
    let mut project = project;
    project.turn("");
    assert_eq!(project.planned(&format!("sweep --repo '{url}'")), [0, 1, 2, 3], "the cached clone is updated");
}

#[test]
fn a_token_in_the_repositorys_address_is_used_and_not_kept() {
    let mut project = Project::shell(&[1.0]);
    let url = "https://me:FAKEtoken@host.invalid/a/b";
    let run = |project: &Project, line: &str| {
        let mut command = project.command(&format!("{line} --repo {url} --run-cmd true --dry-run"));
        // Only the address with the token leads to the repository, and none leads to the network.
        command.env("GIT_ALLOW_PROTOCOL", "file").env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_VALUE_0", url);
        Outcome::from(command.env("GIT_CONFIG_KEY_0", format!("url.{}.insteadOf", project.repo().display()))).expect(0);
        let holds_token = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains("FAKEtoken");
        assert!(!files(&project.path("cache")).values().any(holds_token));
    };
    run(&project, "sweep");
    project.commit("later", &[("new", "")]);
    run(&project, "sweep --to @1");
    project.commit("proposed", &[("newer", "")]);
    project.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    project.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    run(&project, "compare master '#7'");
}

#[test]
fn an_export_keeps_modes_and_links_and_hides_the_outer_repository() {
    let mut project = Project::empty();
    project.write(&[("real/tool", "#!/bin/sh\ngit rev-parse HEAD || echo value 7\n")]);
    Outcome::from(project.program("sh").args(["-c", "chmod +x real/tool && ln -s real/tool link"])).expect(0);
    project.commit("links", &[]);
    project
        .run(r"sweep --runs 1 --cache-dir inner-cache --run-cmd 'test -L link && ./link' --regex 'x=value (\d)'")
        .expect(0);
    assert_eq!(project.column("x"), ["7"]);
}

const READS_SUBMODULES: &str =
    r"--run-cmd 'cat vendor/lib/cost vendor/lib/inner/cost; echo cost 1' --regex 'cost=cost (\S+)'";

pub fn shell(project: &Project, script: &str) {
    let mut command = project.program("sh");
    command.env("GIT_ALLOW_PROTOCOL", "file");
    Outcome::from(command.args(["-ec", script])).expect(0);
}

/// A project with the submodule `vendor/lib`, which has the submodule `inner`. The second commit bumps both.
fn with_submodules() -> Project {
    let mut project = Project::empty();
    shell(
        &project,
        r#"cd ..; top=$PWD
        for name in inner lib; do git init -q $name; echo cost 1 > $name/cost; git -C $name add cost; done
        git -C inner commit -qm one
        git -C lib submodule -q add "$top/inner" inner; git -C lib commit -qm one
        cd repo; git submodule -q add "$top/lib" vendor/lib; git submodule -q update --init --recursive"#,
    );
    project.commit("add", &[]);
    shell(&project, "cd vendor/lib/inner; echo cost 4 > cost; git commit -qam two; cd ..; git commit -qam two");
    project.commit("bump", &[]);
    project
}

#[test]
fn nested_submodules_are_exported_at_their_recorded_commits_even_when_not_checked_out() {
    let project = with_submodules();
    project.git(&["submodule", "deinit", "--all", "--force"]);
    let outcome = project.run(&format!("sweep --runs 1 {READS_SUBMODULES}")).expect(0);
    assert_eq!(project.column("cost"), ["1", "2"]);
    assert!(!outcome.stderr.contains("submodule"), "{}", outcome.stderr);
}

#[test]
fn a_path_inside_a_submodule_chooses_the_commits_that_bump_it() {
    let mut project = with_submodules();
    project.commit("other", &[("a", "")]);
    project.commit("last", &[("b", "")]);
    assert_eq!(project.planned("sweep --run-cmd true --paths 'vendor/lib/src/*.c'"), [0, 1, 3]);
    assert_eq!(project.planned("sweep --run-cmd true --paths 'vendor/other/*.c'"), [0, 3]);
}

#[test]
#[ignore = "slow"]
fn check_sees_a_submodules_moved_head_and_its_uncommitted_work() {
    let project = with_submodules();
    let verdict = || project.run(&format!("check --baseline HEAD --json {READS_SUBMODULES}")).json()["verdict"].clone();
    assert_eq!(verdict(), "good");
    project.write(&[("vendor/lib/inner/cost", "cost 10\n")]);
    assert_eq!(verdict(), "regressed");
    shell(&project, "git -C vendor/lib/inner commit -qam three");
    assert_eq!(verdict(), "regressed");
}

#[test]
fn a_submodule_that_the_clone_lacks_is_warned_of_once_with_the_cure() {
    let project = with_submodules();
    project.git(&["clone", "--quiet", ".", "../plain"]);
    // The second sweep finds its builds in the cache.
    for out in ["a", "b"] {
        let outcome = project.run(&format!("sweep --runs 1 --repo ../plain --out ../{out} {READS_SUBMODULES}"));
        assert_eq!(outcome.stderr.matches("the submodule vendor/lib").count(), 1, "{}", outcome.stderr);
        outcome.expect(0).says("git submodule update --init --recursive");
    }
}

#[test]
fn llama_cpps_recipe_does_without_kompute_in_silence() {
    let project = Project::llama(&[""]);
    project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},kompute", "1".repeat(40))]);
    project.git(&["commit", "--quiet", "--message", "kompute"]);
    let sweep = "sweep --synth tiny --runs 1 --from HEAD";
    assert!(!project.run(sweep).expect(0).stderr.contains("submodule"));
    project.run(&format!("{sweep} --build-option LLAMA_KOMPUTE")).says("the submodule kompute");
}

#[test]
fn an_end_may_be_the_commit_before_another_or_lie_in_a_history_that_was_rewritten() {
    let project = Project::llama(&[""; 4]);
    assert_eq!(project.planned(&format!("sweep --synth tiny --from 'before {}'", project.commits[2])), [1, 2, 3]);
    let rewritten = project.git(&["commit-tree", "-m", "as it was", &format!("{}^{{tree}}", project.commits[2])]);
    assert_eq!(project.planned(&format!("sweep --synth tiny --from {rewritten}")), [2, 3]);
}

#[test]
fn a_cached_clone_that_cannot_be_updated_does_not_pass_for_the_latest() {
    let project = Project::shell(&[1.0, 2.0]);
    project.git(&["clone", "--quiet", "--bare", ".", "../remote"]);
    let url = format!("file://{}", project.path("remote").display());
    let sweep = |end: &str| project.run(&format!("sweep --repo '{url}' --run-cmd true --dry-run {end}"));
    sweep("").expect(0);
    std::fs::remove_dir_all(project.path("remote")).unwrap();
    sweep("").expect(1).says("not known which commit HEAD is now");
    sweep("--to master").expect(1).says("which commit master");
    sweep("--to @1").expect(0);
}
